"""The store for one machine. Calls take effect in the order made, and no write or large read blocks the event loop.

Waking a thread takes ten times as long as a small read, so one is done in place while that thread is idle. In WAL mode
a reader waits for no other process.
"""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from context_mode.context.errors import StoreError
from context_mode.storage import sqlite_tables as tables
from context_mode.storage.sqlite_file import Query, SqliteFile
from context_mode.storage.store import Change, Drop, DropFields
from context_mode.storage.worker import Worker

Result = TypeVar("Result")

CLOSE_SECONDS = 5.0
FEW = 64


class SqliteStore:
    """Within `tidy_every` seconds, what is expired or dropped is gone from the disk too."""

    def __init__(self, path: Path, *, tidy_every: float = 1.0) -> None:
        self._file = SqliteFile(path)
        self._worker = Worker("SQLite")
        self._tidy_every = tidy_every
        self._housekeeping: asyncio.Task[None] | None = None

    async def get(self, keys: Sequence[str]) -> list[bytes | None]:
        query = partial(tables.get, keys=keys)
        return await self._read(query, small=query if len(keys) <= FEW else None)

    async def put_if_absent(self, key: str, value: bytes, ttl: float) -> bytes:
        return await self._run(lambda: self._file.write(lambda db: tables.put_if_absent(db, key, value, ttl)))

    async def fields(self, key: str, names: Sequence[str] | None = None) -> dict[str, bytes]:
        query = partial(tables.fields, key=key, names=names)
        if names is None:
            return await self._read(query, small=partial(tables.few_fields, key=key, most=FEW))
        return await self._read(query, small=query if len(names) <= FEW else None)

    async def top(self, key: str, limit: int, offset: int = 0) -> list[str]:
        return await self._read(lambda db: tables.top(db, key, limit, offset), small=None)

    async def apply(self, changes: Sequence[Change], ttl: float | None) -> None:
        deletes = any(isinstance(change, Drop | DropFields) for change in changes)
        await self._run(lambda: self._file.write(lambda db: tables.apply(db, changes, ttl), deletes=deletes))

    async def ping(self) -> None:
        await self.get(["ping"])

    async def aclose(self) -> None:
        if self._housekeeping:
            self._housekeeping.cancel()
            with suppress(StoreError, TimeoutError):
                await asyncio.wait_for(self._worker.run(self._finish), CLOSE_SECONDS)
        self._worker.stop()

    async def _read(self, query: Query[Result], small: Query[Result | None] | None) -> Result:
        if small and self._worker.is_idle and (found := self._file.glance(small)) is not None:
            return found
        return await self._run(lambda: self._file.read(query))

    async def _run(self, job: Callable[[], Result]) -> Result:
        if self._housekeeping is None or self._housekeeping.done():
            self._housekeeping = asyncio.create_task(self._keep_tidy())
        return await self._worker.run(job)

    async def _keep_tidy(self) -> None:
        more = False
        while True:
            # Even with more to do, a pause lets other processes have the lock.
            await asyncio.sleep(0.01 if more else self._tidy_every)
            try:
                more = await self._worker.run(self._file.tidy)
            except StoreError:
                more = False  # Requests report a failing file. Here it is only tried again.

    def _finish(self) -> None:
        try:
            self._file.tidy()
        finally:
            self._file.close()
