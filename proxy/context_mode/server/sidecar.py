"""Runs the proxy that `context-mode run` starts in a child process.

Its settings arrive on standard input, and it ends when the input closes, so it cannot outlive the run. It has a port
for each upstream, because a client that calls several servers says which one it means only by the address.
"""

import asyncio
import os
import pickle
import signal
import sys
import threading
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import BinaryIO

from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.routing import Router
from starlette.types import Receive, Scope, Send

from context_mode.engine.policies import Policies
from context_mode.errors import ContextModeError
from context_mode.server.app import create_app
from context_mode.server.config import ServerConfig
from context_mode.server.running import Server, listen

# The client has gone by then, so nobody waits for an answer that is still open.
CLOSING_SECONDS = 1


class AppByPort:
    """Hands each request to its port's application, with `policy` unless it names another."""

    def __init__(self, configs: Mapping[int, ServerConfig], policy: str) -> None:
        self._configs = configs
        self._first_port, first = next(iter(configs.items()))
        self._policy, _ = Policies.load(first.engine.policies).choose(policy, model="")
        self._first = create_app(first)
        self._started: dict[int, Starlette] = {}
        self._starting = asyncio.Lock()
        self._running = AsyncExitStack()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await Router(lifespan=self._lifespan)(scope, receive, send)
            return
        MutableHeaders(scope=scope).setdefault("x-context-policy", self._policy)
        _, port = scope["server"]
        app = self._started.get(port) or await self._start(port)
        await app(scope, receive, send)

    @asynccontextmanager
    async def _lifespan(self, _: object) -> AsyncIterator[None]:
        async with self._running:
            await self._start(self._first_port)
            yield

    async def _start(self, port: int) -> Starlette:
        """Starts a port's application when it is first called, since most clients use only one of their upstreams."""
        async with self._starting:
            if port not in self._started:
                app = self._first if port == self._first_port else create_app(self._configs[port])
                await self._running.enter_async_context(app.router.lifespan_context(app))
                self._started[port] = app
        return self._started[port]


def serve(configs: list[ServerConfig], policy: str, replies: BinaryIO) -> None:
    """Replies with the address for each of `configs`, or with the error that stopped the start."""
    with replies:
        try:
            listeners = [listen(config) for config in configs]
            ports = [listener.getsockname()[1] for listener in listeners]
            by_port = {port: replace(config, port=port) for port, config in zip(ports, configs, strict=True)}
            server = Server(configs[0], partial(AppByPort, by_port, policy))
        except ContextModeError as error:
            pickle.dump(error, replies)
            return
        pickle.dump([config.url for config in by_port.values()], replies)
    server.serve(listeners, CLOSING_SECONDS)


def _stop_when_input_closes() -> None:
    # Unbuffered, since a thread that holds the lock of `sys.stdin` would abort the interpreter's exit.
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    reply_pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a library prints belongs in the log.
    given_configs, given_policy = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_stop_when_input_closes, daemon=True).start()
    serve(given_configs, given_policy, reply_pipe)
