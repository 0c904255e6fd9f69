"""When to compact. A mode is a function from a transcript and a budget to a plan."""

from dataclasses import dataclass, field, replace

from context_mode.context.budget import Budget
from context_mode.context.compaction import Compaction, memory_budget, settle_cut
from context_mode.context.cuts import deep_cut, next_cut, planned_place
from context_mode.context.payback import Moment
from context_mode.context.pins.standing import withdraws
from context_mode.context.policy import Mode
from context_mode.context.signals import is_high_risk, is_knowledge_heavy
from context_mode.context.tail import Cut, Tail
from context_mode.context.transcript import Transcript
from context_mode.errors import ContextLengthError

# A compaction that frees less of the tail's span than this costs more in cache misses than it saves.
LEAST_GAIN = 0.15
# An early compaction leaves this share of the size from which it may happen.
EARLY_TAIL = 0.25


@dataclass(frozen=True)
class Situation:
    """What bears on a plan beyond the transcript and the budget."""

    moment: Moment = field(default_factory=Moment)
    bound: bool = False
    """The history holds reasoning that an edit would cost."""
    added_tokens: int = 0
    """Blocks that were brought for earlier questions, and stay until the next compaction."""
    restored: bool = False
    """An operator undid the compaction that came after the standing one."""


@dataclass(frozen=True)
class Keep:
    """Send the request as `compaction` leaves it."""

    compaction: Compaction
    reason: str
    just_made: bool = False


@dataclass(frozen=True)
class Compact:
    """Compact first, at the cut that `cut_for` finds."""

    reason: str
    by_count: bool = False
    optional: bool = False
    early: Moment | None = None
    """Set if the window does not ask for it, so that it is made only if it pays."""
    cut: Cut | None = None
    """Set if only the head or the excerpts are to change."""


def acting_mode(mode: Mode, transcript: Transcript, budget: Budget) -> Mode:
    """`full` hands over to another mode past its watermark."""
    size = budget.fixed + transcript.tokens()
    if mode is not Mode.FULL or size <= budget.watermark:
        return mode
    if budget.policy.full.on_overflow == "error":
        raise ContextLengthError(
            f"The messages take about {size} tokens, past the watermark of {budget.watermark} in full mode. "
            "Send fewer, or choose a mode that compacts (X-Context-Mode, or full.on_overflow in the policy).",
            param="messages",
        )
    return Mode(budget.policy.full.on_overflow)


def reason_to_send_whole(mode: Mode, transcript: Transcript, budget: Budget, situation: Situation) -> str | None:
    """Decided from the request alone, so that a short conversation never waits for a store."""
    size = budget.fixed + transcript.tokens()
    if mode is Mode.FULL:
        return "under the watermark"
    may_be_compacted = _count_reached(transcript, budget, since=0) or _is_ripe(transcript.tokens(), budget, situation)
    if size <= budget.threshold and not may_be_compacted:
        return "under the threshold"
    if mode is Mode.HYBRID and size <= budget.prompt and not situation.bound and _is_high_risk(transcript, budget):
        return "a high-risk turn, which fits"
    return None


