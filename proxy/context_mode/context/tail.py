"""What a cut leaves of a transcript."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from context_mode.context.shrink.excerpts import excerpted
from context_mode.context.shrink.stubs import stubbed
from context_mode.context.transcript import Transcript
from context_mode.formats.entries import lasting_parts, read_message
from context_mode.formats.message import Json


@dataclass(frozen=True)
class Cut:
    at: int = 0
    """Messages before this position are folded."""
    task: int | None = None
    """A user message that stays although it is before the cut, since the cut falls inside its tool loop."""
    stubs_before: int = 0
    excerpts: tuple[tuple[int, int], ...] = ()
    """The position and token limit of each message that is too large to stay whole."""

    @property
    def horizon(self) -> int:
        """From this position on, the model sees every word."""
        return max(self.at, self.stubs_before, *(position + 1 for position, _ in self.excerpts))

    def positions(self, length: int) -> list[int]:
        return [*(() if self.task is None else (self.task,)), *range(self.at, length)]


@dataclass(frozen=True)
class Tail:
    positions: Sequence[int]
    shortened: Mapping[int, Json]
    """The stubs and excerpts that stand in for some of the positions."""
    sizes: Mapping[int, int]
    lasting: Sequence[Json] = ()
    """What is still sent of the folded messages."""
    lasting_tokens: int = 0

    @classmethod
    def of(cls, transcript: Transcript, cut: Cut) -> "Tail":
        positions = cut.positions(len(transcript))
        shortened = dict(stubbed(transcript, cut.at, cut.stubs_before)) if cut.stubs_before > cut.at else {}
        shortened |= {position: excerpted(transcript, position, limit) for position, limit in cut.excerpts}
        offsets = transcript.offsets
        sizes = {position: offsets[position + 1] - offsets[position] for position in positions}
        sizes |= {position: read_message(raw).size(transcript.tokenizer) for position, raw in shortened.items()}
        lasting = lasting_before(transcript, cut.at)
        lasting_tokens = sum(read_message(raw).size(transcript.tokenizer) for raw in lasting)
        return cls(positions, shortened, sizes, lasting, lasting_tokens)

    @property
    def tokens(self) -> int:
        return sum(self.sizes.values()) + self.lasting_tokens

    def text_before(self, transcript: Transcript, stop: int) -> str:
        """What the model sees of the messages before `stop`."""
        return "\n".join(
            (read_message(self.shortened[at]) if at in self.shortened else transcript.messages[at]).full_text
            for at in self.positions
            if at < stop
        )


def lasting_before(transcript: Transcript, stop: int) -> list[Json]:
    return lasting_parts(transcript.raw[at] for at in transcript.lasting if at < stop) if stop else []
