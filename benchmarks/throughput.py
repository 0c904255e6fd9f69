"""Requests a second with the proxy on one core, and the CPU time that each part spends on a request.

The load, the model and any Redis or Chroma server share the other cores. Embedded Chroma shares the proxy's.
The clock stops at the last answer; CPU time also covers the recording that follows it.

python -m benchmarks.throughput [--seconds 6] [--setups sqlite redis] [--peer 'NAME=COMMAND']
"""

import asyncio
import os
import sys
import time
from contextlib import suppress
from itertools import takewhile

import psutil

from benchmarks.client import Client, in_parallel
from benchmarks.report import finish, flags, print_hardware, print_table
from benchmarks.setups import contenders, instant_upstream, with_contender_flags
from benchmarks.workloads import WORKLOADS, shortcuts, warmed

PARTS = ("proxy", "Redis", "Chroma")


def pin(process, core):
    """Every thread of it and of its children. Those that start later inherit the core."""
    for member in (process, *process.children(recursive=True)):
        with suppress(psutil.NoSuchProcess, ProcessLookupError):
            for thread in member.threads():
                os.sched_setaffinity(thread.id, {core})


async def measure(client, running, workload, options):
    bodies, results = await warmed(client, running, workload), []

    async def send(body):
        results.append(await client.send(running.url, body))

    before, start = running.cpu_seconds(), time.monotonic()
    await in_parallel(send, takewhile(lambda _: time.monotonic() < start + options.seconds, bodies), options.clients)
    rate = sum(not result.failure for result in results) / (time.monotonic() - start)
    await running.wait_for_all()
    spent = {part: f"{1000 * (now - before[part]) / len(results):.2f}" for part, now in running.cpu_seconds().items()}
    row = [running.name, workload, f"{rate:,.1f}", *(spent.get(part, "") for part in PARTS)]
    return row, shortcuts(running, workload, results)


async def main(options):
    print_hardware()
    *others, core = sorted(os.sched_getaffinity(0))
    if not others:
        sys.exit("This needs two cores: one for the proxy, and one for the load.")
    os.sched_setaffinity(0, others)
    rows, problems = [], []
    async with Client(options.model, options.key) as client:
        with instant_upstream() as direct:
            for contender in contenders(options, direct.url):
                with contender as running:
                    pin(running.process, core)
                    for workload in WORKLOADS:
                        row, found = await measure(client, running, workload, options)
                        rows.append(row)
                        problems += found
                    problems += running.problems()
    print_table(["", "workload", "requests a second", *(f"{part} CPU ms" for part in PARTS)], rows)
    return client, problems


if __name__ == "__main__":
    parser = flags(__doc__, seconds=(6.0, "how long each kind of request is sent"), clients=(16, "requests at once"))
    finish(*asyncio.run(main(with_contender_flags(parser).parse_args())))
