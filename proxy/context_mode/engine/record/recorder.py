"""Stores a request that has ended, and then runs what should follow it."""

import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from context_mode.engine.journal import Journal, sent_record, session_changes, unsent_record
from context_mode.engine.options import Choice
from context_mode.engine.record.cost_estimator import Bill, CostEstimator
from context_mode.engine.record.reporter import Reporter
from context_mode.engine.remembering import Remembering
from context_mode.engine.turn import Exchange, Prepared, Turn
from context_mode.fallbacks import Fallback
from context_mode.formats.answer import Answer
from context_mode.formats.entries import read_message
from context_mode.jobs.background import Background
from context_mode.sessions.finder import SessionFinder, reply_link_changes
from context_mode.sessions.records import Spending, Trial
from context_mode.sessions.texts import Texts
from context_mode.storage.store import Change

FollowUp = Callable[[Exchange], Awaitable[None]]


@dataclass(frozen=True)
class Outcome:
    """How a request that was sent has ended."""

    status: int
    answer: Answer
    added_seconds: float
    bill: Bill | None
    """None if the provider charges nothing for it."""
    error: str = ""


@dataclass(frozen=True)
class Recorder:
    journal: Journal
    finder: SessionFinder
    costs: CostEstimator
    remembering: Remembering
    reporter: Reporter
    jobs: Background
    follow_ups: Sequence[FollowUp]

    async def note_session(self, turn: Turn, answer: Answer | None = None) -> None:
        """Makes a request its session's newest, ahead of its record."""
        with turn.fallbacks.on_failure():
            links = await reply_links(turn, answer) if answer else []
            if changes := [*session_changes(turn), *links]:
                await turn.store.apply(changes, turn.policy.retention)

    async def write(
        self, turn: Turn, prepared: Prepared, outcome: Outcome, changes: Sequence[Change]
    ) -> Exchange | None:
        """Stores a request that was sent, in one write with `changes`. Returns None if its session has been deleted."""
        status, texts = outcome.status, Texts()
        spending = outcome.bill.spending(turn, prepared.target) if outcome.bill else Spending()
        changes = [*changes, *(outcome.bill.changes if outcome.bill else ())]
        record = sent_record(turn, prepared, spending, status, outcome.error, texts, outcome.added_seconds)
        new_from = await self.journal.write_request(turn, record, texts, changes)
        return None if new_from is None else Exchange(turn, prepared, status, outcome.answer, new_from)

    async def follow_up(self, exchange: Exchange | None) -> None:
        if exchange:
            for follow_up in self.follow_ups:
                await follow_up(exchange)

    async def record_built(self, turn: Turn, prepared: Prepared) -> None:
        """Stores a request that its caller sends, so that no answer comes back here."""
        added_seconds = time.time() - turn.time
        bill = await self.costs.bill(turn, prepared, prepared.body, Answer(), None)
        outcome = Outcome(200, Answer(), added_seconds, bill)
        await self.follow_up(await self.write(turn, prepared, outcome, []))

    async def record_trial(
        self, turn: Turn, sent: Prepared, status: int, error: str, spending: Spending, trial: Trial
    ) -> bool:
        """Stores a request of shadow mode, which teaches no window, rule or memory. Returns False if it is deleted."""
        record = sent_record(turn, sent, spending, status, error, texts := Texts(), trial=trial)
        return await self.journal.write_request(turn, record, texts) is not None

    async def record_unsent(self, turn: Turn, status: int, error: str) -> None:
        """Stores a request that was refused, or whose client left. An operator may still want to open it."""
        await self.journal.write_request(turn, unsent_record(turn, status, error, texts := Texts()), texts)

    async def record_unmanaged(self, choice: Choice, why: Fallback) -> None:
        await self.journal.count_unmanaged(choice, why)


async def reply_links(turn: Turn, answer: Answer) -> list[Change]:
    """Returns the change by which a first reply leads back to a session that has no name."""
    if turn.options.session or turn.transcript.said > 2 or not (answer.text or answer.calls):
        return []
    reply = turn.request.format.entries_of_reply(answer.items)
    return await reply_link_changes(turn.session, turn.transcript, read_message(reply[0]), turn.store) if reply else []
