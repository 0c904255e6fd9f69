"""Decides where the next cut falls, and which messages stay whole beside it.

A cut at a legal place leaves a tail that opens with a user message and holds only whole call-and-result units.
"""

from bisect import bisect
from collections.abc import Sequence
from dataclasses import replace

from context_mode.context.agent.tasks import files_in_use, opens_turn, task_before
from context_mode.context.budget import Budget
from context_mode.context.material.catalogue import Version
from context_mode.context.material.references import in_use
from context_mode.context.prompt.excerpts import least_size
from context_mode.context.prompt.tail import Cut, Tail
from context_mode.context.question import picks_out_part
from context_mode.context.speakers import Kind, is_typed, kind_at
from context_mode.context.transcript import Transcript
from context_mode.errors import ContextLengthError
from context_mode.formats.entries import forbidden_places
from context_mode.formats.message import SYSTEM_ROLES
from context_mode.text.pauses import pausing

SMALLEST_EXCERPT = 64
EARLIER_PLACES = 64
# The most that the head says of an exchange that is kept.
LABEL_TOKENS = 50
# How far back the work that a reply closes may lie, behind a few short exchanges.
CLOSING_MESSAGES = 8


def deep_cut(transcript: Transcript, standing: Cut, budget: Budget, tail: int, span: int) -> Cut:
    """Returns a cut that leaves about `tail` tokens. The tail may then grow to `span` before the next is due."""
    last = min(len(transcript) - budget.policy.compaction.keep_last, transcript.settled_length)
    # No place is of use that leaves more than the window holds, unless it is the last.
    earliest = min(bisect(transcript.offsets, transcript.tokens() - budget.room), last) - EARLIER_PLACES
    legal = legal_places(transcript, max(standing.at, earliest)) or legal_places(transcript, standing.at)
    # The files that an editor is working on stay, as a recent system message does, since their client moves them.
    files = files_in_use(transcript.messages)
    if is_editing := files is not None and transcript.tokens(files) <= budget.room:
        last = min(last, files or 0)
    places = [place for place in legal if place <= last]
    # The newest message stays out of the measure, so that editing it does not move the cut.
    short = [place for place in places if transcript.tokens(place, len(transcript) - 1) <= tail] or places[-1:]
    by_nature = sorted(short, key=lambda at: (not ends_task(transcript, at), not transcript.is_speech(at)))
    place = by_nature[0] if short else standing.at
    if transcript.is_agentic and not is_editing and transcript.tokens(place) > span // 2:
        # Keeping the last few steps would mean a compaction at every step.
        place = next((at for at in legal if transcript.tokens(at) <= span // 2), max([place, *legal]))
    return Cut(standing.at, standing.task) if place == standing.at else _cut_at(transcript, place, budget)


def with_material(transcript: Transcript, cut: Cut, budget: Budget, room: int) -> Cut | None:
    """Returns `cut`, or a deeper one, that keeps as much of the material in use as fits in `room`, if any does."""
    versions = [reference.version for reference in in_use(transcript, budget)]
    cuts = [cut, *(_cut_at(transcript, at, budget) for at in legal_places(transcript, cut.at)[-2:])] if versions else []
    fitting = [kept for each in cuts if (kept := _keeping(transcript, each, versions, room))]
    best = max(fitting, key=lambda each: [each.shows(version.position) for version in versions], default=None)
    return best if best and any(best.shows(version.position) for version in versions) else None


def fitted(transcript: Transcript, cut: Cut, budget: Budget, room: int, most: int) -> Cut:
    """Returns `cut`, or a deeper one, whose tail fits in `room`. The newest messages alone may take up to `most`.

    Folding comes first, and only what cannot be folded is excerpted.
    """
    places = [cut.at, *legal_places(transcript, cut.at)]
    for place in [at for at in places if transcript.tokens(at) <= room] or places[-1:]:
        cut = cut if place == cut.at else _cut_at(transcript, place, budget)
        if Tail.of(transcript, cut).tokens <= (max(room, most) if place == places[-1] else room):
            return cut
    cut = replace(cut, excerpts=_excerpts(transcript, cut, budget, room))
    if Tail.of(transcript, cut).tokens > most:
        raise ContextLengthError(
            f"The newest messages, from message {cut.at + 1} on, cannot be shortened to the {most} tokens that the "
            "window leaves for them. Send less at once, or use a larger model.",
            param="messages",
        )
    for at in sorted(dict(cut.excerpts), key=transcript.size, reverse=True):
        if why := _needed_whole_because(transcript, at, budget):
            problem = f"Message {at + 1} has {transcript.size(at)} tokens, the window has room for {most}, and {why}."
            raise ContextLengthError(f"{problem} Shorten it, or use a larger model.", param="messages")
    return cut


def legal_places(transcript: Transcript, after: int = 0) -> list[int]:
    """Returns the places before a user's own message or a later step of the assistant's, where the format allows."""
    messages, forbidden = transcript.messages, forbidden_places(transcript.raw, after)
    first_user = next((at for at, message in enumerate(messages) if message.role == "user"), 0)
    allowed = [at for at in range(max(after + 1, first_user), len(messages)) if at not in forbidden]
    steps = {at for at in pausing(allowed) if messages[at].role == "assistant" and not opens_turn(messages, at - 1)}
    return [at for at in allowed if at in steps or opens_turn(messages, at)]


def ends_task(transcript: Transcript, place: int) -> bool:
    """Says whether a person speaks at `place`, just after a reply that closed a tool loop."""
    before = (kind_at(transcript.messages, at) for at in range(place)[-CLOSING_MESSAGES:])
    spoken = [kind for kind in before if kind is not Kind.INJECTED]
    return spoken[-1:] == [Kind.REPLY] and Kind.RESULT in spoken and opens_turn(transcript.messages, place)


def exchange_of(transcript: Transcript, version: Version) -> range:
    """Returns the person's message and the reply, one of which holds the version. It is empty if they are no pair."""
    start = version.position - (not version.pasted)
    roles = [each.role for each in transcript.messages[start : start + 2] if not (each.calls or each.lasting)]
    return range(start, start + 2 * (start >= 0 and roles == ["user", "assistant"]))


def _cut_at(transcript: Transcript, place: int, budget: Budget) -> Cut:
    """Returns the cut at a place. One inside a tool loop keeps the message that set the task."""
    is_in_loop = transcript.messages[place].role != "user"
    return Cut(place, task_before(transcript, place, budget.policy.agent) if is_in_loop else None)


def _keeping(transcript: Transcript, cut: Cut, versions: Sequence[Version], room: int) -> Cut | None:
    kept, room = set[int](), room - Tail.of(transcript, cut).tokens
    for version in versions:
        exchange = set(exchange_of(transcript, version)) - kept
        size = sum(map(transcript.size, exchange)) + LABEL_TOKENS
        if size <= room and all(at < cut.opening for at in exchange):
            kept, room = kept | exchange, room - size
    return replace(cut, kept=tuple(sorted(kept))) if room >= 0 else None


def _excerpts(transcript: Transcript, cut: Cut, budget: Budget, room: int) -> tuple[tuple[int, int], ...]:
    """Shares out the room. Small messages stay whole, and large ones get equal parts, or the least that they can be."""
    tail = Tail.of(transcript, cut)
    wants, room = dict(tail.sizes), room - tail.lasting_tokens
    instructions = [at for at in wants if transcript.messages[at].role in SYSTEM_ROLES]
    if sum(wants[at] for at in instructions) <= 2 * room // 3:
        room -= sum(wants.pop(at) for at in instructions)
    # Text that has to be shortened anyway also leaves room for the turns that follow. An image is all or nothing.
    room = room if any(transcript.messages[at].media_tokens for at in wants) else min(room, budget.working)
    least, granted = {at: max(SMALLEST_EXCERPT, least_size(transcript, at)) for at in wants}, dict[int, int]()
    for at in sorted(wants, key=lambda at: (least[at] * len(wants) <= room, wants[at])):
        granted[at] = min(wants[at], max(least[at], room // (len(wants) - len(granted)) // 16 * 16))
        room -= granted[at]
    return tuple(sorted((at, limit) for at, limit in granted.items() if limit < wants[at]))


def _needed_whole_because(transcript: Transcript, at: int, budget: Budget) -> str:
    if budget.policy.compaction.oversized == "error":
        return "the policy forbids excerpts (compaction.oversized: error)"
    is_new = at >= transcript.answered_length and is_typed(transcript.messages, at)
    return "an answer from a part of it would be wrong" if is_new and not picks_out_part(transcript, at) else ""
