"""What can be read from one entry, and done to it. An edit gives a copy, in which all other fields survive."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from context_mode.formats import content
from context_mode.formats.message import Call, Json, Message, digest_of, valid_text

CONTINUES = "context_mode.continues"
"""Marks an entry that came in the same message as the one before it."""
ITEMS = "context_mode.items"
"""Holds the items of an entry that is made of several."""
BREAKPOINT: Json = {"prompt_cache_breakpoint": {"mode": "explicit"}}


@dataclass(frozen=True, slots=True)
class Entry(ABC):
    raw: Json

    @property
    @abstractmethod
    def role(self) -> str:
        """Returns the role as chat completions would have it: a result is `tool`, whatever message carries it."""

    @abstractmethod
    def read(self) -> Message: ...

    @property
    @abstractmethod
    def call_ids(self) -> list[str]:
        """Returns the id of each of the message's calls, then those of any calls that the provider runs itself."""

    @property
    @abstractmethod
    def answered_ids(self) -> list[str]: ...

    @property
    def leaves_call_open(self) -> bool:
        """Tells whether more results for the same call will follow."""
        return False

    @property
    @abstractmethod
    def attachment_tokens(self) -> list[int]: ...

    @property
    def has_loose_reasoning(self) -> bool:
        """Tells whether it has reasoning in plain text that no signature covers, which may be cut."""
        return False

    @abstractmethod
    def prefixed(self, text: str) -> Json: ...

    @abstractmethod
    def appended(self, text: str) -> Json: ...

    @abstractmethod
    def with_text(self, text: str, attachments: int | None = None) -> Json:
        """Replaces its text. Only the first `attachments` images and files stay, if that is given."""

    @abstractmethod
    def with_arguments(self, arguments: Sequence[str | None]) -> Json:
        """Replaces the arguments of each call. None leaves that call as it is."""

    def with_loose_reasoning(self, text: str) -> Json:
        return self.raw

    @abstractmethod
    def without_reasoning(self) -> Json | None:
        """Removes its reasoning, and returns None if nothing else is left."""

    @abstractmethod
    def with_breakpoint(self) -> Json | None:
        """Marks its end for OpenAI's cache, or returns None if it takes no breakpoint."""

    @abstractmethod
    def without_bulk(self) -> Json: ...

    @abstractmethod
    def lasting_part(self) -> Json:
        """Returns what must still be sent of a `lasting` message once it is folded."""

    def merged_with(self, later: Json) -> Json | None:
        """Returns one entry for this lasting part and `later`, where the two may not stand side by side."""
        return None


def message_of(
    role: str,
    parts: Sequence[Json],
    calls: Sequence[Call] = (),
    opaque: Sequence[Json] = (),
    *,
    reasoning: str = "",
    seals: Sequence[object] = (),
    guessed_tokens: int = 0,
    name: str = "",
    failed: bool = False,
    lasting: bool = False,
    fleeting: bool = False,
) -> Message:
    """Builds a message from an entry's pieces.

    `opaque` are objects that the model reads and we do not. `seals` are the signatures of its reasoning.
    """
    texts = content.texts_in(parts)
    text = "\n".join(texts)
    media = content.media_in(parts)
    identities = list(map(content.identity, [*media, *opaque]))
    return Message(
        role=role,
        text=valid_text(text),
        calls=tuple(Call(*map(valid_text, call)) for call in calls),
        digest=digest_of(role, text, *(piece for call in calls for piece in call), *identities),
        reasoning=reasoning,
        media_tokens=sum(map(content.guessed_tokens, media)) + guessed_tokens,
        markup="".join(content.written(item) for item in opaque if "encrypted_content" not in item),
        media_bytes=sum(map(len, identities[: len(media)])),
        name=valid_text(name),
        breaks=content.breaks_between(texts),
        attachments=tuple(content.attachment_name(part) for part in media if content.is_attachment(part)),
        failed=failed,
        signed=any(seals),
        sealed_tokens=sum(map(content.sealed_tokens, seals)),
        lasting=lasting,
        fleeting=fleeting,
    )
