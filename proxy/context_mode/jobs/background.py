"""Work that no request waits for. It is bounded: when too much is waiting, new work is dropped and counted."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from context_mode.errors import ContextModeError
from context_mode.fallbacks import log_bug

Result = TypeVar("Result")


class Background:
    def __init__(self, limit: int, on_loss: Callable[[], None]) -> None:
        self._limit = limit
        self._on_loss = on_loss
        self._tasks: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, object]) -> None:
        if len(self._tasks) >= self._limit:
            work.close()
            self._on_loss()
            return
        task = asyncio.create_task(self._run(work))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        # A task that is cancelled before its first step never awaits its work.
        task.add_done_callback(lambda _: work.close())

    async def shielded(self, work: Coroutine[Any, Any, Result]) -> Result:
        """Waits for `work`, which goes on if the waiter is cancelled."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        # With no waiter left, a failure has nobody to tell.
        task.add_done_callback(lambda _: task.cancelled() or task.exception())
        return await asyncio.shield(task)

    async def _run(self, work: Coroutine[Any, Any, object]) -> None:
        try:
            await work
        except ContextModeError:
            self._on_loss()
        except Exception as error:  # noqa: BLE001 - nobody else would ever see it
            log_bug(error)
            self._on_loss()

    async def settle(self, seconds: float = 10) -> None:
        """Waits for what has been started so far."""
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=seconds)

    async def aclose(self, seconds: float) -> None:
        await self.settle(seconds)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)


class Deferred:
    """Work that runs once: after `delay`, or as soon as somebody needs it done."""

    def __init__(self, work: Callable[[], Coroutine[Any, Any, None]], delay: float) -> None:
        self._work = work
        self._task: asyncio.Task[None] | None = None
        self._timer = asyncio.get_running_loop().call_later(delay, self.start)

    def start(self) -> asyncio.Task[None]:
        self._timer.cancel()
        self._task = self._task or asyncio.create_task(self._work())
        return self._task

    def cancel(self) -> asyncio.Task[None] | None:
        """Keeps the work from starting. Returns its task if it has started already."""
        self._timer.cancel()
        return self._task
