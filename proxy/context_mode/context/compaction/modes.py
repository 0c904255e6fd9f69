"""Decides when to compact. `plan` takes a transcript and a budget, and says to keep or to compact.

A compaction that the window does not yet force must lower the bill. It costs a rewrite of all that is kept, while
waiting costs a cache read of all that it would drop, on every request. Nobody knows how long a session will go on, so
the proxy waits until those reads have cost a share of the rewrite. When the cache is cold, it saves at once.
"""

from dataclasses import dataclass, replace

from context_mode.context.budget import Budget
from context_mode.context.compaction.cuts import deep_cut, ends_task, exchange_of
from context_mode.context.compaction.stored import Compaction, Head
from context_mode.context.compaction.writing import BETWEEN_TASKS, INSIDE_TASK, compact, fit_cut, summary_room
from context_mode.context.material.references import Reference, in_use, references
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
# An early compaction must free the first share of the history, and leaves the second of the policy's early size.
LEAST_EARLY_GAIN, EARLY_TAIL = 0.2, 0.25
# An agent reads its history many times a turn, so it is compacted early from this share of that size.
AGENT_EARLY = 0.5
# The share of a rewrite that reads must have cost. A task may still need what it has read, so a cut there comes late.
WHEN_PERSON_SPEAKS, WHEN_INSIDE_TASK = 0.2, 2.0

ABOUT_EVERYTHING = "the request is about the whole conversation, which fits"
HIGH_RISK = "a high-risk turn, which fits"


@dataclass(frozen=True)
class Situation:
    """Holds what bears on a plan beyond the transcript and the budget."""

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
    """Says to send the request as `compaction` leaves it."""

    compaction: Compaction
    reason: str
    just_made: bool = False
    wanted_summary: bool = False
    """It was just made, and a model would be asked for its summary."""


@dataclass(frozen=True)
class Compact:
    """Says to compact first, at `cut`."""

    reason: str
    cut: Cut
    least_length: int = 0
    """If the newest request shaped it, it stands only for histories that hold this many messages."""
    made: Compaction | None = None
    """The compaction without a summary, if it was already written to see whether it pays."""
    is_spared_summary: bool = False

    @property
    def wants_summary(self) -> bool:
        return self.cut.at > 0 and not self.is_spared_summary

    def carried_out(self, transcript: Transcript, draft: Draft | None, budget: Budget, mode: Mode) -> Compaction:
        made = self.made if self.made and not draft else compact(transcript, self.cut, draft, budget, mode)
        return replace(made, reason=self.reason, length=max(made.length, self.least_length))


def acting_mode(mode: Mode, transcript: Transcript, budget: Budget) -> Mode:
    """Returns the mode that acts. `full` hands over to another past its watermark."""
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
    may_be_early = _early_size(transcript, transcript.tokens(), budget, situation)
    if size <= budget.threshold and not may_be_early and not _count_reached(transcript, budget, since=0):
        return "under the threshold"
    if size <= budget.prompt and is_about_everything(transcript):
        return ABOUT_EVERYTHING
    return HIGH_RISK if size <= budget.prompt and not situation.bound and _is_risky(mode, transcript, budget) else None


def plan(
    mode: Mode, transcript: Transcript, budget: Budget, standing: Compaction, situation: Situation
) -> Keep | Compact:
    """Decides whether the standing compaction serves this request, or where a new one cuts."""
    planner, size = _Planner(mode, transcript, budget, standing), budget.fixed + standing.tokens(transcript)
    if size > budget.prompt:
        reason = "the restored messages do not fit" if situation.restored else "the request would not fit"
        return Compact(reason, planner.next_cut(budget.tail))
    if situation.restored:
        return Keep(standing, "restored by the operator")
    if remade := planner.remade(budget.prompt - size):
        return remade
    if standing.length and standing.length >= transcript.answered_length:
        return Keep(standing, standing.reason)
    size += situation.added_tokens
    by_count = _count_reached(transcript, budget, since=standing.length)
    is_due = by_count or size > (budget.trigger(mode) if standing.length else budget.threshold)
    early_size = _early_size(transcript, size - budget.fixed, budget, situation)
    if (is_due or early_size) and (pause := planner.reason_to_pause(size)):
        return Keep(standing, pause)
    may_be_early = early_size and (not is_due or person_speaks(transcript))
    if may_be_early and (early := planner.early(situation, size - budget.fixed, early_size)):
        return early
    if not is_due:
        return Keep(standing, "between compactions" if standing.length else "under the threshold")
    cut = planner.next_cut(0 if by_count else budget.tail)
    if planner.gains(cut, 0 if by_count else LEAST_GAIN) and not planner.loses_material(cut):
        return Compact("the policy's count of turns or messages was reached" if by_count else "past the threshold", cut)
    return Keep(standing, "a compaction would gain too little, or lose material in use")


