"""Starts what is measured, each in processes of its own on loopback, and reads what they use."""

import asyncio
import os
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.support.proxy import Proxy
from tests.support.servers import HOST, ChromaServer, RedisServer, free_port, wait_until

WINDOW = 32_768
SETUPS = {"sqlite": "SQLite, embedded Chroma", "redis": "Redis, Chroma server", "translated": "LiteLLM's translation"}
# A peer may install itself on first use.
START_SECONDS = 600


@dataclass
class Running:
    name: str
    url: str
    process: psutil.Process
    proxy: Proxy | None = None
    stores: dict[str, psutil.Process] = field(default_factory=dict)
    """Those that are servers of their own."""

    def parts(self):
        """The processes of each part. Our only children are those of embedded Chroma."""
        children = self.process.children(recursive=True)
        if not self.proxy:
            return {"proxy": [self.process, *children]}
        stores = {name: [store, *store.children(recursive=True)] for name, store in self.stores.items()}
        return {"proxy": [self.process], "Chroma": children} | stores

    def cpu_seconds(self):
        return self._total(lambda process: sum(process.cpu_times()[:2]))

    def megabytes(self):
        return self._total(lambda process: process.memory_info().rss >> 20)

    def _total(self, read):
        totals = {}
        for name, processes in self.parts().items():
            totals[name] = 0
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    totals[name] += read(process)
        return totals

    async def wait_for_all(self):
        """Waits until the work that follows an answer, or a start, is done."""
        for _ in range(400):
            before = sum(self.cpu_seconds().values())
            await asyncio.sleep(0.3)
            if sum(self.cpu_seconds().values()) - before < 0.025:
                return

    def restart(self):
        """On the same port and data, with nothing in memory."""
        self.proxy.kill()
        self.proxy.start()
        self.process = psutil.Process(self.proxy.process.pid)

    def problems(self):
        """A figure does not count if the proxy reached it by dropping its records."""
        if not self.proxy:
            return []
        families = text_string_to_metric_families(self.proxy.http.get("/metrics").text)
        (lost,) = (family.samples[0].value for family in families if family.name == "context_mode_background_lost")
        return [f"{self.name}: {lost:.0f} background jobs were lost"] * bool(lost) + bugs_of(self.proxy)


def bugs_of(proxy):
    return sorted({line[line.index(" bug ") + 1 :] for line in proxy.log.splitlines() if " bug " in line})


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


@contextmanager
def serving(name, command, upstream=""):
    """Any server, from a command that holds `{port}` and perhaps `{upstream}`."""
    port = free_port()
    words = [word.replace("{port}", str(port)).replace("{upstream}", upstream) for word in shlex.split(command)]
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)
        try:
            wait_until(lambda: process.poll() is not None or is_listening(port), name, START_SECONDS)
            if process.poll() is not None:
                log.seek(0)
                sys.exit(f"{name} did not start:\n{log.read()[-2000:].decode(errors='replace')}")
            yield Running(name, f"http://{HOST}:{port}/v1", psutil.Process(process.pid))
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def instant_upstream():
    return serving("direct", f"{shlex.quote(sys.executable)} -m benchmarks.upstream {{port}}")


@contextmanager
def ours(upstream, setup="sqlite", window=WINDOW):
    """With the default policy, and so with all recording on."""
    with ExitStack() as stack:
        folder, stores = Path(stack.enter_context(tempfile.TemporaryDirectory())), {}
        flags = ["--routes", _translated(folder, upstream)] if setup == "translated" else ["--upstream", upstream]
        if setup == "redis":
            stores = {"Redis": stack.enter_context(RedisServer()), "Chroma": stack.enter_context(ChromaServer())}
            flags += ["--redis-url", stores["Redis"].url, "--chroma-url", stores["Chroma"].url]
        proxy = stack.enter_context(Proxy(folder, *flags, "--window", window))
        processes = {name: psutil.Process(server.process.pid) for name, server in stores.items()}
        yield Running(f"context-mode: {SETUPS[setup]}", proxy.url, psutil.Process(proxy.process.pid), proxy, processes)


def _translated(folder, upstream):
    parameters = {"model": "openai/*", "api_base": upstream, "api_key": "sk-benchmark"}
    route = {"model_name": "*", "litellm_params": parameters, "model_info": {"translate": True}}
    (path := folder / "routes.yaml").write_text(yaml.safe_dump({"model_list": [route]}))
    return path


def with_contender_flags(parser):
    def peer(text):
        name, command = text.split("=", 1)
        return name, command

    parser.add_argument("--setups", nargs="*", choices=SETUPS, default=list(SETUPS), help="ours to run (all)")
    meaning = "another proxy to run, as 'NAME=COMMAND with {port} and {upstream}'; may be repeated"
    parser.add_argument("--peer", action="append", type=peer, default=[], help=meaning)
    parser.add_argument("--model", default="instant", help="the model's name in each request")
    parser.add_argument("--key", default="sk-benchmark", help="the API key in each request")
    return parser


def contenders(options, upstream):
    """Each is started by entering it, so that only one runs at a time."""
    peers = [serving(name, command, upstream) for name, command in options.peer]
    return [*(ours(upstream, setup) for setup in options.setups), *peers]
