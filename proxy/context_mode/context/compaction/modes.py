"""Decides when to compact. `plan` takes a transcript and a budget, and says to keep or to compact."""

from dataclasses import dataclass, replace
from functools import partial

from context_mode.context.budget import Budget
from context_mode.context.compaction.cuts import deep_cut, ends_task, exchange_of
from context_mode.context.compaction.stored import Compaction, Head
from context_mode.context.compaction.writing import (
    BETWEEN_TASKS,
    INSIDE_TASK,
    Allowance,
    compact,
    settle_cut,
    summary_room,
)
from context_mode.context.material.references import Reference, references
from context_mode.context.material.use import in_use
from context_mode.context.pins.changes import withdrawals
from context_mode.context.policy import Mode
from context_mode.context.prompt.tail import Cut, Tail
from context_mode.context.question import is_about_everything, is_high_risk
from context_mode.context.summary.draft import Draft
from context_mode.context.transcript import Transcript
from context_mode.costs.prices import Prices
from context_mode.errors import ContextLengthError

# A compaction that frees less of the tail's span than this costs more in cache misses than it saves.
LEAST_GAIN = 0.15
# An early compaction leaves this share of the size from which it may happen.
EARLY_TAIL = 0.25
# An agent reads its history many times a turn, so it is compacted early from this share of that size.
AGENT_EARLY = 0.5

ABOUT_EVERYTHING = "the request is about the whole conversation, which fits"
HIGH_RISK = "a high-risk turn, which fits"


@dataclass(frozen=True)
class Situation:
    """What bears on a plan beyond the transcript and the budget."""

    prices: Prices | None = None
    """None for a model that costs nothing, or whose prices are not known."""
    cold: bool = False
    """The provider's cache has expired."""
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
    wanted_summary: bool = False
    """It was just made, and a model would be asked for its summary."""


@dataclass(frozen=True)
class Compact:
    """Compact first, at `cut`."""

    reason: str
    cut: Cut
    allowance: Allowance = INSIDE_TASK
    is_for_request: bool = False
    """The newest request shaped it, so it stands only for histories that hold that request."""
    is_spared_summary: bool = False

    @property
    def wants_summary(self) -> bool:
        return self.cut.at > 0 and not self.is_spared_summary

    def carried_out(self, transcript: Transcript, draft: Draft | None, budget: Budget, mode: Mode) -> Compaction:
        made = compact(transcript, self.cut, draft, budget, mode, self.reason, self.allowance)
        return replace(made, length=max(made.length, transcript.said)) if self.is_for_request else made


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
    """Returns why the history goes as it is. It needs only the request, so a short one never waits for a store."""
    size = budget.fixed + transcript.tokens()
    if mode is Mode.FULL:
        return "under the watermark"
    is_ripe = _is_ripe(transcript, transcript.tokens(), budget, situation)
    if size <= budget.threshold and not is_ripe and not _count_reached(transcript, budget, since=0):
        return "under the threshold"
    if size > budget.prompt:
        return None
    if is_about_everything(transcript):
        return ABOUT_EVERYTHING
    if mode is Mode.HYBRID and not situation.bound and is_high_risk(transcript, budget.policy.compaction.high_risk):
        return HIGH_RISK
    return None


