"""Enters in the register the sessions of 426ec8d, which had none, and drops a5defe0's notices of deletions."""

import json
import time
from contextlib import suppress

from context_mode.sessions.keys import Part, owner_of, session_key
from context_mode.sessions.scoped_store import Registration, registered, registering_changes
from context_mode.storage.store import Drop, Store
from context_mode.storage.vectors import VectorStore

# The field that names a session's tenant and person is in the first of these, or else in a checkpoint that outlived it.
NAMING_PARTS = (Part.ABOUT, Part.RESUMED)


async def migrate(store: Store, vectors: VectorStore) -> None:
    for key, seconds_left in (await store.scan("session:{")).items():
        session, _, part = key.removeprefix("session:{").rpartition("}:")
        if part in NAMING_PARTS and not (await registered(store, session))[0].expires:
            registration = Registration(await _owner(store, session, Part(part)), time.time() + (seconds_left or 0))
            await store.apply(registering_changes(session, registration, {}), None)
    await store.apply([Drop("register:complete"), Drop("{deletions}:notices"), Drop("{deletions}:revision")], None)


async def _owner(store: Store, session: str, part: Part) -> str:
    for data in (await store.fields(session_key(session, part))).values():
        with suppress(ValueError, KeyError, TypeError):
            record = json.loads(data)
            return owner_of(record["tenant"], record["person"])
    return ""
