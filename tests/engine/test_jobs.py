"""Long computations take turns, stop when nobody waits for them, and are not done twice at once."""

import asyncio
import threading
from contextlib import suppress
from functools import partial

import pytest

from context_mode import jobs
from context_mode.jobs import InFlight, compute, compute_if_slow
from context_mode.text.pauses import pause, pausing

PATIENCE = 30


class Endless:
    """Work that never ends. It tells when it begins and ends off the event loop."""

    def __init__(self):
        self.began = threading.Event()
        self.ended = threading.Event()

    def __call__(self):
        began, ended = self.began, self.ended
        if threading.current_thread() is threading.main_thread():
            began = ended = threading.Event()
        began.set()
        try:
            while True:
                with suppress(Exception):
                    pause()
        finally:
            ended.set()


async def happened(event):
    return await asyncio.to_thread(event.wait, PATIENCE)


async def test_a_job_gives_its_result_or_its_error():
    assert await compute(divmod, 7, 2) == (3, 1)
    with pytest.raises(ZeroDivisionError):
        await compute(divmod, 7, 0)


@pytest.mark.parametrize("run", [compute, compute_if_slow])
async def test_a_job_stops_when_its_caller_is_cancelled_though_it_catches_its_own_errors(run):
    work = Endless()
    caller = asyncio.create_task(run(work))
    assert await happened(work.began)
    caller.cancel()
    assert await happened(work.ended)


async def test_a_short_job_overtakes_more_long_ones_than_a_usual_pool_has_threads():
    long = [asyncio.create_task(compute(Endless())) for _ in range(34)]
    await asyncio.sleep(0)
    assert await asyncio.wait_for(compute(lambda: [pause() for _ in range(1000)]), PATIENCE)
    assert not any(task.done() for task in long)
    for task in long:
        task.cancel()


async def test_a_job_goes_no_further_than_one_stretch_for_each_round_of_the_event_loop(monkeypatch):
    monkeypatch.setattr(jobs, "STRETCH_SECONDS", -1)
    monkeypatch.setattr(jobs, "LONGEST_WAIT_SECONDS", PATIENCE)
    job = asyncio.create_task(compute(list, pausing(range(50))))
    rounds = 0
    while not job.done():
        # A loop that is busy with streams, and leaves the job all the time that it could want.
        threading.Event().wait(0.005)
        await asyncio.sleep(0)
        rounds += 1
    assert rounds >= len(await job) == 50


async def test_quick_work_stays_on_the_event_loop_and_slow_work_leaves_it():
    here = threading.current_thread()

    def until_moved():
        while threading.current_thread() is here:
            pause()
        return "moved"

    assert await compute_if_slow(threading.current_thread) is here
    assert await compute_if_slow(until_moved) == "moved"


async def test_equal_work_waits_for_the_first_and_goes_on_if_that_is_cancelled():
    in_flight, entered = InFlight(), []

    async def work(name):
        entered.append(name)
        await asyncio.Event().wait()

    async def settled():
        for _ in range(10):
            await asyncio.sleep(0)
        return entered

    tasks = [asyncio.create_task(in_flight.after_first(key, partial(work, name))) for name, key in enumerate("aaab")]
    assert await settled() == [0, 3]
    tasks[0].cancel()
    assert await settled() == [0, 3, 1, 2]
    for task in tasks:
        task.cancel()


async def test_a_job_that_never_pauses_holds_up_no_other(monkeypatch):
    monkeypatch.setattr(jobs, "STRETCH_SECONDS", -1)
    began, may_end = threading.Event(), threading.Event()

    def pause_often():
        return list(pausing(range(2 * jobs.SHORT_STRETCHES)))

    stuck = asyncio.create_task(compute(lambda: pause_often() and (began.set() or may_end.wait())))
    try:
        assert await happened(began)
        assert await asyncio.wait_for(compute(pause_often), PATIENCE)
    finally:
        may_end.set()
        await stuck


async def test_a_short_job_does_not_queue_behind_long_ones(monkeypatch):
    monkeypatch.setattr(jobs, "STRETCH_SECONDS", -1)
    with jobs._LongQueue.lock:
        short = compute(list, pausing(range(jobs.SHORT_STRETCHES)))
        long = asyncio.create_task(compute(list, pausing(range(2 * jobs.SHORT_STRETCHES))))
        assert await asyncio.wait_for(short, PATIENCE)
        assert not long.done()
    assert await long
