"""Holds what the proxy has added to a history since its last compaction, where its past must not change.

The newest models sign their reasoning over all that came before it, and lose it after any edit. An agent's past is
also too long to write to the cache twice. So a block that was brought for a question stays in front of it, and
when the past does change, the reasoning that was bound to it is left out, so that later reasoning holds.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from context_mode.context.material.listing import Listing
from context_mode.context.prompt.tail import Cut, Tail
from context_mode.context.transcript import Transcript
from context_mode.formats.message import digest_of

# A block that stays is read from the cache some twenty times, at a tenth of the price of sending a token again.
RESENT_PER_KEPT_TOKEN = 2


@dataclass(frozen=True)
class Recalled:
    """Points at a recalled passage, by character offsets into its message's text and calls."""

    position: int
    start: int
    stop: int
    score: float


@dataclass(frozen=True)
class Cited:
    collection: str
    document: str
    score: float


class Remembered(NamedTuple):
    """Points at a passage of a message in the person's memory."""

    conversation: str
    """Its `handle`."""
    number: int
    digest: str
    start: int
    stop: int
    score: float
    signal: str
    """What chose it: `match`, `preference`, or `later` for what may change another passage."""


@dataclass(frozen=True)
class QuestionBlocks:
    """Holds the blocks in front of one question, and where they came from."""

    position: int = 0
    text: str = ""
    tokens: int = 0
    recalled: tuple[Recalled, ...] = ()
    cited: tuple[Cited, ...] = ()
    reason: str = ""
    """Why recall brought what it did."""
    remembered: tuple[Remembered, ...] = ()
    material: tuple[Listing, ...] = ()
    """The pieces that the question points at, and that the rest of the prompt lacks."""


@dataclass(frozen=True)
class InjectedBlocks:
    frame: str = ""
    """A digest of the cut and of the text that the proxy added at the start. Empty for an untouched history."""
    reasoning_from: int = 0
    added: tuple[QuestionBlocks, ...] = ()
    credential: str = field(default="", compare=False)
    """Where its blocks hold a person's long-term rules, the credential that they were given to."""

    @property
    def tokens(self) -> int:
        return sum(blocks.tokens for blocks in self.added)

    def tokens_before(self, question: int | None) -> int:
        """Counts the blocks for earlier questions. Those for the newest have a room of their own."""
        return sum(blocks.tokens for blocks in self.added if blocks.position < (question or 0))

    def at(self, position: int | None) -> QuestionBlocks | None:
        return next((blocks for blocks in self.added if blocks.position == position), None)

    def worth_keeping(self, transcript: Transcript, binds: bool) -> "InjectedBlocks":
        """Drops the last question's blocks, if no reasoning rests on them and what follows is cheap to send again."""
        if not self.added or (last := self.added[-1]).position >= (transcript.question or 0):
            return self
        is_costly = transcript.tokens(last.position, transcript.question) > RESENT_PER_KEPT_TOKEN * last.tokens
        stays = is_costly or (binds and _has_signed_reasoning(transcript, last.position))
        return self if stays else replace(self, added=self.added[:-1])

    def begun_again(self, transcript: Transcript, frame: str, binds: bool) -> "InjectedBlocks":
        return InjectedBlocks(frame, len(transcript) if binds else 0)

    def with_added(self, blocks: QuestionBlocks, transcript: Transcript, binds: bool) -> "InjectedBlocks":
        """Adds blocks. In front of a question that has already been worked on, they cost the reasoning since."""
        if not blocks.text:
            return self
        edits = binds and _has_signed_reasoning(transcript, blocks.position)
        return InjectedBlocks(self.frame, len(transcript) if edits else self.reasoning_from, (*self.added, blocks))


def frame_of(cut: Cut, tail: Tail, texts: Sequence[str]) -> str:
    edited = [str(position) for position in sorted(tail.shortened)]
    return digest_of(repr(cut), *edited, *texts) if cut.verbatim_from or edited or any(texts) else ""


def _has_signed_reasoning(transcript: Transcript, start: int) -> bool:
    return any(message.signed for message in transcript.messages[start:])
