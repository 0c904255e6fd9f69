"""The store for one machine. Calls take effect in the order made, and none keeps the event loop waiting.

Waking a thread costs more than a small read or write does, so those are done in place while that thread is idle. In WAL
mode a reader waits for no other process, and a writer does not wait for the disk.
"""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from context_mode.errors import StoreError
from context_mode.storage import sqlite_tables as tables
from context_mode.storage.sqlite_file import Query, SqliteFile
from context_mode.storage.store import Backend, Change, Drop, DropFields, Unless, Unrank

Result = TypeVar("Result")

CLOSE_SECONDS = 5.0
FEW = 64


class SqliteStore(Backend):
    """The store in one file. Every `tidy_every` seconds it clears from the disk what has expired or was dropped."""

    name = "SQLite"

    def __init__(self, path: Path, *, tidy_every: float = 1.0) -> None:
        self._file = SqliteFile(path)
        self._thread = ThreadPoolExecutor(1, "SQLite")
        self._unfinished: set[Future[Any]] = set()
        self._tidy_every = tidy_every
        self._housekeeping: asyncio.Task[None] | None = None

    def get_at_once(self, keys: Sequence[str]) -> list[bytes | None] | None:
        return self._read_at_once(lambda db: tables.get(db, keys)) if len(keys) <= FEW else None

    def fields_at_once(self, key: str, names: Sequence[str] | None) -> dict[str, bytes] | None:
        if names is None:
            return self._read_at_once(lambda db: tables.few_fields(db, key, FEW))
        return self._read_at_once(lambda db: tables.fields(db, key, names)) if len(names) <= FEW else None

    def top_at_once(self, key: str, limit: int, offset: int) -> list[str] | None:
        return self._read_at_once(lambda db: tables.top(db, key, limit, offset)) if limit + offset <= FEW else None

    def apply_at_once(self, changes: Sequence[Change], ttl: float | None, unless: Unless | None) -> bool | None:
        if len(changes) > FEW or _deletes(changes) or self._unfinished:
            return None
        return self._file.write_at_once(lambda db: tables.apply(db, changes, ttl, unless))

    async def get(self, keys: Sequence[str]) -> list[bytes | None]:
        return await self._run(lambda: self._file.read(lambda db: tables.get(db, keys)))

    async def fields(self, key: str, names: Sequence[str] | None = None) -> dict[str, bytes]:
        return await self._run(lambda: self._file.read(lambda db: tables.fields(db, key, names)))

    async def top(self, key: str, limit: int, offset: int = 0) -> list[str]:
        return await self._run(lambda: self._file.read(lambda db: tables.top(db, key, limit, offset)))

    async def scan(self, prefix: str) -> dict[str, float | None]:
        return await self._run(lambda: self._file.read(lambda db: tables.scan(db, prefix)))

    async def apply(self, changes: Sequence[Change], ttl: float | None, unless: Unless | None = None) -> bool:
        # With a time to live, it is a request that replaces something as it goes along.
        write = partial(self._file.write, deletes=_deletes(changes), urgent=ttl is None)
        return await self._run(lambda: write(lambda db: tables.apply(db, changes, ttl, unless)))

    async def ping(self) -> None:
        await self.get(["ping"])

    async def aclose(self) -> None:
        if self._housekeeping and not self._housekeeping.cancelling():
            self._housekeeping.cancel()
            with suppress(StoreError, TimeoutError):
                await asyncio.wait_for(self._run(self._finish), CLOSE_SECONDS)
        self._thread.shutdown(wait=False)

    def _read_at_once(self, query: Query[Result]) -> Result | None:
        return None if self._unfinished else self._file.read_at_once(query)

    async def _run(self, job: Callable[[], Result]) -> Result:
        try:
            self._unfinished.add(call := self._thread.submit(job))
        except RuntimeError:
            raise StoreError("SQLite is closed.") from None
        call.add_done_callback(self._unfinished.discard)
        self._housekeeping = self._housekeeping or asyncio.create_task(self._keep_tidy())
        return await asyncio.wrap_future(call)

    async def _keep_tidy(self) -> None:
        more = False
        while True:
            # Even with more to do, a pause lets other processes have the lock.
            await asyncio.sleep(0.01 if more else self._tidy_every)
            try:
                more = await self._run(self._file.tidy)
            except StoreError:
                more = False  # Requests report a failing file. Here it is only tried again.

    def _finish(self) -> None:
        try:
            self._file.tidy()
        finally:
            self._file.close()


def _deletes(changes: Sequence[Change]) -> bool:
    return any(isinstance(change, Drop | DropFields | Unrank) for change in changes)
