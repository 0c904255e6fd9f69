"""Whose each session is, and which keys outside it hold its text. These names are part of the stored format.

Nothing here has a time to live, so Redis's `volatile-*` policies cannot evict it. `expiry` removes it instead.
"""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from context_mode.errors import DamagedRecordError
from context_mode.sessions.keys import ALL_SESSIONS, DUE_SESSIONS, Part, owner_key, session_key
from context_mode.storage.codec import decode, encode
from context_mode.storage.store import Drop, DropFields, KeyChange, PutFields, Rank, Store, Unrank

_REGISTRATION = "registration"


@dataclass(frozen=True)
class Registration:
    owner: str
    """Empty for a session without a person."""
    expires: float
    postponed_to: float = 0
    """When to look again, if something of it outlived `expires`."""

    @property
    def due(self) -> float:
        return max(self.expires, self.postponed_to)


@dataclass(frozen=True)
class Registered:
    registration: Registration | None
    """None if it is damaged, or was stored by a release without a register."""
    owned: Mapping[str, float]
    """When each key expires. 0 where that is not known."""


async def registered(store: Store, session: str) -> Registered:
    fields = await store.fields(session_key(session, Part.OWNED))
    registration = None
    with suppress(DamagedRecordError):
        registration = decode(Registration, fields.pop(_REGISTRATION, b""))
    return Registered(registration, {key: int(time) / 1000 if time.isdigit() else 0 for key, time in fields.items()})


async def sessions_of(store: Store, owner: str) -> list[str]:
    return list(await store.fields(owner_key("owned", owner)))


def entering(session: str, registration: Registration, owned: Mapping[str, float]) -> list[KeyChange]:
    """To be applied with no time to live."""
    fields = {key: b"%d" % math.ceil(1000 * expires) for key, expires in owned.items()}
    changes: list[KeyChange] = [
        Rank(DUE_SESSIONS, session, -registration.due, floor=-math.inf),
        PutFields(session_key(session, Part.OWNED), fields | {_REGISTRATION: encode(registration)}),
    ]
    if registration.owner:
        changes.append(PutFields(owner_key("owned", registration.owner), {session: b""}))
    return changes


def leaving(session: str, owner: str) -> list[KeyChange]:
    from_owner = [DropFields(owner_key("owned", owner), [session])] if owner else []
    return [*from_owner, Drop(session_key(session, Part.OWNED)), Unrank(DUE_SESSIONS, session)]


def listing(session: str, registration: Registration, now: float) -> list[KeyChange]:
    """For people to look at. A session's score is when it expires, so those that have expired fall below the floor."""
    return [Rank(ranking, session, registration.expires, floor=now) for ranking in _rankings(registration.owner)]


def unlisting(session: str, owner: str) -> list[KeyChange]:
    return [Unrank(ranking, session) for ranking in _rankings(owner)]


def _rankings(owner: str) -> list[str]:
    return [ALL_SESSIONS, owner_key("sessions", owner)] if owner else [ALL_SESSIONS]
