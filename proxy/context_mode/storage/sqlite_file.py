"""One SQLite file, which several processes may share. It is private to its owner, and is replaced if damaged."""

import logging
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from filelock import FileLock

from context_mode.errors import StoreError
from context_mode.storage.format import FORMAT_VERSION, check_format
from context_mode.storage.sqlite_residue import Residue
from context_mode.storage.sqlite_tables import SCHEMA, has_expired, purge

Result = TypeVar("Result")
Query = Callable[[sqlite3.Connection], Result]

LOCK_WAIT_MS = 1500
BRIEF_LOCK_WAIT_MS = 10
DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
# A request changes a row or two in each of twenty pages, so they are small. `tidy` moves the log into the file.
PRAGMAS = (
    "page_size = 1024",
    "wal_autocheckpoint = 0",
    "journal_mode = WAL",
    "synchronous = NORMAL",
    "secure_delete = ON",
    "foreign_keys = ON",
)
_VERSION_AND_SIZE = (
    "SELECT data_version, page_count * page_size FROM pragma_data_version, pragma_page_count, pragma_page_size"
)

log = logging.getLogger(__name__)


class SqliteFile:
    """Opens, reads, writes and tidies the file. Its calls block, and are for one thread at a time."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._db: sqlite3.Connection | None = None
        self._inode: int | None = None
        self._lock_wait_ms = LOCK_WAIT_MS
        self._log_holds_deleted = False
        self._residue = Residue()
        self._data_version = 0

    def read(self, query: Query[Result]) -> Result:
        try:
            try:
                return query(self._connection())
            except sqlite3.DatabaseError as error:
                if _code(error) not in DAMAGED:
                    raise
                self._set_aside()
                return query(self._connection())
        except (sqlite3.Error, OSError) as error:
            raise StoreError(f"SQLite at {self._path} failed: {error}.") from error

    def read_at_once(self, query: Query[Result]) -> Result | None:
        """Reads without opening or repairing the file. Returns None if `read` must do that."""
        with suppress(sqlite3.Error):
            return query(self._db) if self._db else None
        return None

    def write_at_once(self, query: Query[Result]) -> Result | None:
        """Makes a write that waits for no lock. Returns None, with nothing changed, if `write` must do it."""
        if not (db := self._db):
            return None
        self._residue.note_write()
        with suppress(sqlite3.Error), self._impatient(db), db:
            db.execute("BEGIN IMMEDIATE")
            self._lock_wait_ms = LOCK_WAIT_MS
            return query(db)
        return None

    def write(self, query: Query[Result], *, deletes: bool = False, urgent: bool = False) -> Result:
        """Runs a transaction. What an `urgent` one deletes leaves the disk at the next `tidy`, if that is quick."""
        self._residue.note_write()
        if deletes:
            self._note_deletion(urgent=urgent)
        return self.read(lambda db: self._transact(db, query))

    def tidy(self) -> bool:
        """Takes one step of housekeeping. Returns True if there may be more to do."""
        if self._db and self._inode != self._current_inode():
            self.close()  # Another process has replaced the file.
        self.read(lambda db: db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone())
        if self.read(has_expired):
            self._note_deletion(urgent=False)
            self.read(lambda db: self._transact(db, purge))
            return True
        try:
            self.read(self._clear_residue)
        finally:
            if self._log_holds_deleted:
                self._log_holds_deleted = not self.read(self._empty_log)
        return False

    def close(self) -> None:
        if self._db:
            self._db.close()
        self._db = None

    def _connection(self) -> sqlite3.Connection:
        if self._db:
            return self._db
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._setup_lock():
            with suppress(FileExistsError):
                self._path.touch(mode=0o600, exist_ok=False)
            self._inode = self._current_inode()
            db = sqlite3.connect(self._path, timeout=LOCK_WAIT_MS / 1000, isolation_level=None, check_same_thread=False)
            try:
                self._prepare(db)
            except (sqlite3.Error, StoreError):
                db.close()
                raise
        self._db = db
        return db

    def _prepare(self, db: sqlite3.Connection) -> None:
        (version,) = db.execute("PRAGMA user_version").fetchone()
        check_format(version, str(self._path))
        for pragma in PRAGMAS:
            db.execute(f"PRAGMA {pragma}")
        if version < FORMAT_VERSION:
            schema = () if version else SCHEMA
            db.executescript(";".join(["BEGIN", *schema, f"PRAGMA user_version = {FORMAT_VERSION}", "COMMIT"]))

    def _transact(self, db: sqlite3.Connection, query: Query[Result]) -> Result:
        # A lock that someone keeps is waited for once, or every read would queue behind a waiting write.
        db.execute(f"PRAGMA busy_timeout = {self._lock_wait_ms}")
        self._lock_wait_ms = BRIEF_LOCK_WAIT_MS
        db.execute("BEGIN IMMEDIATE")
        self._lock_wait_ms = LOCK_WAIT_MS
        with db:
            return query(db)

    def _note_deletion(self, *, urgent: bool) -> None:
        self._log_holds_deleted = True
        self._residue.note_deletion(urgent=urgent)

    def _clear_residue(self, db: sqlite3.Connection) -> None:
        version, size = db.execute(_VERSION_AND_SIZE).fetchone()
        if version != self._data_version:
            self._data_version = version
            self._residue.note_write()  # By another process.
        if self._residue.is_due(size):
            self._residue.note_cleared()
            self._log_holds_deleted = True
            try:
                with self._impatient(db):
                    db.execute("VACUUM")
            except sqlite3.OperationalError as error:
                # A lock soon passes. A full disk is not filled again at every step.
                self._residue.note_deletion(urgent=_code(error) == sqlite3.SQLITE_BUSY)
                raise

    def _empty_log(self, db: sqlite3.Connection) -> bool:
        """Empties the write-ahead log, which holds old copies of the file's pages. Returns whether it could."""
        with self._impatient(db):
            return not db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]

    @contextmanager
    def _impatient(self, db: sqlite3.Connection) -> Iterator[None]:
        """Makes the block fail at once if another process holds a lock."""
        db.execute("PRAGMA busy_timeout = 0")
        try:
            yield
        finally:
            db.execute(f"PRAGMA busy_timeout = {self._lock_wait_ms}")

    def _set_aside(self) -> None:
        self.close()
        with self._setup_lock():
            if self._inode != self._current_inode():
                return
            aside = self._path.replace(f"{self._path}.damaged")
            for suffix in ("-wal", "-shm"):
                Path(f"{self._path}{suffix}").unlink(missing_ok=True)
        log.error("%s was damaged; it is now %s, and a new file takes its place", self._path, aside.name)

    def _setup_lock(self) -> FileLock:
        return FileLock(f"{self._path}.lock", timeout=LOCK_WAIT_MS / 1000, mode=0o600)

    def _current_inode(self) -> int | None:
        try:
            return self._path.stat().st_ino
        except OSError:
            return None


def _code(error: sqlite3.Error) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF
