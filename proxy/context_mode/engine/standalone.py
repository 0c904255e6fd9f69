"""Runs an engine with no server around it, for `replay`, `eval` and `ContextManager`. It can run beside a server."""

import asyncio
import os
import threading
import weakref
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from dataclasses import replace
from pathlib import Path
from shutil import rmtree
from tempfile import mkdtemp

from context_mode.engine.config import Config
from context_mode.engine.engine import Engine
from context_mode.errors import EmbedderError
from context_mode.formats import CHAT
from context_mode.upstream.caller import Caller
from context_mode.upstream.providers import usual_key

DEFAULT_MODEL = "gpt-4o"
STOP_SECONDS = 20

_running: weakref.WeakValueDictionary[object, "EngineThread"] = weakref.WeakValueDictionary()
_starting = threading.Lock()


@asynccontextmanager
async def standalone(config: Config, *, temporary: bool = True) -> AsyncIterator[Engine]:
    """Yields a started engine. A `temporary` one leaves `config.data_dir` alone, and what it stores goes with it."""
    async with AsyncExitStack() as stack:
        if temporary:
            # A `TemporaryDirectory` would also be removed when a forked child exits.
            config = replace(config, data_dir=Path(mkdtemp(prefix="context-mode-")))
            stack.callback(rmtree, config.data_dir, ignore_errors=True)
        yield await stack.enter_async_context(Engine(replace(config, caches_vectors=False)))


def own_caller(engine: Engine, key: str | None = None) -> Caller:
    """Stands in for the client that would bring a key: `key`, or the one in the upstream's usual variable."""
    route = engine.resources.routes.default_for(CHAT)
    key = key or (usual_key(route.provider, os.environ) if route else None)
    return Caller.of({"authorization": f"Bearer {key}"} if key else {})


class EngineThread:
    """An engine on an event loop of its own. It stops when the last reference to this object goes, or at exit."""

    def __init__(self, config: Config, temporary: bool) -> None:
        self.loop = loop = asyncio.new_event_loop()
        started, stopping = Future[Engine](), asyncio.Event()

        def serve() -> None:
            # Not `asyncio.run`: that starts a thread as it ends, which Python refuses at exit.
            with closing(loop):
                loop.run_until_complete(_serve(config, temporary, started, stopping))

        def stop() -> None:
            # A fork copies this object but not its thread.
            if thread.is_alive():
                loop.call_soon_threadsafe(stopping.set)
                if thread is not threading.current_thread():
                    thread.join(STOP_SECONDS)

        self.thread = thread = threading.Thread(target=serve, name="context-mode", daemon=True)
        thread.start()
        self.engine = started.result()
        weakref.finalize(self, stop)

    @staticmethod
    def shared(config: Config, temporary: bool) -> "EngineThread":
        """Returns the one that this process runs with these settings, and starts it if there is none."""
        with _starting:
            if not (running := _running.get(key := (os.getpid(), config, temporary))):
                running = _running[key] = EngineThread(config, temporary)
            return running


async def _serve(config: Config, temporary: bool, started: Future[Engine], stopping: asyncio.Event) -> None:
    try:
        async with standalone(config, temporary=temporary) as engine:
            # Loading ends first: a fork in the middle of an import would leave the child stuck on its lock.
            with suppress(EmbedderError):
                await engine.embedders.warm()
            started.set_result(engine)
            await stopping.wait()
    except Exception as error:
        if started.done():
            raise
        started.set_exception(error)
    # A request that is still under way ends as cancelled, and does not leave its caller waiting.
    for task in (left := asyncio.all_tasks() - {asyncio.current_task()}):
        task.cancel()
    await asyncio.gather(*left, return_exceptions=True)
