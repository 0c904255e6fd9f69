"""What a coding agent's transcript records besides its messages: each call's usage, and the client's compactions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from context_mode.costs.cache_model import PLAUSIBLE_SCALES
from context_mode.formats.answer import Usage
from context_mode.formats.entries import read_message
from context_mode.formats.format import Format
from context_mode.formats.message import Json
from context_mode.formats.request import Request
from context_mode.upstream.tokenizers import tokenizer_for

FILLER = " pad"
STAND_IN = "(This stands in for the system text and the tools that the transcript lacks.)"
CALLS_COMPARED = 30
# A smaller gap between the recorded size of a prompt and ours is only the tokenizers' difference.
LEAST_MISSING = 500


@dataclass(frozen=True)
class RecordedCall:
    id: str
    """A resumed or forked session repeats its parent's calls, under the same ids."""
    length: int
    """How many of the recording's items the client had when it made the call."""
    time: float
    usage: Usage
    fields: Json
    """The fields of its body that choose the prices."""


@dataclass(frozen=True)
class RecordedCompaction:
    length: int
    items: Sequence[Json]
    """What the client put in place of the first `length` items."""
    is_manual: bool
    """The person asked for it, and would have done so behind the proxy too."""
    summary_tokens: int = 0
    usage: Usage | None = None
    """The usage of the call that wrote the summary, where the transcript has it."""


@dataclass(frozen=True)
class RecordedSession:
    client: str
    """The command that starts the client."""
    format: Format
    body: Json
    """The last request, had the client never compacted."""
    calls: Sequence[RecordedCall]
    compactions: Sequence[RecordedCompaction]
    has_subscription: bool

    @property
    def items(self) -> Sequence[Json]:
        items: Sequence[Json] = self.body[self.format.history_key]
        return items

    def history(self, length: int, compactions: Sequence[RecordedCompaction]) -> list[Json]:
        """Returns the items that the client sends when it has `length` of them, if it makes these compactions."""
        last = next((each for each in reversed(compactions) if each.length <= length), RecordedCompaction(0, (), False))
        return [*last.items, *self.items[last.length : length]]

    def size(self, items: Sequence[Json]) -> int:
        """Counts the items in the proxy's own tokens."""
        tokenizer = tokenizer_for(self.body.get("model") or "")
        entries = self.format.entries({self.format.history_key: list(items)})
        return sum(read_message(entry).size(tokenizer) for entry in entries)

    def scale(self) -> float:
        """Returns the provider's tokens for each of ours, going by how the first prompts grew."""
        steps = [
            (grown, self.size(self.items[earlier.length : later.length]))
            for earlier, later in pairwise(self.calls[:CALLS_COMPARED])
            if (grown := later.usage.prompt_tokens - earlier.usage.prompt_tokens) > 0
        ]
        scale = sum(theirs for theirs, _ in steps) / (sum(ours for _, ours in steps) or 1)
        return scale if PLAUSIBLE_SCALES[0] <= scale <= PLAUSIBLE_SCALES[1] else 1

    def with_prefix(self, key: str) -> "RecordedSession":
        """Pads the system text, which is under `key`, to the size that the first call's usage shows."""
        if not self.calls:
            return self
        first, tokenizer = self.calls[0], tokenizer_for(self.body.get("model") or "")
        body = self.body | {self.format.history_key: self.history(first.length, self.compactions)}
        request = Request(body, format=self.format)
        known = request.schema_tokens(tokenizer) + sum(read_message(one).size(tokenizer) for one in request.messages)
        if (missing := round(first.usage.prompt_tokens / self.scale()) - known) < LEAST_MISSING:
            return self
        given, padding = self.body.get(key) or "", STAND_IN + FILLER * (missing - tokenizer.count(STAND_IN))
        system = f"{given}\n{padding}" if isinstance(given, str) else [*given, {"type": "text", "text": padding}]
        return replace(self, body=self.body | {key: system})
