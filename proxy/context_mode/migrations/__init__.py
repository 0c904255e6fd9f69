"""Brings what earlier releases stored up to date, once for each store. No other package knows an old layout.

To add a migration, write a module here with `async def migrate(store, vectors)`, and add it to `MIGRATIONS`. It may be
cut short and run again, so it writes the new before it drops the old. `tests/formats` runs it on every sample.
"""

import asyncio
import logging
import secrets
from collections.abc import Awaitable, Callable

from context_mode.migrations import register_sessions, session_texts
from context_mode.storage.store import Drop, Put, Store, Touch
from context_mode.storage.vectors import VectorStore

Migration = Callable[[Store, VectorStore], Awaitable[None]]

MIGRATIONS: dict[str, Migration] = {
    "register_sessions": register_sessions.migrate,
    "session_texts": session_texts.migrate,
}
"""They run in this order. A name is stored once its migration is done, so it never changes."""

LOCK = "migration:lock"
LOCK_SECONDS = 10

log = logging.getLogger(__name__)


async def migrate(store: Store, vectors: VectorStore) -> None:
    """Runs the migrations that this store has not had. One process does so, and the others wait for it."""
    token = secrets.token_bytes(8)
    while await _pending(store):
        if await store.put_if_absent(LOCK, token, LOCK_SECONDS) != token:
            await asyncio.sleep(0.1)
            continue
        renewing = asyncio.create_task(_keep_locked(store))
        try:
            for name in await _pending(store):
                log.debug("migrating the store", extra={"fields": {"migration": name}})
                await MIGRATIONS[name](store, vectors)
                await store.apply([Put(_done_key(name), b"1")], None)
        finally:
            renewing.cancel()
            await store.apply([Drop(LOCK)], LOCK_SECONDS)


async def _pending(store: Store) -> list[str]:
    done = await store.get([_done_key(name) for name in MIGRATIONS])
    return [name for name, is_done in zip(MIGRATIONS, done, strict=True) if not is_done]


async def _keep_locked(store: Store) -> None:
    while True:
        await asyncio.sleep(LOCK_SECONDS / 4)
        await store.apply([Touch(LOCK)], LOCK_SECONDS)


def _done_key(name: str) -> str:
    return f"migration:done:{name}"
