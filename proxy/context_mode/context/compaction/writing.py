"""A compaction: a cut, and the head that stands in for what it folds. Once made it is stored, and never changes."""

from dataclasses import replace
from typing import NamedTuple

from context_mode.context.agent.client_text import client_text
from context_mode.context.agent.state import working_state
from context_mode.context.budget import Budget
from context_mode.context.compaction.cuts import fitted, with_material
from context_mode.context.compaction.dialogue import Room, quoted_dialogue
from context_mode.context.compaction.material import index, opening, quoted_material
from context_mode.context.compaction.stored import (
    Compaction,
    Head,
    folded_instructions,
    head_tokens,
)
from context_mode.context.pins.changes import may_withdraw
from context_mode.context.policy import Mode
from context_mode.context.prompt.tail import Cut, Tail
from context_mode.context.speakers import Kind, kind_at
from context_mode.context.summary.draft import Draft
from context_mode.context.summary.notes import written_notes
from context_mode.context.transcript import Transcript

TAG_TOKENS = 16
# The part of an agent's summary room that its working state may take.
WORKING_SHARE = 0.7
# The part of the room that material and the newest message leave for the person's instructions.
LEAST_HEAD_SHARE = 0.02
INDEX_SHARE = 0.03
MOST_INDEX_TOKENS = 800
# Ordinary sentences are quoted up to this many tokens and this share of the window.
USUAL_QUOTE_TOKENS = 1500
USUAL_QUOTE_SHARE = 0.02
# In a small window, quotations may borrow this part of the summary's share, until they have this many tokens.
LENT_SHARE = 0.7
MOST_WITH_LOAN = 1600
# As a multiple of their own share, so that a policy that gives them little is not undone.
LARGEST_LOAN = 1.5
# An agent's other files stop where the prompt reaches this share of the size at which the next compaction is due.
FULLEST = 0.7


class Allowance(NamedTuple):
    """The most tokens that a head gives to an agent's past, all of which it can fetch again."""

    files: int
    working_state: int
    replies: int
    """For the replies that ended its older tasks. The others are quoted in a line."""


INSIDE_TASK = Allowance(files=50_000, working_state=2500, replies=6000)
BETWEEN_TASKS = Allowance(files=0, working_state=800, replies=1500)


def summary_room(transcript: Transcript, budget: Budget, mode: Mode) -> int:
    """Returns the tokens that the summary and an agent's working state share."""
    recent = range(len(transcript))[-40:]
    return budget.memory(mode, is_agent=any(kind_at(transcript.messages, at) is Kind.RESULT for at in recent))


def _dialogue_tokens(transcript: Transcript, cut: Cut, most: int) -> int:
    """Estimates what the head would quote of the folded dialogue, up to `most` tokens."""
    hidden = (at for at in range(cut.at)[-most:] if transcript.messages[at].role == "user" and not cut.shows(at))
    typed = sum(transcript.tokens(at, at + 1) for at in hidden if kind_at(transcript.messages, at) is Kind.SPEECH)
    return min(most, typed + 8 * TAG_TOKENS if typed else 0)


def settle_cut(transcript: Transcript, cut: Cut, budget: Budget, mode: Mode) -> Cut:
    """Returns `cut`, made to fit beside its head. Material in use and a person's new message outrank that head."""
    room = budget.room - head_tokens(_frame(transcript, cut, budget, budget.room), transcript) - TAG_TOKENS
    most = room - int(LEAST_HEAD_SHARE * room) * bool(cut.at)
    if kept := with_material(transcript, cut, budget, most):
        return kept
    for_quotes = _dialogue_tokens(transcript, cut, budget.pins)
    for_summary = summary_room(transcript, budget, mode) // 2 if cut.at else 0
    is_new = transcript.is_speech(transcript.said - 1)
    return fitted(transcript, cut, budget, room - for_quotes - for_summary, most - for_quotes * (not is_new))


