"""The store, for work on one session. What is written through it goes when the session is deleted, and never returns.

A deletion leaves a tombstone that holds its time. Each write carries the time at which its work began, and the store
refuses it if the session or its person has been deleted since.
"""

import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace

from context_mode.errors import DamagedRecordError, StoreError
from context_mode.sessions.keys import (
    ALL_SESSIONS,
    DUE_SESSIONS,
    ENDING,
    EXPIRING_PARTS,
    Part,
    owner_key,
    session_key,
    tombstone_key,
)
from context_mode.sessions.session import LATEST
from context_mode.storage.codec import decode, encode
from context_mode.storage.store import (
    Change,
    Drop,
    DropFields,
    KeyChange,
    Put,
    PutFields,
    Rank,
    Store,
    Timed,
    Touch,
    Unless,
    Unrank,
    with_lifetimes,
)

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


REGISTRATION = "registration"
READ_AT_ONCE = 100
# What has outlived its session is looked at again after an eighth of the time that it has done so, within these.
SHORTEST_WAIT, LONGEST_WAIT = 1, 86400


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


def is_owned(change: KeyChange) -> bool:
    """Tells whether the register must name its key. Maps are shared, and a person's keys are memory's to remove."""
    return isinstance(change, Put | Touch | Rank) and not change.key.startswith(("session:", "person:"))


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


def registering_changes(session: str, registration: Registration, owned: Mapping[str, float]) -> list[KeyChange]:
    """Returns the changes that enter a session and its keys. They are applied with no time to live."""
    fields = {key: b"%d" % math.ceil(1000 * expires) for key, expires in owned.items()}
    changes: list[KeyChange] = [
        Rank(DUE_SESSIONS, session, -registration.due, floor=-math.inf),
        PutFields(session_key(session, Part.OWNED), fields | {REGISTRATION: encode(registration)}),
    ]
    if registration.owner:
        changes.append(PutFields(owner_key("owned", registration.owner), {session: b""}))
    return changes


def listing_changes(session: str, registration: Registration, now: float) -> list[KeyChange]:
    """Returns the changes that list a session. Its score is when it expires, so expired ones fall below the floor."""
    return [Rank(ranking, session, registration.expires, floor=now) for ranking in _lists(registration.owner)]


async def erase(store: Store, session: str) -> None:
    """Removes a session and the keys that it owns. Its entry goes last, so that it can be tried again."""
    registration, owned = await registered(store, session)
    removals = [Unrank(key, session) if key.startswith(f"{ENDING}:") else Drop(key) for key in owned]
    await store.apply([*removals, *(Drop(session_key(session, part)) for part in EXPIRING_PARTS)], None)
    await store.apply(_leaving_changes(session, registration.owner), None)


async def sweep(store: Store, is_remembered: Callable[[str, str], Awaitable[bool]]) -> None:
    """Takes expired sessions out of the register. Any number of processes may do it at once.

    `is_remembered(owner, session)` is asked of each, and keeps it there for as long as it answers True.
    """
    seen: set[str] = set()
    while due := [session for session in await store.top(DUE_SESSIONS, READ_AT_ONCE) if session not in seen]:
        for session in due:
            registration, owned = await registered(store, session)
            owner, now, until = registration.owner, time.time(), max(owned.values(), default=0)
            if registration.due > now:
                return
            is_open = bool(await store.fields(session_key(session, Part.ABOUT), [LATEST]))
            if not is_open:
                await store.apply([Unrank(ranking, session) for ranking in _lists(owner)], None)
            if is_open or await is_remembered(owner, session) or await has_parts(store, session):
                until = now + min(max((now - registration.expires) / 8, SHORTEST_WAIT), LONGEST_WAIT)
            # A request may have come meanwhile, and entered it anew.
            if await registered(store, session) == (registration, owned):
                postponed = registering_changes(session, replace(registration, postponed_to=until), {})
                await store.apply(postponed if until > now else _leaving_changes(session, owner), None)
        seen.update(due)


def _leaving_changes(session: str, owner: str) -> list[KeyChange]:
    changes: list[KeyChange] = [Unrank(ranking, session) for ranking in _lists(owner)]
    changes += [DropFields(owner_key("owned", owner), [session])] if owner else []
    return [*changes, Drop(session_key(session, Part.OWNED)), Unrank(DUE_SESSIONS, session)]


def _lists(owner: str) -> list[str]:
    return [ALL_SESSIONS, owner_key("sessions", owner)] if owner else [ALL_SESSIONS]
