"""Embedded Chroma. One process owns the folder, and the text of a forgotten session leaves the disk too."""

import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout

from context_mode.context.errors import ConfigError, StoreError
from context_mode.storage.chroma_client import ChromaClient

Result = TypeVar("Result")

# A file of this size is rewritten in about a second.
QUICK_WIPE_BYTES = 32 << 20
PAUSE_SECONDS = 1.0
# Chroma leaves deleted text in its write log, its full-text index and its free pages, and has no call that clears them.
WIPE = """
    UPDATE embeddings_queue SET metadata = NULL WHERE id NOT IN (SELECT embedding_id FROM embeddings);
    INSERT INTO embedding_fulltext_search (embedding_fulltext_search) VALUES ('optimize');
    VACUUM;
"""


class ChromaFolder(ChromaClient):
    def __init__(self, folder: Path) -> None:
        settings = {"chroma_api_impl": "chromadb.api.rust.RustBindingsAPI", "is_persistent": True}
        super().__init__(f"Chroma in {folder}", settings | {"persist_directory": str(folder)})
        self._file = folder / "chroma.sqlite3"
        self._wipe_due = folder / "wipe-due"
        self._owner = _take(folder)
        self._changed = threading.Condition()
        self._users = 0
        self._paused_at: float | None = None

    def attempt(self, job: Callable[[], Result]) -> Result:
        with self._changed:
            # All callers share one short wait, so a long wipe does not slow each request.
            wait = 0 if self._paused_at is None else self._paused_at + PAUSE_SECONDS - time.monotonic()
            if not self._changed.wait_for(lambda: self._paused_at is None, wait):
                raise StoreError(f"{self.name} is busy wiping deleted text from the disk. Try again shortly.")
            self._users += 1
        try:
            return super().attempt(job)
        finally:
            with self._changed:
                self._users -= 1
                self._changed.notify_all()

    def wipe(self, *, newly_forgotten: bool) -> None:
        try:
            if newly_forgotten:
                self._wipe_due.touch()
            if not self._wipe_due.exists() or (newly_forgotten and self._file.stat().st_size > QUICK_WIPE_BYTES):
                return
            with self._disconnected(), closing(sqlite3.connect(self._file, isolation_level=None)) as db:
                db.executescript(WIPE)
            self._wipe_due.unlink()
        except (sqlite3.Error, OSError) as error:
            raise StoreError(f"{self.name} could not wipe deleted text from the disk: {error}.") from error

    def close(self) -> None:
        with self._disconnected():
            self._owner.release()

    @contextmanager
    def _disconnected(self) -> Iterator[None]:
        with self._changed:
            self._paused_at = time.monotonic()
            self._changed.wait_for(lambda: not self._users)
        try:
            super().close()
            yield
        finally:
            with self._changed:
                self._paused_at = None
                self._changed.notify_all()


def _take(folder: Path) -> FileLock:
    """Two processes on one folder would corrupt it without a word."""
    try:
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
        lock = FileLock(folder / "owner.lock", blocking=False, thread_local=False, mode=0o600)
        lock.acquire()
    except Timeout:
        raise ConfigError(
            f"Another process is using the embedded Chroma in {folder}. To share it, start a server with `chroma run` "
            "and give every process its --chroma-url. Otherwise stop the other process, or choose another --data-dir."
        ) from None
    except OSError as error:
        raise ConfigError(f"Cannot use {folder}: {error.strerror}. Choose another --data-dir.") from None
    return lock
