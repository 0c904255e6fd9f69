"""Erases a session from the store. The ways to find things go last, so that after a failure it can be done again.

Any key but the register's may have been evicted, so none is taken as a sign that the others are gone.
"""

from collections.abc import Iterable
from contextlib import suppress

from context_mode.errors import DamagedRecordError
from context_mode.memory.stored import StoredMemory, conversations_among
from context_mode.sessions.keys import ENDING, EXPIRING_PARTS, LINK, owner_key, session_key
from context_mode.sessions.records import Sighting
from context_mode.sessions.register import leaving, registered, unlisting
from context_mode.storage.codec import decode
from context_mode.storage.store import Change, Drop, DropFields, Store, Unrank


async def erase(store: Store, session: str, owner: str = "") -> int:
    """Returns how many remembered conversations went with it. `owner` is for a session that is not in the register."""
    found, memory = await registered(store, session), StoredMemory(store)
    owner = found.registration.owner if found.registration else owner
    remembered = {(owner, id) for id in conversations_among(owner, found.owned)}
    if pointed_at := await memory.conversation_of(session):
        remembered.add(pointed_at)
    dropped = sum([await memory.drop(*conversation) for conversation in remembered])
    await drop_sightings(store, session, owner)
    parts = [Drop(session_key(session, part)) for part in EXPIRING_PARTS]
    await store.apply([*await _removals(store, session, found.owned), *parts], None)
    await store.apply([*unlisting(session, owner), *leaving(session, owner)], None)
    return dropped


async def has_parts(store: Store, session: str) -> bool:
    for part in EXPIRING_PARTS:
        if await store.fields(session_key(session, part)):
            return True
    return False


async def drop_sightings(store: Store, session: str, owner: str) -> None:
    """Of the rules that were stated in it. They share one map with those of the person's other sessions."""
    key, own = owner_key("sightings", owner), []
    for name, data in (await store.fields(key) if owner else {}).items():
        with suppress(DamagedRecordError):
            own += [name] if decode(Sighting, data).session == session else []
    if own:
        await store.apply([DropFields(key, own)], None)


async def _removals(store: Store, session: str, owned: Iterable[str]) -> list[Change]:
    """A link may since have been given to another session, and several may share an ending."""
    links = [key for key in owned if key.startswith(f"{LINK}:")]
    targets = dict(zip(links, await store.get(links), strict=True))
    own = [key for key in owned if key not in targets or targets[key] == session.encode()]
    return [Unrank(key, session) if key.startswith(f"{ENDING}:") else Drop(key) for key in own]
