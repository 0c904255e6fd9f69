"""Long computations. They run off the event loop, take turns, and stop when nobody waits for them.

Python runs one thread at a time, so ten busy threads make each other and the event loop ten times slower. Here a job
gives way at its next `pause`: to the caller whose jobs have had the least time, and among those to the job that has had
the least. So a short job overtakes any number of long ones, and a caller gains nothing by sending many at once. The
turns are the process's, and not an engine's, as the interpreter's lock is.

The event loop comes before them all. It gives up that lock at every read and write, and beside a busy thread it has to
wait for it each time. So a job also stands still, every few milliseconds, until the loop has gone round.
"""

import asyncio
import threading
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar, copy_context
from math import inf
from time import monotonic, thread_time
from typing import TypeVar, TypeVarTuple

from context_mode.text.pauses import on_pause

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")

UNTIMED_SECONDS = 0.001
INLINE_SECONDS = 0.01
TURN_SECONDS = 0.02
STRETCH_SECONDS = 0.003
# After this a job takes a turn whoever is ahead, so that none starves. Nor is a job waited for once it has gone
# this long without a pause, as one may inside a library.
LONGEST_WAIT_SECONDS = 1.0
# Nearly all of them sleep. A job that finds none free must wait for another to end.
MOST_THREADS = 256

_threads = ThreadPoolExecutor(MOST_THREADS, "compute")
_jobs: set["_Job"] = set()
_jobs_lock = threading.Lock()
_owner: ContextVar[Hashable] = ContextVar("owner", default=None)


class _Stopped(BaseException):
    """Unwinds a computation, past any handler of its own errors."""


def work_for(owner: Hashable) -> None:
    """Says whose time is spent from here on, by this task and by those that it starts."""
    _owner.set(owner)


async def compute(work: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
    """`work(*arguments)` in a thread. If the caller is cancelled, it stops at its next pause."""
    job = _Job()
    try:
        return await asyncio.wrap_future(_threads.submit(job.run, lambda: work(*arguments)))
    finally:
        job.abandon()


async def compute_if_slow(work: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
    """For work that is quick when warm. It is tried here, and begun again in a thread if it pauses too late.

    So it must change nothing but what is remembered.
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


class SharedWork:
    """For work that leaves its results in a cache or a store, so that equal work need only come after it."""

    def __init__(self) -> None:
        self._leaders: dict[Hashable, asyncio.Future[bool]] = {}

    @asynccontextmanager
    async def after_first(self, key: Hashable) -> AsyncIterator[None]:
        """The first with this key goes ahead, and the rest follow together. If it is cancelled, the next leads."""
        while leader := self._leaders.get(key):
            if await asyncio.shield(leader):
                yield
                return
        self._leaders[key] = leader = asyncio.get_running_loop().create_future()
        was_cancelled = False
        try:
            yield
        except asyncio.CancelledError:
            was_cancelled = True
            raise
        finally:
            del self._leaders[key]
            leader.set_result(not was_cancelled)


class _Job:
    def __init__(self) -> None:
        self.owner = _owner.get()
        self.seconds = 0.0
        self._turn_began = inf
        """Infinite while it waits."""
        self._stretch_began = inf
        self._loop = asyncio.get_running_loop()
        self._may_go = threading.Event()
        self._is_abandoned = False

    def run(self, work: Callable[[], Result]) -> Result:
        """The first turn is taken at once."""
        self._turn_began = self._stretch_began = monotonic()
        with _jobs_lock:
            _jobs.add(self)
        try:
            return _with_pauses(self._give_way, work)
        finally:
            with _jobs_lock:
                _jobs.remove(self)
                _Job._wake_next()

    def abandon(self) -> None:
        self._is_abandoned = True
        self._may_go.set()

    def _give_way(self) -> None:
        if monotonic() - self._stretch_began > STRETCH_SECONDS:
            self._wait_for_loop()
            if (taken := monotonic() - self._turn_began) > TURN_SECONDS:
                self._wait_for_turn(taken)
            self._stretch_began = monotonic()
        if self._is_abandoned:
            raise _Stopped

    def _wait_for_loop(self) -> None:
        gone_round = threading.Event()
        # A loop that has closed refuses the call.
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(gone_round.set)
            gone_round.wait(LONGEST_WAIT_SECONDS)

    def _wait_for_turn(self, taken: float) -> None:
        with _jobs_lock:
            self.seconds += taken
            self._turn_began = inf
            self._may_go.clear()
            _Job._wake_next()
        if not self._is_abandoned:
            self._may_go.wait(LONGEST_WAIT_SECONDS)
        self._turn_began = monotonic()

    @staticmethod
    def _wake_next() -> None:
        spent: defaultdict[Hashable, float] = defaultdict(float)
        for job in _jobs:
            spent[job.owner] += job.seconds
        long_ago = monotonic() - LONGEST_WAIT_SECONDS
        if orderly := [job for job in _jobs if job._turn_began > long_ago]:
            min(orderly, key=lambda job: (spent[job.owner], job.seconds))._may_go.set()


def _with_pauses(action: Callable[[], None], work: Callable[[], Result]) -> Result:
    context = copy_context()
    context.run(on_pause.set, action)
    return context.run(work)
