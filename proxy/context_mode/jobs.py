"""Runs work beside the event loop: long computations in threads, and tasks that no request waits for.

The event loop gives up Python's lock at every read and write, and beside a busy thread it has to wait for it each time.
So every few milliseconds, at a `pause`, a computation stands still until the loop has gone round.
"""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Collection, Coroutine, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import copy_context
from math import inf
from time import monotonic, sleep, thread_time
from typing import Any, TypeVar, TypeVarTuple

from context_mode.errors import ContextModeError
from context_mode.fallbacks import log_bug
from context_mode.text.pauses import on_pause

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")

UNTIMED_SECONDS = 0.001
INLINE_SECONDS = 0.01
STRETCH_SECONDS = 0.003
# A computation is short for this many stretches, and until then waits for no other.
SHORT_STRETCHES = 10
LONGEST_WAIT_SECONDS = 1.0

# Nearly all of the threads sleep. They are the process's, and not an engine's, as Python's lock is.
_threads = ThreadPoolExecutor(256, "compute")


class _Stopped(BaseException):
    """Unwinds a computation, past any handler of its own errors."""


class _LongQueue:
    """Lets long computations take their stretches one after another, with a round of the loop between any two."""

    lock = threading.Lock()
    free_at = 0.0

    @classmethod
    def wait_for_turn(cls, loop: asyncio.AbstractEventLoop) -> None:
        with cls.lock:
            sleep(max(0, cls.free_at - monotonic()))
            _wait_for_round(loop)
            cls.free_at = monotonic() + STRETCH_SECONDS


async def compute(work: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
    """Runs `work(*arguments)` in a thread. If the caller is cancelled, it stops at its next pause."""
    loop, stretches, stretch_began, is_abandoned = asyncio.get_running_loop(), 0, monotonic(), False

    def give_way() -> None:
        nonlocal stretches, stretch_began
        if monotonic() - stretch_began > STRETCH_SECONDS:
            wait = _LongQueue.wait_for_turn if stretches > SHORT_STRETCHES else _wait_for_round
            wait(loop)
            stretches, stretch_began = stretches + 1, monotonic()
        if is_abandoned:
            raise _Stopped

    try:
        return await loop.run_in_executor(_threads, _with_pauses, give_way, lambda: work(*arguments))
    finally:
        is_abandoned = True


async def compute_if_slow(work: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
    """Runs work that is usually quick on the event loop, and begins it again in a thread if it proves slow.

    So the work must change nothing but caches.
    """
    timed_from, cpu_deadline = monotonic() + UNTIMED_SECONDS, inf

    def stop_if_late() -> None:
        # The second clock leaves out the time that a busy machine gave to others, but costs a system call to read.
        nonlocal cpu_deadline
        if monotonic() > timed_from:
            cpu_deadline = min(cpu_deadline, (now := thread_time()) + INLINE_SECONDS)
            if now > cpu_deadline:
                raise _Stopped

    with suppress(_Stopped):
        return _with_pauses(stop_if_late, lambda: work(*arguments))
    return await compute(work, *arguments)


def _wait_for_round(loop: asyncio.AbstractEventLoop) -> None:
    gone_round = threading.Event()
    # A loop that has closed refuses the call.
    with suppress(RuntimeError):
        loop.call_soon_threadsafe(gone_round.set)
        gone_round.wait(LONGEST_WAIT_SECONDS)


def _with_pauses(action: Callable[[], None], work: Callable[[], Result]) -> Result:
    context = copy_context()
    context.run(on_pause.set, action)
    return context.run(work)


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

    async def wait_for_all(self, seconds: float = 10) -> None:
        """Waits for what has been started so far."""
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=seconds)

    async def aclose(self, seconds: float) -> None:
        await self.wait_for_all(seconds)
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
        self._marks: dict[asyncio.Future[None], set[Hashable]] = {}

    @contextmanager
    def marking(self, keys: Collection[Hashable]) -> Iterator[None]:
        """Marks the block's work under each of `keys`."""
        self._marks[end := asyncio.get_running_loop().create_future()] = set(keys)
        try:
            yield
        finally:
            del self._marks[end]
            end.set_result(None)

    async def wait_for(self, keys: Collection[Hashable], seconds: float | None = None) -> bool:
        """Waits for the work that is now marked under any of `keys`. Returns whether there was some."""
        if ends := [end for end, marked in self._marks.items() if not marked.isdisjoint(keys)]:
            await asyncio.wait(ends, timeout=seconds)
        return bool(ends)

    async def after_first(self, key: Hashable, work: Callable[[], Awaitable[Result]]) -> Result:
        """Runs `work`. If equal work is under way, it first waits for that."""
        with self.marking([] if await self.wait_for([key]) else [key]):
            return await work()
