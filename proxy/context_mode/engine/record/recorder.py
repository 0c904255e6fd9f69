"""Stores a request that has ended, and then runs what should follow it."""

import time
from collections.abc import Awaitable, Callable, Sequence

from context_mode.engine.options import Choice
from context_mode.engine.record.cost_estimator import CostEstimator, is_billed
from context_mode.engine.remembering import Remembering
from context_mode.engine.turn import Exchange, Prepared, Turn
from context_mode.fallbacks import Fallback
from context_mode.formats.answer import Answer, Usage
from context_mode.formats.entries import read_message
from context_mode.formats.message import Json
from context_mode.sessions.finder import SessionFinder
from context_mode.sessions.journal import Journal
from context_mode.sessions.records import Spending, Trial

FollowUp = Callable[[Exchange], Awaitable[None]]


class Recorder:
    def __init__(
        self,
        journal: Journal,
        finder: SessionFinder,
        costs: CostEstimator,
        arrivals: Remembering,
        follow_ups: Sequence[FollowUp],
    ) -> None:
        self._journal = journal
        self._finder = finder
        self._costs = costs
        self.arrivals = arrivals
        self._follow_ups = follow_ups

    async def note_session(self, turn: Turn) -> None:
        with turn.fallbacks.on_failure():
            await self._finder.advance(turn)

    async def link_reply(self, turn: Turn, answer: Answer) -> None:
        reply = next(map(read_message, turn.request.format.entries_of_reply(answer.items)), None)
        if reply and (answer.text or answer.calls):
            await self._finder.link_reply(turn, reply)

    async def spending(
        self, turn: Turn, prepared: Prepared, body: Json, answer: Answer, billed: Usage | None
    ) -> Spending:
        """`billed` is the usage of all its rounds."""
        if Fallback.FIXED_REPLY in turn.fallbacks or not is_billed(answer, billed):
            return Spending()
        return await self._priced(turn, prepared, body, answer, billed)

    async def _priced(
        self, turn: Turn, prepared: Prepared, body: Json, answer: Answer, billed: Usage | None
    ) -> Spending:
        bill = await self._costs.bill(turn, prepared, body, answer, billed)
        return bill.spending(turn, prepared.target)

    async def record(
        self,
        turn: Turn,
        prepared: Prepared,
        status: int,
        added_seconds: float,
        answer: Answer,
        spending: Spending,
        error: str = "",
    ) -> None:
        new_from = await self._journal.write_history(turn)
        await self._journal.write_request(turn, prepared, spending, status, 1000 * added_seconds, error)
        if await turn.store.is_deleted():
            return
        exchange = Exchange(turn, prepared, status, answer, new_from)
        for follow_up in self._follow_ups:
            await follow_up(exchange)

    async def record_built(self, turn: Turn, prepared: Prepared) -> None:
        """Its caller sends it, so no answer comes back here."""
        added_seconds = time.time() - turn.time
        spending = await self._priced(turn, prepared, prepared.body, Answer(), None)
        await self.record(turn, prepared, 200, added_seconds, Answer(), spending)

    async def record_trial(
        self, turn: Turn, sent: Prepared, status: int, error: str, spending: Spending, trial: Trial
    ) -> bool:
        """Whether its session still exists. Nothing follows it: a trial teaches no window, rule or memory."""
        await self._journal.write_history(turn)
        await self._journal.write_request(turn, sent, spending, status, 0, error, trial)
        return not await turn.store.is_deleted()

    async def record_unsent(self, turn: Turn, status: int, error: str) -> None:
        """The request was refused, or its client left. It is still the session's newest, which an operator may open."""
        await self._journal.write_history(turn)
        await self._journal.write_unsent(turn, status, error)

    async def record_unmanaged(self, choice: Choice, why: Fallback) -> None:
        await self._journal.count_unmanaged(choice, why)
