"""Runs work that no request waits for, and lets a request wait for the little of it that it needs."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Coroutine, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from context_mode.errors import ContextModeError
from context_mode.fallbacks import log_bug

Result = TypeVar("Result")


class Background:
    """A bounded set of tasks. When it is full, new work is dropped and counted as lost."""

    def __init__(self, limit: int, on_loss: Callable[[], None]) -> None:
        self._limit = limit
        self._on_loss = on_loss
        self._tasks: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, object]) -> None:
        if len(self._tasks) < self._limit:
            self._task(work).add_done_callback(self._report_failure)
        else:
            work.close()
            self._on_loss()

    async def shielded(self, work: Coroutine[Any, Any, Result]) -> Result:
        """Waits for `work`, which goes on if the waiter is cancelled."""
        task = self._task(work)
        # With no waiter left, a failure has nobody to tell.
        task.add_done_callback(lambda _: task.cancelled() or task.exception())
        return await asyncio.shield(task)

    async def settle(self, seconds: float = 10) -> None:
        """Waits for what has been started so far."""
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=seconds)

    async def aclose(self, seconds: float) -> None:
        await self.settle(seconds)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _task(self, work: Coroutine[Any, Any, Result]) -> asyncio.Task[Result]:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    def _report_failure(self, task: asyncio.Task[Any]) -> None:
        if not task.cancelled() and (error := task.exception()):
            self._on_loss()
            if not isinstance(error, ContextModeError):
                log_bug(error)


class InFlight:
    """Marks work that is under way, so that other work can wait for it and find its results in a cache or a store."""

    def __init__(self) -> None:
        self._ends: dict[Hashable, set[asyncio.Future[None]]] = {}

    @contextmanager
    def marking(self, keys: Collection[Hashable]) -> Iterator[None]:
        """Marks the block's work under each of `keys`, which must differ."""
        end = asyncio.get_running_loop().create_future()
        for key in keys:
            self._ends.setdefault(key, set()).add(end)
        try:
            yield
        finally:
            end.set_result(None)
            for key in keys:
                self._ends[key].remove(end)
                if not self._ends[key]:
                    del self._ends[key]

    async def wait_for(self, keys: Collection[Hashable], seconds: float | None = None) -> bool:
        """Waits for the work that is now marked under any of `keys`. Returns whether there was some."""
        if ends := {end for key in keys for end in self._ends.get(key, ())}:
            await asyncio.wait(ends, timeout=seconds)
        return bool(ends)

    async def after_first(self, key: Hashable, work: Callable[[], Awaitable[Result]]) -> Result:
        """Runs `work`. If equal work is under way, it first waits for that."""
        with self.marking([] if await self.wait_for([key]) else [key]):
            return await work()
