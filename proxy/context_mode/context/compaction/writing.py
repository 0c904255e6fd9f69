"""Writes the head for a cut, and shares the room between its parts."""

from dataclasses import replace
from typing import NamedTuple

from context_mode.context.agent.client_text import client_text
from context_mode.context.agent.state import working_state
from context_mode.context.budget import Budget
from context_mode.context.compaction.cuts import fitted, with_material
from context_mode.context.compaction.dialogue import Room, quoted_dialogue
from context_mode.context.compaction.material import index, least_index, quoted_material
from context_mode.context.compaction.stored import Compaction, Head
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
INDEX_SHARE, MOST_INDEX_TOKENS = 0.03, 800
# Ordinary sentences are quoted up to this many tokens and this share of the window.
USUAL_QUOTE_TOKENS, USUAL_QUOTE_SHARE = 1500, 0.02
# In a small window, quotations may borrow this part of the summary's share, until they have this many tokens.
LENT_SHARE, MOST_WITH_LOAN = 0.7, 1600
# As a multiple of their own share, so that a policy that gives them little is not undone.
LARGEST_LOAN = 1.5
# An agent's other files stop where the prompt reaches this share of the size at which the next compaction is due.
FULLEST = 0.7


class Allowance(NamedTuple):
    """Holds the most tokens that a head gives to an agent's past, all of which it can fetch again."""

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


def fit_cut(transcript: Transcript, cut: Cut, budget: Budget, mode: Mode) -> Cut:
    """Returns `cut`, made to fit beside its head. Material in use and a person's new message outrank that head."""
    room = budget.room - _with_client_text(transcript, cut, budget, budget.room).head_tokens(transcript) - TAG_TOKENS
    most = room - int(LEAST_HEAD_SHARE * room) * bool(cut.at)
    if kept := with_material(transcript, cut, budget, most):
        return kept
    for_quotes = _dialogue_tokens(transcript, cut, budget.pins)
    for_summary = summary_room(transcript, budget, mode) // 2 if cut.at else 0
    is_new = transcript.is_speech(transcript.said_length - 1)
    return fitted(transcript, cut, budget, room - for_quotes - for_summary, most - for_quotes * (not is_new))


def compact(
    transcript: Transcript, cut: Cut, draft: Draft | None, budget: Budget, mode: Mode, caps: Allowance = INSIDE_TASK
) -> Compaction:
    """Writes the head for a settled cut, in whatever room its tail leaves.

    The client's own text is served first, then the dialogue's least share, an agent's working state, a model's
    notes, the rest of the dialogue, and an agent's files.
    """
    draft, tokenizer = draft or Draft(), transcript.tokenizer
    made = _with_client_text(transcript, cut, budget, budget.room - Tail.of(transcript, cut).tokens)
    free = budget.room - made.tokens(transcript)
    for_index = min(budget.share(INDEX_SHARE), MOST_INDEX_TOKENS // (4 if transcript.is_agentic else 1), free // 4)
    free -= for_index
    least_quotes = min(free, _dialogue_tokens(transcript, cut, budget.pins))
    for_summary = min(summary_room(transcript, budget, mode), free - least_quotes)

    for_work = min(caps.working_state, int(for_summary * (WORKING_SHARE if any(draft.sections.values()) else 1)))
    work = working_state(transcript, cut, budget.policy.agent, for_work - TAG_TOKENS) if for_work > 0 else ""
    used = Head(working_state=work).tokens(tokenizer)
    notes = written_notes(draft, transcript, for_summary - used - TAG_TOKENS) if cut.at else ""
    used = Head(summary=notes, working_state=work).tokens(tokenizer)

    # Without recall, nothing else can bring the user's words back, so they get half of what the summary has left.
    own = min(budget.pins + (0 if mode.recalls else (for_summary - used) // 2), free - used)
    loan = min(int(LENT_SHARE * budget.share(budget.policy.budget.memory)) - used, int(LARGEST_LOAN * budget.pins))
    with_loan = max(own, min(budget.pins + loan, MOST_WITH_LOAN, free - used))
    room = Room(min(own, USUAL_QUOTE_TOKENS + int(USUAL_QUOTE_SHARE * budget.window)), own, with_loan, caps.replies)
    pins, spare = quoted_dialogue(transcript, cut, room, budget.policy, draft.nominated)
    made = replace(made, pins=pins, spare_pins=spare, summary=notes, working_state=work)

    size, span = made.tokens(transcript) + for_index + TAG_TOKENS, budget.trigger(mode) - budget.fixed
    rooms = min(caps.files, int(FULLEST * span) - size), span - size - budget.tail // 2
    material, listings = quoted_material(transcript, cut, made.quoted_whole, budget, *rooms)
    # The newest question is left out if it shaped nothing, so that the compaction outlives a change to it.
    withdraws = any(map(may_withdraw, transcript.messages[transcript.answered_length :]))
    return replace(
        made,
        length=max(
            draft.length,
            transcript.said_length if withdraws else transcript.answered_length,
            cut.verbatim_from,
            cut.at + 1,
        ),
        basis=max(draft.length, cut.verbatim_from),
        writer="model" if notes else "extractive" if work or (pins and mode.summarises) else "none",
        note=index(transcript, cut, listings, for_index) if cut.at else "",
        material=material,
        listings=listings,
    )


def _dialogue_tokens(transcript: Transcript, cut: Cut, most: int) -> int:
    """Estimates what the head would quote of the folded dialogue, up to `most` tokens."""
    typed = sum(transcript.size(at) for at in range(cut.at)[-most:] if transcript.is_speech(at) and not cut.shows(at))
    return min(most, typed + 8 * TAG_TOKENS if typed else 0)


def _with_client_text(transcript: Transcript, cut: Cut, budget: Budget, room: int) -> Compaction:
    """Returns a compaction with only the client's own instructions and blocks, and the least index."""
    made = Compaction(cut=cut, note=least_index(transcript, cut))
    made = made.with_instructions(transcript, budget, room - made.head_tokens(transcript))
    room = min(room - made.head_tokens(transcript), budget.room // 2) - 2 * TAG_TOKENS
    earlier, later = client_text(transcript, cut, room)
    return replace(made, project_rules=earlier, later_rules=later)
