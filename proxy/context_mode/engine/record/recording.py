"""Follows one request, and hands it to the recorder when it ends. No answer waits for its record."""

import asyncio
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Self

from context_mode.engine.journal import session_changes
from context_mode.engine.record.cost_estimator import is_billed
from context_mode.engine.record.recorder import Outcome, Recorder, reply_links
from context_mode.engine.record.tap import CLIENT_LEFT, Tap
from context_mode.engine.turn import Answered, Attempt, Turn
from context_mode.errors import ContextModeError
from context_mode.fallbacks import Fallback
from context_mode.formats.answer import Answer
from context_mode.jobs.background import Deferred
from context_mode.upstream.reply import Reply

# A short request is stored in one write once it has ended, and its client's next request waits for that. A longer
# one takes time to record, so its session is noted ahead: while the model thinks, but not while the request goes out.
SHORT_TOKENS = 1000
NOTING_DELAY, SHORT_NOTING_DELAY = 0.02, 5


class Recording:
    """Records one request. If its block is left before `watch`, it ends the upstream call and records it as unsent."""

    def __init__(self, turn: Turn, recorder: Recorder) -> None:
        self._turn = turn
        self._recorder = recorder
        self._reporter = recorder.reporter
        self._jobs = recorder.jobs
        self._is_short = turn.transcript.system_tokens + turn.transcript.tokens() <= SHORT_TOKENS
        delay = SHORT_NOTING_DELAY if self._is_short else NOTING_DELAY
        self._noting = Deferred(partial(recorder.note_session, turn), delay)
        self._held: Attempt | None = None
        self._added_seconds = 0.0
        self._is_watched = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, _kind: object, cause: BaseException | None, _trace: object) -> None:
        if not self._is_watched:
            self._reporter.report_unsent(self._turn)
            self._jobs.start(self._record_unsent(self._noting.start(), cause))
            if self._held and isinstance(self._held.result, Reply):
                await self._held.result.aclose()

    def hold(self, attempt: Attempt) -> Attempt:
        if self._held is None:
            self._added_seconds = attempt.sent_at - self._turn.time
        self._held = attempt
        return attempt

    def watch(self, answered: Answered) -> Reply:
        """Returns the reply, which is recorded when it is closed."""
        self._is_watched = True
        tap = Tap(self._turn.request.format, answered.reply, on_end_marker=self._noted_ahead)
        return tap.reply(partial(self._close, answered, tap))

    async def _close(self, answered: Answered, tap: Tap) -> None:
        self._jobs.start(self._record(self._noted_ahead(), answered, tap))
        self._reporter.report(self._turn, answered.prepared, tap.status, self._added_seconds)
        await answered.reply.aclose()

    def _noted_ahead(self) -> asyncio.Task[None] | None:
        """Returns the write that notes the session, unless that is left to the request's own write."""
        return self._noting.cancel() if self._is_short else self._noting.start()

    async def _record(self, noted: asyncio.Task[None] | None, answered: Answered, tap: Tap) -> None:
        turn, recorder = self._turn, self._recorder
        with recorder.remembering.expecting(turn):
            with nullcontext() if noted else recorder.finder.writing(turn.transcript, turn.session.id):
                changes = [] if noted else session_changes(turn)
                answer = await tap.answer()
                changes += await reply_links(turn, answer)
                if noted:
                    await noted
                if noted and changes:
                    await turn.store.apply([changes.pop()], turn.policy.retention)
                outcome = await self._outcome(answered, tap, answer)
                exchange = await recorder.write(turn, answered.prepared, outcome, changes)
            await recorder.follow_up(exchange)

    async def _outcome(self, answered: Answered, tap: Tap, answer: Answer) -> Outcome:
        if billed := answered.billed() or answer.usage:
            answer = answer if answer.usage else replace(answer, usage=billed)
            self._reporter.report_cached(billed.cached_tokens)
        bill, body = None, self._held.body if self._held else answered.prepared.body
        if is_billed(answer, billed) and Fallback.FIXED_REPLY not in self._turn.fallbacks:
            bill = await self._recorder.costs.bill(self._turn, answered.prepared, body, answer, billed)
        error = self._hidden_failure() or tap.failure
        return Outcome(tap.status, answer, self._added_seconds, bill, error)

    def _hidden_failure(self) -> str:
        """Returns what the model's server said, where a fixed reply has hidden that from the client."""
        if not (self._held and Fallback.FIXED_REPLY in self._turn.fallbacks):
            return ""
        result = self._held.result
        return Tap(self._turn.request.format, result).failure if isinstance(result, Reply) else str(result)

    async def _record_unsent(self, noted: asyncio.Task[None], cause: BaseException | None) -> None:
        await noted
        if isinstance(cause, ContextModeError):
            await self._recorder.record_unsent(self._turn, cause.status, str(cause))
        elif isinstance(cause, Exception):
            await self._recorder.record_unsent(self._turn, 500, "This is a bug in context-mode; the log says where.")
        else:
            await self._recorder.record_unsent(self._turn, CLIENT_LEFT, "")
