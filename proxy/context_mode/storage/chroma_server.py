"""Runs embedded Chroma: `chroma run` on a folder, as a child process on a loopback port.

Two servers on one folder would corrupt it, so the server holds a lock, and every process that uses the folder talks
to that one server. It ends with the process that started it, and the next process that needs it starts another.
"""

import asyncio
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

LOCK_FILE, ADDRESS_FILE, TENANT_FILE, LOG_FILE = "owner.lock", "address", "tenant", "log.txt"
STOP_SECONDS = 5


class ChromaFolder:
    """Finds, starts and stops the server of one folder."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self._child: subprocess.Popen[bytes] | None = None

    @property
    def age(self) -> float:
        """The seconds since the folder was first used, or 0 if it has not been."""
        try:
            return time.time() - (self.path / TENANT_FILE).stat().st_mtime
        except OSError:
            return 0

    def contents(self) -> list[Path]:
        """Lists all that it holds apart from the lock, with the files first."""
        return sorted((entry for entry in self.path.glob("*") if entry.name != LOCK_FILE), key=Path.is_dir)

    def address(self) -> tuple[str, str] | None:
        """Returns the server's URL and the tenant to use. If none runs yet, it starts one and returns None."""
        self.path.mkdir(mode=0o700, exist_ok=True)
        try:
            with FileLock(self.path / LOCK_FILE, blocking=False):
                (self.path / ADDRESS_FILE).unlink(missing_ok=True)
        except Timeout:
            with suppress(FileNotFoundError):
                return (self.path / ADDRESS_FILE).read_text(), (self.path / TENANT_FILE).read_text()
        else:
            self._start()
        return None

    async def stop(self) -> None:
        """Ends the server, if this process started it. It is never killed: half a write could damage the index."""
        child, self._child = self._child, None
        if child:
            with suppress(subprocess.TimeoutExpired):
                await asyncio.to_thread(child.communicate, timeout=STOP_SECONDS)

    async def erase(self) -> None:
        """Empties the folder, unless another process's server is using it."""
        await self.stop()
        with suppress(OSError), FileLock(self.path / LOCK_FILE, blocking=False):
            for entry in self.contents():
                await asyncio.to_thread(shutil.rmtree if entry.is_dir() else Path.unlink, entry)

    def _start(self) -> None:
        if self._child and self._child.poll() is None:
            return
        if self._child and self._child.returncode > 0:
            self._child = None
            raise ChildProcessError(f"its server stopped, and {self.path / LOG_FILE} says why")
        environ = {name: value for name, value in os.environ.items() if not name.startswith("CHROMA_")}
        with (self.path / LOG_FILE).open("wb") as log:
            self._child = subprocess.Popen(
                [sys.executable, "-P", __file__],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=log,
                cwd=self.path,
                env=environ,
                # Ctrl-C is for the proxy, which still needs Chroma while its streams finish.
                start_new_session=True,
            )


def _serve() -> None:
    """Serves the working directory until standard input closes."""
    os.umask(0o077)
    threading.Thread(target=_stop_when_input_closes, daemon=True).start()
    with suppress(Timeout), FileLock(LOCK_FILE, timeout=1):
        # This is what the `chroma` command runs, after a second of imports that a server does not use.
        from chromadb_rust_bindings import cli

        # Chroma asks for no password, but it does not list its tenants. A secret one keeps other users out.
        if not Path(TENANT_FILE).exists():
            Path(TENANT_FILE).write_text(secrets.token_hex(16))
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        Path(ADDRESS_FILE).write_text(f"http://127.0.0.1:{port}")
        cli(["chroma", "run", "--path", ".", "--host", "127.0.0.1", "--port", str(port)])


def _stop_when_input_closes() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    _serve()
