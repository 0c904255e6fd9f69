"""Embedded Chroma, as the proxy sees it: a child process that is the folder's only writer, and dies with its parent.

Chroma holds the interpreter's lock throughout a write, so in a thread it would stall every stream.
"""

import os
import pickle
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from context_mode.errors import ConfigError, StoreError
from context_mode.storage.chroma_client import Verb

EXIT_SECONDS = 1.5


class ChromaProcess:
    """Blocking. The child starts at first use, and again if it has died."""

    def __init__(self, folder: Path) -> None:
        self.name = f"Chroma in {folder}"
        self._folder = folder.absolute()
        self._owner = _take(self._folder)
        self._turn = threading.Lock()
        self._child: subprocess.Popen[bytes] | None = None

    def perform(self, verb: Verb, collection: str = "", **arguments: Any) -> Any:
        with self._turn:
            try:
                child = self._running()
                assert child.stdin and child.stdout
                pickle.dump((verb, collection, arguments), child.stdin)
                child.stdin.flush()
                reply = pickle.load(child.stdout)
            except (OSError, EOFError, pickle.UnpicklingError) as error:
                self._dismiss()
                raise StoreError(f"{self.name} stopped unexpectedly. It starts again at the next call.") from error
        if isinstance(reply, StoreError):
            raise reply
        return reply

    def close(self) -> None:
        with self._turn:
            self._dismiss()
            self._owner.release()

    def _running(self) -> subprocess.Popen[bytes]:
        if not self._owner.is_locked:
            raise StoreError(f"{self.name} is closed.")
        if self._child is None or self._child.poll() is not None:
            self._dismiss()
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-m", "context_mode.storage.chroma_folder", str(self._folder)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                # Ctrl-C is for the proxy, which still needs Chroma while its streams finish.
                start_new_session=True,
            )
        return self._child

    def _dismiss(self) -> None:
        """Closes its input and never kills it: half a write could damage the index."""
        child, self._child = self._child, None
        if child:
            with suppress(OSError, subprocess.TimeoutExpired):
                child.communicate(timeout=EXIT_SECONDS)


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
