"""Model-written drafts of summaries. Each is paid for once, by one replica, and stored under its cut's prefix hash."""

import asyncio
import secrets
from dataclasses import dataclass

from context_mode.context.budget import Budget
from context_mode.context.summary.draft import Draft, RejectedDraft
from context_mode.engine.prepare.summariser import Summariser
from context_mode.engine.turn import Target, Turn
from context_mode.errors import ContextModeError, StoreError
from context_mode.fallbacks import Fallback, Fallbacks
from context_mode.formats.message import digest_of
from context_mode.jobs.background import Background
from context_mode.sessions.keys import prefix_key
from context_mode.sessions.trimming import has_just_rewritten
from context_mode.storage.codec import decode, encode
from context_mode.storage.store import Drop, Put, Store

POLL_SECONDS = 0.05
FAILURE_SECONDS = 60
# Work that nobody waits for may take this many deadlines.
MOST_DEADLINES = 8
FARTHEST_DRAFT = 5000


@dataclass(frozen=True)
class Outcome:
    """A failure is stored too, briefly, so that a broken summariser is not asked again on every turn."""

    draft: Draft | None = None
    failure: Fallback | None = None
    borrowed: bool = False
    """The draft comes from an earlier cut."""


LATE = Outcome(failure=Fallback.SUMMARY_LATE)


class Drafts:
    def __init__(self, store: Store, summariser: Summariser, jobs: Background) -> None:
        self._jobs = jobs
        self._store = store
        self._summariser = summariser

    async def for_cut(self, turn: Turn, own: Target, budget: Budget, place: int) -> Draft | None:
        """Waits up to the policy's deadline. None means that the summary will be extractive.

        The work outlives the deadline and a client that leaves: the next compaction starts from what was paid for.
        """
        outcome = Outcome()
        with turn.fallbacks.on_failure():
            try:
                async with asyncio.timeout(turn.policy.summary.deadline):
                    outcome = await self._jobs.shielded(self._outcome(turn, own, budget, place, waits=True))
            except TimeoutError:
                outcome = LATE
        if outcome.failure:
            turn.fallbacks.add(outcome.failure)
        return outcome.draft

    async def write_ahead(self, turn: Turn, own: Target, budget: Budget, place: int) -> None:
        await self._outcome(turn, own, budget, place, waits=False)

    async def _outcome(self, turn: Turn, own: Target, budget: Budget, place: int, *, waits: bool) -> Outcome:
        """With `waits`, also of a draft that somebody else is writing."""
        seconds = MOST_DEADLINES * turn.policy.summary.deadline
        try:
            async with asyncio.timeout(seconds):
                while True:
                    outcome = await self._find_or_write(turn, own, budget, place, seconds)
                    if outcome or not waits:
                        break
                    await asyncio.sleep(POLL_SECONDS)
        except TimeoutError:
            outcome = LATE
            await turn.store.put_if_absent(_key(turn, place), encode(LATE), max(FAILURE_SECONDS, seconds))
        return outcome or Outcome()

    async def _find_or_write(
        self, turn: Turn, own: Target, budget: Budget, place: int, seconds: float
    ) -> Outcome | None:
        """None while somebody else is writing it."""
        key, ticket = _key(turn, place), secrets.token_bytes(8)
        if (outcome := await self._stored(turn, key)) or turn.dry:
            return outcome or Outcome()
        if await self._store.put_if_absent(f"{key}:lease", ticket, seconds) != ticket:
            return None
        # The last holder of the lease may have finished since the first look.
        if outcome := await self._stored(turn, key):
            return outcome
        outcome = await self._write(turn, own, budget, place)
        await self._keep(turn, place, outcome)
        await self._store.apply([Drop(f"{key}:lease")], seconds)
        return outcome

    async def _keep(self, turn: Turn, place: int, outcome: Outcome) -> None:
        key = _key(turn, place)
        await turn.store.apply(
            [Put(key, encode(outcome))], FAILURE_SECONDS if outcome.failure else turn.policy.retention
        )

    async def _write(self, turn: Turn, own: Target, budget: Budget, place: int) -> Outcome:
        await self._wait_for_earlier(turn, place)
        start, previous = await self._newest_before(turn, place)
        if previous and turn.transcript.tokens(start, place) < budget.tail // 2:
            # Too little is new to pay for. The new messages are quoted, and the next draft starts from the same place.
            return Outcome(previous, borrowed=True)
        # Old notes could be out of date, but what a review found replaced stays replaced.
        reviewed = previous and Draft(review=previous.review)
        if turn.session.rewritten and await has_just_rewritten(turn.store, turn.id):
            return Outcome(failure=Fallback.HISTORY_REWRITTEN)
        if not self._summariser.side_calls.are_allowed(turn, own) or await turn.store.is_deleted():
            return Outcome()
        draft = previous
        try:
            async for stop, draft in self._summariser.drafts(turn, own, budget, previous, start, place):
                if stop < place:
                    await self._keep(turn, stop, Outcome(draft))
                    if await turn.store.is_deleted():
                        return Outcome()
            return Outcome(draft)
        except RejectedDraft:
            return Outcome(reviewed, Fallback.SUMMARY_REJECTED, borrowed=True)
        except StoreError:
            raise
        except ContextModeError:
            return Outcome(reviewed, Fallback.SUMMARY_FAILED, borrowed=True)

    async def _wait_for_earlier(self, turn: Turn, place: int) -> None:
        """A late draft of an earlier cut may still be under way, and its messages must not be bought twice."""
        leases = [f"{_key(turn, at)}:lease" for at in range(place - 1, 0, -1)[:FARTHEST_DRAFT]]
        while leases:
            leases = [lease for lease, held in zip(leases, await self._store.get(leases), strict=True) if held]
            await asyncio.sleep(POLL_SECONDS if leases else 0)

    async def _stored(self, turn: Turn, key: str) -> Outcome | None:
        (data,) = await self._store.get([key])
        with turn.fallbacks.on_failure():
            return decode(Outcome, data) if data else None
        return None

    async def _newest_before(self, turn: Turn, place: int) -> tuple[int, Draft | None]:
        places = range(place - 1, 0, -1)[:FARTHEST_DRAFT]
        for earlier, data in zip(places, await self._store.get([_key(turn, at) for at in places]), strict=True):
            with Fallbacks().on_failure():
                if data and (outcome := decode(Outcome, data)).draft and not outcome.borrowed:
                    return earlier, outcome.draft
        return 0, None


def _key(turn: Turn, place: int) -> str:
    # After a restore, the operator is owed a fresh summary.
    restore = turn.steering.restore
    variant = digest_of(turn.policy.summary.model or "", restore.id if restore else "")[:8]
    return prefix_key("draft", turn.transcript, place, variant)
