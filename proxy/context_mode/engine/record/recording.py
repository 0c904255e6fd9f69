"""Follows a request until it ends, stores it, and runs what should come after. No answer waits for its record."""

import asyncio
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from context_mode.context.prompt.injected import Remembered
from context_mode.engine import remembering
from context_mode.engine.journal import Ending, session_changes
from context_mode.engine.prepare.compactor import Compactor, renewal
from context_mode.engine.record.cost_estimator import Bill, CostEstimator, is_billed
from context_mode.engine.record.reply_copy import CLIENT_LEFT, ReplyCopy, with_history_saved
from context_mode.engine.record.rule_checks import RuleWatch
from context_mode.engine.resources import Resources
from context_mode.engine.turn import Attempt, Prepared, Turn
from context_mode.errors import ContextModeError
from context_mode.fallbacks import Fallback
from context_mode.formats.answer import Answer
from context_mode.formats.entries import read_message
from context_mode.formats.message import valid_text
from context_mode.sessions.finder import hints_of, reply_link
from context_mode.storage.store import Change
from context_mode.upstream.reply import Reply

# A short request is stored in one write once it has ended, and its client's next request waits for that. A longer
# one takes time to record, so its session is noted ahead: while the model thinks, but not while the request goes out.
SHORT_TOKENS = 1000
NOTING_DELAY, SHORT_NOTING_DELAY = 0.02, 5

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recorder:
    """Stores the requests that have ended."""

    resources: Resources
    costs: CostEstimator
    compactor: Compactor

    async def write(
        self, turn: Turn, prepared: Prepared, ending: Ending, answer: Answer, bill: Bill | None, changes: list[Change]
    ) -> int | None:
        """Stores a request that was sent, in one write, and what it teaches of the model and the person.

        Returns the position of the first message that its session had not seen, or None if that has been deleted.
        """
        if bill:
            ending, changes = ending._replace(spending=bill.spending(turn, prepared.target)), [*changes, *bill.changes]
        new_from = await self.resources.journal.write_request(turn, prepared, ending, changes + renewal(turn, prepared))
        if new_from is not None:
            await self.resources.models.learn_from_usage(turn, prepared, answer.usage)
            shown = [source for blocks in prepared.past.added for source in blocks.remembered]
            await remembering.store_turn(self.resources.memory, turn, ending.status, answer, shown)
        return new_from

    async def follow_up(self, turn: Turn, prepared: Prepared, reply: str, new_from: int | None) -> None:
        """Starts the next summary, and examines the rules of a request that was answered and stored."""
        if new_from is not None and not turn.session.side:
            self.compactor.look_ahead(turn, prepared)
            await RuleWatch(self.resources, turn, prepared).run(valid_text(reply), new_from)

    async def record_built(self, turn: Turn, prepared: Prepared) -> None:
        """Stores a request that its caller sends, so that no answer comes back here."""
        ending, answer = Ending(200, added_seconds=time.time() - turn.time), Answer()
        bill = await self.costs.bill(turn, prepared, prepared.body, answer, None)
        new_from = await self.write(turn, prepared, ending, answer, bill, session_changes(turn))
        await self.follow_up(turn, prepared, "", new_from)

    def filed_when_closed(self, turn: Turn, reply: Reply, shown: Sequence[Remembered]) -> Reply:
        """Returns the reply to a turn whose history the provider holds. Closing it files the turn in memory."""

        async def file() -> None:
            with self.resources.in_flight.marking([turn.store.owner]):
                await remembering.store_turn(
                    self.resources.memory, turn, reply_copy.status, await reply_copy.answer(), shown
                )

        reply_copy = ReplyCopy(turn.request.format, reply)
        return reply_copy.calling(lambda: self.resources.recordings.start(file()))


