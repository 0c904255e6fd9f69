"""Runs shadow mode. A request goes unchanged, and nothing is read, counted or stored before its reply has ended.

Then the policy is tried on it, in a session of its own. The request is recorded as it went, with the trial beside it.
"""

import asyncio
import json
import time
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple
from weakref import WeakValueDictionary

from context_mode.context.limits import AGREEING_SAMPLES, Sample, ratio_after
from context_mode.context.policy import Mode
from context_mode.context.prompt.tail import Cut
from context_mode.context.reply_evidence import MOST_READ, lost
from context_mode.context.transcript import leading_system_count
from context_mode.embeddings.embedders import LOCAL
from context_mode.engine.journal import Ending, session_changes, view_of
from context_mode.engine.models.lifetimes import with_chosen_lifetime
from context_mode.engine.options import Choice, Options
from context_mode.engine.prepare.compactor import renewal
from context_mode.engine.prepare.loader import TurnLoader
from context_mode.engine.prepare.preparer import Preparer
from context_mode.engine.prepare.summariser import CachedPrompt, SummaryJob
from context_mode.engine.record.cost_estimator import Bill, is_billed
from context_mode.engine.record.recording import Recorder, reply_links
from context_mode.engine.record.reply_copy import ReplyCopy, save_answer
from context_mode.engine.send.sender import Sender, conformed, silent_cut
from context_mode.engine.turn import Prepared, Target, Turn
from context_mode.errors import ContextLengthError, RequestError, UpstreamError
from context_mode.fallbacks import Fallback, Fallbacks
from context_mode.formats.answer import Answer, Usage
from context_mode.formats.entries import read_message
from context_mode.formats.events import encode_json
from context_mode.formats.message import valid_text
from context_mode.formats.request import Request
from context_mode.jobs import compute, compute_if_slow
from context_mode.sessions.keys import Part, new_id, session_id, session_key
from context_mode.sessions.records import Lost, RequestRecord, Spending, Trial
from context_mode.sessions.texts import Texts, history_changes
from context_mode.storage.store import decode
from context_mode.upstream.refusals import Overflow
from context_mode.upstream.reply import Reply
from context_mode.upstream.routes import Route

SUFFIX = ".shadow"
# A trial that waits holds its request's bytes, and a little more.
MOST_WAITING_BYTES, BYTES_BESIDE_BODY, MOST_AT_ONCE = 32 << 20, 20_000, 4
MOST_LOST, LONGEST_QUOTE = 10, 400
ANSWERED = Ending(200)
SENT_UNCHANGED = "shadow mode sends every request as it came"


@dataclass(frozen=True)
class Forwarded:
    """A request that has gone unchanged, and has ended."""

    request: Request
    options: Options
    choice: Choice
    id: str
    time: float
    route: Route
    answer: Answer
    ending: Ending = ANSWERED
    overflow: Overflow | None = None
    given: Request | None = None
    """What really went to the model, if the client compacted a history that it would have kept behind the proxy."""


class TrialResult(NamedTuple):
    target: Target
    prepared: Prepared | None
    """None if the policy would have refused the request."""
    bill: Bill | None
    trial: Trial


