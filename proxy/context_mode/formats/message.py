"""Reduces a message to what it says.

Messages that say the same have the same digest, whatever their key order, null fields, cache
markers or call ids, and whether their content is a string or one text part.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any, NamedTuple, TypeVar, TypeVarTuple, cast

from context_mode.text.pauses import pause
from context_mode.text.tokens import Tokenizer

Json = dict[str, Any]
Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")

SYSTEM_ROLES = frozenset({"system", "developer"})
RESULT_ROLES = frozenset({"tool", "function"})
FRAMING_TOKENS = 4


class Call(NamedTuple):
    name: str
    arguments: str


@dataclass(frozen=True, slots=True, eq=False)
class Message:
    """Holds what one entry says. `text` and `calls` are valid Unicode: a lone surrogate has become a question mark."""

    role: str
    text: str
    calls: tuple[Call, ...]
    digest: str
    reasoning: str = ""
    media_tokens: int = 0
    """A guess at the size of its images and files."""
    media_bytes: int = 0
    name: str = ""
    """The speaker's, in a group chat."""
    breaks: tuple[int, ...] = ()
    """Where in `text` each text part after the first begins."""
    attachments: tuple[str, ...] = ()
    """The name of each image or file, or its type where it has none."""
    failed: bool = False
    """A result that its client marked as an error."""
    markup: str = ""
    """JSON that the model reads and we do not, such as definitions of tools."""
    signed: bool = False
    """Its reasoning has a signature, which some models bind to all that came before."""
    sealed_tokens: int = 0
    """A guess at the size of the reasoning that only its provider can read."""
    lasting: bool = False
    """It defines tools, changes a setting or holds a provider's compaction, and that part outlives any cut."""
    fleeting: bool = False
    """A system message that is meant for one turn."""
    _derived: dict[Hashable, Any] = field(default_factory=dict, repr=False)

    @property
    def full_text(self) -> str:
        """Returns the text, then a line for each call."""
        if not self.calls:
            return self.text
        return "\n".join(filter(None, [self.text, *(f"{name} {arguments}" for name, arguments in self.calls)]))

    @property
    def key(self) -> Hashable:
        """Returns a key that is equal for messages which are alike in every field."""
        flags = (self.failed, self.signed, self.sealed_tokens, self.lasting, self.fleeting)
        beside_digest = (self.reasoning, self.name, self.breaks, *flags)
        return (self.digest, beside_digest) if any(beside_digest) else self.digest

    def derive(self, function: Callable[["Message", *Arguments], Result], *arguments: *Arguments) -> Result:
        """Returns `function(self, *arguments)`, worked out once. This is why a warm turn reads only what is new."""
        key = (function, arguments)
        if key not in self._derived:
            pause()
            self._derived[key] = function(self, *arguments)
        return cast(Result, self._derived[key])

    def size(self, tokenizer: Tokenizer) -> int:
        """Counts its tokens. It is asked of every message on every turn, so it skips the cost of `derive`."""
        size: int | None = self._derived.get(tokenizer)
        if size is None:
            text = tokenizer.count(self.full_text) + tokenizer.count(self.markup) + self.reasoning_size(tokenizer)
            size = self._derived[tokenizer] = FRAMING_TOKENS + text + self.media_tokens
        return size

    def reasoning_size(self, tokenizer: Tokenizer) -> int:
        return max(tokenizer.count(self.reasoning), self.sealed_tokens)


def digest_of(*parts: str) -> str:
    return blake2b("\0".join(parts).encode(errors="replace"), digest_size=16).hexdigest()


def valid_text(text: str) -> str:
    """Replaces half a surrogate pair, which JSON can carry and most libraries refuse."""
    return text if text.isascii() else text.encode(errors="replace").decode()