def plan(
    mode: Mode, transcript: Transcript, budget: Budget, standing: Compaction, situation: Situation
) -> Keep | Compact:
    """Decides whether the standing compaction serves this request, or where a new one cuts."""
    size = budget.fixed + standing.tokens(transcript)
    if size > budget.prompt:
        reason = "the restored messages do not fit" if situation.restored else "the request would not fit"
        return _compact(reason, mode, transcript, budget, standing)
    if situation.restored:
        return Keep(standing, "restored by the operator")
    if remade := _remade(mode, transcript, budget, standing, budget.prompt - size):
        return remade
    if standing.length and standing.length >= transcript.answered:
        return Keep(standing, standing.reason)
    size += situation.added_tokens
    by_count = _count_reached(transcript, budget, since=standing.length)
    is_due = by_count or size > (budget.trigger(mode) if standing.length else budget.threshold)
    is_ripe = _is_ripe(transcript, size - budget.fixed, budget, situation)
    if not is_due and not is_ripe:
        return Keep(standing, "between compactions" if standing.length else "under the threshold")
    # A pause may borrow half of recall's room, but not in a tool loop, where recall must stay as it is.
    ceiling = budget.prompt - (budget.recall(mode) // (1 if budget.has_tools else 2) if standing.length else 0)
    if size <= ceiling and (pause := _reason_to_pause(mode, transcript, budget, standing)):
        return Keep(standing, pause)
    may_be_early = is_ripe and (not is_due or person_speaks(transcript))
    if may_be_early and (early := _early(mode, transcript, budget, standing, situation, size - budget.fixed)):
        return early
    if not is_due:
        return Keep(standing, "between compactions" if standing.length else "under the threshold")
    if by_count:
        order = _compact("the policy's count of turns or messages was reached", mode, transcript, budget, standing, 0)
    else:
        order = _compact("past the threshold", mode, transcript, budget, standing)
    least_gain = 0 if by_count else LEAST_GAIN * (budget.trigger(mode) - budget.fixed)
    gain = Tail.of(transcript, standing.cut).tokens - Tail.of(transcript, order.cut).tokens
    # An excerpt, or the loss of material in use, is never worth it while the request fits.
    if gain > least_gain and not _loses_material(transcript, budget, standing, order.cut):
        return order
    return Keep(standing, "a compaction would gain too little, or lose material in use")


def upcoming_place(mode: Mode, transcript: Transcript, budget: Budget, kept: Keep) -> int | None:
    """Returns where the next compaction would cut, once it is so near that its summary should be written."""
    standing, trigger = kept.compaction, budget.trigger(mode)
    is_near = budget.fixed + standing.tokens(transcript) >= trigger - budget.tail // 2
    if not is_near or kept.just_made or kept.reason in (ABOUT_EVERYTHING, HIGH_RISK):
        return None
    cut = _compact("", mode, transcript, budget, standing).cut
    gain = Tail.of(transcript, standing.cut).tokens - Tail.of(transcript, cut).tokens
    return cut.at if gain > LEAST_GAIN * (trigger - budget.fixed) else None


def hidden_references(transcript: Transcript, compaction: Compaction) -> list[Reference]:
    """Returns the versions that the newest request points at, and that the model would not see."""
    pointed_at = references(transcript) if compaction.cut.horizon else []
    return [reference for reference in pointed_at if not compaction.shows(reference.version.position)]


def _compact(
    reason: str, mode: Mode, transcript: Transcript, budget: Budget, standing: Compaction, tail: int | None = None
) -> Compact:
    span = budget.trigger(mode) - budget.fixed - min(standing.head.tokens(transcript.tokenizer), budget.room // 3)
    cut = deep_cut(transcript, standing.cut, budget, budget.tail if tail is None else tail, span)
    return Compact(reason, settle_cut(transcript, cut, budget, mode))


def _remade(mode: Mode, transcript: Transcript, budget: Budget, standing: Compaction, free: int) -> Compact | None:
    """Returns a compaction that is needed because the standing one no longer serves, though it fits."""
    sentences = [pin for pin in standing.pins if pin.is_sentence]
    if withdrawals(sentences, transcript, standing.length):
        return Compact("the user took back a pinned rule", standing.cut)
    whole = replace(standing.cut, excerpts=())
    if standing.cut.excerpts and transcript.tokens(whole.opening) + budget.working // 2 <= budget.room:
        cut = settle_cut(transcript, whole, budget, mode)
        if not cut.excerpts:
            return Compact("the window has room for what was excerpted", cut)
    hidden = [reference.version for reference in hidden_references(transcript, standing)]
    # A small piece is quoted for one request. A large one comes back to stay, where the cache will hold it.
    is_small = sum(version.tokens for version in hidden) < min(0.9 * free, 2 * budget.policy.recall.max_tokens)
    if not hidden or (is_small and not any(transcript.messages[version.position].attachments for version in hidden)):
        return None
    order = _compact("the request points at material that was left out", mode, transcript, budget, standing)
    brings_it = any(order.cut.shows(version.position) for version in hidden)
    return replace(order, is_for_request=True) if brings_it else None


def _early(
    mode: Mode, transcript: Transcript, budget: Budget, standing: Compaction, situation: Situation, size: int
) -> Compact | None:
    """Returns a compaction that the window does not ask for, if one pays."""
    pays_because = partial(_pays_because, situation, transcript, standing.length, before=size)
    is_between_tasks = transcript.is_agentic and person_speaks(transcript)
    allowance = BETWEEN_TASKS if is_between_tasks else INSIDE_TASK
    # Building a head takes time, so inside a task a guess at its size comes first.
    guess = 0 if person_speaks(transcript) else min(allowance.files, size // 2) + allowance.working_state
    if not pays_because(after=guess + Head(standing.pins).tokens(transcript.tokenizer)):
        return None
    least = (budget.policy.compaction.early or 0) * (AGENT_EARLY if transcript.is_agentic else 1)
    tail = 0 if is_between_tasks else min(budget.tail, int(EARLY_TAIL * least))
    order = replace(_compact("", mode, transcript, budget, standing, tail), allowance=allowance)
    if order.cut.at <= standing.cut.at or _loses_material(transcript, budget, standing, order.cut):
        return None
    # An agent's head holds its whole dialogue, so a summary would add little but cost and delay.
    summary = 0 if transcript.is_agentic else summary_room(transcript, budget, mode)
    reason = pays_because(after=order.carried_out(transcript, None, budget, mode).tokens(transcript) + summary)
    return replace(order, reason=reason, is_spared_summary=transcript.is_agentic) if reason else None


def _loses_material(transcript: Transcript, budget: Budget, standing: Compaction, cut: Cut) -> bool:
    """Says whether the cut would excerpt a message, or drop the piece that is most in use."""
    versions = [reference.version for reference in in_use(transcript, budget)[:1]]
    pairs = [version for version in versions if exchange_of(transcript, version) or version.tokens > budget.working]
    is_dropped = any(standing.cut.shows(version.position) and not cut.shows(version.position) for version in pairs)
    return is_dropped or len(cut.excerpts) > len(standing.cut.excerpts)


def _is_ripe(transcript: Transcript, history_tokens: int, budget: Budget, situation: Situation) -> bool:
    """Says whether a compaction is worth considering before the window asks for one."""
    early = budget.policy.compaction.early
    if early is None or situation.prices is None or history_tokens < AGENT_EARLY * early:
        return False
    return history_tokens >= early or transcript.is_agentic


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
    is_risky = mode is Mode.HYBRID and is_high_risk(transcript, budget.policy.compaction.high_risk)
    return "a high-risk turn, so no compaction" if is_risky else None


# The share of a rewrite that reads must have cost. A task may still need what it has read, so a cut there comes late.
WHEN_PERSON_SPEAKS = 0.2
REWRITES_INSIDE_TASK = 2.0
LEAST_EARLY_GAIN = 0.2


def _pays_because(situation: Situation, transcript: Transcript, since: int, *, before: int, after: int) -> str | None:
    """Returns why a compaction pays now, if it does. The last was at `since`. Sizes are without system text."""
    if situation.prices is None or before - after < LEAST_EARLY_GAIN * before:
        return None
    if situation.cold:
        return "the cache had gone cold"
    speaks = person_speaks(transcript)
    # A chat may come back to anything in it, and would then pay for it twice.
    if not (transcript.is_agentic or (speaks and ends_task(transcript, transcript.question or 0))):
        return None
    requests = (at for at in range(since, len(transcript)) if transcript.messages[at].role == "assistant")
    spent = situation.prices.read * sum(max(0, before - transcript.tokens(at) - after) for at in requests)
    rewrite = (situation.prices.write - situation.prices.read) * after
    if spent < (WHEN_PERSON_SPEAKS if speaks else REWRITES_INSIDE_TASK) * rewrite:
        return None
    return "a task was finished" if speaks else "reading old steps had cost more than a rewrite"


def person_speaks(transcript: Transcript) -> bool:
    """Says whether the request brings a person's new words, and is not a step in a tool loop."""
    return transcript.question is not None and transcript.question >= transcript.answered
