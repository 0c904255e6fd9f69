"""A compaction: a cut, and what is kept of the messages before it. Once made it is stored, and never changes."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

from propcache.api import cached_property

from context_mode.context.budget import Budget
from context_mode.context.changes import Change
from context_mode.context.changes.review import Review
from context_mode.context.changes.withdrawals import may_withdraw
from context_mode.context.cuts import fitted
from context_mode.context.head import SEPARATOR, SEPARATOR_TOKENS, Head, block_tokens, note_on
from context_mode.context.pins.choosing import Candidates, Room
from context_mode.context.pins.company import one_line
from context_mode.context.pins.pin import Pin
from context_mode.context.policy import Mode
from context_mode.context.speakers import Kind, kind_at
from context_mode.context.summary.draft import Draft
from context_mode.context.summary.memory import quoted_replies, written_notes
from context_mode.context.tail import Cut, Tail
from context_mode.context.transcript import Transcript
from context_mode.context.work import outcomes, project_rules, working_state
from context_mode.formats.message import SYSTEM_ROLES

TAG_TOKENS = 16
SMALL_INSTRUCTION_TOKENS = 100
MOST_ATTACHMENTS = 8
LONGEST_FILE_NAME = 60
# The part of an agent's memory that its working state may take.
WORKING_SHARE = 0.7
# The head is paid for on every turn. So ordinary quotations stop at this many tokens and this share of the window,
USUAL_QUOTE_TOKENS = 1500
USUAL_QUOTE_SHARE = 0.02
# and weighty ones at this many.
MOST_QUOTE_TOKENS = 8000
# In a small window, weighty quotations may borrow this part of the share for memory, until they have this many tokens.
LENT_SHARE = 0.7
MOST_WITH_LOAN = 1600
# As a multiple of their own share, so that a policy that gives them little is not undone.
LARGEST_LOAN = 1.5


@dataclass(frozen=True)
class Compaction:
    """The default value is a conversation that has not been compacted."""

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
    review: Review = field(default_factory=Review)
    replaced: tuple[Change, ...] = ()
    """The sentences that are not quoted because the user or the review said what replaced them."""
    basis: int = 0
    """The head's content depends on this many messages."""

    @cached_property
    def head(self) -> Head:
        return Head(self.pins, self.summary, self.note or note_on(self.cut), self.project_rules, self.working_state)

    def tokens(self, transcript: Transcript) -> int:
        """The size of the head and the tail."""
        return _head_tokens(self, transcript) + Tail.of(transcript, self.cut).tokens

    def with_instructions(self, transcript: Transcript, budget: Budget) -> "Compaction":
        """With this history's folded system messages in place of those that it was made with."""
        return replace(self, instructions=_instructions(transcript, self.cut.at, 2 * budget.room // 3, budget.pins))

    def moved(self, new_position: Callable[[int], int]) -> "Compaction":
        """The same, with the same head, for a history in which the messages have other positions."""

        def end(length: int) -> int:
            return length and new_position(length - 1) + 1

        def pins(old: tuple[Pin, ...]) -> tuple[Pin, ...]:
            return tuple(replace(pin, position=new_position(pin.position)) for pin in old)

        def change(old: Change) -> Change:
            first, second = (each._replace(position=new_position(each.position)) for each in (old.old, old.new))
            return Change(first, second, old.by)

        cut = Cut(
            self.cut.at and new_position(self.cut.at),
            None if self.cut.task is None else new_position(self.cut.task),
            self.cut.stubs_before and new_position(self.cut.stubs_before),
            tuple((new_position(at), limit) for at, limit in self.cut.excerpts),
        )
        return replace(
            self,
            length=end(self.length),
            basis=end(self.basis),
            cut=cut,
            note=self.head.note,
            pins=pins(self.pins),
            spare_pins=pins(self.spare_pins),
            instructions=tuple(map(new_position, self.instructions)),
            replaced=tuple(map(change, self.replaced)),
        )


def memory_budget(transcript: Transcript, budget: Budget, mode: Mode) -> int:
    recent = range(len(transcript))[-40:]
    return budget.memory(mode, is_agent=any(kind_at(transcript.messages, at) is Kind.RESULT for at in recent))


def settle_cut(transcript: Transcript, cut: Cut, standing: Cut, budget: Budget, mode: Mode) -> Cut:
    """`cut`, made to fit beside the head that it will have. The last messages outrank half of the summary."""
    frame = _frame(transcript, cut, budget, budget.room)
    taken = _head_tokens(frame, transcript)
    taken += _weighty_tokens(
        _candidates(transcript, frame, Draft(), budget), cut, min(budget.pins, budget.room - taken)
    )
    least_memory = memory_budget(transcript, budget, mode) // 2 if cut.at else 0
    return fitted(transcript, cut, standing, budget, budget.room - taken - least_memory, spare=least_memory)


def compact(
    transcript: Transcript, cut: Cut, draft: Draft | None, budget: Budget, mode: Mode, reason: str
) -> Compaction:
    """The head for a settled cut, in whatever room its tail leaves.

    The client's own text is served first, then weighty quotations of the user, an agent's working state, a model's
    notes, the user's other words, and last the assistant's.
    """
    draft = draft or Draft()
    tokenizer, tail = transcript.tokenizer, Tail.of(transcript, cut)
    made = _frame(transcript, cut, budget, budget.room - tail.tokens)
    free = budget.room - tail.tokens - _head_tokens(made, transcript)
    candidates = _candidates(transcript, made, draft, budget)
    reserved = _weighty_tokens(candidates, cut, min(budget.pins, free))
    memory = min(memory_budget(transcript, budget, mode), free - reserved)

    seen = tail.text_before(transcript, cut.at)
    for_work = int(WORKING_SHARE * memory) if any(draft.sections.values()) else memory
    work = working_state(transcript, cut, budget.policy.agent, for_work - TAG_TOKENS, seen) if memory > 0 else ""
    used = Head(working_state=work).tokens(tokenizer)
    notes = written_notes(draft, candidates, cut.at, memory - used - TAG_TOKENS) if cut.at else ""
    used = Head(summary=notes, working_state=work).tokens(tokenizer)

    chosen = candidates.choose(_room_for_quotes(budget, mode, free - used, memory - used, used), _seen_whole(cut))
    made = replace(made, pins=chosen.pins, spare_pins=chosen.spare, summary=notes, working_state=work)
    left = min(memory - used, budget.room - made.tokens(transcript)) - TAG_TOKENS
    replies = quoted_replies(candidates, cut.at, left, SEPARATOR.join([made.head.text, seen]))

    basis = max([cut.horizon, *(change.new.position + 1 for change in candidates.replaced)])
    return replace(
        made,
        length=max(basis, _depended_on(transcript, cut)),
        basis=basis,
        reason=reason,
        summary=SEPARATOR.join(filter(None, [replies, notes])),
        writer="model" if notes else "extractive" if replies or work or (chosen.pins and mode.summarises) else "none",
        review=draft.review,
        replaced=candidates.replaced,
    )


def _head_tokens(compaction: Compaction, transcript: Transcript) -> int:
    instructions = sum(transcript.tokens(at, at + 1) for at in compaction.instructions)
    return instructions + compaction.head.tokens(transcript.tokenizer)


def _depended_on(transcript: Transcript, cut: Cut) -> int:
    """The newest question is left out if it shaped nothing, so that the compaction outlives a change to it."""
    newest = transcript.messages[transcript.answered :]
    settled = transcript.said if any(map(may_withdraw, newest)) else transcript.answered
    return max(settled, cut.horizon, cut.at + 1, cut.stubs_before + 1)


def _frame(transcript: Transcript, cut: Cut, budget: Budget, room: int) -> Compaction:
    """The note, and the client's own instructions and rule files."""
    note = note_on(cut, _attachments(transcript, cut, room))
    room -= Head(note=note).tokens(transcript.tokenizer)
    instructions = _instructions(transcript, cut.at, min(room, 2 * budget.room // 3), budget.pins)
    room -= sum(transcript.tokens(at, at + 1) for at in instructions)
    rules = project_rules(transcript, cut, min(room, budget.room // 2) - TAG_TOKENS)
    return Compaction(cut=cut, note=note, instructions=instructions, project_rules=rules)


def _attachments(transcript: Transcript, cut: Cut, room: int) -> list[str]:
    """The newest that the user sent, within a small part of the room. A file with a name comes before a bare image."""
    folded = (at for at in range(cut.at) if at != cut.task and transcript.messages[at].role == "user")
    turns = {name: transcript.turns[at] for at in folded for name in transcript.messages[at].attachments}
    best = sorted(turns, key=lambda name: ("." in name, turns[name]))[-MOST_ATTACHMENTS:]
    names = [f"{one_line(name, LONGEST_FILE_NAME)} (turn {turns[name]})" for name in best]
    while names and transcript.tokenizer.count(", ".join(names)) + TAG_TOKENS > room // 4:
        del names[0]
    return names


def _candidates(transcript: Transcript, frame: Compaction, draft: Draft, budget: Budget) -> Candidates:
    stop = frame.cut.at
    candidates = Candidates(transcript, stop, budget.policy.pins, draft.review, draft.nominated)
    candidates.set_aside(frame.project_rules, outcomes(transcript, stop, budget.policy.agent))
    return candidates


def _seen_whole(cut: Cut) -> int | None:
    return None if cut.task in dict(cut.excerpts) else cut.task


def _weighty_tokens(candidates: Candidates, cut: Cut, room: int) -> int:
    pins = candidates.choose(Room(0, min(room, MOST_QUOTE_TOKENS) - SEPARATOR_TOKENS), _seen_whole(cut)).pins
    return block_tokens(Head(pins).text, candidates.transcript.tokenizer)


def _room_for_quotes(budget: Budget, mode: Mode, free: int, memory_left: int, memory_used: int) -> Room:
    """Without recall, nothing else can bring the user's words back, so they get half of what memory has left."""
    own = budget.pins + (0 if mode.recalls else memory_left // 2)
    usual = min(own, USUAL_QUOTE_TOKENS + int(USUAL_QUOTE_SHARE * budget.window))
    lent = int(LENT_SHARE * budget.share(budget.policy.budget.memory)) - memory_used
    loan = min(lent, int(LARGEST_LOAN * budget.pins))
    most = min(max(own, min(budget.pins + loan, MOST_WITH_LOAN)), MOST_QUOTE_TOKENS)
    return Room(*(min(tokens, most, free) - SEPARATOR_TOKENS for tokens in (usual, most)))


def _instructions(transcript: Transcript, stop: int, room: int, room_for_small: int) -> tuple[int, ...]:
    """Each once, and the newest first. Some clients add a short one on every turn, so those have a smaller room."""
    kept: dict[str, int] = {}
    for at in reversed(range(stop)):
        message, size = transcript.messages[at], transcript.tokens(at, at + 1)
        if message.role not in SYSTEM_ROLES or message.fleeting or not message.text or message.digest in kept:
            continue
        is_small = size < SMALL_INSTRUCTION_TOKENS
        if size <= (min(room, room_for_small) if is_small else room):
            kept[message.digest] = at
            room, room_for_small = room - size, room_for_small - size * is_small
    return tuple(sorted(kept.values()))
