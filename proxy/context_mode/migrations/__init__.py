"""Brings what earlier releases stored up to date, once for each store. No other package knows an old layout.

A migration may be cut short and run again, so it writes the new before it drops the old. `tests/formats` runs them on
every sample.
"""

import asyncio
import secrets
from dataclasses import dataclass

from context_mode.migrations import sessions
from context_mode.migrations.passages import move_passages
from context_mode.storage.store import Drop, Put, Store, Touch
from context_mode.storage.vectors import PassageVectors

DONE, LOCK, LOCK_SECONDS = "migration:done:format-2", "migration:lock", 10


@dataclass
class Migrations:
    store: Store
    passages: PassageVectors
    _is_store_migrated: bool = False
    _are_passages_moved: bool = False

    async def run(self) -> None:
        await self.migrate_store()
        if not self._are_passages_moved:
            await move_passages(self.store, self.passages)
            self._are_passages_moved = True

    async def migrate_store(self) -> None:
        """Does the part that needs no Chroma. One process does so, and the others wait for it."""
        token, is_held = secrets.token_bytes(8), False
        while not (self._is_store_migrated or (await self.store.get([DONE]))[0]):
            if is_held:
                renewing = asyncio.create_task(self._keep_locked())
                try:
                    await sessions.migrate(self.store)
                    await self.store.apply([Put(DONE, b"1")], None)
                finally:
                    renewing.cancel()
                    await self.store.apply([Drop(LOCK)], LOCK_SECONDS)
            elif not (is_held := await self.store.put_if_absent(LOCK, token, LOCK_SECONDS) == token):
                await asyncio.sleep(0.1)
        self._is_store_migrated = True

    async def _keep_locked(self) -> None:
        while True:
            await asyncio.sleep(LOCK_SECONDS / 4)
            await self.store.apply([Touch(LOCK)], LOCK_SECONDS)
