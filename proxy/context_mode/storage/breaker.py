"""A time-out and a circuit breaker. A service that hangs costs one time-out; no request waits to see if it is back."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from context_mode.errors import ContextModeError, DamagedRecordError, StoreError

Result = TypeVar("Result")

TICK = 0.05
# What a tick counts for when the wait may be our own doing. Above zero, so that every wait ends.
BUSY_DISCOUNT = 0.1
# With no caller left to protect, probing stops, and the next call finds out for itself.
IDLE_SECONDS = 120.0
PATIENT_SECONDS = 3.0

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Patience:
    """Says how long a service is waited for. Where even a refusal is costly, `strikes` failures in a row end that."""

    timeout: float
    probe_every: float = 0.25
    strikes: int | None = None
    in_process: bool = False


class Breaker:
    def __init__(
        self,
        name: str,
        patience: Patience,
        probe: Callable[[], Awaitable[object]],
        failure: type[ContextModeError] = StoreError,
    ) -> None:
        self.patience = patience
        self.answers = 0
        self._name = name
        self._probe = probe
        self._failure = failure
        self._strikes = 0
        self._last_wanted = 0.0
        self._recovery: asyncio.Task[None] | None = None

    @property
    def is_open(self) -> bool:
        return self._recovery is not None and not self._recovery.done()

    async def call(self, operation: Callable[[], Awaitable[Result]], *, extra_time: float = 0) -> Result:
        self._last_wanted = time.monotonic()
        if self.is_open:
            raise self._failure(f"{self._name} is not answering. It will be used again as soon as it does.")
        timeout = self.patience.timeout + extra_time
        try:
            return await self._within(timeout, operation)
        except TimeoutError:
            self._open(f"gave no answer in {timeout:.2g} s")
            raise self._failure(f"{self._name} gave no answer in {timeout:.2g} s.") from None
        except self._failure:
            self._strikes += 1
            if self.patience.strikes and self._strikes >= self.patience.strikes:
                self._open(f"failed {self._strikes} times in a row")
            raise

    def close(self) -> None:
        if self._recovery:
            self._recovery.cancel()

    async def _within(self, seconds: float, operation: Callable[[], Awaitable[Result]]) -> Result:
        async with asyncio.timeout(None) as deadline:
            countdown = _Countdown(self, seconds, deadline)
            try:
                result = await operation()
            finally:
                countdown.timer.cancel()
        self.answers += 1
        self._strikes = 0
        return result

    def _open(self, reason: str) -> None:
        if not self.is_open:
            log.warning("%s %s; going on without it", self._name, reason)
            self._recovery = asyncio.create_task(self._recover())

    async def _recover(self) -> None:
        while time.monotonic() - self._last_wanted < IDLE_SECONDS:
            await asyncio.sleep(self.patience.probe_every)
            with suppress(TimeoutError, self._failure):
                await self._within(self.patience.timeout, self._probe)
                log.info("%s answers again", self._name)
                return


async def patiently(operation: Callable[[], Awaitable[Result]]) -> Result:
    """Runs an operation that has no fallback, and tries it again for a few seconds while the store fails."""
    deadline = time.monotonic() + PATIENT_SECONDS
    while True:
        try:
            return await operation()
        except StoreError as error:
            if isinstance(error, DamagedRecordError) or time.monotonic() > deadline:
                raise
        await asyncio.sleep(TICK)


class _Countdown:
    """Counts the time that a service is silent, not the time that passes.

    By the wall clock, a stalled event loop or a queue behind other calls would look like a hung service.
    """

    def __init__(self, breaker: Breaker, seconds: float, deadline: asyncio.Timeout) -> None:
        self._breaker = breaker
        self._left = seconds
        self._deadline = deadline
        self._wind()

    def _wind(self) -> None:
        readings = time.monotonic(), time.process_time(), self._breaker.answers
        self.timer = asyncio.get_running_loop().call_later(TICK, self._tick, *readings)

    def _tick(self, clock: float, cpu: float, answers: int) -> None:
        late = time.monotonic() - clock > 2 * TICK
        working = self._breaker.patience.in_process and time.process_time() - cpu > TICK / 2
        self._left -= TICK * BUSY_DISCOUNT if late or working or self._breaker.answers > answers else TICK
        if self._left > 0:
            self._wind()
        else:
            self._deadline.reschedule(0)