def plan(
    mode: Mode, transcript: Transcript, budget: Budget, standing: Compaction, situation: Situation
) -> Keep | Compact:
    size = budget.fixed + standing.tokens(transcript)
    if situation.restored:
        fits = size <= budget.prompt
        return Keep(standing, "restored by the operator") if fits else Compact("the restored messages do not fit")
    if size > budget.prompt:
        return Compact("the request would not fit")
    if standing.pins and withdraws(transcript, standing.basis or standing.length, standing.pins):
        return Compact("the user took back a pinned rule", cut=standing.cut)
    if whole := _without_needless_excerpts(mode, transcript, budget, standing):
        return Compact("the window has room for what was excerpted", cut=whole)
    if standing.length and standing.length >= transcript.answered:
        return Keep(standing, standing.reason)
    by_count = _count_reached(transcript, budget, since=standing.length)
    size += situation.added_tokens
    if size <= _trigger(mode, budget, standing) and not by_count:
        cheap = _is_ripe(size - budget.fixed, budget, situation) and situation.moment.cheap_because(transcript)
        if cheap and not _reason_to_pause(mode, transcript, budget, standing):
            return Compact(cheap, optional=True, early=situation.moment)
        return Keep(standing, "between compactions" if standing.length else "under the threshold")
    # A pause may borrow half of recall's room, but not in a tool loop, where recall must stay as it is.
    ceiling = budget.prompt - (budget.recall(mode) // (1 if budget.has_tools else 2) if standing.length else 0)
    if size <= ceiling and (pause := _reason_to_pause(mode, transcript, budget, standing)):
        return Keep(standing, pause)
    reason = "the policy's count of turns or messages was reached" if by_count else "past the threshold"
    return Compact(reason, by_count=by_count, optional=True)


def cut_for(order: Compact, mode: Mode, transcript: Transcript, budget: Budget, standing: Compaction) -> Cut | None:
    """None if the compaction is optional and would gain too little."""
    if order.cut:
        return order.cut
    if order.early:
        return _early_cut(order.early, mode, transcript, budget, standing)
    span = _span(mode, transcript, budget, standing)
    if order.by_count:
        cut = deep_cut(transcript, standing.cut, budget, tail=0)
    else:
        cut = next_cut(transcript, standing.cut, budget, span)
    if order.optional:
        gain = Tail.of(transcript, standing.cut).tokens - Tail.of(transcript, cut).tokens
        if gain <= (0 if order.by_count else LEAST_GAIN * span):
            return None
    return settle_cut(transcript, cut, standing.cut, budget, mode)


def upcoming_place(mode: Mode, transcript: Transcript, budget: Budget, standing: Compaction) -> int | None:
    """Where the next compaction will cut, once that is known: its summary can be written ahead."""
    return planned_place(transcript, standing.cut, budget, _span(mode, transcript, budget, standing))


def _is_ripe(history_tokens: int, budget: Budget, situation: Situation) -> bool:
    """Large enough for a compaction to be worth considering before the window asks for one."""
    early = budget.policy.compaction.early
    return early is not None and history_tokens >= early and situation.moment.prices is not None


def _early_cut(moment: Moment, mode: Mode, transcript: Transcript, budget: Budget, standing: Compaction) -> Cut | None:
    tail = min(budget.tail, int(EARLY_TAIL * (budget.policy.compaction.early or 0)))
    cut = deep_cut(transcript, standing.cut, budget, tail)
    memory = memory_budget(transcript, budget, mode)
    head = max(standing.head.tokens(transcript.tokenizer), memory)
    pays = cut.at > standing.cut.at and moment.pays(
        transcript,
        range(standing.cut.at, cut.at),
        before=standing.tokens(transcript),
        after=head + Tail.of(transcript, cut).tokens,
        summary=memory if budget.policy.summary.writer == "model" else 0,
    )
    return settle_cut(transcript, cut, standing.cut, budget, mode) if pays else None


def _is_high_risk(transcript: Transcript, budget: Budget) -> bool:
    return is_high_risk(transcript, budget.policy.compaction.high_risk)


def _without_needless_excerpts(mode: Mode, transcript: Transcript, budget: Budget, standing: Compaction) -> Cut | None:
    """After a switch to a larger model."""
    if not standing.cut.excerpts:
        return None
    whole = replace(standing, cut=replace(standing.cut, excerpts=()))
    return whole.cut if whole.tokens(transcript) + memory_budget(transcript, budget, mode) <= budget.room else None


def _trigger(mode: Mode, budget: Budget, standing: Compaction) -> int:
    return min(budget.threshold, budget.prompt - budget.recall(mode)) if standing.length else budget.threshold


def _span(mode: Mode, transcript: Transcript, budget: Budget, standing: Compaction) -> int:
    """The size that the tail has when a compaction falls due."""
    head = standing.head.tokens(transcript.tokenizer)
    return max(_trigger(mode, budget, standing) - budget.fixed - head, memory_budget(transcript, budget, mode), 1)


def _count_reached(transcript: Transcript, budget: Budget, since: int) -> bool:
    settings = budget.policy.compaction
    too_many_turns = settings.after_turns and _turns_since(transcript, since) > settings.after_turns
    return bool(too_many_turns or (settings.after_messages and len(transcript) - since > settings.after_messages))


def _turns_since(transcript: Transcript, length: int) -> int:
    return sum(map(transcript.is_speech, range(length, len(transcript))))


def _reason_to_pause(mode: Mode, transcript: Transcript, budget: Budget, standing: Compaction) -> str | None:
    # In a tool loop, each of the model's steps counts as a turn.
    steps = sum(message.role == "assistant" for message in transcript.messages[standing.length :])
    if standing.length and steps < budget.policy.compaction.min_turns:
        return "too soon after the last compaction"
    if mode is not Mode.HYBRID:
        return None
    if _is_high_risk(transcript, budget):
        return "a high-risk turn, so no compaction"
    return "knowledge-heavy work, so no compaction" if is_knowledge_heavy(transcript) else None
