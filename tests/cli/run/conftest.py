"""Starts `context-mode run` with a scripted client and a scripted model."""

import os
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from tests.support.commands import invoke
from tests.support.model import ScriptedModel
from tests.support.proxy import clean_environment

PRELUDE = """
import json, os, signal, sys, time, urllib.request

def post(url, body, **headers):
    headers = {"content-type": "application/json", "authorization": "Bearer sk-client", **headers}
    with urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)) as response:
        response.read()
        return response.headers

def ask(messages=[{"role": "user", "content": "Hello"}], model="gpt-4o", **headers):
    body = {"model": model, "messages": messages, "max_tokens": 50}
    return post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, **headers)
"""

ONLY_THE_CLIENT = (
    "import os, sys; from context_mode.cli.run.processes import exit_alike, run_in_foreground; "
    "exit_alike(run_in_foreground(sys.argv[1:], os.environ))"
)


class Run(subprocess.Popen):
    """A process that a failing test does not wait for."""

    def __exit__(self, failure, *details):
        if failure:
            self.kill()
        super().__exit__(failure, *details)


class Runs:
    """Starts the real command. Every process that it leads to is known by a mark in its environment."""

    def __init__(self, folder, model):
        self.folder, self.model = folder, model
        self.data_dir = folder / "data"
        self.environ = clean_environment(HOME=str(folder), MARK=str(folder), PYTHONUNBUFFERED="1")
        self.environ |= {"OPENAI_BASE_URL": model.url, "ANTHROPIC_BASE_URL": model.origin}

    def script(self, code):
        """Writes a client that has `ask` and `post`, and returns its command."""
        path = self.folder / f"client{len(list(self.folder.glob('client*')))}.py"
        path.write_text(PRELUDE + code)
        return [sys.executable, str(path)]

    def words(self, client, *flags):
        return [
            *map(str, (sys.executable, "-m", "context_mode", "run", "--data-dir", self.data_dir, *flags)),
            "--",
            *client,
        ]

    def start(self, words, env=None):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        environ = self.environ | (env or {})
        return Run(words, env=environ, cwd=self.folder, text=True, start_new_session=True, **pipes)

    def finish(self, client, *flags, env=None, typed=""):
        with self.start(self.words(client, *flags), env) as process:
            output, errors = process.communicate(typed, timeout=120)
        return subprocess.CompletedProcess(process.args, process.returncode, output, errors)

    def finish_in_process(self, client, *flags, env=None):
        """Runs the command in this process, for a client that is never started."""
        variables = dict.fromkeys(os.environ) | self.environ | (env or {})
        return invoke(*self.words(client, *flags)[3:], **variables)

    def words_without_proxy(self, client):
        """Returns a command that starts the client as `run` does, for a test that needs no proxy."""
        return [sys.executable, "-c", ONLY_THE_CLIENT, *client]

    def processes(self):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("MARK") == str(self.folder):
                    found.append(process)
        return found


@pytest.fixture
def runs(tmp_path):
    with ScriptedModel(window=None) as model:
        started = Runs(tmp_path, model)
        yield started
        for process in started.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()
