"""How long `--help` and `check` take, and how soon after its launch a new proxy answers on a relay route.

python -m benchmarks.startup [--runs 5]
"""

import asyncio
import time
from statistics import median

from benchmarks.client import Client
from benchmarks.report import finish, flags, print_hardware, print_table
from benchmarks.setups import instant_upstream, ours
from benchmarks.workloads import short
from tests.support.proxy import run_command


def time_command(name):
    start = time.perf_counter()
    run_command(name, check=True)
    return time.perf_counter() - start


async def time_first_answer(client, upstream):
    body, start = next(short(client)), time.perf_counter()
    with ours(upstream) as running:
        await client.send(running.url, body)
        return time.perf_counter() - start


def row(name, times, aim):
    return [name, f"{median(times):.2f}", f"{max(times):.2f}", f"under {aim}"]


async def main(options):
    print_hardware()
    runs = range(options.runs)
    rows = [row(name, [time_command(name) for _ in runs], 0.5) for name in ("--help", "check")]
    async with Client() as client:
        with instant_upstream() as direct:
            times = [await time_first_answer(client, direct.url) for _ in runs]
    print_table(["seconds", "median", "slowest", "aim"], [*rows, row("serve, to the first answer", times, 3)])
    return client


if __name__ == "__main__":
    finish(asyncio.run(main(flags(__doc__, runs=(5, "runs of each")).parse_args())))
