"""Removes a session, or all of one person's data, from every store. After a failure it can be asked for again."""

from context_mode.admin.archive import missing
from context_mode.admin.session_types import Deleted
from context_mode.engine.engine import Engine
from context_mode.errors import NotFoundError
from context_mode.sessions.credentials import claim_key
from context_mode.sessions.keys import Part, owner_key, owner_of, session_key
from context_mode.sessions.scoped_store import deleting, erase, has_parts, registered, sessions_of
from context_mode.sessions.session import LATEST
from context_mode.storage.store import Drop


class Deletion:
    """Deletes sessions and people. It leaves a tombstone even if nothing is stored: a request may be under way."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._store = engine.resources.store

    async def session(self, session: str) -> Deleted:
        async with deleting(self._store, session):
            registration, _ = await registered(self._store, session)
            is_kept = registration.expires or await has_parts(self._store, session)
            remembered = await self._engine.memory.delete_session(registration.owner, session)
            if not (is_kept or remembered):
                raise missing("session", session)
            await self._erase(session)
        self._engine.forget_cached_text()
        return Deleted(session, sessions=1, remembered=remembered)

    async def person(self, tenant: str, person: str) -> Deleted:
        owner, open_sessions = owner_of(tenant, person), 0
        async with deleting(self._store, owner):
            remembered, rules = await self._engine.memory.delete_person(owner)
            for session in (sessions := await sessions_of(self._store, owner)):
                open_sessions += len(await self._store.fields(session_key(session, Part.ABOUT), [LATEST]))
                # Redis may have evicted the list by which memory finds a person's conversations.
                remembered += await self._engine.memory.delete_session(owner, session)
                await self._erase(session)
            await self._store.apply([Drop(owner_key("sessions", owner)), Drop(claim_key(owner))], None)
        self._engine.forget_cached_text()
        if not (sessions or remembered or rules):
            raise NotFoundError(f"Nothing is stored for {person[:200]!r} in the tenant {tenant!r}.", code="no_user")
        return Deleted(person, open_sessions, rules, remembered)

    async def _erase(self, session: str) -> None:
        # Chroma goes first: if it fails, the session is still listed.
        await self._engine.indexes.forget(session)
        await self._store.apply([Drop(claim_key(session))], None)
        await erase(self._store, session)
