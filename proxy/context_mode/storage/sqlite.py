"""Keeps the store in a SQLite file that is private to its owner, and that several processes may share.

Waking a thread costs more than a small read or write does, so those are done in place while the thread is idle. In WAL
mode a reader waits for no other process, and a writer does not wait for the disk.
"""

import asyncio
import logging
import math
import sqlite3
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from time import monotonic
from typing import Any, TypeVar

from filelock import FileLock

from context_mode.errors import StoreError
from context_mode.storage import sqlite_tables as tables
from context_mode.storage.breaker import Breaker, Patience
from context_mode.storage.store import Drop, DropFields, Store, Timed, Unless, Unrank

Result = TypeVar("Result")
Query = Callable[[sqlite3.Connection], Result]

FEW_ROWS, SMALL_BYTES = 64, 32_000
LOCK_WAIT_SECONDS = 1.5
CLOSE_SECONDS = 5.0
PATIENCE, EXTRA_SECONDS_IF_LARGE = Patience(timeout=3.0), 30.0
# `secure_delete` clears a deleted row, but not the copies that it left when it was moved between pages. Only `VACUUM`
# does, and that holds up every write. So a file above this size waits until nobody has written for a while.
QUICK_VACUUM_BYTES, IDLE_SECONDS = 32 << 20, 300
# Keys expire all the time, so vacuuming for them alone is kept to this pace.
VACUUM_BYTES_A_SECOND = 100_000

log = logging.getLogger(__name__)


class SqliteStore(Store):
    """Runs the queries, and every `tidy_every` seconds clears from the disk what has expired or was dropped."""

    def __init__(self, path: Path, *, tidy_every: float = 1.0) -> None:
        super().__init__()
        self._file = _File(path)
        self._thread = ThreadPoolExecutor(1, "SQLite")
        self._breaker = Breaker(f"SQLite at {path}", PATIENCE, lambda: self._in_thread(lambda _: None))
        self._unfinished: set[Future[Any]] = set()
        self._is_locked = False
        self._tidy_every = tidy_every
        self._tidying: asyncio.Task[None] | None = None

    async def scan(self, prefix: str) -> dict[str, float | None]:
        return await self._in_thread(lambda db: tables.scan(db, prefix))

    async def aclose(self) -> None:
        self._breaker.close()
        if self._tidying and not self._tidying.cancelling():
            self._tidying.cancel()
            with suppress(StoreError, TimeoutError):
                await asyncio.wait_for(self._in_thread(self._finish), CLOSE_SECONDS)
        self._thread.shutdown(wait=False)

    async def _get(self, keys: Sequence[str]) -> list[bytes | None]:
        return await self._run(lambda db: tables.get(db, keys), is_small=len(keys) <= FEW_ROWS)

    async def _fields(self, key: str, names: Sequence[str] | None) -> dict[str, bytes]:
        if names is not None:
            return await self._run(lambda db: tables.fields(db, key, names), is_small=len(names) <= FEW_ROWS)
        first = await self._run(lambda db: tables.all_fields(db, key, FEW_ROWS), is_small=True)
        return first if len(first) < FEW_ROWS else await self._run(lambda db: tables.all_fields(db, key))

    async def _top(self, key: str, limit: int, offset: int) -> list[str]:
        return await self._run(lambda db: tables.top(db, key, limit, offset), is_small=limit + offset <= FEW_ROWS)

    async def _write(self, changes: Sequence[Timed], unless: Unless, size: int) -> bool:
        deletions = [ttl for change, ttl in changes if isinstance(change, Drop | DropFields | Unrank)]

        def write(db: sqlite3.Connection) -> bool:
            self._file.written_at = monotonic()
            if deletions:
                # One with a time to live is only a request's, which replaces something as it goes along.
                self._file.note_deletion(is_urgent=None in deletions)
            return tables.apply(db, changes, unless)

        is_written = await self._run(write, is_small=size < SMALL_BYTES and not deletions)
        self._is_locked = False
        return is_written

    async def _run(self, query: Query[Result], *, is_small: bool = False) -> Result:
        """Runs a query, and gives up if a slow disk or a long `VACUUM` holds up the thread."""
        if is_small and self._file.db and not self._unfinished:
            with suppress(sqlite3.Error):
                return query(self._file.db)
        extra_time = 0 if is_small else EXTRA_SECONDS_IF_LARGE
        return await self._breaker.call(lambda: self._in_thread(query), extra_time=extra_time)

    async def _in_thread(self, query: Query[Result]) -> Result:
        """Runs a query. Another process's lock is waited for, unless it has already outlasted one wait."""
        self._tidying = self._tidying or asyncio.create_task(self._keep_tidy())
        deadline = monotonic() + (0 if self._is_locked else LOCK_WAIT_SECONDS)
        while True:
            try:
                self._unfinished.add(call := self._thread.submit(self._file.run, query))
                call.add_done_callback(self._unfinished.discard)
                return await asyncio.wrap_future(call)
            except (sqlite3.Error, OSError, RuntimeError) as error:
                is_busy = _code(error) == sqlite3.SQLITE_BUSY
                if not is_busy or monotonic() > deadline:
                    self._is_locked = is_busy
                    raise StoreError(f"SQLite at {self._file.path} failed: {error}.") from error
            await asyncio.sleep(0.002)

    def _finish(self, db: sqlite3.Connection) -> None:
        with closing(self._file):
            self._file.tidy(db)

    async def _keep_tidy(self) -> None:
        while True:
            await asyncio.sleep(self._tidy_every)
            # Requests report a failing file. Here it is only tried again.
            with suppress(StoreError):
                while await self._in_thread(self._file.tidy):  # noqa: ASYNC110 - the pause lets others have the lock
                    await asyncio.sleep(0.01)


