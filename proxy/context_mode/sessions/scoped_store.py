"""The store, for work on one session. What is written through it goes when the session is deleted, and never returns.

A deletion leaves a tombstone that holds its time. Each write carries the time at which its work began, and the store
refuses it if the session or its person has been deleted since.
"""

import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from context_mode.errors import StoreError
from context_mode.sessions.keys import tombstone_key
from context_mode.sessions.register import Registration, is_owned, listing_changes, registering_changes
from context_mode.storage.store import Change, Put, Store, Timed, Unless, with_lifetimes

# Longer than any request or background job lasts.
TOMBSTONE_SECONDS = 86400
# A deletion whose process dies is taken to have ended after this long.
LONGEST_DELETION_SECONDS = 60


@dataclass(eq=False)
class ScopedStore:
    store: Store
    owner: str
    session: str
    retention: float
    began: float = field(default_factory=time.time)
    """A time before anything that the work will write was read or received."""
    listed: bool = True
    """Whether the session is shown in the operator's lists."""
    _is_registered: bool = False
    _was_refused: bool = False

    async def apply(self, changes: Sequence[Change], ttl: float | None) -> bool:
        """Writes the changes, and enters their keys in the register. Returns False if the session has been deleted."""
        if not self.retention:
            return await self.store.apply(changes, 0)
        now = time.time()
        timed = with_lifetimes(changes, ttl)
        owned = {each.key: now + (seconds or self.retention) for each, seconds in timed if is_owned(each)}
        registration = Registration(self.owner, now + self.retention)
        entry = registering_changes(self.session, registration, owned) if owned or not self._is_registered else []
        if self.listed and not self._is_registered:
            entry += listing_changes(self.session, registration, now)
        if await self.store.apply([*(Timed(each, None) for each in entry), *changes], ttl, self._unless_deleted):
            self._is_registered = True
        else:
            self._was_refused = True
        return not self._was_refused

    async def put_if_absent(self, key: str, value: bytes, ttl: float) -> bytes:
        """Returns the value that stands afterwards: this one, or the earlier winner's."""
        is_written = await self.apply([Put(key, value, if_absent=True)], ttl)
        return (is_written and (await self.store.get([key]))[0]) or value

    async def is_deleted(self) -> bool:
        """Tells whether the session was deleted after the work began. If the store fails, past writes tell."""
        unless = self._unless_deleted
        with suppress(StoreError):
            self._was_refused = self._was_refused or unless.is_met_by(await self.store.get(unless.keys))
        return self._was_refused

    @property
    def _unless_deleted(self) -> Unless:
        return Unless([tombstone_key(name) for name in (self.session, self.owner) if name], self.began)


@asynccontextmanager
async def deleting(store: Store, session_or_owner: str) -> AsyncIterator[None]:
    """Keeps a tombstone up while the block erases. Work that began before the block's end can store nothing more."""
    key = tombstone_key(session_or_owner)
    await store.apply([Put(key, b"%f" % (time.time() + LONGEST_DELETION_SECONDS))], TOMBSTONE_SECONDS)
    try:
        yield
    finally:
        await store.apply([Put(key, b"%f" % time.time())], TOMBSTONE_SECONDS)
