"""The blocks that stand in for the folded messages. They change only at a compaction or an operator's edit."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Literal

from propcache.api import cached_property

from context_mode.context.blocks import SEPARATOR, Label, block, block_tokens
from context_mode.context.budget import Budget
from context_mode.context.material.listing import Listing
from context_mode.context.pins.pin import Pin, render_pins
from context_mode.context.prompt.tail import Cut, Tail
from context_mode.context.transcript import Transcript
from context_mode.formats.message import SYSTEM_ROLES, digest_of
from context_mode.text.tokens import Tokenizer


@dataclass(frozen=True)
class Head:
    pins: Sequence[Pin] = ()
    summary: str = ""
    note: str = ""
    project_rules: str = ""
    working_state: str = ""
    material: str = ""
    task: int | None = None
    """The position of the task in hand. What was said after it follows its text, so that all stays in order."""
    later_rules: str = ""

    @cached_property
    def blocks(self) -> tuple[str, str, str]:
        """The text of each layer: rules and quotations, summary and working state, and the index. Any may be empty."""
        earlier = [pin for pin in self.pins if not self._is_later(pin)]
        summary, state = _labelled("conversation_summary", self.summary), _labelled("working_state", self.working_state)
        return (
            _joined(_labelled("project_rules", self.project_rules), render_pins(earlier)),
            _joined(summary, state, _labelled("material", self.material)),
            _labelled("context_note", self.note),
        )

    @cached_property
    def text(self) -> str:
        """What goes in front of the first recent user message."""
        return _joined(*self.blocks)

    @cached_property
    def after(self) -> str:
        """What goes after it."""
        later = list(filter(self._is_later, self.pins))
        return _joined(_labelled("project_rules", self.later_rules), render_pins(later, after_task=True))

    @property
    def has_operator_pins(self) -> bool:
        return any(pin.source == "operator" for pin in self.pins)

    def tokens(self, tokenizer: Tokenizer) -> int:
        return sum(block_tokens(text, tokenizer) for text in (*self.blocks, self.after))

    def _is_later(self, pin: Pin) -> bool:
        return self.task is not None and pin.position > self.task


def _labelled(label: Label, text: str) -> str:
    return text and block(label, text)


def _joined(*blocks: str) -> str:
    return SEPARATOR.join(filter(None, blocks))


def left_out(cut: Cut) -> str:
    """Returns the sentence that opens the index."""
    if not cut.at:
        return ""
    above = f"messages {', '.join(str(at + 1) for at in cut.kept)} above" if cut.kept else ""
    below = "" if cut.task is None else f"message {cut.task + 1}, which follows"
    exceptions = " and ".join(filter(None, [above, below]))
    return (
        f"Messages 1-{cut.at} of this conversation are left out to save space{exceptions and ', but for '}{exceptions}."
    )


SMALL_INSTRUCTION_TOKENS = 100


@dataclass(frozen=True)
class Compaction:
    """The default value is a conversation that has not been compacted. This form is stored."""

    length: int = 0
    """It depends on this many messages, and stands for every request that begins with them."""
    reason: str = ""
    cut: Cut = field(default_factory=Cut)
    pins: tuple[Pin, ...] = ()
    spare_pins: tuple[Pin, ...] = ()
    """Likely rules past the budget, which recall can still bring."""
    instructions: tuple[int, ...] = ()
    """The positions of the client's folded system messages that stay in force."""
    summary: str = ""
    writer: Literal["model", "extractive", "none"] = "none"
    project_rules: str = ""
    working_state: str = ""
    note: str = ""
    """The index of what is left out."""
    basis: int = 0
    """The head's content depends on this many messages."""
    later_rules: str = ""
    """What the client sent after the task in hand."""
    material: str = ""
    """The material that the head quotes, since it could not stay as a message."""
    listings: tuple[Listing, ...] = ()

    @cached_property
    def head(self) -> Head:
        texts = (self.summary, self.note or left_out(self.cut), self.project_rules, self.working_state, self.material)
        return Head(self.pins, *texts, self.cut.task, self.later_rules)

    def tokens(self, transcript: Transcript) -> int:
        """Returns the size of the head and the tail."""
        return head_tokens(self, transcript) + Tail.of(transcript, self.cut).tokens

    def shows(self, position: int) -> bool:
        """Says whether the model gets all of a message, as itself or in the head."""
        return self.cut.shows(position) or position in self.quoted_whole

    @cached_property
    def quoted_whole(self) -> frozenset[int]:
        listed = (position for listing in self.listings for position in listing.shown)
        return frozenset([*listed, *(pin.position for pin in self.pins if not pin.is_sentence)])

    def with_instructions(self, transcript: Transcript, budget: Budget) -> "Compaction":
        """Returns it with this history's folded system messages in place of those that it was made with."""
        return replace(
            self, instructions=folded_instructions(transcript, self.cut.at, 2 * budget.room // 3, budget.pins)
        )

    def moved(self, new_position: Callable[[int], int]) -> "Compaction":
        """Returns the same compaction for a history in which the messages have other positions."""

        def end(length: int) -> int:
            return length and new_position(length - 1) + 1

        def moved(positions: tuple[int, ...]) -> tuple[int, ...]:
            return tuple(map(new_position, positions))

        def pin(old: Pin) -> Pin:
            position = new_position(old.position)
            number = old.first_number or old.position + 1
            return replace(old, position=position, first_number=0 if number == position + 1 else number)

        cut = Cut(
            self.cut.at and new_position(self.cut.at),
            None if self.cut.task is None else new_position(self.cut.task),
            tuple((new_position(at), limit) for at, limit in self.cut.excerpts),
            moved(self.cut.kept),
        )
        listings = (replace(each, positions=moved(each.positions), shown=moved(each.shown)) for each in self.listings)
        return replace(
            self,
            length=end(self.length),
            basis=end(self.basis),
            cut=cut,
            pins=tuple(map(pin, self.pins)),
            spare_pins=tuple(map(pin, self.spare_pins)),
            instructions=moved(self.instructions),
            listings=tuple(listings),
        )


def head_tokens(compaction: Compaction, transcript: Transcript) -> int:
    instructions = sum(transcript.tokens(at, at + 1) for at in compaction.instructions)
    return instructions + compaction.head.tokens(transcript.tokenizer)


def folded_instructions(transcript: Transcript, stop: int, room: int, room_for_small: int) -> tuple[int, ...]:
    """Returns the folded system messages that stay: each once, and the newest first.

    Some clients add a short one on every turn, so those have a smaller room.
    """
    kept: dict[str, int] = {}
    for at in reversed(range(stop)):
        message = transcript.messages[at]
        if message.role not in SYSTEM_ROLES or message.fleeting or not message.text or message.digest in kept:
            continue
        size = transcript.tokens(at, at + 1)
        is_small = size < SMALL_INSTRUCTION_TOKENS
        if size <= (min(room, room_for_small) if is_small else room):
            kept[message.digest] = at
            room, room_for_small = room - size, room_for_small - size * is_small
    return tuple(sorted(kept.values()))


@dataclass(frozen=True)
class SpokenHistory:
    positions: Sequence[int]
    prefixes: Sequence[str]
    """`prefixes[n]` is the hash of the first `n` messages that are left."""

    @classmethod
    def of(cls, transcript: Transcript) -> "SpokenHistory":
        positions = [at for at, message in enumerate(transcript.messages) if message.role not in SYSTEM_ROLES]
        same = next((count for count, at in enumerate(positions) if at != count), len(positions))
        later = (transcript.messages[at].digest for at in positions[same:])
        prefixes = accumulate(later, digest_of, initial=transcript.prefixes[same])
        return cls(positions, [*transcript.prefixes[:same], *prefixes])

    def counted(self, compaction: Compaction) -> Compaction | None:
        """Returns a compaction with positions that leave system messages out, or None if it rests on one of those."""
        own = set(self.positions)
        if not all(position in own for position in (compaction.cut.at, *dict(compaction.cut.excerpts))):
            return None
        counted = replace(compaction, instructions=()).moved(lambda at: bisect_left(self.positions, at))
        basis = max(counted.basis, counted.cut.at + 1)
        return replace(counted, basis=basis) if basis <= counted.length <= len(self.positions) else None

    def placed(self, counted: Compaction) -> Compaction | None:
        """Returns a counted compaction in this history's positions, or None if this history is too short for it."""
        return counted.moved(self.positions.__getitem__) if counted.length <= len(self.positions) else None
