"""The store, for work on one session. Once the session or its person is deleted, that work's writes do nothing."""

import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import TypeVar

from context_mode.errors import StoreError
from context_mode.sessions.deletions import Deletions, person_subject, session_subject
from context_mode.sessions.keys import owner_of
from context_mode.sessions.register import Registration, entering, listing
from context_mode.storage.store import (
    AddToFields,
    Change,
    Drop,
    DropFields,
    KeyChange,
    Lasting,
    Put,
    PutFields,
    Rank,
    Unrank,
    with_lifetimes,
)

Result = TypeVar("Result")


class Fence:
    def __init__(self, deletions: Deletions, tenant: str, person: str, session: str, began: float) -> None:
        """`began` is a time before anything that the work will write was read or received."""
        self.session = session
        self._deletions = deletions
        self._store = deletions.store
        self._subjects = (session_subject(session), person_subject(tenant, person))
        self._began = began

    @property
    def is_known_deleted(self) -> bool:
        return self._deletions.last_end(self._subjects) >= self._began

    async def is_deleted(self) -> bool:
        """If the store fails, as far as is known."""
        with suppress(StoreError):
            await self._catch_up()
        return self.is_known_deleted

    async def apply(self, changes: Sequence[Change], ttl: float | None) -> None:
        await self._checked(lambda: self._store.apply(changes, ttl), lambda: self._take_back(changes))

    async def put_if_absent(self, key: str, value: bytes, ttl: float) -> bytes:
        standing = await self.guard(
            lambda: self._store.put_if_absent(key, value, ttl), lambda: self._take_back([Put(key, value)])
        )
        return value if standing is None else standing

    async def guard(
        self, write: Callable[[], Awaitable[Result]], take_back: Callable[[], Awaitable[None]]
    ) -> Result | None:
        """For a write to any store. None if it was not made, or was taken back."""
        return await self._checked(write, take_back)

    async def _checked(
        self, write: Callable[[], Awaitable[Result]], take_back: Callable[[], Awaitable[None]]
    ) -> Result | None:
        await self._catch_up()
        if self.is_known_deleted:
            return None
        result = await write()
        await self._catch_up()
        if self.is_known_deleted:
            await take_back()
            return None
        return result

    async def _catch_up(self) -> None:
        # A deletion that was under way at the last reading may have ended before this work began.
        await self._deletions.catch_up(at_once=self._deletions.last_end(self._subjects) > time.time())

    async def _take_back(self, changes: Sequence[Change]) -> None:
        await self._store.apply(list(_reversals(changes)), None)


class SessionWriter(Fence):
    """Before it stores anything, it enters the session and its keys in the register, where a deletion finds them."""

    def __init__(
        self,
        deletions: Deletions,
        tenant: str,
        person: str,
        session: str,
        began: float,
        retention: float,
        *,
        listed: bool = True,
    ) -> None:
        super().__init__(deletions, tenant, person, session, began)
        self._owner = owner_of(tenant, person) if person else ""
        self._retention = retention
        self._listed = listed
        self._is_entered = False
        self._owned: dict[str, float] = {}
        self._entered: set[str] = set()

    def owns(self, keys: Iterable[str], ttl: float | None = None) -> None:
        """These keys outside the session go when it is deleted. Say so before writing or renewing them."""
        self._owned |= dict.fromkeys(keys, self._retention if ttl is None else ttl)

    async def apply(self, changes: Sequence[Change], ttl: float | None) -> None:
        """In one write with the entry, or the next request could come between the two and find no session."""
        keys = set(self._owned)
        await super().apply([*map(Lasting, self._entry()), *changes], ttl)
        self._is_entered = True
        self._entered |= keys

    async def guard(
        self, write: Callable[[], Awaitable[Result]], take_back: Callable[[], Awaitable[None]]
    ) -> Result | None:
        await self.apply([], None)
        return await super().guard(write, take_back)

    def _entry(self) -> list[KeyChange]:
        """What the register still lacks."""
        now = time.time()
        owned = {key: now + ttl for key, ttl in self._owned.items() if key not in self._entered}
        if self._is_entered and not owned:
            return []
        registration = Registration(self._owner, now + self._retention)
        changes = entering(self.session, registration, owned)
        return changes + listing(self.session, registration, now) if self._listed and not self._is_entered else changes


def _reversals(changes: Sequence[Change]) -> Iterator[Change]:
    for change, _ in with_lifetimes(changes, None):
        match change:
            case Put(key):
                yield Drop(key)
            case PutFields(key, names) | AddToFields(key, names):
                yield DropFields(key, list(names))
            case Rank(key, member):
                yield Unrank(key, member)
