"""Holds a cut, and the messages that it leaves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from context_mode.context.prompt.excerpts import excerpted
from context_mode.context.transcript import Transcript
from context_mode.formats.entries import lasting_parts, read_message
from context_mode.formats.message import Json, Message


@dataclass(frozen=True)
class Cut:
    """Says which messages are sent as messages. This form is stored."""

    at: int = 0
    """Messages before this position are folded, but for `kept` and `task`."""
    task: int | None = None
    """The user message that set the task, where the cut falls inside its tool loop."""
    excerpts: tuple[tuple[int, int], ...] = ()
    """The position and token limit of each message that is too large to stay whole."""
    kept: tuple[int, ...] = ()
    """The exchanges that hold material in use. They come before the task, and before the head."""

    @property
    def verbatim_from(self) -> int:
        """Returns the position from which the model sees every word."""
        return max([self.at, *(position + 1 for position, _ in self.excerpts)])

    @property
    def opening(self) -> int:
        """Returns the position of the first message that follows the kept exchanges."""
        return self.at if self.task is None else self.task

    @property
    def notice(self) -> str:
        """Returns the sentence that tells the model which messages are left out."""
        above = [f"messages {', '.join(str(at + 1) for at in self.kept)} above"] if self.kept else []
        shown = " and ".join(above if self.task is None else [*above, f"message {self.task + 1}, which follows"])
        notice = f"Messages 1-{self.at} of this conversation are left out to save space{shown and ', but for '}{shown}."
        return notice if self.at else ""

    def positions(self, length: int) -> list[int]:
        return [*self.kept, *(() if self.task is None else (self.task,)), *range(self.at, length)]

    def shows(self, position: int) -> bool:
        """Says whether the message is sent, and whole."""
        is_sent = position >= self.at or position == self.task or position in self.kept
        return is_sent and all(position != shortened for shortened, _ in self.excerpts)


@dataclass(frozen=True)
class Tail:
    """Holds the messages that a cut leaves, with their sizes."""

    positions: Sequence[int]
    shortened: Mapping[int, Json]
    """The excerpts that stand in for some of the positions."""
    sizes: Mapping[int, int]
    lasting: Sequence[Json] = ()
    """What is still sent of the folded messages."""
    lasting_tokens: int = 0
    opening: int = 0
    """The head goes on the first user message from this position on."""

    @classmethod
    def of(cls, transcript: Transcript, cut: Cut) -> "Tail":
        positions = cut.positions(len(transcript))
        shortened = {position: excerpted(transcript, position, limit) for position, limit in cut.excerpts}
        sizes = {position: transcript.size(position) for position in positions}
        sizes |= {position: read_message(raw).size(transcript.tokenizer) for position, raw in shortened.items()}
        lasting = lasting_before(transcript, cut.at)
        lasting_tokens = sum(read_message(raw).size(transcript.tokenizer) for raw in lasting)
        return cls(positions, shortened, sizes, lasting, lasting_tokens, cut.opening)

    @property
    def tokens(self) -> int:
        return sum(self.sizes.values()) + self.lasting_tokens

    def text_before(self, transcript: Transcript, stop: int) -> str:
        """Returns what the model sees of the messages before `stop`."""
        return "\n".join(self.message_at(transcript, at).full_text for at in self.positions if at < stop)

    def message_at(self, transcript: Transcript, position: int) -> Message:
        return read_message(self.shortened[position]) if position in self.shortened else transcript.messages[position]


def lasting_before(transcript: Transcript, stop: int) -> list[Json]:
    return lasting_parts(transcript.raw[at] for at in transcript.lasting if at < stop) if stop else []