def compact(
    transcript: Transcript,
    cut: Cut,
    draft: Draft | None,
    budget: Budget,
    mode: Mode,
    reason: str,
    allowance: Allowance = INSIDE_TASK,
) -> Compaction:
    """Writes the head for a settled cut, in whatever room its tail leaves.

    The client's own text is served first, then the dialogue's least share, an agent's working state, a model's
    notes, the rest of the dialogue, and an agent's files.
    """
    draft = draft or Draft()
    tokenizer, tail = transcript.tokenizer, Tail.of(transcript, cut)
    made = _frame(transcript, cut, budget, budget.room - tail.tokens)
    free = budget.room - made.tokens(transcript)
    for_index = min(budget.share(INDEX_SHARE), MOST_INDEX_TOKENS // (4 if transcript.is_agentic else 1), free // 4)
    free -= for_index
    least_quotes = min(free, _dialogue_tokens(transcript, cut, budget.pins))
    for_summary = min(summary_room(transcript, budget, mode), free - least_quotes)

    for_work = int(WORKING_SHARE * for_summary) if any(draft.sections.values()) else for_summary
    for_work = min(for_work, allowance.working_state)
    seen = tail.text_before(transcript, cut.at)
    work = working_state(transcript, cut, budget.policy.agent, for_work - TAG_TOKENS, seen) if for_work > 0 else ""
    used = Head(working_state=work).tokens(tokenizer)
    notes = written_notes(draft, transcript, for_summary - used - TAG_TOKENS) if cut.at else ""
    used = Head(summary=notes, working_state=work).tokens(tokenizer)

    room = _room_for_quotes(budget, mode, free - used, for_summary - used, used, allowance.replies)
    pins, spare = quoted_dialogue(transcript, cut, room, budget.policy, draft.nominated)
    made = replace(made, pins=pins, spare_pins=spare, summary=notes, working_state=work)

    size = made.tokens(transcript) + for_index + TAG_TOKENS
    span = budget.trigger(mode) - budget.fixed
    rooms = min(allowance.files, int(FULLEST * span) - size), span - size - budget.tail // 2
    material, listings = quoted_material(transcript, cut, made.quoted_whole, budget, *rooms)
    return replace(
        made,
        length=max(draft.length, _depended_on(transcript, cut)),
        basis=max(draft.length, cut.horizon),
        reason=reason,
        writer="model" if notes else "extractive" if work or (pins and mode.summarises) else "none",
        note=index(transcript, cut, listings, for_index) if cut.at else "",
        material=material,
        listings=listings,
    )


def _depended_on(transcript: Transcript, cut: Cut) -> int:
    """The newest question is left out if it shaped nothing, so that the compaction outlives a change to it."""
    newest = transcript.messages[transcript.answered :]
    settled = transcript.said if any(map(may_withdraw, newest)) else transcript.answered
    return max(settled, cut.horizon, cut.at + 1)


def _frame(transcript: Transcript, cut: Cut, budget: Budget, room: int) -> Compaction:
    """Returns a compaction with only the client's own instructions and blocks."""
    note = opening(transcript, cut)
    room -= Head(note=note).tokens(transcript.tokenizer)
    instructions = folded_instructions(transcript, cut.at, min(room, 2 * budget.room // 3), budget.pins)
    room -= sum(transcript.tokens(at, at + 1) for at in instructions)
    earlier, later = client_text(transcript, cut, min(room, budget.room // 2) - 2 * TAG_TOKENS)
    return Compaction(cut=cut, note=note, instructions=instructions, project_rules=earlier, later_rules=later)


def _room_for_quotes(
    budget: Budget, mode: Mode, free: int, summary_left: int, summary_used: int, for_replies: int
) -> Room:
    """Without recall, nothing else can bring the user's words back, so they get half of what the summary has left."""
    own = budget.pins + (0 if mode.recalls else summary_left // 2)
    usual = min(own, USUAL_QUOTE_TOKENS + int(USUAL_QUOTE_SHARE * budget.window))
    lent = int(LENT_SHARE * budget.share(budget.policy.budget.memory)) - summary_used
    with_loan = max(own, min(budget.pins + min(lent, int(LARGEST_LOAN * budget.pins)), MOST_WITH_LOAN))
    return Room(min(usual, free), min(own, free), min(with_loan, free), for_replies)