class Recording:
    """Records one request. If its block is left before `watch`, it ends the upstream call and records it as unsent."""

    def __init__(self, turn: Turn, recorder: Recorder) -> None:
        self._turn = turn
        self._recorder = recorder
        self._resources = recorder.resources
        self._is_short = turn.transcript.system_tokens + turn.transcript.tokens() <= SHORT_TOKENS
        delay = SHORT_NOTING_DELAY if self._is_short else NOTING_DELAY
        self._timer = asyncio.get_running_loop().call_later(delay, self._note_session)
        self._noting: asyncio.Task[None] | None = None
        self._attempts: list[Attempt] = []
        self._is_watched = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, _kind: object, cause: BaseException | None, _trace: object) -> None:
        if not self._is_watched:
            log.info("request not sent", extra={"fields": {"id": self._turn.id, "mode": self._turn.mode.value}})
            self._resources.recordings.start(self._record_unsent(self._note_session(), cause))
            if self._attempts and isinstance(reply := self._attempts[-1].result, Reply):
                await reply.aclose()

    def hold(self, attempt: Attempt) -> Attempt:
        self._attempts.append(attempt)
        return attempt

    async def watch(self, reply: Reply) -> Reply:
        """Returns the reply, which is recorded when it is closed."""
        turn, added_seconds = self._turn, self._attempts[0].sent_at - self._turn.time
        reply_copy = ReplyCopy(turn.request.format, await with_history_saved(turn, reply, self._resources.model_jobs))

        def on_close() -> None:
            self._timer.cancel()
            if not self._is_short:
                self._note_session()
            self._resources.metrics.report_turn(turn, self._attempts[-1].prepared, reply_copy.status, added_seconds)
            self._resources.recordings.start(self._record(reply_copy, added_seconds))

        self._is_watched = True
        return reply_copy.calling(on_close)

    def _note_session(self) -> asyncio.Task[None]:
        """Starts the write that makes the request its session's latest, ahead of its record."""

        async def note() -> None:
            with self._turn.fallbacks.on_failure():
                await self._turn.store.write(session_changes(self._turn))

        self._timer.cancel()
        self._noting = self._noting or asyncio.create_task(note())
        return self._noting

    async def _record(self, reply_copy: ReplyCopy, added_seconds: float) -> None:
        turn, recorder, last, prepared = self._turn, self._recorder, self._attempts[-1], self._attempts[-1].prepared
        # The conversation's next request waits for its session, and the person's next question for their memory.
        awaited = set() if self._noting else hints_of(turn.transcript, turn.session.id)
        with self._resources.in_flight.marking(awaited | {turn.store.owner} if turn.has_memory else awaited):
            answer = await reply_copy.answer()
            links = await reply_links(turn, answer)
            if self._noting:
                await self._noting
                await turn.store.write(links)
            if billed := last.billed or answer.usage:
                answer = answer if answer.usage else replace(answer, usage=billed)
                self._resources.metrics.tokens.labels("cached").inc(billed.cached_tokens)
            bill, error = None, reply_copy.failure
            if Fallback.FIXED_REPLY in turn.fallbacks:
                # The client has not seen what the model's server said, but the operator should.
                hidden = last.result
                error = ReplyCopy(turn.request.format, hidden).failure if isinstance(hidden, Reply) else str(hidden)
            elif is_billed(answer, billed):
                bill = await recorder.costs.bill(turn, prepared, last.body, answer, billed)
            changes = [] if self._noting else [*session_changes(turn), *links]
            ending = Ending(reply_copy.status, error, added_seconds=added_seconds)
            new_from = await recorder.write(turn, prepared, ending, answer, bill, changes)
        if reply_copy.status == 200:
            await recorder.follow_up(turn, prepared, answer.text, new_from)

    async def _record_unsent(self, noting: asyncio.Task[None], cause: BaseException | None) -> None:
        """Stores a request that was refused, or whose client left. An operator may still want to open it."""
        ending = Ending(CLIENT_LEFT)
        if isinstance(cause, ContextModeError):
            ending = Ending(cause.status, str(cause))
        elif isinstance(cause, Exception):
            ending = Ending(500, "This is a bug in context-mode; the log says where.")
        await noting
        await self._resources.journal.write_request(self._turn, None, ending)


async def reply_links(turn: Turn, answer: Answer) -> list[Change]:
    """Returns the change by which a first reply leads back to a session that has no name."""
    if turn.options.session or turn.transcript.said_length > 2 or not (answer.text or answer.calls):
        return []
    reply = turn.request.format.entries_of_reply(answer.items)
    return await reply_link(turn.session, turn.transcript, read_message(reply[0]), turn.store) if reply else []
