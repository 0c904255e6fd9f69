"""Decides where the next cut falls, and which messages stay whole beside it."""

from bisect import bisect
from collections.abc import Mapping, Sequence
from dataclasses import replace

from context_mode.context.agent.tasks import files_in_use, opens_turn, task_before
from context_mode.context.budget import Budget
from context_mode.context.material.catalogue import Version
from context_mode.context.material.use import in_use
from context_mode.context.policy import AgentSettings
from context_mode.context.prompt.excerpts import least_size
from context_mode.context.prompt.tail import Cut, Tail
from context_mode.context.question import picks_out_part
from context_mode.context.speakers.kinds import Kind, is_typed, kind_at
from context_mode.context.transcript import Transcript
from context_mode.errors import ContextLengthError
from context_mode.formats.entries import forbidden_places
from context_mode.formats.message import SYSTEM_ROLES
from context_mode.text.pauses import pausing

SMALLEST_EXCERPT = 64
EARLIER_PLACES = 64
# The most that the head says of an exchange that is kept.
LABEL_TOKENS = 50


def deep_cut(transcript: Transcript, standing: Cut, budget: Budget, tail: int, span: int) -> Cut:
    """Returns a cut that leaves about `tail` tokens. The tail may then grow to `span` before the next is due."""
    last = min(len(transcript) - budget.policy.compaction.keep_last, transcript.settled)
    # The files that an editor is working on stay, as a recent system message does, since their client moves them.
    files = files_in_use(transcript.messages)
    is_editing = files is not None and transcript.tokens(files) <= budget.room
    # No place is of use that leaves more than the window holds, unless it is the last.
    earliest = min(bisect(transcript.offsets, transcript.tokens() - budget.room), last) - EARLIER_PLACES
    legal = legal_places(transcript, max(standing.at, earliest)) or legal_places(transcript, standing.at)
    places = [place for place in legal if place <= min(last, files if files is not None and is_editing else last)]
    # The newest message stays out of the measure, so that editing it does not move the cut.
    short_enough = [place for place in places if transcript.tokens(place, len(transcript) - 1) <= tail] or places[-1:]
    by_nature = sorted(short_enough, key=lambda at: (not ends_task(transcript, at), not transcript.is_speech(at)))
    cut = cut_at(transcript, by_nature[0], budget.policy.agent) if places else Cut(standing.at, standing.task)
    if transcript.is_agentic and not is_editing and transcript.tokens(cut.at) > span // 2:
        # Keeping the last few steps would mean a compaction at every step.
        later = [place for place in legal if place > cut.at]
        roomy = [place for place in later if transcript.tokens(place) <= span // 2] or later[-1:]
        return cut_at(transcript, roomy[0], budget.policy.agent) if roomy else cut
    return cut


def with_material(transcript: Transcript, cut: Cut, budget: Budget, room: int) -> Cut | None:
    """Returns `cut`, or a deeper one, that keeps as much of the material in use as fits in `room`.

    It is None if there is none to keep.
    """
    versions = [reference.version for reference in in_use(transcript, budget)]
    later = legal_places(transcript, cut.at) if versions else []
    cuts = [cut, *(cut_at(transcript, place, budget.policy.agent) for place in dict.fromkeys(later[-2:]))]
    fitting = [kept for each in cuts if (kept := _keeping(transcript, each, versions, room))]
    best = max(fitting, key=lambda each: [each.shows(version.position) for version in versions], default=None)
    return best if best and any(best.shows(version.position) for version in versions) else None


def _keeping(transcript: Transcript, cut: Cut, versions: Sequence[Version], room: int) -> Cut | None:
    room -= Tail.of(transcript, cut).tokens
    kept: set[int] = set()
    for version in versions:
        exchange = set(exchange_of(transcript, version)) - kept
        size = sum(transcript.tokens(at, at + 1) for at in exchange) + LABEL_TOKENS
        if size <= room and all(at < cut.opening for at in exchange):
            kept |= exchange
            room -= size
    return replace(cut, kept=tuple(sorted(kept))) if room >= 0 else None


def exchange_of(transcript: Transcript, version: Version) -> range:
    """Returns the person's message and the reply, one of which holds the version. It is empty if they are no pair."""
    start = version.position - (not version.pasted)
    pair = transcript.messages[start : start + 2]
    is_plain = not any(message.calls or message.lasting for message in pair)
    is_pair = start >= 0 and is_plain and [message.role for message in pair] == ["user", "assistant"]
    return range(start, start + 2 * is_pair)


def fitted(transcript: Transcript, cut: Cut, budget: Budget, room: int, most: int) -> Cut:
    """Returns `cut`, or a deeper one, whose tail fits in `room`. The newest messages alone may take up to `most`.

    Folding comes first, and only what cannot be folded is excerpted.
    """
    for place in (cut.at, *legal_places(transcript, cut.at)):
        cut = cut if place == cut.at else cut_at(transcript, place, budget.policy.agent)
        if transcript.tokens(place) <= room and Tail.of(transcript, cut).tokens <= room:
            return cut
    if Tail.of(transcript, cut).tokens <= most:
        return cut
    shortened = replace(cut, excerpts=_excerpts(transcript, cut, budget, room))
    if Tail.of(transcript, shortened).tokens > most:
        raise ContextLengthError(
            f"The newest messages, from message {cut.at + 1} on, cannot be shortened to the {most} tokens that the "
            "window leaves for them. Send less at once, or use a larger model.",
            param="messages",
        )
    _refuse_if_needed_whole(transcript, shortened, budget, most)
    return shortened


def _excerpts(transcript: Transcript, cut: Cut, budget: Budget, room: int) -> tuple[tuple[int, int], ...]:
    tail = Tail.of(transcript, cut)
    wants, room = dict(tail.sizes), room - tail.lasting_tokens
    instructions = [at for at in wants if transcript.messages[at].role in SYSTEM_ROLES]
    if sum(wants[at] for at in instructions) <= 2 * room // 3:
        room -= sum(wants.pop(at) for at in instructions)
    # Text that has to be shortened anyway also leaves room for the turns that follow. An image is all or nothing.
    has_media = any(transcript.messages[at].media_tokens for at in wants)
    granted = _share_out(transcript, wants, room if has_media else min(room, budget.working))
    return tuple(sorted((at, limit) for at, limit in granted.items() if limit < wants[at]))


def _share_out(transcript: Transcript, wants: Mapping[int, int], room: int) -> dict[int, int]:
    """Small messages stay whole, and the large ones get equal parts of the rest, or the least that they can be."""
    least = {position: max(SMALLEST_EXCERPT, least_size(transcript, position)) for position in wants}
    granted: dict[int, int] = {}
    for position in sorted(wants, key=lambda at: (least[at] * len(wants) <= room, wants[at])):
        even_part = room // (len(wants) - len(granted)) // 16 * 16
        granted[position] = min(wants[position], max(least[position], even_part))
        room -= granted[position]
    return granted


def _refuse_if_needed_whole(transcript: Transcript, cut: Cut, budget: Budget, room: int) -> None:
    """Raises if the policy forbids excerpts, or if a person's new message would be answered from a part of it."""
    messages = transcript.messages
    for at in sorted(dict(cut.excerpts), key=lambda at: -transcript.tokens(at, at + 1)):
        if budget.policy.compaction.oversized == "error":
            why = "the policy forbids excerpts (compaction.oversized: error)"
        elif at >= transcript.answered and is_typed(messages, at) and not picks_out_part(transcript, at):
            why = "an answer from a part of it would be wrong"
        else:
            continue
        raise ContextLengthError(
            f"Message {at + 1} has {transcript.tokens(at, at + 1)} tokens, the window has room for {room}, and {why}. "
            "Shorten it, or use a larger model.",
            param="messages",
        )


# How far back the work that a reply closes may lie, behind a few short exchanges.
CLOSING_MESSAGES = 8


def legal_places(transcript: Transcript, after: int = 0) -> list[int]:
    """Before a user's own message, or before any later step of the assistant's, where the format allows it."""
    messages = transcript.messages
    first_user = next((at for at, message in enumerate(messages) if message.role == "user"), 0)
    forbidden = forbidden_places(transcript.raw, after)
    return [
        at
        for at in pausing(range(max(after + 1, first_user), len(messages)))
        if at not in forbidden
        and (opens_turn(messages, at) or (messages[at].role == "assistant" and not opens_turn(messages, at - 1)))
    ]


def cut_at(transcript: Transcript, place: int, settings: AgentSettings) -> Cut:
    """A cut inside a tool loop keeps the message that set the task."""
    if transcript.messages[place].role == "user":
        return Cut(place)
    return Cut(place, task_before(transcript, place, settings))


def ends_task(transcript: Transcript, place: int) -> bool:
    """A person speaks at `place`, just after a reply that closed a tool loop."""
    messages = transcript.messages
    if not opens_turn(messages, place):
        return False
    before = [kind_at(messages, at) for at in range(place)[-CLOSING_MESSAGES:]]
    spoken = [kind for kind in before if kind is not Kind.INJECTED]
    return spoken[-1:] == [Kind.REPLY] and Kind.RESULT in spoken
