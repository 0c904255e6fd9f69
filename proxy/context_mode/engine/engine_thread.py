"""An engine on an event loop of its own, which any thread or loop may call. Users of equal settings share one."""

import asyncio
import atexit
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from contextlib import closing, suppress
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from context_mode.engine.config import Config
from context_mode.engine.engine import Engine
from context_mode.engine.standalone import standalone
from context_mode.errors import ConfigError, EmbedderError

Result = TypeVar("Result")

STOP_SECONDS = 20


class EngineThread:
    """It stops when its last user leaves, or at exit."""

    def __init__(self, config: Config, temporary: bool) -> None:
        self._process = os.getpid()
        self._users = 1
        # Reentrant, because the garbage collector may make a user leave at any point.
        self._lock = threading.RLock()
        self._loop = asyncio.new_event_loop()
        self._stopping = asyncio.Event()
        started: Future[Engine] = Future()
        self._thread = threading.Thread(
            target=self._run, args=(config, temporary, started), name="context-mode", daemon=True
        )
        self._thread.start()
        self.engine = started.result()
        atexit.register(self._stop_at_exit)

    @property
    def is_inherited(self) -> bool:
        """A fork copies this object but not its thread."""
        return self._process != os.getpid()

    def submit(self, work: Coroutine[Any, Any, Result]) -> Future[Result]:
        if self.is_inherited:
            work.close()
            raise ConfigError("This manager was made before the process forked. Make one in each worker.")
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def enter(self) -> bool:
        """False if it can take no more users."""
        if self.is_inherited:
            return False
        with self._lock:
            self._users += bool(self._users)
            return self._users > 0

    def leave(self) -> None:
        """Never waits, so a finalizer may call it."""
        if self.is_inherited:
            return
        with self._lock:
            self._users -= 1
            if not self._users:
                self._ask_to_stop()

    def wait_if_unused(self) -> None:
        if not self._users:
            self._thread.join(STOP_SECONDS)

    def _ask_to_stop(self) -> None:
        with suppress(RuntimeError):  # It has stopped already.
            self._loop.call_soon_threadsafe(self._stopping.set)

    def _stop_at_exit(self) -> None:
        if not self.is_inherited:
            self._ask_to_stop()
            self._thread.join(STOP_SECONDS)

    def _run(self, config: Config, temporary: bool, started: Future[Engine]) -> None:
        # Not `asyncio.run`: that starts a thread as it ends, which Python refuses at exit.
        with closing(self._loop):
            try:
                self._loop.run_until_complete(self._serve(config, temporary, started))
            except Exception as error:
                if started.done():
                    raise
                started.set_exception(error)
        atexit.unregister(self._stop_at_exit)

    async def _serve(self, config: Config, temporary: bool, started: Future[Engine]) -> None:
        async with standalone(config, temporary=temporary) as engine:
            # Loading ends first: a fork in the middle of an import would leave the child stuck on its lock.
            with suppress(EmbedderError):
                await engine.embedders.warm()
            started.set_result(engine)
            await self._stopping.wait()
        # A request that is still under way ends as cancelled, and does not leave its caller waiting.
        left = asyncio.all_tasks() - {asyncio.current_task()}
        for task in left:
            task.cancel()
        await asyncio.gather(*left, return_exceptions=True)


class EngineThreads:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: WeakValueDictionary[tuple[Config, bool], EngineThread] = WeakValueDictionary()

    def enter(self, config: Config, temporary: bool) -> EngineThread:
        """The caller must `leave` it."""
        with self._lock:
            thread = self._running.get((config, temporary))
            if not (thread and thread.enter()):
                thread = self._running[config, temporary] = EngineThread(config, temporary)
            return thread
