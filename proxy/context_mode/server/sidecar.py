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

from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.routing import Router
from starlette.types import ASGIApp, Receive, Scope, Send

from context_mode.engine.policies import Policies
from context_mode.errors import ContextModeError
from context_mode.server.app import create_app
from context_mode.server.config import ServerConfig
from context_mode.server.running import app_for_process, listen, serve

# The client has gone by then, so nobody waits for an answer that is still open.
CLOSING_SECONDS = 1


def _app_by_port(configs: Mapping[int, ServerConfig], policy: str) -> ASGIApp:
    """Returns an application that hands each request to its port's own, with `policy` unless it names another."""
    first_port, first = next(iter(configs.items()))
    first_app, started = app_for_process(first), dict[int, Starlette]()
    policy, _ = Policies.load(first.engine.policies).choose(policy, model="")
    starting, running = asyncio.Lock(), AsyncExitStack()

    async def start(port: int) -> Starlette:
        """Starts a port's application when it is first called, since most clients use only one of their upstreams."""
        async with starting:
            if port not in started:
                app = first_app if port == first_port else create_app(configs[port])
                await running.enter_async_context(app.router.lifespan_context(app))
                started[port] = app
        return started[port]

    @asynccontextmanager
    async def lifespan(_: object) -> AsyncIterator[None]:
        async with running:
            await start(first_port)
            yield

    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        MutableHeaders(scope=scope).setdefault("x-context-policy", policy)
        _, port = scope["server"]
        await (started.get(port) or await start(port))(scope, receive, send)

    return Router(default=dispatch, lifespan=lifespan)


def main() -> None:
    """Replies with the address for each upstream, or with the error that stopped the start, and then serves."""
    configs, policy = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_stop_when_input_closes, daemon=True).start()
    with os.fdopen(os.dup(1), "wb") as replies:
        os.dup2(2, 1)  # Whatever a library prints belongs in the log.
        try:
            listeners = [listen(config) for config in configs]
            ports = [listener.getsockname()[1] for listener in listeners]
            by_port = {port: replace(config, port=port) for port, config in zip(ports, configs, strict=True)}
            app = _app_by_port(by_port, policy)
        except ContextModeError as error:
            pickle.dump(error, replies)
            return
        pickle.dump([config.url for config in by_port.values()], replies)
    serve(configs[0], app, listeners, CLOSING_SECONDS)


def _stop_when_input_closes() -> None:
    # Unbuffered, since a thread that holds the lock of `sys.stdin` would abort the interpreter's exit.
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    main()
