"""Removes a session, or all of one person's data, from every store. After a failure it can be asked for again."""

from contextlib import suppress

from context_mode.admin.archive import Archive, missing
from context_mode.admin.session_types import Deleted
from context_mode.engine.engine import Engine
from context_mode.errors import DamagedRecordError, NotFoundError
from context_mode.fallbacks import Fallbacks
from context_mode.sessions.deletions import person_subject, session_subject
from context_mode.sessions.erasure import erase, has_parts
from context_mode.sessions.keys import owner_key, owner_of
from context_mode.sessions.records import Tip
from context_mode.sessions.register import Registered, registered, sessions_of
from context_mode.sessions.session import session_of
from context_mode.storage.store import Drop

LISTED_AT_ONCE = 100


class Deletion:
    """It is announced even if nothing is stored yet, since a first request may be under way."""

    def __init__(self, engine: Engine, archive: Archive) -> None:
        self._engine = engine
        self._archive = archive
        self._store = archive.store
        self._memory = engine.memory.stored

    async def session(self, session: str) -> Deleted:
        was_kept = await self._is_kept(session)
        async with self._engine.deletions.announced(session_subject(session)):
            if not (was_kept or await self._is_kept(session)):
                raise missing("session", session)
            tip = await self._tip(session)
            remembered = await self._remove(session, owner_of(tip.tenant, tip.person) if tip and tip.person else "")
        await self._clear_traces()
        return Deleted(session, sessions=1, remembered=remembered)

    async def person(self, tenant: str, person: str) -> Deleted:
        owner, open_sessions, remembered = owner_of(tenant, person), 0, 0
        known = await self._sessions_of(owner)
        async with self._engine.deletions.announced(person_subject(tenant, person)):
            known |= await self._sessions_of(owner)
            for session in known:
                if tip := await self._tip(session):
                    await self._remove_expired_source(tip, owner)
                    open_sessions += 1
                remembered += await self._remove(session, owner)
            remembered += await self._memory.drop_all(owner)
            rules = await self._engine.rules.of(tenant, person)
            sightings = await self._engine.rules.sightings(tenant, person)
            kinds = ("rules", "sightings", "sessions", "owned")
            await self._store.apply([Drop(owner_key(kind, owner)) for kind in kinds], None)
        await self._clear_traces()
        if not (known or remembered or rules or sightings):
            raise NotFoundError(f"Nothing is stored for {person[:200]!r} in the tenant {tenant!r}.", code="no_user")
        return Deleted(person, open_sessions, len(rules), remembered)

    async def _is_kept(self, session: str) -> bool:
        is_registered = await registered(self._store, session) != Registered(None, {})
        return (
            is_registered or await has_parts(self._store, session) or bool(await self._memory.conversation_of(session))
        )

    async def _sessions_of(self, owner: str) -> set[str]:
        """A release without a register only listed them."""
        listed: list[str] = []
        while page := await self._store.top(owner_key("sessions", owner), LISTED_AT_ONCE, len(listed)):
            listed += page
        return {*listed, *await sessions_of(self._store, owner)}

    async def _remove(self, session: str, owner: str) -> int:
        """Chroma goes first: if it fails, the session is still listed."""
        await self._engine.indexes.forget(session)
        return await erase(self._store, session, owner)

    async def _remove_expired_source(self, tip: Tip, owner: str) -> None:
        """A checkpoint that a conversation stands on outlives its own session, which may predate the register."""
        with suppress(NotFoundError, DamagedRecordError):
            source = session_of(tip.resume)
            if source and not await self._tip(source):
                checkpoint = await self._archive.checkpoint(tip.resume)
                if owner_of(checkpoint.tenant, checkpoint.person) == owner:
                    await erase(self._store, source, owner)

    async def _clear_traces(self) -> None:
        self._engine.forget_cached_text()

    async def _tip(self, session: str) -> Tip | None:
        return (await self._archive.session(session, Fallbacks())).tip
