"""`run` leaves the terminal, the signals and the exit status to its client."""

import os
import pty
import select
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.loopback import eventually

CTRL_C, CTRL_Z = "\x03", "\x1a"
WITH_TERMINAL = "import os, sys; os.login_tty(0); os.execvp(sys.argv[1], sys.argv[1:])"
# It sleeps in short steps, since Python can miss a signal that comes just as a long wait begins.
IDLE = "print('ready')\nwhile True: time.sleep(0.02)"


class Shell:
    """An interactive bash on a real terminal, so that jobs and keys work as they do for a person."""

    def __init__(self, runs):
        self.keyboard, terminal = pty.openpty()
        words = [sys.executable, "-c", WITH_TERMINAL, "bash", "--norc", "--noediting", "-i"]
        environ = runs.environ | {"PS1": "prompt> "}
        self.process = subprocess.Popen(words, stdin=terminal, env=environ, cwd=runs.folder)
        os.close(terminal)
        self.unread = ""
        self.read_to("prompt> ")

    def type(self, keys):
        os.write(self.keyboard, keys.encode())

    def read_to(self, text):
        while text not in self.unread:
            assert select.select([self.keyboard], [], [], 60)[0], f"no {text!r} after {self.unread!r}"
            self.unread += os.read(self.keyboard, 4096).decode()
        before, _, self.unread = self.unread.partition(text)
        return before

    def status(self):
        self.type("echo $?\n")
        return int(self.read_to("prompt> ").split()[-1])


@pytest.fixture
def shell(runs):
    opened = Shell(runs)
    yield opened
    opened.process.kill()
    opened.process.wait()
    os.close(opened.keyboard)


def test_ctrl_c_reaches_the_client_once_and_leaves_the_proxy_running(runs, shell):
    client = runs.script(
        "pressed = []\n"
        "signal.signal(signal.SIGINT, lambda *_: pressed.append(1))\n"
        "print('ready')\n"
        "while not pressed: time.sleep(0.02)\n"
        "ask(); print('presses:', len(pressed))"
    )
    shell.type(shlex.join(runs.words(client)) + "\n")
    assert shell.read_to("ready").count("\n") == 1, "only the typed line comes before the client's output"
    shell.type(CTRL_C)
    shell.read_to("presses: ")
    assert shell.read_to("context-mode: 1 request").split() == ["1"]
    shell.read_to("prompt> ")
    assert shell.status() == 0


def test_a_client_that_dies_of_ctrl_c_gets_its_report_and_ends_the_shells_loop(runs, shell):
    client = runs.script(f"ask(); signal.signal(signal.SIGINT, signal.SIG_DFL); {IDLE}")
    shell.type(f"for n in 1 2; do {shlex.join(runs.words(client))}; done\n")
    shell.read_to("ready")
    shell.type(CTRL_C)
    assert "context-mode: 1 request" in shell.read_to("prompt> ")
    assert (shell.status(), len(runs.model.calls)) == (130, 1)


def test_a_client_stopped_by_itself_or_by_ctrl_z_gives_the_prompt_back_and_goes_on_after_fg(runs, shell):
    client = runs.script("os.kill(os.getpid(), signal.SIGSTOP); print('awake'); input(); ask(); sys.exit(4)")
    shell.type(shlex.join(runs.words(client)) + "\n")
    assert "Stopped" in shell.read_to("prompt> ")
    shell.type("fg\n")
    shell.read_to("awake")
    shell.type(CTRL_Z)
    assert "Stopped" in shell.read_to("prompt> ")
    shell.type("fg\ngo on\n")
    assert "context-mode: 1 request" in shell.read_to("prompt> ")
    assert shell.status() == 4


def test_closing_the_terminal_ends_everything(runs, shell):
    shell.type(shlex.join(runs.words(runs.script(IDLE))) + "\n")
    shell.read_to("ready")
    with Path(os.devnull).open() as nothing:
        os.dup2(nothing.fileno(), shell.keyboard)
    eventually(lambda: not runs.processes(), seconds=30)


def test_signals_sent_to_the_run_reach_the_client_and_a_death_by_one_is_the_status(runs):
    caught = (signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1)
    client = runs.script(f"for n in {list(map(int, caught))}: signal.signal(n, lambda n, _: print(n))\n{IDLE}")
    with runs.start(runs.words_without_proxy(client)) as run:
        run.stdout.readline()
        for number in caught:
            run.send_signal(number)
            assert int(run.stdout.readline()) == number
        run.terminate()
        run.communicate(timeout=60)
    assert (run.returncode, runs.processes()) == (128 + signal.SIGTERM, [])


def test_under_nohup_the_client_ignores_a_hangup(runs):
    client = runs.script("print(signal.getsignal(signal.SIGHUP).name)")
    assert runs.start(["nohup", *runs.words_without_proxy(client)]).communicate(timeout=60)[0] == "SIG_IGN\n"
