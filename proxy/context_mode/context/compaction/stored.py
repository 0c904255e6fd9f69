"""Holds a compaction: a cut, and the head that stands in for what it folds. It is stored once, and never changes."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Literal, NamedTuple

from propcache.api import cached_property

from context_mode.context.blocks import block, block_tokens, joined
from context_mode.context.budget import Budget
from context_mode.context.material.listing import Listing
from context_mode.context.pins.pin import Pin, render_pins
from context_mode.context.prompt.tail import Cut, Tail
from context_mode.context.transcript import Transcript
from context_mode.formats.message import SYSTEM_ROLES, digest_of
from context_mode.text.tokens import Tokenizer

SMALL_INSTRUCTION_TOKENS = 100


@dataclass(frozen=True)
class Head:
    """Holds the blocks that stand in for the folded messages. Only a compaction or an operator's edit changes them."""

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
        """Returns the text of each layer: rules and quotations, summary and working state, and the index."""
        earlier = [pin for pin in self.pins if self.task is None or pin.position <= self.task]
        rules = joined(block("project_rules", self.project_rules), render_pins(earlier))
        summary = joined(block("conversation_summary", self.summary), block("working_state", self.working_state))
        return rules, joined(summary, block("material", self.material)), block("context_note", self.note)

    @cached_property
    def text(self) -> str:
        """Returns what goes in front of the first recent user message."""
        return joined(*self.blocks)

    @cached_property
    def after(self) -> str:
        """Returns what goes after that message."""
        later = [pin for pin in self.pins if self.task is not None and pin.position > self.task]
        return joined(block("project_rules", self.later_rules), render_pins(later, after_task=True))

    @property
    def has_operator_pins(self) -> bool:
        return any(pin.source == "operator" for pin in self.pins)

    def tokens(self, tokenizer: Tokenizer) -> int:
        return sum(block_tokens(text, tokenizer) for text in (*self.blocks, self.after))


@dataclass(frozen=True)
class Compaction:
    """Holds one compaction, in the form that is stored. The default is a conversation that has had none."""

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
        texts = (self.summary, self.note or self.cut.notice, self.project_rules, self.working_state, self.material)
        return Head(self.pins, *texts, self.cut.task, self.later_rules)

    def head_tokens(self, transcript: Transcript) -> int:
        return sum(map(transcript.size, self.instructions)) + self.head.tokens(transcript.tokenizer)

    def tokens(self, transcript: Transcript) -> int:
        return self.head_tokens(transcript) + Tail.of(transcript, self.cut).tokens

    def shows(self, position: int) -> bool:
        """Says whether the model gets all of a message, as itself or in the head."""
        return self.cut.shows(position) or position in self.quoted_whole

    @cached_property
    def quoted_whole(self) -> frozenset[int]:
        listed = (position for listing in self.listings for position in listing.shown)
        return frozenset([*listed, *(pin.position for pin in self.pins if not pin.is_sentence)])

    def with_instructions(self, transcript: Transcript, budget: Budget, room: int | None = None) -> "Compaction":
        """Returns it with as many of this history's folded system messages as fit: each once, and the newest first."""
        room = min(budget.room if room is None else room, 2 * budget.room // 3)
        # Some clients add a short one on every turn, so those have a smaller room.
        room_for_small, kept = budget.pins, dict[str, int]()
        for at in (at for at in reversed(range(self.cut.at)) if transcript.messages[at].role in SYSTEM_ROLES):
            message, size = transcript.messages[at], transcript.size(at)
            is_new = message.text and not message.fleeting and message.digest not in kept
            is_small = size < SMALL_INSTRUCTION_TOKENS
            if is_new and size <= (min(room, room_for_small) if is_small else room):
                kept[message.digest], room, room_for_small = at, room - size, room_for_small - size * is_small
        return replace(self, instructions=tuple(sorted(kept.values())))

    def moved(self, new: Callable[[int], int]) -> "Compaction":
        """Returns the same compaction for a history in which `new` gives each message's position."""

        def pin(old: Pin) -> Pin:
            position, number = new(old.position), old.first_number or old.position + 1
            return replace(old, position=position, first_number=0 if number == position + 1 else number)

        def listing(old: Listing) -> Listing:
            return replace(old, positions=tuple(map(new, old.positions)), shown=tuple(map(new, old.shown)))

        at, task, excerpts = self.cut.at, self.cut.task, tuple((new(at), limit) for at, limit in self.cut.excerpts)
        return replace(
            self,
            length=self.length and new(self.length - 1) + 1,
            basis=self.basis and new(self.basis - 1) + 1,
            cut=Cut(at and new(at), None if task is None else new(task), excerpts, tuple(map(new, self.cut.kept))),
            pins=tuple(map(pin, self.pins)),
            spare_pins=tuple(map(pin, self.spare_pins)),
            instructions=tuple(map(new, self.instructions)),
            listings=tuple(map(listing, self.listings)),
        )


class SpokenHistory(NamedTuple):
    """Holds a history without its system messages, which clients move on every turn or add for one.

    A compaction is also stored in these terms, so that a history with other notes in other places finds the same head.
    """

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
        if not {compaction.cut.at, *dict(compaction.cut.excerpts)}.issubset(self.positions):
            return None
        counted = replace(compaction, instructions=()).moved(lambda at: bisect_left(self.positions, at))
        basis = max(counted.basis, counted.cut.at + 1)
        return replace(counted, basis=basis) if basis <= counted.length <= len(self.positions) else None

    def placed(self, counted: Compaction) -> Compaction | None:
        """Returns a counted compaction in this history's positions, or None if this history is too short for it."""
        return counted.moved(self.positions.__getitem__) if counted.length <= len(self.positions) else None
