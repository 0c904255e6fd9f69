"""Finds and stores a model's summaries. One replica writes each, and it is stored under the prefix that it read."""

import asyncio
import secrets
from bisect import bisect
from dataclasses import dataclass, replace

from context_mode.context.budget import Budget
from context_mode.context.summary.draft import Draft, RejectedDraft
from context_mode.engine.prepare.summariser import CachedPrompt, Summariser, is_cheaper_on_top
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
UNREAD_TOKENS = 200


@dataclass(frozen=True)
class Outcome:
    """A draft, or why there is none. A failure is stored too, briefly, so that it is not tried again on every turn."""

    draft: Draft | None = None
    failure: Fallback | None = None
    borrowed: bool = False
    """Set in some stored outcomes whose draft belongs to an earlier prefix. They are passed over."""


@dataclass(frozen=True)
class Wanted:
    """The summary that a compaction needs."""

    turn: Turn
    own: Target
    budget: Budget
    place: int
    """It must have read the messages before this position."""
    stop: int
    """If it has to be written from pieces, it reads up to here."""
    cached: CachedPrompt | None


class Drafts:
    def __init__(self, store: Store, summariser: Summariser, jobs: Background) -> None:
        self._jobs = jobs
        self._store = store
        self._summariser = summariser

    def may_write(self, turn: Turn, own: Target) -> bool:
        return self._summariser.may_call(turn, own)

    async def for_cut(self, wanted: Wanted) -> Draft | None:
        """Returns the draft, or None if there is none by the policy's deadline.

        The work outlives the deadline and a client that leaves: the next compaction starts from what was paid for.
        """
        turn, outcome = wanted.turn, Outcome()
        with turn.fallbacks.on_failure():
            try:
                async with asyncio.timeout(turn.policy.summary.deadline):
                    outcome = await self._jobs.shielded(self.find_or_write(wanted))
            except TimeoutError:
                outcome = Outcome(failure=Fallback.SUMMARY_LATE)
        if outcome.failure:
            turn.fallbacks.add(outcome.failure)
        return outcome.draft

    async def find_or_write(self, wanted: Wanted) -> Outcome:
        turn = wanted.turn
        seconds = MOST_DEADLINES * turn.policy.summary.deadline
        # Histories that share a long opening take turns, so no message is paid for twice.
        opening = min(wanted.place, bisect(turn.transcript.offsets, wanted.budget.window // 4))
        lease, ticket = f"{_key(turn, opening)}:lease", secrets.token_bytes(8)
        try:
            async with asyncio.timeout(seconds):
                while (found := await self._newest(wanted)).failure is None and not _serves(found, wanted):
                    if turn.dry:
                        return Outcome()
                    if await self._store.put_if_absent(lease, ticket, seconds) == ticket:
                        return await self._write_under(lease, wanted)
                    await asyncio.sleep(POLL_SECONDS)
                return found
        except TimeoutError:
            return await self._keep(turn, wanted.stop, Outcome(failure=Fallback.SUMMARY_LATE))

    async def _write_under(self, lease: str, wanted: Wanted) -> Outcome:
        try:
            # The last holder of the lease may have finished since the first look.
            found = await self._newest(wanted)
            return found if found.failure or _serves(found, wanted) else await self._write(wanted, found.draft)
        except RejectedDraft:
            return await self._keep(wanted.turn, wanted.stop, Outcome(failure=Fallback.SUMMARY_REJECTED))
        except StoreError:
            raise
        except ContextModeError:
            return await self._keep(wanted.turn, wanted.stop, Outcome(failure=Fallback.SUMMARY_FAILED))
        finally:
            await self._store.apply([Drop(lease)], FAILURE_SECONDS)

    async def _write(self, wanted: Wanted, previous: Draft | None) -> Outcome:
        turn, own, budget, cached = wanted.turn, wanted.own, wanted.budget, wanted.cached
        if turn.session.rewritten and await has_just_rewritten(turn.store, turn.id):
            return await self._keep(turn, wanted.stop, Outcome(failure=Fallback.HISTORY_REWRITTEN))
        outcome, unread = Outcome(), range(previous.length if previous else 0, wanted.stop)
        if await turn.store.is_deleted():
            return outcome
        if cached and cached.shown.stop >= wanted.place and is_cheaper_on_top(turn, own, budget, cached, unread):
            draft = replace(await self._summariser.on_top(turn, own, budget, cached), length=cached.shown.stop)
            return await self._keep(turn, draft.length, Outcome(draft))
        async for draft in self._summariser.in_pieces(turn, own, budget, previous, wanted.stop):
            outcome = await self._keep(turn, draft.length, Outcome(draft))
            if await turn.store.is_deleted():
                return Outcome()
        return outcome

    async def _keep(self, turn: Turn, length: int, outcome: Outcome) -> Outcome:
        seconds = FAILURE_SECONDS if outcome.failure else turn.policy.retention
        await turn.store.apply([Put(_key(turn, length), encode(outcome))], seconds)
        return outcome

    async def _newest(self, wanted: Wanted) -> Outcome:
        """Returns the draft that has read the most of this history, or a recent failure to write the wanted one."""
        lengths = range(len(wanted.turn.transcript), 0, -1)[:FARTHEST_DRAFT]
        for length, data in zip(lengths, await self._store.get([_key(wanted.turn, at) for at in lengths]), strict=True):
            with Fallbacks().on_failure():
                outcome = decode(Outcome, data) if data else Outcome()
                if outcome.failure and length >= wanted.place:
                    return Outcome(failure=outcome.failure)
                if outcome.draft and not outcome.borrowed:
                    return Outcome(replace(outcome.draft, length=length))
        return Outcome()


def _serves(found: Outcome, wanted: Wanted) -> bool:
    """Says whether a draft has read so nearly all that is folded that the rest is not worth a call."""
    if found.draft is None:
        return False
    return wanted.turn.transcript.tokens(found.draft.length, wanted.place) < min(wanted.budget.tail // 2, UNREAD_TOKENS)


def _key(turn: Turn, length: int) -> str:
    # After a restore or a correction, the operator is owed a summary that was written afterwards.
    steering, restore = turn.steering, turn.steering.restore
    corrections = steering.corrections if steering.amendments or steering.removed else ()
    variant = digest_of(turn.policy.summary.model or "", restore.id if restore else "", *corrections)[:8]
    return prefix_key("draft", turn.transcript, length, variant)
