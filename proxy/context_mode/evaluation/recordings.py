"""Holds what a coding agent's transcript records besides its messages: each call's usage, and its compactions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from context_mode.costs.cache_model import PLAUSIBLE_SCALES
from context_mode.formats.answer import Usage
from context_mode.formats.content import with_marker
from context_mode.formats.entries import KnownMessages, read_message
from context_mode.formats.format import Format
from context_mode.formats.message import Json
from context_mode.formats.request import Request
from context_mode.upstream.tokenizers import tokenizer_for

FILLER = " pad"
STAND_IN = "(This stands in for the system text and the tools that the transcript lacks.)"
CALLS_COMPARED = 30
# A smaller gap between the recorded size of a prompt and ours is only the tokenizers' difference.
LEAST_MISSING = 500


def tokens_in(entries: Iterable[Json], model: str, known: KnownMessages | None = None) -> int:
    return sum(read_message(entry, known).size(tokenizer_for(model)) for entry in entries)


def prompt_tokens(request: Request, known: KnownMessages | None = None) -> int:
    return request.schema_tokens(tokenizer_for(request.model)) + tokens_in(request.messages, request.model, known)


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
    is_manual: bool = False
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
    def model(self) -> str:
        return self.body.get("model") or ""

    def entries(self, start: int, stop: int | None) -> list[Json]:
        return self.format.entries({self.format.history_key: self.body[self.format.history_key][start:stop]})

    def request(self, call: RecordedCall, compactions: Sequence[RecordedCompaction]) -> Request:
        """Returns the request that the client sends for this call, if it makes these compactions."""
        last = next((each for each in reversed(compactions) if each.length <= call.length), RecordedCompaction(0, ()))
        key = self.format.history_key
        body = self.body | call.fields | {key: [*last.items, *self.body[key][last.length : call.length]]}
        if "cache_control" in body and body.get("system"):
            # Claude Code marks the end of its system text too.
            body["system"] = with_marker(body["system"], {"cache_control": body["cache_control"]}, "text")
        return Request(body, format=self.format)

    def with_prefix(self, key: str) -> "RecordedSession":
        """Pads the system text, which is under `key`, to the size that the first call's usage shows."""
        if not self.calls:
            return self
        known = prompt_tokens(self.request(self.calls[0], self.compactions))
        if (missing := round(self.calls[0].usage.prompt_tokens / self._scale()) - known) < LEAST_MISSING:
            return self
        given = self.body.get(key) or ""
        padding = STAND_IN + FILLER * (missing - tokenizer_for(self.model).count(STAND_IN))
        system = f"{given}\n{padding}" if isinstance(given, str) else [*given, {"type": "text", "text": padding}]
        return replace(self, body=self.body | {key: system})

    def _scale(self) -> float:
        """Returns the provider's tokens for each of ours, going by how the first prompts grew."""
        theirs = ours = 0
        for earlier, later in pairwise(self.calls[:CALLS_COMPARED]):
            if (grown := later.usage.prompt_tokens - earlier.usage.prompt_tokens) > 0:
                theirs, ours = theirs + grown, ours + tokens_in(self.entries(earlier.length, later.length), self.model)
        return theirs / ours if ours and PLAUSIBLE_SCALES[0] <= theirs / ours <= PLAUSIBLE_SCALES[1] else 1
