"""The real `context-mode serve`, in a process of its own on loopback.

with ScriptedModel(4096) as model, Proxy(tmp_path, "--upstream", model.url, "--window", "4096") as proxy:
    answer = proxy.chat([user("Hello")], mode="full")
"""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import httpx
import openai
import psutil

from tests.support.servers import free_port
from tests.support.warm_start import start_warm

ADMIN_KEY = "admin-key-for-tests"
INHERITED = ("PATH", "HOME", "LANG", "TMPDIR", "SYSTEMROOT", "PYTHONPATH", "HF_HUB_OFFLINE")


def clean_environment(**variables):
    """No provider key and no proxy setting of the machine's reaches the server."""
    return {name: os.environ[name] for name in INHERITED if name in os.environ} | variables


def run_command(*arguments, env=None, **options):
    command = [sys.executable, "-m", "context_mode", *map(str, arguments)]
    environment = clean_environment(COLUMNS="200", **(env or {}))
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120, **options)


@dataclass
class Answered:
    text: str
    headers: httpx.Headers

    def header(self, name):
        return self.headers.get(f"x-context-{name}")


class Proxy:
    """In tests it is forked from a warm process, unless it has several workers or is `cold`.

    A test that compares two proxies' bytes gives each its own `hash_seed`.
    """

    may_be_warm = False

    def __init__(self, folder, *flags, env=None, cold=False, hash_seed=1):
        self.is_warm = self.may_be_warm and not (cold or "--workers" in flags)
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.data_dir = self.folder / "data"
        self.port = free_port()
        self.origin = f"http://127.0.0.1:{self.port}"
        self.url = f"{self.origin}/v1"
        self.flags = ["--port", self.port, "--data-dir", self.data_dir, *flags]
        self.env = {"CONTEXT_MODE_ADMIN_KEY": ADMIN_KEY, "PYTHONHASHSEED": str(hash_seed), **(env or {})}
        self.client = openai.OpenAI(base_url=self.url, api_key="sk-caller", max_retries=0, timeout=60)
        # Without `verify`, a client does not spend time loading certificates, which plain HTTP never uses.
        self.http = httpx.Client(base_url=self.origin, timeout=60, trust_env=False, verify=False)
        self.admin = httpx.Client(
            base_url=f"{self.origin}/context",
            headers={"Authorization": f"Bearer {ADMIN_KEY}"},
            timeout=60,
            verify=False,
        )

    @cached_property
    def anthropic(self):
        import anthropic

        return anthropic.Anthropic(base_url=self.origin, api_key="sk-caller", max_retries=0, timeout=60)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        for client in (self.client, self.http, self.admin):
            client.close()

    def start(self):
        arguments, environ = ["serve", *map(str, self.flags)], clean_environment(**self.env)
        with (self.folder / "log.txt").open("a") as log:
            if self.is_warm:
                self.process = start_warm(arguments, environ, log.name)
            else:
                command = [sys.executable, "-m", "context_mode", *arguments]
                self.process = psutil.Popen(command, env=environ, stdout=log, stderr=log, start_new_session=True)
        deadline = time.monotonic() + 90
        while not self._is_up():
            if self._has_ended() or time.monotonic() > deadline:
                self.kill()
                raise AssertionError(f"the proxy did not start:\n{self.log}")
            time.sleep(0.03)

    def _has_ended(self):
        with suppress(psutil.TimeoutExpired):
            self.process.wait(0)
            return True
        return False

    def _is_up(self):
        try:
            return self.http.get("/healthz").status_code == 200
        except httpx.TransportError:
            return False

    def kill(self):
        if not self._has_ended():
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    @property
    def log(self):
        return (self.folder / "log.txt").read_text()

    def chat(self, messages, *, stream=False, body=None, key=None, **context):
        """Through the official client. Other keywords are `X-Context-*` headers: `mode="full"`, `user="ann"`."""
        headers = {f"X-Context-{name}": value for name, value in context.items()}
        client = self.client.with_options(api_key=key) if key else self.client
        fields = {"model": "scripted", "max_tokens": 100, **(body or {})}
        response = client.chat.completions.with_raw_response.create(
            model=fields.pop("model"), messages=messages, stream=stream, extra_body=fields, extra_headers=headers
        )
        parsed = response.parse()
        if stream:
            text = "".join(choice.delta.content or "" for chunk in parsed for choice in chunk.choices)
        else:
            text = parsed.choices[0].message.content
        return Answered(text, response.headers)

    def command(self, *arguments):
        """A `context-mode` command that finds this server through its data folder."""
        return run_command(*arguments, env={**self.env, "CONTEXT_MODE_DATA_DIR": str(self.data_dir)})
