"""Lists and searches sessions, and shows one in full."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import replace
from itertools import islice

from context_mode.admin.archive import Archive
from context_mode.admin.copying import built_from
from context_mode.admin.pin_rows import as_it_stands, former_pins, pin_rows
from context_mode.admin.session_state import SessionState
from context_mode.admin.session_types import CheckpointRow, EditRow, SessionDetail, SessionPage, SessionRow
from context_mode.admin.stored_messages import StoredMessages
from context_mode.admin.words import Words
from context_mode.costs.totals import Totals, totals_of
from context_mode.errors import DamagedRecordError, RequestError
from context_mode.jobs.computing import compute
from context_mode.sessions.keys import ALL_SESSIONS, DEFAULT_TENANT, Part, person_key, session_key
from context_mode.sessions.records import Checkpoint, Conflict, LatestRequest
from context_mode.sessions.session import LATEST
from context_mode.storage.codec import decode
from context_mode.storage.store import Store

LISTED_AT_ONCE = 500
# Chat requests share the store, and wait behind whatever is asked of it at once.
READ_AT_ONCE = 20
MOST_BYTES_SEARCHED = 64 << 20
# So that one page of a search reads at most 2,048 sessions.
LEAST_BYTES_COUNTED = 32 << 10
MOST_NAMES_READ = 10_000
NAMED_IN_ERROR = 10


class Sessions:
    def __init__(self, archive: Archive) -> None:
        self._archive = archive

    async def page(self, limit: int, offset: int, tenant: str | None, person: str, query: str = "") -> SessionPage:
        """Lists sessions, the last used first. With no `tenant` and no person, it lists every tenant's.

        A search ends its page early once it has read `MOST_BYTES_SEARCHED`.
        """
        ranking = person_key("sessions", tenant or DEFAULT_TENANT, person) if person else ALL_SESSIONS
        sought = Words.of(query)
        rows: list[SessionRow] = []
        unread = MOST_BYTES_SEARCHED
        async with aclosing(tips_in(self._archive.store, ranking, offset)) as tips:
            async for place, session, latest in tips:
                if tenant and (latest is None or latest.tenant != tenant):
                    continue
                if len(rows) == limit or unread <= 0:
                    return SessionPage(rows, place)
                found, read = await self._search(sought, session, latest)
                unread -= read
                if found is not None:
                    row = _row(session, latest, totals_of(await self._archive.counters(session)))
                    rows.append(replace(row, found=found))
        return SessionPage(rows, None)

    async def _search(self, sought: Words, session: str, latest: LatestRequest | None) -> tuple[str | None, int]:
        """Returns an excerpt and the bytes read. The excerpt is empty if the labels match, and None if nothing does."""
        labels = [session, *((latest.name, latest.person, latest.project) if latest else ())]
        if len(known := sought.found_in("\n".join(labels))) == len(sought.patterns):
            return "", 0
        messages = await StoredMessages.load(self._archive.store, session)
        return await compute(messages.excerpt_with, sought, known), max(messages.size, LEAST_BYTES_COUNTED)

    async def resolve(self, name: str, tenant: str | None) -> str:
        """Returns the id of the one session that its client calls `name`. An id or an unknown name is its own id."""
        if await self._archive.store.fields(session_key(name, Part.ABOUT), [LATEST]):
            return name
        named = {}
        async with aclosing(tips_in(self._archive.store, ALL_SESSIONS)) as tips:
            async for place, session, latest in tips:
                if place >= MOST_NAMES_READ:
                    break
                if latest and latest.name == name and tenant in {None, latest.tenant}:
                    named[session] = latest
        if len(named) > 1:
            some = (
                f"{session} ({latest.person or latest.tenant})"
                for session, latest in islice(named.items(), NAMED_IN_ERROR)
            )
            problem = f"{len(named):,} sessions are called {name[:200]!r}. Give an id: {', '.join(some)}."
            raise RequestError(problem, code="ambiguous_session", status=409)
        return next(iter(named), name)

    async def detail(self, session: str) -> SessionDetail:
        state = await SessionState.load(self._archive, session)
        totals, conflicts = (
            totals_of(await self._archive.counters(session)),
            await self._archive.records(Conflict, session, Part.CONFLICTS),
        )
        return await compute(_detail, state, totals, sorted(conflicts, key=lambda conflict: conflict.time))


async def tips_in(
    store: Store, ranking: str, offset: int = 0
) -> AsyncGenerator[tuple[int, str, LatestRequest | None], None]:
    """Yields each session that still exists, with its place in the ranking. The latest of a damaged one is None."""
    while listed := await store.top(ranking, LISTED_AT_ONCE, offset):
        for start in range(0, len(listed), READ_AT_ONCE):
            batch = listed[start : start + READ_AT_ONCE]
            found = await asyncio.gather(
                *(store.fields(session_key(session, Part.ABOUT), [LATEST]) for session in batch)
            )
            for place, (session, about) in enumerate(zip(batch, found, strict=True), offset + start):
                if about:
                    yield place, session, _tip_in(about[LATEST])
        offset += len(listed)


def _tip_in(data: bytes) -> LatestRequest | None:
    with suppress(DamagedRecordError):
        return decode(LatestRequest, data)
    return None


def _row(session: str, latest: LatestRequest | None, totals: Totals) -> SessionRow:
    if latest is None:
        return SessionRow(session, totals, damaged=True)
    return built_from(
        latest,
        SessionRow,
        id=session,
        totals=totals,
        user=latest.person,
        resumed_from=latest.resume,
        messages=latest.length,
    )


def _detail(state: SessionState, totals: Totals, conflicts: list[Conflict]) -> SessionDetail:
    pins = pin_rows(state)
    in_force = {pin.text for pin in pins}
    return SessionDetail(
        **vars(replace(_row(state.session, state.latest, totals), damaged=state.damaged)),
        window=state.window,
        pins=pins,
        former_pins=former_pins(state, conflicts, in_force),
        material=state.compaction.listings,
        working_state=state.compaction.working_state,
        summary=state.head.summary,
        summary_corrected=state.steering.correction is not None,
        checkpoints=[_checkpoint_row(state, checkpoint) for checkpoint in state.checkpoints],
        conflicts=[as_it_stands(conflict, in_force) for conflict in conflicts],
        stranded_edits=[EditRow(edit.action, edit.text) for edit in state.stranded_edits],
    )


def _checkpoint_row(state: SessionState, checkpoint: Checkpoint) -> CheckpointRow:
    restore = state.steering.restore
    return built_from(
        checkpoint,
        CheckpointRow,
        folded_messages=max(0, checkpoint.after.cut.at - checkpoint.before.cut.at),
        tokens_before=checkpoint.layers_before.total,
        tokens_after=checkpoint.layers_after.total,
        restorable=state.can_restore(checkpoint),
        restored=restore is not None and restore.text == checkpoint.id and state.compaction is restore.compaction,
    )
