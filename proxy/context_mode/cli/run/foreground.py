"""Runs the client as if the shell had started it: with the terminal, each signal once, and its own exit status.

The client shares this process's group. So the terminal's signals reach it directly, and only the others are passed on.
"""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NoReturn

FROM_KEYBOARD = ("SIGINT", "SIGQUIT", "SIGTSTP")
PASSED_ON = (*FROM_KEYBOARD, "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
# A shell reports a death by a signal as this plus the signal's number.
SIGNALLED = 128


class Foreground:
    def __init__(self) -> None:
        self._client: subprocess.Popen[bytes] | None = None
        self._early_signals: list[int] = []
        self._status = 0

    def run(self, words: Sequence[str], environ: Mapping[str, str]) -> None:
        """Runs the client until it ends. Signals stay caught afterwards, so a second Ctrl-C cannot cut the report."""
        for number in (signal.Signals[name] for name in PASSED_ON):
            # What `nohup` or a shell set to be ignored stays so, and the client inherits that.
            if signal.getsignal(number) is not signal.SIG_IGN:
                signal.signal(number, self._pass_on)
        # Descriptors that the shell opened, as for `<(…)`, are the client's.
        self._client = client = subprocess.Popen(words, env=environ, close_fds=False)
        for early in self._early_signals:
            os.kill(client.pid, early)
        while os.WIFSTOPPED(status := os.waitpid(client.pid, os.WUNTRACED)[1]):
            # Whoever sent SIGSTOP to the client alone will wake the client alone.
            if os.WSTOPSIG(status) != signal.SIGSTOP or _has_terminal():
                _suspend()
                os.kill(client.pid, signal.SIGCONT)
        self._status = client.returncode = os.waitstatus_to_exitcode(status)

    def exit_alike(self) -> NoReturn:
        if self._status == -signal.SIGINT and _has_terminal():
            # A shell leaves its loop or script only for a command that died of the Ctrl-C.
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            signal.raise_signal(signal.SIGINT)
        sys.exit(self._status if self._status >= 0 else SIGNALLED - self._status)

    def _pass_on(self, number: int, _: object) -> None:
        if self._client is None:
            self._early_signals.append(number)
        elif self._client.returncode is None and not (signal.Signals(number).name in FROM_KEYBOARD and _has_terminal()):
            with suppress(ProcessLookupError):
                os.kill(self._client.pid, number)


def _has_terminal() -> bool:
    """Returns whether this is the job that the keyboard's signals go to."""
    for stream in range(3):
        with suppress(OSError):
            return os.tcgetpgrp(stream) == os.getpgrp()
    return False


def _suspend() -> None:
    """Stops this process until `fg`. The shell waits for that, since it cannot see the client stop."""
    handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
    signal.raise_signal(signal.SIGTSTP)
    signal.signal(signal.SIGTSTP, handler)