@dataclass
class ShadowRunner:
    """Forwards the requests of shadow mode, and tries the policy on each."""

    loader: TurnLoader
    preparer: Preparer
    sender: Sender
    recorder: Recorder
    _waiting_bytes: int = 0
    _places: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(MOST_AT_ONCE))
    _queues: WeakValueDictionary[Hashable, asyncio.Lock] = field(default_factory=WeakValueDictionary)

    async def forward(
        self, request: Request, options: Options, choice: Choice, routes: Sequence[Route]
    ) -> tuple[Reply, str]:
        """Sends a request unchanged. Returns its reply, whose closing queues the trial, and a named request's id."""
        options, id = replace(options, shadow=True, person=options.person or request.person), ""
        if options.session:
            slug, _, _ = session_id(options.tenant, options.person, options.session).partition("~")
            options = replace(options, session=slug.removesuffix(SUFFIX) + SUFFIX)
            id = new_id(session_id(options.tenant, options.person, options.session))
        forwarded = Forwarded(request, options, choice, id, time.time(), routes[-1], Answer())
        try:
            route, reply = await self.sender.forward_by_route(request, options.caller, routes, choice.policy)
        except UpstreamError as error:
            self._queue(forwarded, ReplyCopy(request.format, Reply(error.status, body=encode_json(error.as_openai()))))
            raise
        reply_copy = ReplyCopy(request.format, reply)
        return reply_copy.calling(
            lambda: self._queue(replace(forwarded, route=route, overflow=reply.overflow), reply_copy)
        ), id

    async def run(self, forwarded: Forwarded) -> TrialResult:
        """Tries the policy on a request, and records both. That teaches no window, rule or memory."""
        answer, recorder, prepared, bill = forwarded.answer, self.recorder, None, None
        turn, refusal = await self._open(forwarded)
        real = replace(turn, mode=Mode.SHADOW, fallbacks=Fallbacks(), given=None)
        if given := forwarded.given or turn.given:
            transcript = await compute(turn.transcript.revised, given.messages, self.loader.reader)
            real = replace(real, request=given, transcript=transcript)
        target = await recorder.resources.models.target(turn, forwarded.route)
        sent = await compute(Prepared.unchanged, real, target, SENT_UNCHANGED)
        overflow = forwarded.overflow or await compute(silent_cut, sent, answer.usage)
        sent = replace(sent, target=(target := await compute(_with_evidence, sent, forwarded, overflow)))
        with turn.fallbacks.on_failure():
            await turn.store.write(session_changes(replace(turn, mode=Mode.SHADOW)) + await reply_links(turn, answer))
        if answer.says_something:
            await save_answer(turn, answer, recorder.resources.model_jobs)

        try:
            prepared = None if refusal else await with_chosen_lifetime(turn, await self.preparer.prepare(turn, target))
        except ContextLengthError as error:
            refusal = str(error)
        # The request's own cost is worked out with the trial's, since the two share their evidence.
        ending = forwarded.ending
        if is_billed(answer, answer.usage) or (prepared and overflow):
            tried, prompt = (replace(turn, given=given), prepared) if prepared else (real, sent)
            bill = await recorder.costs.bill(tried, prompt, conformed(tried, prompt), answer, answer.usage)
        if bill and is_billed(answer, answer.usage):
            as_sent = Bill(bill.without_proxy, bill.without_proxy, bill.reported)
            ending = ending._replace(spending=as_sent.spending(turn, target))
        trial = await self._described(turn, prepared, answer, bill) if prepared else Trial(turn.mode.value)
        trial = replace(trial, too_long=bool(overflow), refusal=refusal)
        changes = [*(bill.changes if bill else ()), *renewal(turn, prepared or sent)]
        new_from = await recorder.resources.journal.write_request(real, sent, ending._replace(trial=trial), changes)
        if prepared and new_from is not None and ending.status == 200 and not turn.session.side:
            recorder.compactor.look_ahead(turn, prepared)
        return TrialResult(target, prepared, bill, trial)

    def _queue(self, forwarded: Forwarded, reply_copy: ReplyCopy) -> None:
        request, options, resources = forwarded.request, forwarded.options, self.recorder.resources
        resources.metrics.report(request, Mode.SHADOW.value, Mode.FULL.value, reply_copy.status)
        if self._waiting_bytes >= MOST_WAITING_BYTES:
            choice = forwarded.choice._replace(mode=Mode.SHADOW)
            resources.recordings.start(resources.journal.count_unmanaged(choice, Fallback.SHADOW_SKIPPED))
            return
        # Unnamed conversations that open alike share one queue.
        opening = request.messages[leading_system_count(request.messages) :][:1]
        conversation = options.session or tuple(read_message(entry).digest for entry in opening)
        queue = self._queues.setdefault((options.tenant, options.person, conversation), asyncio.Lock())
        # A parsed body takes several times the memory of its bytes, so it is parsed again in its turn.
        raw = request.raw or encode_json(request.body)
        self._waiting_bytes += len(raw) + BYTES_BESIDE_BODY
        waiting = replace(forwarded, request=Request({}, raw, request.format))
        resources.recordings.start(self._run_in_turn(waiting, raw, reply_copy, queue))

    async def _run_in_turn(self, forwarded: Forwarded, raw: bytes, reply_copy: ReplyCopy, queue: asyncio.Lock) -> None:
        """Runs the trial after those of its conversation, on whose compactions it builds."""
        try:
            async with queue, self._places:
                request = replace(forwarded.request, body=await compute_if_slow(json.loads, raw))
                ending = Ending(reply_copy.status, reply_copy.failure)
                await self.run(replace(forwarded, request=request, answer=await reply_copy.answer(), ending=ending))
        finally:
            self._waiting_bytes -= len(raw) + BYTES_BESIDE_BODY

    async def _open(self, forwarded: Forwarded) -> tuple[Turn, str]:
        """Returns the turn, and the reason if the policy would have refused the request for its headers."""
        (name, policy, asked), options, refusal = forwarded.choice, forwarded.options, ""
        mode = next(mode for mode in (asked, policy.mode, Mode(policy.shadow.mode)) if mode.manages)
        if not policy.shadow.calls_models:
            policy = policy.model_copy(update={"recall": policy.recall.model_copy(update={"embedder": LOCAL})})
        rest = Choice(name, policy, mode), forwarded.route, forwarded.time
        try:
            turn = await self.loader.load(forwarded.request, options, *rest)
        except RequestError as error:
            turn, refusal = await self.loader.load(forwarded.request, replace(options, resume=""), *rest), str(error)
        return replace(turn, id=forwarded.id or turn.id), refusal

    async def _described(self, turn: Turn, prepared: Prepared, answer: Answer, bill: Bill | None) -> Trial:
        """Describes the prompt that the policy would have sent, and stores its texts."""
        view = view_of(turn, prepared, texts := Texts())
        if turn.given:
            _, changes = await history_changes(turn.store, turn.session, turn.transcript, texts)
        await turn.store.write(changes if turn.given else await texts.changes(turn.store, turn.session.id))
        is_cut = prepared.compaction.cut != Cut()
        losses = await compute(self._lost, turn, prepared, answer) if is_cut and answer.items else None
        reply = "\n".join([answer.text, *(f"{call.name} {call.arguments}" for call in answer.calls)])
        return Trial(
            mode=turn.mode.value,
            route=prepared.route,
            reason=prepared.reason,
            recall_reason=prepared.brought.reason,
            fallbacks=Fallbacks(turn.fallbacks | prepared.fallbacks).names,
            changed=prepared.prompt.changed or turn.given is not None,
            compacted=prepared.compacted,
            layers=prepared.layers,
            view=view,
            spending=replace(bill, reported=False).spending(turn, prepared.target) if bill else Spending(),
            summaries=await self._summaries(turn, prepared),
            lost=losses,
            reply=valid_text(reply[:MOST_READ]) if losses else "",
        )

    def _lost(self, turn: Turn, prepared: Prepared, answer: Answer) -> tuple[Lost, ...]:
        held = [read_message(entry, self.loader.reader) for entry in prepared.prompt.messages]
        reply = map(read_message, turn.request.format.entries_of_reply(answer.items))
        found = [one for message in reply for one in lost(turn.transcript, held, message)][:MOST_LOST]
        return tuple(Lost(one.text[:LONGEST_QUOTE], one.position, one.source[:LONGEST_QUOTE]) for one in found)

    async def _summaries(self, turn: Turn, prepared: Prepared) -> tuple[Spending, ...]:
        """Prices the calls that the policy would have made for this compaction, and the trial did not."""
        resources, own, latest = self.recorder.resources, prepared.target, turn.session.latest
        is_left_out = prepared.compacted and prepared.kept.wanted_summary and not turn.may_pay
        if not (is_left_out and resources.summarises(turn, own, prepared.mode)):
            return ()
        before = [latest.request] if latest and turn.session.continues else []
        start, stop, cached = 0, prepared.compaction.cut.at, None
        for data in (await turn.store.fields(session_key(turn.session.id, Part.REQUESTS), before)).values():
            if (last := decode(RequestRecord, data).trial) and last.view:
                start = last.view.cut.at
                cached = CachedPrompt({}, last.layers.total, range(start, last.view.length))
        target = await resources.summary_calls.target(turn, own)
        job = SummaryJob(resources, turn, own, prepared.budget, stop, stop, cached)
        return tuple(Bill(each, Usage()).spending(turn, target) for each in await compute(job.estimate, target, start))


def _with_evidence(sent: Prepared, forwarded: Forwarded, overflow: Overflow | None) -> Target:
    """Returns the target with what the answer shows of the window and the tokenizer. Nothing is stored."""
    target, limits, usage = sent.target, sent.target.limits, forwarded.answer.usage
    if overflow:
        output = forwarded.request.output_limit or 0
        limits = limits.after_overflow(sent.layers.total, output, overflow.limit, overflow.prompt_tokens)
        return replace(target, limits=limits, stated=limits)
    sample = Sample(sent.layers.total, usage.prompt_tokens if usage and not usage.is_sum else 0)
    if not sample.is_telling(limits.window) or sent.has_media:
        return target
    return replace(target, limits=replace(limits, ratio=ratio_after([sample] * AGREEING_SAMPLES, limits.ratio)))
