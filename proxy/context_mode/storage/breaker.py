"""Guards calls to a service, so that one that hangs costs one time-out, and no request waits to see if it is back."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from context_mode.errors import ContextModeError, DamagedRecordError, StoreError

Result = TypeVar("Result")

TICK = 0.05
# With no caller left to protect, probing stops, and the next call finds out for itself.
IDLE_SECONDS = 120.0

log = logging.getLogger(__name__)


class Patience(NamedTuple):
    """Says how long a service is waited for. Where even a refusal is costly, `strikes` failures in a row end that."""

    timeout: float
    probe_every: float = 0.25
    strikes: int | None = None


@dataclass
class Breaker:
    name: str
    patience: Patience
    probe: Callable[[], Awaitable[object]]
    failure: type[ContextModeError] = StoreError
    _answers: int = 0
    _strikes: int = 0
    _last_wanted: float = 0
    _recovery: asyncio.Task[None] | None = None

    @property
    def is_open(self) -> bool:
        return self._recovery is not None and not self._recovery.done()

    async def call(self, operation: Callable[[], Awaitable[Result]], *, extra_time: float = 0) -> Result:
        self._last_wanted, timeout = time.monotonic(), self.patience.timeout + extra_time
        if self.is_open:
            raise self.failure(f"{self.name} is not answering. It will be used again as soon as it does.")
        try:
            return await self._within(timeout, operation)
        except TimeoutError:
            self._open(f"gave no answer in {timeout:.2g} s")
            raise self.failure(f"{self.name} gave no answer in {timeout:.2g} s.") from None
        except self.failure:
            self._strikes += 1
            if self.patience.strikes and self._strikes >= self.patience.strikes:
                self._open(f"failed {self._strikes} times in a row")
            raise

    def close(self) -> None:
        if self._recovery:
            self._recovery.cancel()

    async def _within(self, seconds: float, operation: Callable[[], Awaitable[Result]]) -> Result:
        """Runs an operation until the service has been silent for `seconds`."""
        loop = asyncio.get_running_loop()
        timer: asyncio.TimerHandle

        def tick(left: float, began: float, answers: int) -> None:
            # A stalled event loop, or a queue behind other calls, is no hung service. Such time counts for a tenth.
            nonlocal timer
            left -= TICK / 10 if loop.time() - began > 2 * TICK or self._answers > answers else TICK
            if left > 0:
                timer = loop.call_later(TICK, tick, left, loop.time(), self._answers)
            else:
                deadline.reschedule(0)

        async with asyncio.timeout(None) as deadline:
            timer = loop.call_later(TICK, tick, seconds, loop.time(), self._answers)
            try:
                result = await operation()
            finally:
                timer.cancel()
        self._answers, self._strikes = self._answers + 1, 0
        return result

    def _open(self, reason: str) -> None:
        if not self.is_open:
            log.warning("%s %s; going on without it", self.name, reason)
            self._recovery = asyncio.create_task(self._recover())

    async def _recover(self) -> None:
        while time.monotonic() - self._last_wanted < IDLE_SECONDS:
            await asyncio.sleep(self.patience.probe_every)
            with suppress(TimeoutError, self.failure):
                await self._within(self.patience.timeout, self.probe)
                log.info("%s answers again", self.name)
                return


async def patiently(operation: Callable[[], Awaitable[Result]], seconds: float = 3) -> Result:
    """Runs an operation that has no fallback, and tries it again for some seconds while the store fails."""
    began = time.monotonic()
    while True:
        try:
            return await operation()
        except StoreError as error:
            if isinstance(error, DamagedRecordError) or time.monotonic() > began + seconds:
                raise
        await asyncio.sleep(min(1, TICK + (time.monotonic() - began) / 20))