def upcoming_place(mode: Mode, transcript: Transcript, budget: Budget, kept: Keep) -> int | None:
    """Returns where the next compaction would cut, once it is so near that its summary should be written."""
    is_near = budget.fixed + kept.compaction.tokens(transcript) >= budget.trigger(mode) - budget.tail // 2
    if not is_near or kept.just_made or kept.reason in (ABOUT_EVERYTHING, HIGH_RISK):
        return None
    planner = _Planner(mode, transcript, budget, kept.compaction)
    return cut.at if planner.gains(cut := planner.next_cut(budget.tail), LEAST_GAIN) else None


def hidden_references(transcript: Transcript, compaction: Compaction) -> list[Reference]:
    """Returns the versions that the newest request points at, and that the model would not see."""
    pointed_at = references(transcript) if compaction.cut.verbatim_from else []
    return [reference for reference in pointed_at if not compaction.shows(reference.version.position)]


def person_speaks(transcript: Transcript) -> bool:
    """Says whether the request brings a person's new words, and is not a step in a tool loop."""
    return transcript.question is not None and transcript.question >= transcript.answered_length


@dataclass(frozen=True)
class _Planner:
    """Weighs the compactions that could follow the standing one."""

    mode: Mode
    transcript: Transcript
    budget: Budget
    standing: Compaction

    def next_cut(self, tail: int) -> Cut:
        transcript, budget = self.transcript, self.budget
        head = min(self.standing.head.tokens(transcript.tokenizer), budget.room // 3)
        cut = deep_cut(transcript, self.standing.cut, budget, tail, budget.trigger(self.mode) - budget.fixed - head)
        return fit_cut(transcript, cut, budget, self.mode)

    def gains(self, cut: Cut, share: float) -> bool:
        gain = Tail.of(self.transcript, self.standing.cut).tokens - Tail.of(self.transcript, cut).tokens
        return gain > share * (self.budget.trigger(self.mode) - self.budget.fixed)

    def loses_material(self, cut: Cut) -> bool:
        """Says whether the cut would excerpt a message, or drop the piece that is most in use."""
        before, versions = self.standing.cut, [each.version for each in in_use(self.transcript, self.budget)[:1]]
        dropped = [each for each in versions if before.shows(each.position) and not cut.shows(each.position)]
        is_lost = any(exchange_of(self.transcript, each) or each.tokens > self.budget.working for each in dropped)
        return is_lost or len(cut.excerpts) > len(before.excerpts)

    def reason_to_pause(self, size: int) -> str | None:
        budget, since = self.budget, self.standing.length
        # A pause may borrow half of recall's room, but not in a tool loop, where recall must stay as it is.
        if size > budget.prompt - (budget.recall(self.mode) // (1 if budget.has_tools else 2) if since else 0):
            return None
        # In a tool loop, each of the model's steps counts as a turn.
        steps = sum(message.role == "assistant" for message in self.transcript.messages[since:])
        if since and steps < budget.policy.compaction.min_turns:
            return "too soon after the last compaction"
        return "a high-risk turn, so no compaction" if _is_risky(self.mode, self.transcript, budget) else None

    def remade(self, free: int) -> Compact | None:
        """Returns a compaction that is needed because the standing one no longer serves, though it fits."""
        transcript, budget, standing = self.transcript, self.budget, self.standing
        if withdrawals([pin for pin in standing.pins if pin.is_sentence], transcript, standing.length):
            return Compact("the user took back a pinned rule", standing.cut)
        whole = replace(standing.cut, excerpts=())
        has_room = standing.cut.excerpts and transcript.tokens(whole.opening) + budget.working // 2 <= budget.room
        if has_room and not (cut := fit_cut(transcript, whole, budget, self.mode)).excerpts:
            return Compact("the window has room for what was excerpted", cut)
        hidden = [reference.version.position for reference in hidden_references(transcript, standing)]
        # A small piece is quoted for one request. A large one comes back to stay, where the cache will hold it.
        is_small = sum(map(transcript.size, hidden)) < min(0.9 * free, 2 * budget.policy.recall.max_tokens)
        if not hidden or (is_small and not any(transcript.messages[at].attachments for at in hidden)):
            return None
        order = Compact(
            "the request points at material that was left out", self.next_cut(budget.tail), transcript.said_length
        )
        return order if any(map(order.cut.shows, hidden)) else None

    def early(self, situation: Situation, size: int, early_size: int) -> Compact | None:
        """Returns a compaction that the window does not ask for, if one pays."""
        transcript, budget, speaks = self.transcript, self.budget, person_speaks(self.transcript)
        allowance = BETWEEN_TASKS if transcript.is_agentic and speaks else INSIDE_TASK
        # Writing a head takes time, so inside a task a guess at its size comes first.
        guess = 0 if speaks else min(allowance.files, size // 2) + allowance.working_state
        if not self._pays_because(situation, size, guess + Head(self.standing.pins).tokens(transcript.tokenizer)):
            return None
        cut = self.next_cut(0 if allowance is BETWEEN_TASKS else min(budget.tail, int(EARLY_TAIL * early_size)))
        if cut.at <= self.standing.cut.at or self.loses_material(cut):
            return None
        made = compact(transcript, cut, None, budget, self.mode, allowance)
        # An agent's head holds its whole dialogue, so a summary would add little but cost and delay.
        summary = 0 if transcript.is_agentic else summary_room(transcript, budget, self.mode)
        reason = self._pays_because(situation, size, made.tokens(transcript) + summary)
        return Compact(reason, cut, made=made, is_spared_summary=transcript.is_agentic) if reason else None

    def _pays_because(self, situation: Situation, before: int, after: int) -> str | None:
        transcript, prices, speaks = self.transcript, situation.prices, person_speaks(self.transcript)
        if prices is None or before - after < LEAST_EARLY_GAIN * before:
            return None
        if situation.cold:
            return "the cache had gone cold"
        # A chat may come back to anything in it, and would then pay for it twice.
        if not (transcript.is_agentic or (speaks and ends_task(transcript, transcript.question or 0))):
            return None
        since = range(self.standing.length, len(transcript))
        steps = (at for at in since if transcript.messages[at].role == "assistant")
        spent = prices.read * sum(max(0, before - transcript.tokens(at) - after) for at in steps)
        if spent < (WHEN_PERSON_SPEAKS if speaks else WHEN_INSIDE_TASK) * (prices.write - prices.read) * after:
            return None
        return "a task was finished" if speaks else "reading old steps had cost more than a rewrite"


def _early_size(transcript: Transcript, history_tokens: int, budget: Budget, situation: Situation) -> int:
    """Returns the size from which a compaction may come early, if the history has reached it, or else 0."""
    early = budget.policy.compaction.early
    if early is None or situation.prices is None or history_tokens < AGENT_EARLY * early:
        return 0
    return int(AGENT_EARLY * early) if transcript.is_agentic else early * (history_tokens >= early)


def _count_reached(transcript: Transcript, budget: Budget, since: int) -> bool:
    turns, messages = budget.policy.compaction.after_turns, budget.policy.compaction.after_messages
    too_many_turns = turns and sum(map(transcript.is_speech, range(since, len(transcript)))) > turns
    return bool(too_many_turns or (messages and len(transcript) - since > messages))


def _is_risky(mode: Mode, transcript: Transcript, budget: Budget) -> bool:
    return mode is Mode.HYBRID and is_high_risk(transcript, budget.policy.compaction.high_risk)
