"""Lists, shows and deletes sessions, and all that is stored of one person."""

from dataclasses import replace
from itertools import islice
from typing import Annotated

from pydantic import Field

from context_mode.admin.admin import Admin, Limit, Name, built_from, missing
from context_mode.admin.search import StoredMessages, Words
from context_mode.admin.session_state import SessionState
from context_mode.admin.session_types import (
    CheckpointRow,
    ConflictList,
    Deleted,
    EditRow,
    HandOver,
    SessionDetail,
    SessionPage,
    SessionRow,
)
from context_mode.costs.totals import totals_of
from context_mode.errors import NotFoundError, RequestError
from context_mode.jobs import compute
from context_mode.sessions.credentials import claim_key, hand_over, id_of
from context_mode.sessions.keys import ALL_SESSIONS, DEFAULT_TENANT, LATEST, Part, owner_key, owner_of, session_key
from context_mode.sessions.records import Checkpoint, Conflict, LatestRequest
from context_mode.sessions.scoped_store import deleting, erase, has_parts, registered, sessions_of
from context_mode.storage.store import Drop

MOST_BYTES_SEARCHED = 64 << 20
# So that one page of a search reads at most 2,048 sessions.
LEAST_BYTES_COUNTED = 32 << 10
MOST_NAMES_READ = 10_000
NAMED_IN_ERROR = 10

Offset = Annotated[int, Field(ge=0, le=10**9)]


async def list_sessions(
    admin: Admin, only_tenant: str, q: str = "", user: str = "", limit: Limit = 50, offset: Offset = 0
) -> SessionPage:
    """Lists sessions, the last used first. With `q`, it lists those that hold all of its words, and may end early."""
    ranking = owner_key("sessions", owner_of(only_tenant or DEFAULT_TENANT, user)) if user else ALL_SESSIONS
    sought, rows, unread = Words.of(q), list[SessionRow](), MOST_BYTES_SEARCHED
    async for place, session, latest in admin.sessions(ranking, offset):
        if only_tenant and (latest is None or latest.tenant != only_tenant):
            continue
        if len(rows) == limit or unread <= 0:
            return SessionPage(rows, place)
        labels = (latest.name, latest.person, latest.project) if latest else ()
        in_labels = sought.found_in("\n".join([session, *labels]))
        found: str | None = ""
        if len(in_labels) < len(sought.patterns):
            messages = await StoredMessages.load(admin.store, session)
            found = await compute(messages.excerpt_with, sought, in_labels)
            unread -= max(sum(map(len, messages.texts.values())), LEAST_BYTES_COUNTED)
        if found is not None:
            rows.append(replace(await _row(admin, session, latest), found=found))
    return SessionPage(rows, None)


async def session_named(admin: Admin, name: str, only_tenant: str = "") -> str:
    """Returns the id of the one session that its client calls `name`. An id or an unknown name is its own id."""
    if await admin.store.fields(session_key(name, Part.ABOUT), [LATEST]):
        return name
    named = {}
    async for _, session, latest in admin.sessions(most=MOST_NAMES_READ):
        if latest and latest.name == name and only_tenant in ("", latest.tenant):
            named[session] = f"{session} ({latest.person or latest.tenant})"
    if len(named) > 1:
        some = islice(named.values(), NAMED_IN_ERROR)
        problem = f"{len(named):,} sessions are called {name[:200]!r}. Give an id: {', '.join(some)}."
        raise RequestError(problem, code="ambiguous_session", status=409)
    return next(iter(named), name)


async def show_session(admin: Admin, session: str) -> SessionDetail:
    """Shows a session, which may be given by its id or by its name."""
    state, conflicts = await SessionState.load(admin, session), await admin.records(Conflict, session, Part.CONFLICTS)
    row = replace(await _row(admin, session, state.latest), damaged=state.damaged)
    return await compute(_detail, row, state, sorted(conflicts, key=lambda conflict: conflict.time))


async def list_conflicts(admin: Admin, session: str) -> ConflictList:
    """Lists the replies and new rules that contradict a pin."""
    return ConflictList((await show_session(admin, session)).conflicts)