class _File:
    """Opens, repairs and tidies the file. Its calls block, and are for one thread at a time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.db: sqlite3.Connection | None = None
        self._setup_lock = FileLock(f"{path}.lock", timeout=LOCK_WAIT_SECONDS, mode=0o600)
        self._inode: int | None = None
        self._log_holds_deleted = False
        self._others_writes = 0
        # Nothing is known of what an earlier process left, so that counts as a deletion.
        self.written_at = self._deleted_at = monotonic()

    def run(self, query: Query[Result]) -> Result:
        """Runs a query. If the file proves damaged, it is set aside and a new one takes its place."""
        if self._inode != self._current_inode():
            self.close()  # Another process has replaced the file.
        try:
            return query(self.db or self._open())
        except sqlite3.DatabaseError as error:
            if _code(error) not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise
        self.close()
        with self._setup_lock:
            if self._inode == self._current_inode():
                aside = self.path.replace(f"{self.path}.damaged")
                for suffix in ("-wal", "-shm"):
                    Path(f"{self.path}{suffix}").unlink(missing_ok=True)
                log.error("%s was damaged; it is now %s, and a new file takes its place", self.path, aside.name)
        return query(self._open())

    def note_deletion(self, *, is_urgent: bool = False) -> None:
        self._log_holds_deleted = True
        self._deleted_at = -math.inf if is_urgent else min(self._deleted_at, monotonic())

    def tidy(self, db: sqlite3.Connection) -> bool:
        """Takes one step towards a file that holds nothing deleted. Returns True if there may be more to do."""
        db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
        if tables.purge(db):
            self.note_deletion()
            return True
        if self._is_vacuum_due(db):
            try:
                db.execute("VACUUM")
                self._deleted_at, self._log_holds_deleted = math.inf, True
            except sqlite3.OperationalError as error:
                # A lock soon passes. A full disk is not filled again at every step.
                self._deleted_at = self._deleted_at if _code(error) == sqlite3.SQLITE_BUSY else monotonic()
        if self._log_holds_deleted:
            self._log_holds_deleted, _, _ = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        return False

    def close(self) -> None:
        if self.db:
            self.db.close()
        self.db = None

    def _is_vacuum_due(self, db: sqlite3.Connection) -> bool:
        (others_writes, size), now = db.execute(tables.VERSION_AND_SIZE).fetchone(), monotonic()
        if self._others_writes != others_writes:
            self._others_writes, self.written_at = others_writes, now
        is_wanted = now - self._deleted_at > size / VACUUM_BYTES_A_SECOND
        return bool(is_wanted and (size <= QUICK_VACUUM_BYTES or now - self.written_at > IDLE_SECONDS))

    def _open(self) -> sqlite3.Connection:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._setup_lock:
            with suppress(FileExistsError):
                self.path.touch(mode=0o600, exist_ok=False)
            self._inode = self._current_inode()
            self.db = tables.connect(self.path)
        return self.db

    def _current_inode(self) -> int | None:
        return self.path.stat().st_ino if self.path.exists() else None


def _code(error: Exception) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF
