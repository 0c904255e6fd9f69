"""The breaker tells a hung service from a busy event loop, and recovers by itself."""

import asyncio
import time

import pytest

from context_mode.errors import StoreError
from context_mode.storage.breaker import Breaker, Patience
from tests.support.servers import eventually


class Service:
    def __init__(self):
        self.awake = asyncio.Event()
        self.calls = 0

    async def answer(self):
        self.calls += 1
        return await self.awake.wait()

    async def refuse(self):
        self.calls += 1
        raise StoreError("disk full")


async def test_a_hang_costs_one_time_out_and_recovery_needs_no_request():
    service = Service()
    breaker = Breaker("It", Patience(0.05, probe_every=0.01), service.awake.wait)
    for _ in range(20):
        with pytest.raises(StoreError):
            await breaker.call(service.answer)
    service.awake.set()

    async def closed():
        return not breaker.is_open

    await eventually(closed)
    assert service.calls == 1


async def test_a_stalled_event_loop_is_not_taken_for_a_hang():
    async def answer_after_a_stall():
        asyncio.get_running_loop().call_soon(time.sleep, 0.3)
        for _ in range(3):
            await asyncio.sleep(0.001)
        return "answer"

    assert await Breaker("It", Patience(0.1), Service().answer).call(answer_after_a_stall) == "answer"


async def test_a_queue_that_moves_is_not_taken_for_a_hang():
    breaker, one_at_a_time = Breaker("It", Patience(0.15), Service().answer), asyncio.Lock()

    async def queue():
        async with one_at_a_time:
            return await asyncio.sleep(0.01, "answer")

    assert await asyncio.gather(*(breaker.call(queue) for _ in range(30))) == ["answer"] * 30


@pytest.mark.parametrize(("strikes", "calls"), [(None, 10), (3, 3)])
async def test_quick_failures_open_the_circuit_only_where_asked(strikes, calls):
    service = Service()
    breaker = Breaker("It", Patience(1, probe_every=60, strikes=strikes), service.answer)
    for _ in range(10):
        with pytest.raises(StoreError):
            await breaker.call(service.refuse)
    breaker.close()
    assert service.calls == calls
