"""Writes for one session, so that all of it goes when the session is deleted, and nothing returns.

The *register* says whose each session is, and which keys outside it go with it. Nothing in it has a time to live, so
Redis's `volatile-*` policies cannot evict it. A deletion leaves a *tombstone* that holds its time. Each write carries
the time at which its work began, and the store refuses it if the session or its person has been deleted since.
"""

import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace

from context_mode.errors import DamagedRecordError, StoreError
from context_mode.formats.message import digest_of
from context_mode.sessions.keys import (
    ALL_SESSIONS,
    DUE_SESSIONS,
    ENDING,
    EXPIRING_PARTS,
    LATEST,
    Part,
    owner_key,
    session_key,
)
from context_mode.storage.store import (
    Change,
    Drop,
    DropFields,
    Put,
    PutFields,
    Rank,
    Store,
    Touch,
    Unless,
    Unrank,
    decode,
    encode,
    with_lifetimes,
)

REGISTRATION = "registration"
# A tombstone outlasts any request or background job. A deletion whose process dies is taken to end after a minute.
TOMBSTONE_SECONDS, LONGEST_DELETION_SECONDS = 86400, 60


@dataclass(frozen=True)
class Registration:
    owner: str = ""
    """Empty for a session without a person."""
    expires: float = 0
    postponed_to: float = 0
    """When to look again, if something of the session outlived `expires`."""

    @property
    def due(self) -> float:
        return max(self.expires, self.postponed_to)

    @property
    def lists(self) -> list[str]:
        """The rankings in which the operator finds the session."""
        return [ALL_SESSIONS, owner_key("sessions", self.owner)] if self.owner else [ALL_SESSIONS]

    def changes(self, session: str, owned: Mapping[str, float]) -> list[Change]:
        """Returns the changes that enter a session and its keys, each with when it expires."""
        fields = {key: b"%d" % math.ceil(1000 * expires) for key, expires in owned.items()}
        return [
            Rank(DUE_SESSIONS, session, -self.due, floor=-math.inf),
            PutFields(session_key(session, Part.OWNED), fields | {REGISTRATION: encode(self)}),
            *([PutFields(owner_key("owned", self.owner), {session: b""})] if self.owner else []),
        ]

    def removals(self, session: str) -> list[Change]:
        return [
            *(Unrank(ranking, session) for ranking in self.lists),
            DropFields(owner_key("owned", self.owner), [session]),
            Drop(session_key(session, Part.OWNED)),
            Unrank(DUE_SESSIONS, session),
        ]


@dataclass(eq=False)
class ScopedStore:
    unscoped: Store
    owner: str
    session: str
    retention: float
    began: float = field(default_factory=time.time)
    """A time before anything that the work will write was read or received."""
    listed: bool = True
    """Whether the session is shown in the operator's lists."""
    _is_registered: bool = False
    _was_refused: bool = False

    async def get(self, keys: Sequence[str]) -> list[bytes | None]:
        return await self.unscoped.get(keys)

    async def fields(self, key: str, names: Sequence[str] | None = None) -> dict[str, bytes]:
        return await self.unscoped.fields(key, names)

    async def write(self, changes: Sequence[Change]) -> bool:
        """Applies changes that last as long as the session does."""
        return not changes or await self.apply(changes, self.retention)

    async def apply(self, changes: Sequence[Change], ttl: float | None) -> bool:
        """Writes the changes, and enters their keys in the register. Returns False if the session has been deleted."""
        if not self.retention:
            return await self.unscoped.apply(changes, 0)
        now, owned = time.time(), {}
        for change, seconds in (timed := with_lifetimes(changes, ttl)):
            # Maps are shared, and a person's keys are memory's to remove.
            if isinstance(change, (Put, Touch, Rank)) and not change.key.startswith(("session:", "person:")):
                owned[change.key] = now + (seconds or self.retention)
        registration = Registration(self.owner, now + self.retention)
        entry = registration.changes(self.session, owned) if owned or not self._is_registered else []
        if self.listed and not self._is_registered:
            # A session's score is when it expires, so expired ones fall below the floor.
            entry += [Rank(ranking, self.session, registration.expires, floor=now) for ranking in registration.lists]
        is_written = await self.unscoped.apply([*with_lifetimes(entry, None), *timed], ttl, self._unless_deleted)
        self._is_registered |= is_written
        self._was_refused |= not is_written
        return not self._was_refused

    async def is_deleted(self) -> bool:
        """Tells whether the session was deleted after the work began. If the store fails, past writes tell."""
        with suppress(StoreError):
            self._was_refused |= self._unless_deleted.is_met_by(await self.get(self._unless_deleted.keys))
        return self._was_refused

    @property
    def _unless_deleted(self) -> Unless:
        return Unless([_tombstone_key(name) for name in (self.session, self.owner) if name], self.began)


