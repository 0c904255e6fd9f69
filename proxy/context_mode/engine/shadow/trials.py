"""Tries the policy on a request that has ended. The request is recorded as it went, with the trial beside it."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from context_mode.context.limits import AGREEING_SAMPLES, Sample, ratio_after
from context_mode.context.policy import Mode
from context_mode.context.prompt.tail import Cut
from context_mode.context.reply_evidence import MOST_READ, lost
from context_mode.embeddings.embedders import LOCAL
from context_mode.engine.models.summary_calls import SummaryCalls
from context_mode.engine.models.windows import Windows, with_chosen_lifetime
from context_mode.engine.options import Choice, Options
from context_mode.engine.prepare.compactor import Compactor
from context_mode.engine.prepare.opener import Opener
from context_mode.engine.prepare.preparer import Preparer
from context_mode.engine.record.cost_estimator import Bill, is_billed
from context_mode.engine.record.recorder import Recorder
from context_mode.engine.record.stored_history import save_answer
from context_mode.engine.send.refits import silent_cut
from context_mode.engine.send.sender import conformed
from context_mode.engine.shadow.summaries import summary_calls
from context_mode.engine.turn import Exchange, Prepared, Target, Turn
from context_mode.errors import ContextLengthError, NotFoundError, RequestError
from context_mode.fallbacks import Fallbacks
from context_mode.formats.answer import Answer, Usage
from context_mode.formats.entries import KnownMessages, read_message
from context_mode.formats.message import valid_text
from context_mode.formats.request import Request
from context_mode.jobs.computing import compute
from context_mode.sessions.records import Lost, Spending, Trial
from context_mode.upstream.reply import Overflow
from context_mode.upstream.routes import Route

MOST_LOST = 10
LONGEST_QUOTE = 400
SENT_UNCHANGED = "shadow mode sends every request as it came"


@dataclass(frozen=True)
class Forwarded:
    """A request that has gone as it came, and has ended."""

    request: Request
    options: Options
    choice: Choice
    id: str
    time: float
    route: Route
    answer: Answer
    status: int = 200
    failure: str = ""
    overflow: Overflow | None = None
    given: Request | None = None
    """What really went to the model, if the client compacted a history that it would have kept behind the proxy."""


class TrialResult(NamedTuple):
    target: Target
    prepared: Prepared | None
    """None if the policy would have refused the request."""
    bill: Bill | None
    trial: Trial


@dataclass(frozen=True)
class Trials:
    opener: Opener
    windows: Windows
    preparer: Preparer
    compactor: Compactor
    summary_calls: SummaryCalls
    recorder: Recorder
    known: KnownMessages

    async def run(self, forwarded: Forwarded) -> TrialResult:
        answer, status = forwarded.answer, forwarded.status
        turn, refusal = await self._open(forwarded)
        billed = replace(turn, given=forwarded.given or turn.given)
        real = await compute(self._as_given, billed)
        sent = await compute(Prepared.unchanged, real, await self.windows.target(turn, forwarded.route), SENT_UNCHANGED)
        forwarded = replace(forwarded, overflow=forwarded.overflow or await compute(silent_cut, sent, answer.usage))
        target = await compute(_with_evidence, sent, forwarded)
        await self.recorder.note_session(replace(turn, mode=Mode.SHADOW), answer)
        if answer.says_something:
            await save_answer(turn, answer)

        prepared = None
        try:
            prepared = None if refusal else await with_chosen_lifetime(turn, await self.preparer.prepare(turn, target))
        except ContextLengthError as error:
            refusal = str(error)
        # The request's own cost is worked out with the trial's, since the two share their evidence.
        bill = None
        if is_billed(answer, answer.usage) or (prepared and forwarded.overflow):
            tried, prompt = (billed, prepared) if prepared else (real, sent)
            bill = await self.recorder.costs.bill(tried, prompt, conformed(tried, prompt), answer, answer.usage)
            await turn.store.apply(bill.changes, turn.policy.retention)
        trial = Trial(turn.mode.value, too_long=bool(forwarded.overflow), refusal=refusal)
        if prepared:
            trial = await self._trial(forwarded, turn, prepared, answer, bill)
        spending = Spending()
        if bill and is_billed(answer, answer.usage):
            spending = Bill(bill.without_proxy, bill.without_proxy, bill.reported).spending(turn, target)
        sent = replace(sent, target=target)
        if await self.recorder.record_trial(real, sent, status, forwarded.failure, spending, trial) and prepared:
            await self.compactor.follow_up(Exchange(turn, prepared, status, answer, len(turn.transcript)))
        return TrialResult(target, prepared, bill, trial)

    async def _open(self, forwarded: Forwarded) -> tuple[Turn, str]:
        """Returns the turn, and the reason if the policy would have refused the request for its headers."""
        request, options, choice = forwarded.request, forwarded.options, _tried(forwarded.choice)
        refusal = ""
        try:
            turn = await self.opener.open(request, options, choice, forwarded.route, forwarded.time)
        except (RequestError, NotFoundError) as error:
            refusal = str(error)
            options = replace(options, resume="")
            turn = await self.opener.open(request, options, choice, forwarded.route, forwarded.time)
        return replace(turn, id=forwarded.id or turn.id), refusal

    def _as_given(self, turn: Turn) -> Turn:
        real = replace(turn, mode=Mode.SHADOW, fallbacks=Fallbacks(), given=None)
        if turn.given is None:
            return real
        return replace(real, request=turn.given, transcript=turn.transcript.revised(turn.given.messages, self.known))

    async def _trial(
        self, forwarded: Forwarded, turn: Turn, prepared: Prepared, answer: Answer, bill: Bill | None
    ) -> Trial:
        is_cut = prepared.compaction.cut != Cut()
        losses = await compute(self._lost, turn, prepared, answer) if is_cut and answer.items else None
        reply = "\n".join([answer.text, *(f"{call.name} {call.arguments}" for call in answer.calls)])
        return Trial(
            mode=turn.mode.value,
            too_long=bool(forwarded.overflow),
            route=prepared.route,
            reason=prepared.reason,
            recall_reason=prepared.brought.reason,
            fallbacks=Fallbacks(turn.fallbacks | prepared.fallbacks).names,
            changed=prepared.prompt.changed or turn.given is not None,
            compacted=prepared.compacted,
            layers=prepared.layers,
            view=await self.recorder.journal.write_view(turn, prepared),
            spending=replace(bill, reported=False).spending(turn, prepared.target) if bill else Spending(),
            summaries=await self._summaries(turn, prepared),
            lost=losses,
            reply=valid_text(reply[:MOST_READ]) if losses else "",
        )

    def _lost(self, turn: Turn, prepared: Prepared, answer: Answer) -> tuple[Lost, ...]:
        held = [read_message(entry, self.known) for entry in prepared.prompt.messages]
        reply = map(read_message, turn.request.format.entries_of_reply(answer.items))
        found = [one for message in reply for one in lost(turn.transcript, held, message)][:MOST_LOST]
        return tuple(Lost(one.text[:LONGEST_QUOTE], one.position, one.source[:LONGEST_QUOTE]) for one in found)

    async def _summaries(self, turn: Turn, prepared: Prepared) -> tuple[Spending, ...]:
        """Prices the calls that the policy would have made for this compaction, and the trial did not."""
        is_due = prepared.compacted and prepared.kept.wanted_summary and prepared.mode.summarises
        is_left_out = not turn.may_pay and turn.policy.summary.writer == "model"
        if not (is_due and is_left_out and self.summary_calls.are_allowed(turn, prepared.target)):
            return ()
        target = await self.summary_calls.target(turn, prepared.target)
        calls = await compute(summary_calls, turn, prepared, target, await self.recorder.journal.last_trial(turn))
        return tuple(Bill(usage, Usage()).spending(turn, target) for usage in calls)


def _tried(choice: Choice) -> Choice:
    """Returns the mode and the policy to try. Unless the policy allows paid calls, recall uses the local embedder."""
    policy = choice.policy
    mode = next(mode for mode in (choice.mode, policy.mode, Mode(policy.shadow.mode)) if mode.manages)
    if not policy.shadow.calls_models:
        policy = policy.model_copy(update={"recall": policy.recall.model_copy(update={"embedder": LOCAL})})
    return Choice(choice.policy_name, policy, mode)


def _with_evidence(sent: Prepared, forwarded: Forwarded) -> Target:
    """Returns the target with what the answer shows of the window and the tokenizer. Nothing is stored."""
    target, limits = sent.target, sent.target.limits
    if overflow := forwarded.overflow:
        output = forwarded.request.output_limit or 0
        limits = limits.after_overflow(sent.layers.total, output, overflow.limit, overflow.prompt_tokens)
        return replace(target, limits=limits, stated=limits)
    usage = forwarded.answer.usage
    sample = Sample(sent.layers.total, usage.prompt_tokens if usage and not usage.is_sum else 0)
    if not sample.is_telling(limits.window) or sent.has_media:
        return target
    ratio = ratio_after([sample] * AGREEING_SAMPLES, limits.ratio)
    return replace(target, limits=replace(limits, ratio=ratio))
