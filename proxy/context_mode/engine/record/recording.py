"""Follows one request, and hands it to the recorder when it ends. No answer waits for a write."""

import asyncio
from dataclasses import replace
from functools import partial
from typing import Self

from context_mode.engine.record.failures import failure_of
from context_mode.engine.record.recorder import Recorder
from context_mode.engine.record.reporter import Reporter
from context_mode.engine.record.tap import CLIENT_LEFT, Tap
from context_mode.engine.turn import Answered, Attempt, Turn
from context_mode.errors import ContextModeError
from context_mode.jobs.background import Background, Deferred
from context_mode.upstream.reply import Reply

# The session is noted while the model thinks, but not while its request is still on the way out.
NOTING_DELAY = 0.02


class Recording:
    """If its block is left before `watch`, the upstream call is ended and the request is recorded as unsent."""

    def __init__(self, turn: Turn, recorder: Recorder, reporter: Reporter, jobs: Background) -> None:
        self._turn = turn
        self._recorder = recorder
        self._reporter = reporter
        self._jobs = jobs
        self._replies = turn.request.format.replies
        self._noting = Deferred(partial(recorder.note_session, turn), NOTING_DELAY)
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
        """The reply, which is recorded when it is closed."""
        self._is_watched = True
        tap = Tap(self._turn.request.format, answered.reply, on_end_marker=self._noting.start)
        return tap.reply(partial(self._close, answered, tap))

    async def _close(self, answered: Answered, tap: Tap) -> None:
        self._jobs.start(self._record(self._noting.start(), answered, tap))
        self._reporter.report(self._turn, answered.prepared, tap.status, self._added_seconds)
        await answered.reply.aclose()

    async def _record(self, noted: asyncio.Task[None], answered: Answered, tap: Tap) -> None:
        with self._recorder.arrivals.expecting(self._turn):
            await noted
            await self._record_answer(answered, tap)

    async def _record_answer(self, answered: Answered, tap: Tap) -> None:
        answer = await tap.answer()
        billed = answered.billed() or answer.usage
        answer = replace(answer, usage=answer.usage or billed)
        if billed:
            self._reporter.report_cached(billed.cached_tokens)
        await self._recorder.link_reply(self._turn, answer)
        body = self._held.body if self._held else answered.prepared.body
        spending = await self._recorder.spending(self._turn, answered.prepared, body, answer, billed)
        error = self._hidden_failure(answered.reply) or tap.failure
        await self._recorder.record(
            self._turn, answered.prepared, tap.status, self._added_seconds, answer, spending, error
        )

    def _hidden_failure(self, reply: Reply) -> str:
        """A fixed reply hides from the client what the model's server said."""
        return failure_of(self._held.result, self._replies) if self._held and reply.status == 200 else ""

    async def _record_unsent(self, noted: asyncio.Task[None], cause: BaseException | None) -> None:
        await noted
        if isinstance(cause, ContextModeError):
            await self._recorder.record_unsent(self._turn, cause.status, str(cause))
        elif isinstance(cause, Exception):
            await self._recorder.record_unsent(self._turn, 500, "This is a bug in context-mode; the log says where.")
        else:
            await self._recorder.record_unsent(self._turn, CLIENT_LEFT, "")
