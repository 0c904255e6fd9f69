"""The exchanges that this process has answered and not yet filed. The person's next question may be about one."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from context_mode.engine.turn import Turn
from context_mode.memory.visit import Visits

LONGEST_WAIT_SECONDS = 2.0


class _Arrival(NamedTuple):
    owner: str
    session: str
    filed: asyncio.Future[None]


class Arrivals:
    def __init__(self, visits: Visits) -> None:
        self._visits = visits
        self._expected: dict[str, _Arrival] = {}

    @contextmanager
    def expecting(self, turn: Turn) -> Iterator[None]:
        """Until `filed` or the end of the block, whichever comes first."""
        if owner := self._visits.owner_in(turn):
            self._expected[turn.id] = _Arrival(owner, turn.session.id, asyncio.get_running_loop().create_future())
        try:
            yield
        finally:
            self.filed(turn)

    def filed(self, turn: Turn) -> None:
        if arrival := self._expected.pop(turn.id, None):
            arrival.filed.set_result(None)

    async def catch_up(self, owner: str, session: str) -> None:
        """Waits a little for those of the person's other sessions."""
        others = [each.filed for each in self._expected.values() if each.owner == owner and each.session != session]
        if others:
            await asyncio.wait(others, timeout=LONGEST_WAIT_SECONDS)
