"""Runs blocking calls off the event loop. Threads and queue are bounded, and a stuck call never holds up exit."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, TypeVar

from context_mode.errors import StoreError

Result = TypeVar("Result")


class Worker:
    """Calls start in the order given. `ThreadPoolExecutor` would do, but the interpreter joins its threads at exit."""

    def __init__(self, name: str, *, threads: int = 1, backlog: int = 10_000) -> None:
        self._name = name
        self._backlog = backlog
        self._jobs: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self._threads = [threading.Thread(target=self._serve, name=name, daemon=True) for _ in range(threads)]
        self._stopped = False
        self._unfinished: set[Future[Any]] = set()
        for thread in self._threads:
            thread.start()

    async def run(self, job: Callable[[], Result]) -> Result:
        if self._stopped:
            raise StoreError(f"{self._name} is closed.")
        if self._jobs.qsize() >= self._backlog:
            raise StoreError(f"{self._name} is overloaded: {self._backlog} calls are waiting.")
        outcome: Future[Result] = Future()
        self._unfinished.add(outcome)
        self._jobs.put((job, outcome))
        return await asyncio.wrap_future(outcome)

    @property
    def is_idle(self) -> bool:
        return not (self._unfinished or self._stopped)

    def stop(self) -> None:
        """The threads end once the calls already given are done."""
        self._stopped = True
        for _ in self._threads:
            self._jobs.put(None)

    def _serve(self) -> None:
        while entry := self._jobs.get():
            self._settle(*entry)
            del entry  # Or an idle thread would keep the last call's data alive.

    def _settle(self, job: Callable[[], Any], outcome: Future[Any]) -> None:
        if not outcome.set_running_or_notify_cancel():
            self._unfinished.discard(outcome)
            return
        outcome.add_done_callback(self._unfinished.discard)
        try:
            outcome.set_result(job())
        except Exception as error:  # noqa: BLE001 - the thread boundary: the caller gets it
            outcome.set_exception(error)
        except BaseException as panic:  # noqa: BLE001 - a panic in Rust is no Exception, and would pass every handler
            outcome.set_exception(RuntimeError(f"{type(panic).__name__}: {panic}"))
