"""Runs long computations off the event loop. They take turns, and stop when nobody waits for them.

The event loop gives up Python's lock at every read and write, and beside a busy thread it has to wait for it each time.
So every few milliseconds, at a `pause`, a computation stands still until the loop has gone round.
"""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from contextvars import copy_context
from math import inf
from time import monotonic, thread_time
from typing import TypeVar, TypeVarTuple

from context_mode.text.pauses import on_pause

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")

UNTIMED_SECONDS = 0.001
INLINE_SECONDS = 0.01
STRETCH_SECONDS = 0.003
# A computation is short for this many stretches. Long ones queue, so that one of them runs in each round of the loop.
SHORT_STRETCHES = 30
LONGEST_WAIT_SECONDS = 1.0

# Nearly all of the threads sleep. They are the process's, and not an engine's, as Python's lock is.
_threads = ThreadPoolExecutor(256, "compute")
_long_queue = threading.Lock()


class _Stopped(BaseException):
    """Unwinds a computation, past any handler of its own errors."""


async def compute(work: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
    """Runs `work(*arguments)` in a thread. If the caller is cancelled, it stops at its next pause."""
    loop, stretches, stretch_began, is_abandoned = asyncio.get_running_loop(), 0, monotonic(), False

    def give_way() -> None:
        nonlocal stretches, stretch_began
        if monotonic() - stretch_began > STRETCH_SECONDS:
            gone_round = threading.Event()
            # A loop that has closed refuses the call.
            with _long_queue if stretches > SHORT_STRETCHES else nullcontext(), suppress(RuntimeError):
                loop.call_soon_threadsafe(gone_round.set)
                gone_round.wait(LONGEST_WAIT_SECONDS)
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


def _with_pauses(action: Callable[[], None], work: Callable[[], Result]) -> Result:
    context = copy_context()
    context.run(on_pause.set, action)
    return context.run(work)