async def delete_session(admin: Admin, id: str) -> Deleted:
    """Deletes a session from every store. It takes only an id, since a name sent twice could lead to another's."""
    # The tombstone is left even if nothing is stored, because a request may be under way.
    async with deleting(admin.store, id):
        registration, _ = await registered(admin.store, id)
        is_kept = registration.expires or await has_parts(admin.store, id)
        remembered = await admin.engine.memory.delete_session(registration.owner, id)
        if not (is_kept or remembered):
            raise missing("session", id)
        await _erase(admin, id)
    admin.engine.forget_cached_text()
    return Deleted(id, sessions=1, remembered=remembered)


async def delete_person(admin: Admin, tenant: str, user: Name) -> Deleted:
    """Deletes a person's sessions, memory and rules from every store. After a failure it can be asked for again."""
    owner, open_sessions = owner_of(tenant, user), 0
    async with deleting(admin.store, owner):
        remembered, rules = await admin.engine.memory.delete_person(owner)
        for session in (sessions := await sessions_of(admin.store, owner)):
            open_sessions += len(await admin.store.fields(session_key(session, Part.ABOUT), [LATEST]))
            # Redis may have evicted the list by which memory finds a person's conversations.
            remembered += await admin.engine.memory.delete_session(owner, session)
            await _erase(admin, session)
        await admin.store.apply([Drop(owner_key("sessions", owner)), Drop(claim_key(owner))], None)
    admin.engine.forget_cached_text()
    if not (sessions or remembered or rules):
        raise NotFoundError(f"Nothing is stored for {user[:200]!r} in the tenant {tenant!r}.", code="no_user")
    return Deleted(user, open_sessions, rules, remembered)


async def hand_over_credential(admin: Admin, credentials: HandOver) -> HandOver:
    """Lets the provider key `new` read what was stored under `old`."""
    ids = HandOver(id_of(credentials.old), id_of(credentials.new))
    await hand_over(admin.store, ids.old, ids.new)
    return ids


async def _erase(admin: Admin, session: str) -> None:
    # Chroma goes first: if it fails, the session is still listed.
    await admin.engine.resources.vectors.chunks.forget(session)
    await admin.store.apply([Drop(claim_key(session))], None)
    await erase(admin.store, session)


async def _row(admin: Admin, id: str, latest: LatestRequest | None) -> SessionRow:
    totals = totals_of(await admin.counters(id))
    if latest is None:
        return SessionRow(id, totals, damaged=True)
    renamed = {"user": latest.person, "resumed_from": latest.resume, "messages": latest.length}
    return built_from(latest, SessionRow, id=id, totals=totals, **renamed)


def _detail(row: SessionRow, state: SessionState, conflicts: list[Conflict]) -> SessionDetail:
    pins = state.pin_rows()
    in_force = {pin.text for pin in pins}
    return SessionDetail(
        **vars(row),
        window=state.window,
        pins=pins,
        former_pins=state.former_pins(conflicts, in_force),
        material=state.compaction.listings,
        working_state=state.compaction.working_state,
        summary=state.head.summary,
        summary_corrected=state.operator_edits.correction is not None,
        checkpoints=[_checkpoint_row(state, checkpoint) for checkpoint in state.checkpoints],
        conflicts=[_as_it_stands(conflict, in_force) for conflict in conflicts],
        stranded_edits=[EditRow(edit.action, edit.text) for edit in state.stranded_edits],
    )


def _checkpoint_row(state: SessionState, checkpoint: Checkpoint) -> CheckpointRow:
    restore = state.operator_edits.restore
    return built_from(
        checkpoint,
        CheckpointRow,
        folded_messages=max(0, checkpoint.after.cut.at - checkpoint.before.cut.at),
        tokens_before=checkpoint.layers_before.total,
        tokens_after=checkpoint.layers_after.total,
        restorable=state.can_restore(checkpoint),
        restored=restore is not None and restore.text == checkpoint.id and state.compaction is restore.compaction,
    )


def _as_it_stands(conflict: Conflict, in_force: set[str]) -> Conflict:
    """Returns a conflict as it stands now, since an operator may have removed or added either side."""
    has_pin, has_new = conflict.pin.text in in_force, conflict.against in in_force
    if conflict.stands == "open" or has_pin == has_new:
        return replace(conflict, stands="open" if has_pin else "lapsed")
    return replace(conflict, stands="pin" if has_pin else "new")
