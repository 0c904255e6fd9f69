"""Starts and stops the proxy of one run, which is a child process with a log file and no terminal."""

import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self

import httpx

from context_mode.errors import ConfigError, ContextModeError
from context_mode.server.config import ServerConfig

KEPT_LOGS = 50
START_SECONDS = 120
STOP_SECONDS = 15


class Sidecar:
    def __init__(self, log_folder: Path) -> None:
        self.log = log_folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.log"
        self.ended_early = False
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        folder = self.log.parent
        try:
            folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.mkdir(mode=0o700, exist_ok=True)
            self.log.touch(mode=0o600)
            for old in sorted(folder.glob("*.log"))[:-KEPT_LOGS]:
                old.unlink(missing_ok=True)
        except OSError as error:
            problem = f"{error.filename}: {error.strerror}. Set --data-dir to a folder you can write."
            raise ConfigError(problem) from error
        return self

    def start(self, configs: list[ServerConfig], policy: str, environ: Mapping[str, str]) -> list[str]:
        """Starts the proxy, and returns the address for each of `configs` once it answers."""
        with self.log.open("ab") as log:
            self._process = process = subprocess.Popen(
                [sys.executable, "-P", "-m", "context_mode.server.sidecar"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=environ,
                # Ctrl-C and Ctrl-Z are for the client.
                start_new_session=True,
            )
        assert process.stdin and process.stdout
        try:
            pickle.dump((configs, policy), process.stdin)
            process.stdin.flush()
            reply: list[str] | ContextModeError = pickle.load(process.stdout)
            if isinstance(reply, ContextModeError):
                raise reply
            httpx.get(f"{reply[0]}/healthz", timeout=START_SECONDS, trust_env=False)
        except (OSError, EOFError, httpx.TransportError) as error:
            said = "\n".join(self.log.read_text(errors="replace").strip().splitlines()[-2:])
            raise ContextModeError(f"The proxy did not start. Its log, {self.log}, ends:\n{said}") from error
        return reply

    def __exit__(self, *_: object) -> None:
        """Closes its input, which asks it to finish its records and end."""
        if not (process := self._process):
            return
        self.ended_early = process.poll() is not None
        with suppress(subprocess.TimeoutExpired):
            process.communicate(timeout=STOP_SECONDS)
        if process.returncode is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
