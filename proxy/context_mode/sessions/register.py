"""The register says whose each session is, and which keys outside it go when it is deleted.

Nothing in it has a time to live, so Redis's `volatile-*` policies cannot evict it. `sweep` removes what has expired.
"""

import math
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from context_mode.errors import DamagedRecordError
from context_mode.sessions.keys import (
    ALL_SESSIONS,
    DUE_SESSIONS,
    ENDING,
    EXPIRING_PARTS,
    Part,
    owner_key,
    session_key,
)
from context_mode.sessions.session import TIP
from context_mode.storage.codec import decode, encode
from context_mode.storage.store import Drop, DropFields, KeyChange, Put, PutFields, Rank, Store, Touch, Unrank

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
            is_open = bool(await store.fields(session_key(session, Part.ABOUT), [TIP]))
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
