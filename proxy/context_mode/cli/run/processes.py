"""Starts a run's two processes: the proxy, with a log file and no terminal, and the client, as a shell would.

The client shares this process's group. So the terminal's signals reach it directly, and only the others are passed on.
"""

import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from subprocess import PIPE, Popen
from typing import NoReturn

import httpx

from context_mode.errors import ConfigError, ContextModeError
from context_mode.server.config import ServerConfig

KEPT_LOGS = 50
START_SECONDS, STOP_SECONDS = 120, 15
FROM_KEYBOARD = ("SIGINT", "SIGQUIT", "SIGTSTP")
PASSED_ON = (*FROM_KEYBOARD, "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")


class Sidecar(AbstractContextManager["Sidecar"]):
    """The proxy of one run."""

    def __init__(self, folder: Path) -> None:
        self.log = folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.log"
        self.ended_early = False
        self._process: Popen[bytes] | None = None
        try:
            folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.mkdir(mode=0o700, exist_ok=True)
            self.log.touch(mode=0o600)
            for old in sorted(folder.glob("*.log"))[:-KEPT_LOGS]:
                old.unlink(missing_ok=True)
        except OSError as error:
            raise ConfigError(f"{error.filename}: {error.strerror}. Set --data-dir to a writable folder.") from error

    def start(self, configs: list[ServerConfig], policy: str, environ: Mapping[str, str]) -> list[str]:
        """Starts the proxy, and returns the address for each of `configs` once it answers."""
        words = [sys.executable, "-P", "-m", "context_mode.server.sidecar"]
        with self.log.open("ab") as log:
            # It has a session of its own, because Ctrl-C and Ctrl-Z are for the client.
            self._process = Popen(words, stdin=PIPE, stdout=PIPE, stderr=log, env=environ, start_new_session=True)
        assert self._process.stdin and self._process.stdout
        try:
            pickle.dump((configs, policy), self._process.stdin)
            self._process.stdin.flush()
            reply: list[str] | ContextModeError = pickle.load(self._process.stdout)
            if isinstance(reply, ContextModeError):
                raise reply
            httpx.get(f"{reply[0]}/healthz", timeout=START_SECONDS, trust_env=False)
        except (OSError, EOFError, httpx.TransportError) as error:
            said = "\n".join(self.log.read_text(errors="replace").strip().splitlines()[-2:])
            raise ContextModeError(f"The proxy did not start. Its log, {self.log}, ends:\n{said}") from error
        return reply

    def __exit__(self, *_: object) -> None:
        """Closes its input, which asks it to finish its records and end."""
        if process := self._process:
            self.ended_early = process.poll() is not None
            try:
                process.communicate(timeout=STOP_SECONDS)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()


def run_in_foreground(words: Sequence[str], environ: Mapping[str, str]) -> int:
    """Runs the client, and returns its status. Signals stay caught afterwards, so a second Ctrl-C cuts no report."""
    client: Popen[bytes] | None = None
    early_signals = []

    def pass_on(number: int, _: object) -> None:
        if client is None:
            early_signals.append(number)
        elif client.returncode is None and not (signal.Signals(number).name in FROM_KEYBOARD and _has_terminal()):
            with suppress(ProcessLookupError):
                os.kill(client.pid, number)

    for number in (signal.Signals[name] for name in PASSED_ON):
        # What `nohup` or a shell set to be ignored stays so, and the client inherits that.
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, pass_on)
    # Descriptors that the shell opened, as for `<(…)`, are the client's.
    client = Popen(words, env=environ, close_fds=False)
    for early in early_signals:
        os.kill(client.pid, early)
    while os.WIFSTOPPED(status := os.waitpid(client.pid, os.WUNTRACED)[1]):
        # Whoever sent SIGSTOP to the client alone will wake the client alone.
        if os.WSTOPSIG(status) != signal.SIGSTOP or _has_terminal():
            # The shell cannot see the client stop, so this process stops too, until `fg`.
            _raise_uncaught(signal.SIGTSTP)
            os.kill(client.pid, signal.SIGCONT)
    client.returncode = os.waitstatus_to_exitcode(status)
    return client.returncode


def exit_alike(status: int) -> NoReturn:
    """Exits as the client did. A shell reports a death by a signal as 128 plus the signal's number."""
    if status == -signal.SIGINT and _has_terminal():
        # A shell leaves its loop or script only for a command that died of the Ctrl-C.
        _raise_uncaught(signal.SIGINT)
    sys.exit(status if status >= 0 else 128 - status)


def _has_terminal() -> bool:
    """Returns whether this is the job that the keyboard's signals go to."""
    for stream in range(3):
        with suppress(OSError):
            return os.tcgetpgrp(stream) == os.getpgrp()
    return False


def _raise_uncaught(number: int) -> None:
    handler = signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    signal.signal(number, handler)
