"""Removes what does not expire by itself: a session's place in the lists, in shared maps and in the register."""

import time
from collections.abc import Callable
from dataclasses import replace

from context_mode.fallbacks import Fallbacks
from context_mode.memory.stored import StoredMemory, conversations_among
from context_mode.sessions.erasure import drop_sightings, has_parts
from context_mode.sessions.keys import ALL_SESSIONS, DUE_SESSIONS, IS_REGISTERED, Part, owner_of, session_key
from context_mode.sessions.records import Tip
from context_mode.sessions.register import Registered, Registration, entering, leaving, registered, unlisting
from context_mode.sessions.session import TIP, Session
from context_mode.storage.store import Put, Store

READ_AT_ONCE = 100
# What has outlived its session is looked at again after an eighth of the time that it has done so, within these.
SHORTEST_WAIT, LONGEST_WAIT = 1, 86400


class Expiry:
    def __init__(self, store: Store, retention_of: Callable[[str], float]) -> None:
        """`retention_of` takes a policy's name."""
        self._store = store
        self._memory = StoredMemory(store)
        self._retention_of = retention_of

    async def sweep(self) -> None:
        """Any number of processes may do it at once."""
        await self._register_older_sessions()
        seen: set[str] = set()
        while due := [session for session in await self._store.top(DUE_SESSIONS, READ_AT_ONCE) if session not in seen]:
            for session in due:
                found = await registered(self._store, session)
                if found.registration and found.registration.due > time.time():
                    return
                await self._review(session, found)
            seen.update(due)

    async def _review(self, session: str, found: Registered) -> None:
        registration = found.registration or await self._registration_of(session) or Registration("", 0)
        owner, now = registration.owner, time.time()
        is_open = bool(await self._store.fields(session_key(session, Part.ABOUT), [TIP]))
        if not is_open:
            await drop_sightings(self._store, session, owner)
            await self._store.apply(unlisting(session, owner), None)
        until = max(found.owned.values(), default=0)
        if is_open or await self._is_remembered(session, owner, found) or await has_parts(self._store, session):
            until = now + min(max((now - registration.expires) / 8, SHORTEST_WAIT), LONGEST_WAIT)
        # A request may have come meanwhile, and entered it anew.
        if await registered(self._store, session) == found:
            postponed = entering(session, replace(registration, postponed_to=until), {})
            await self._store.apply(postponed if until > now else leaving(session, owner), None)

    async def _is_remembered(self, session: str, owner: str, found: Registered) -> bool:
        return any([await self._memory.outlives(owner, id, session) for id in conversations_among(owner, found.owned)])

    async def _register_older_sessions(self) -> None:
        """Once for a store: those of a release that had no register."""
        if any(await self._store.get([IS_REGISTERED])):
            return
        sessions: list[str] = []
        while listed := await self._store.top(ALL_SESSIONS, READ_AT_ONCE, len(sessions)):
            sessions += listed
        for session in sessions:
            if not (await registered(self._store, session)).registration:
                registration = await self._registration_of(session) or Registration("", 0)
                await self._store.apply(entering(session, registration, {}), None)
        if sessions:
            await self._store.apply([Put(IS_REGISTERED, b"1")], None)

    async def _registration_of(self, session: str) -> Registration | None:
        tip = await _tip_of(self._store, session)
        if tip is None:
            return None
        owner = owner_of(tip.tenant, tip.person) if tip.person else ""
        return Registration(owner, tip.time + self._retention_of(tip.policy))


async def _tip_of(store: Store, session: str) -> Tip | None:
    return Session.read(session, await store.fields(session_key(session, Part.ABOUT), [TIP]), Fallbacks()).tip
