"""The median time that a proxy adds to one request at a time, over asking the model directly, in each format.

python -m benchmarks.latency [--requests 100] [--formats chat messages] [--setups sqlite redis] [--peer 'NAME=COMMAND']
"""

import asyncio
from contextlib import ExitStack
from statistics import median

from benchmarks.client import Client
from benchmarks.formats import CHAT, FORMATS
from benchmarks.report import finish, flags, print_hardware, print_table
from benchmarks.setups import contenders, instant_upstream, with_contender_flags
from benchmarks.workloads import WORKLOADS, shortcuts, warmed


async def measure(lanes, direct, workload, requests):
    """The added seconds of each lane, and the problems. A lane is a format's client and its proxy.

    The lanes take turns, and each body goes both ways, so that a drift in the machine's speed touches all alike.
    """
    bodies = [await warmed(client, running, workload) for client, running in lanes]
    results = [([], []) for _ in lanes]
    for _ in range(requests):
        for (client, running), waiting, (proxied, unaided) in zip(lanes, bodies, results, strict=True):
            body = next(waiting)
            proxied.append(await client.send(running.url, body))
            unaided.append(await client.send(direct.url, body))
    added, problems = [], []
    for (client, running), (proxied, unaided) in zip(lanes, results, strict=True):
        added.append(median(result.seconds for result in proxied) - median(result.seconds for result in unaided))
        problems += [f"{client.format.name}, {problem}" for problem in shortcuts(running, workload, proxied)]
    return added, problems


async def compare(client, copies, direct, options):
    """One row a format. Each has a copy of the proxy, since one would remember the same text from another format."""
    with ExitStack() as stack:
        lanes = [
            (client.speaking(FORMATS[name]), stack.enter_context(copy))
            for name, copy in zip(options.formats, copies, strict=True)
        ]
        measured = [await measure(lanes, direct, workload, options.requests) for workload in WORKLOADS]
        problems = [problem for _, found in measured for problem in found]
        for _, running in lanes:
            await running.wait_for_all()
            problems += running.problems()
    columns = [dict(zip(options.formats, added, strict=True)) for added, _ in measured]
    return [[running.name, name, *(cell(name, added) for added in columns)] for name in options.formats], problems


def cell(format_name, added):
    milliseconds = f"{1000 * added[format_name]:.1f}"
    if format_name == CHAT.name or CHAT.name not in added:
        return milliseconds
    return f"{milliseconds} ({added[format_name] / added[CHAT.name]:.2f}×)"


async def main(options):
    print_hardware()
    rows, problems = [], []
    async with Client(options.model, options.key) as client:
        with instant_upstream() as direct:
            for copies in zip(*(contenders(options, direct.url) for _ in options.formats), strict=True):
                new_rows, new_problems = await compare(client, copies, direct, options)
                rows += new_rows
                problems += new_problems
    print_table(["added ms, median (× chat's)", "format", *WORKLOADS], rows)
    return client, problems


if __name__ == "__main__":
    parser = with_contender_flags(flags(__doc__, requests=(100, "requests of each kind")))
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=list(FORMATS), help="to compare (all)")
    finish(*asyncio.run(main(parser.parse_args())))