@asynccontextmanager
async def deleting(store: Store, session_or_owner: str) -> AsyncIterator[None]:
    """Keeps a tombstone up while the block erases. Work that began before the block's end can store nothing more."""
    key = _tombstone_key(session_or_owner)
    await store.apply([Put(key, b"%f" % (time.time() + LONGEST_DELETION_SECONDS))], TOMBSTONE_SECONDS)
    try:
        yield
    finally:
        await store.apply([Put(key, b"%f" % time.time())], TOMBSTONE_SECONDS)


async def registered(store: Store, session: str) -> tuple[Registration, dict[str, float]]:
    """Returns a session's registration, empty if it has none, and the time at which each key that it owns expires."""
    fields, registration = await store.fields(session_key(session, Part.OWNED)), Registration()
    with suppress(DamagedRecordError):
        registration = decode(Registration, fields.pop(REGISTRATION, b""))
    return registration, {key: int(time) / 1000 if time.isdigit() else 0 for key, time in fields.items()}


async def sessions_of(store: Store, owner: str) -> list[str]:
    return list(await store.fields(owner_key("owned", owner)))


async def has_parts(store: Store, session: str) -> bool:
    return any([await store.fields(session_key(session, part)) for part in EXPIRING_PARTS])


async def erase(store: Store, session: str) -> None:
    """Removes a session and the keys that it owns. Its entry goes last, so that it can be tried again."""
    registration, owned = await registered(store, session)
    removals = [Unrank(key, session) if key.startswith(f"{ENDING}:") else Drop(key) for key in owned]
    await store.apply([*removals, *(Drop(session_key(session, part)) for part in EXPIRING_PARTS)], None)
    await store.apply(registration.removals(session), None)


async def sweep(store: Store, is_remembered: Callable[[str, str], Awaitable[bool]]) -> None:
    """Takes expired sessions out of the register. Any number of processes may do it at once.

    `is_remembered(owner, session)` is asked of each, and keeps it there for as long as it answers True.
    """
    seen: set[str] = set()
    while due := [session for session in await store.top(DUE_SESSIONS, 100) if session not in seen]:
        for session in due:
            registration, owned = await registered(store, session)
            now, until = time.time(), max(owned.values(), default=0)
            if registration.due > now:
                return
            if not (is_open := await store.fields(session_key(session, Part.ABOUT), [LATEST])):
                await store.apply([Unrank(ranking, session) for ranking in registration.lists], None)
            if is_open or await is_remembered(registration.owner, session) or await has_parts(store, session):
                # The longer it has outlived its session, the less often it is looked at.
                until = now + min(max((now - registration.expires) / 8, 1), 86400)
            # A request may have come meanwhile, and entered it anew.
            if await registered(store, session) == (registration, owned):
                postponed = replace(registration, postponed_to=until).changes(session, {})
                await store.apply(postponed if until > now else registration.removals(session), None)
        seen.update(due)


def _tombstone_key(session_or_owner: str) -> str:
    return f"deleted:{digest_of(session_or_owner)}"
