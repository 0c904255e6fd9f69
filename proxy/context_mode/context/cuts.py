"""Where the next cut falls. The history decides, so the place is known before it is needed.

The cheapest step comes first: stubs for old tool output, then folding, then excerpts of what must stay.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain

from context_mode.context.boundaries import cut_at, ends_subtask, legal_places
from context_mode.context.budget import Budget
from context_mode.context.shrink.excerpts import least_size
from context_mode.context.tail import Cut, Tail
from context_mode.context.transcript import Transcript
from context_mode.context.work import files_in_use
from context_mode.errors import ContextLengthError
from context_mode.formats.message import SYSTEM_ROLES

SMALLEST_EXCERPT = 64
# Stubs alone will do if they leave the tail below this share of what triggers a compaction.
STUBS_SUFFICE = 0.5


def next_cut(transcript: Transcript, standing: Cut, budget: Budget, span: int) -> Cut:
    """`span` is the size to which the tail may grow. The result has no excerpts yet; `fitted` adds them."""
    if stubs := _stubs_only(transcript, standing, budget, span):
        return stubs
    planned = planned_place(transcript, standing, budget, span)
    if planned is not None and transcript.tokens(planned) <= 2 * budget.tail + span // 8:
        return cut_at(transcript, planned, budget.policy.agent)
    return _with_room_to_work(transcript, deep_cut(transcript, standing, budget, budget.tail), budget, span)


def _with_room_to_work(transcript: Transcript, cut: Cut, budget: Budget, span: int) -> Cut:
    """In a tool loop whose last few steps fill the span, keeping them all would mean a compaction at every step."""
    is_editing = files_in_use(transcript.messages) is not None
    if cut.task is None or is_editing or transcript.tokens(cut.at) <= span // 2:
        return cut
    places = legal_places(transcript, cut.at)
    roomy = [place for place in places if transcript.tokens(place) <= span // 2] or places[-1:]
    return cut_at(transcript, roomy[0], budget.policy.agent) if roomy else cut


def planned_place(transcript: Transcript, standing: Cut, budget: Budget, span: int) -> int | None:
    """Measured forward from the standing cut, so later turns do not move it. None until the history has passed it."""
    # Rounded, so that a clock in the system text does not move it either.
    step = max(1, budget.window // 50)
    stride = (span - budget.tail) // step * step
    if transcript.tokens(standing.at) < stride or _stubs_only(transcript, standing, budget, span):
        return None
    sizes, folded, reached = Tail.of(transcript, standing).sizes, 0, {}
    for position in range(standing.at, _last_place(transcript, budget) + 1):
        reached[position] = folded
        folded += sizes[position]
    places = [place for place in legal_places(transcript, standing.at) if place in reached]
    first_past = next((place for place in places if reached[place] >= stride), None)
    if first_past is None:
        return None
    near = [place for place in places if reached[place] >= stride - budget.tail and place <= first_past]
    return _most_natural(transcript, near[::-1])


def deep_cut(transcript: Transcript, standing: Cut, budget: Budget, tail: int) -> Cut:
    """Leaves about `tail` tokens, and never fewer messages than the policy keeps."""
    last = _last_place(transcript, budget)
    places = [place for place in legal_places(transcript, standing.at) if place <= last]
    if not places:
        return Cut(standing.at, standing.task)
    # The newest message stays out of the measure, so that editing it does not move the cut.
    short_enough = [place for place in places if transcript.tokens(place, len(transcript) - 1) <= tail]
    return cut_at(transcript, _most_natural(transcript, short_enough or places[-1:]), budget.policy.agent)


def _last_place(transcript: Transcript, budget: Budget) -> int:
    """A recent system message stays, since its client may move it. So do the files that an editor is working on."""
    last = min(len(transcript) - budget.policy.compaction.keep_last, transcript.settled)
    files = files_in_use(transcript.messages)
    return min(last, files) if files is not None and transcript.tokens(files) <= budget.room else last


def _most_natural(transcript: Transcript, places: Sequence[int]) -> int:
    """The first that ends a sub-task, else the first that opens a turn, else the first."""
    return min(places, key=lambda at: (not ends_subtask(transcript, at), transcript.messages[at].role != "user"))


def _stubs_only(transcript: Transcript, standing: Cut, budget: Budget, span: int) -> Cut | None:
    whole_from = deep_cut(transcript, standing, budget, budget.tail).at
    if whole_from <= max(standing.at, standing.stubs_before):
        return None
    kept_excerpts = tuple(excerpt for excerpt in standing.excerpts if excerpt[0] == standing.task)
    cut = Cut(standing.at, standing.task, whole_from, kept_excerpts)
    tail = Tail.of(transcript, cut)
    return cut if len(tail.shortened) > len(kept_excerpts) and tail.tokens <= STUBS_SUFFICE * span else None


def fitted(transcript: Transcript, cut: Cut, standing: Cut, budget: Budget, room: int, spare: int) -> Cut:
    """`cut`, with excerpts if its tail is larger than `room`. The newest messages alone may use `spare` more."""
    if Tail.of(transcript, cut).tokens <= room:
        return cut
    later = legal_places(transcript, cut.at)
    newest_from = later[-1] if later else cut.at
    deeper = (cut_at(transcript, place, budget.policy.agent) for place in later)
    for candidate in chain([Cut(cut.at, cut.task)], deeper):
        excerpts = _excerpts(transcript, candidate, newest_from, dict(standing.excerpts), budget, room, spare)
        if Tail.of(transcript, shortened := replace(candidate, excerpts=excerpts)).tokens <= room + spare:
            _refuse_if_asked(transcript, shortened, newest_from, budget)
            return shortened
    raise ContextLengthError(
        f"The newest messages, from message {newest_from + len(transcript.system)} on, cannot be shortened to the "
        f"{room + spare} tokens that the window leaves for them. Send less at once, or use a larger model.",
        param="messages",
    )


def _excerpts(
    transcript: Transcript,
    cut: Cut,
    newest_from: int,
    earlier: Mapping[int, int],
    budget: Budget,
    room: int,
    spare: int,
) -> tuple[tuple[int, int], ...]:
    """The task and the newest unit are served first, and older messages share what is left."""
    tail = Tail.of(transcript, cut)
    sizes = tail.sizes
    room -= tail.lasting_tokens
    wants = {at: min(size, earlier.get(at, size)) for at, size in sizes.items()}
    instructions = [at for at in wants if transcript.messages[at].role in SYSTEM_ROLES]
    if sum(wants[at] for at in instructions) <= 2 * room // 3:
        room -= sum(wants.pop(at) for at in instructions)
    first = {at: size for at, size in wants.items() if at >= newest_from or at in (cut.task, transcript.question)}
    older = {at: size for at, size in wants.items() if at not in first}
    least = sum(min(size, 2 * SMALLEST_EXCERPT) for size in older.values())
    if sum(first.values()) + least > room + spare:
        # Text that has to be shortened anyway also leaves room for the turns that follow. An image is all or nothing.
        has_media = any(transcript.messages[at].media_tokens for at in first)
        first = _share_out(
            transcript, first, (room if has_media else min(room, budget.working)) - min(least, budget.working // 4)
        )
    left = room - sum(first.values())
    if sum(older.values()) > left:
        older = _share_out(transcript, older, min(left, max(least, budget.working - sum(first.values()))))
    return tuple(sorted((at, limit) for at, limit in (first | older).items() if limit < sizes[at]))


def _share_out(transcript: Transcript, wants: Mapping[int, int], room: int) -> dict[int, int]:
    """Small messages stay whole, and the large ones get equal parts of the rest, or the least that they can be."""
    least = {position: max(SMALLEST_EXCERPT, least_size(transcript, position)) for position in wants}
    granted: dict[int, int] = {}
    for position in sorted(wants, key=lambda at: (least[at] * len(wants) <= room, wants[at])):
        even_part = room // (len(wants) - len(granted)) // 16 * 16
        granted[position] = min(wants[position], max(least[position], even_part))
        room -= granted[position]
    return granted


def _refuse_if_asked(transcript: Transcript, cut: Cut, newest_from: int, budget: Budget) -> None:
    oversized = [at for at, _ in cut.excerpts if at >= newest_from or at == cut.task]
    if oversized and budget.policy.compaction.oversized == "error":
        at = max(oversized, key=lambda position: transcript.tokens(position, position + 1))
        raise ContextLengthError(
            f"messages[{at + len(transcript.system)}] has {transcript.tokens(at, at + 1)} tokens, more than fits in "
            "the window, and the policy forbids excerpts (compaction.oversized: error). Shorten that message.",
            param="messages",
        )
