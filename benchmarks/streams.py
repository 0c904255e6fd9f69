"""How evenly chunks arrive with many streams open: directly, through the proxy, while it reads a huge history, and
while it makes a stored cut's excerpts again after a restart.

python -m benchmarks.streams [--streams 200] [--seconds 10] [--huge 1000000] [--logs 10]
"""

import asyncio
import time
from functools import partial
from itertools import pairwise

from benchmarks.client import Client
from benchmarks.generated import Conversation
from benchmarks.report import finish, flags, percentile, print_hardware, print_table
from benchmarks.setups import instant_upstream, ours
from benchmarks.workloads import stream

PAUSE_MS = 50
STREAM_SECONDS = 10


async def delays_during(work, client, url, bodies, streams):
    """Keeps `streams` open, each followed by another, and returns the delays that overlap `work()`."""
    results, done = [], asyncio.Event()

    async def keep_open(place):
        await asyncio.sleep(STREAM_SECONDS * place / streams)
        while not done.is_set():
            results.append(await client.send(url, next(bodies)))

    async with asyncio.TaskGroup() as group:
        for place in range(streams):
            group.create_task(keep_open(place))
        await asyncio.sleep(STREAM_SECONDS)
        start = time.perf_counter()
        await work()
        stop = time.perf_counter()
        done.set()

    first, between = [], []
    for result in results:
        # The last two events close the stream together, and are not paced.
        for number, (earlier, later) in enumerate(pairwise([0, *result.arrivals[:-2]])):
            if result.start + later > start and result.start + earlier < stop:
                (between if number else first).append(1000 * (later - earlier))
    return first, between


async def main(options):
    print_hardware()
    rows = []
    async with Client() as client:
        bodies = stream(client, 1000 * STREAM_SECONDS // PAUSE_MS, PAUSE_MS)
        huge = client.body(**Conversation("huge", tools=True).grow(options.huge).ask_about_the_past().fields())
        logs = client.body(**Conversation("logs", tools=True).read_logs(options.logs).fields())
        with instant_upstream() as direct, ours(direct.url) as running:

            async def wait():
                await asyncio.sleep(options.seconds)

            async def send(body):
                print(
                    f"{len(body) / 1e6:.1f} MB were answered in {(await client.send(running.url, body)).seconds:.1f} s."
                )
                # Its recording is part of the burden.
                await asyncio.sleep(2)

            async def measure(name, server, work):
                delays = await delays_during(work, client, server.url, bodies, options.streams)
                rows.append([name, *(f"{percentile(ms, share):.1f}" for ms in delays for share in (0.5, 0.99, 1))])

            await running.wait_for_all()
            await measure("direct", direct, wait)
            await measure("proxied", running, wait)
            await measure(f"proxied, while {options.huge:,} new tokens arrive", running, partial(send, huge))
            await send(logs)
            await running.wait_for_all()
            problems = running.problems()
            await asyncio.to_thread(running.restart)
            await running.wait_for_all()
            await measure(f"restarted, while {options.logs} MB of tool output return", running, partial(send, logs))
            await running.wait_for_all()
            problems += running.problems()
    columns = [f"{kind} {share}" for kind in ("first chunk", "gap") for share in ("p50", "p99", "max")]
    print_table([f"ms; {options.streams} streams, a chunk every {PAUSE_MS} ms", *columns], rows)
    return client, problems


if __name__ == "__main__":
    parser = flags(
        __doc__,
        streams=(200, "streams open at once"),
        seconds=(10.0, "how long they are watched"),
        huge=(1_000_000, "tokens in the huge history"),
        logs=(10, "megabytes of tool output in the history that outlives a restart"),
    )
    finish(*asyncio.run(main(parser.parse_args())))
