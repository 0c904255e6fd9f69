"""The median time that a proxy adds to one request at a time, over asking the model directly.

python -m benchmarks.latency [--requests 100] [--setups sqlite redis] [--peer 'NAME=COMMAND']
"""

import asyncio
from itertools import islice
from statistics import median

from benchmarks.client import Client
from benchmarks.report import finish, flags, print_hardware, print_table
from benchmarks.setups import contenders, instant_upstream, with_contender_flags
from benchmarks.workloads import WORKLOADS, shortcuts, warmed


async def measure(client, running, direct, workload, requests):
    """Each body goes both ways in turn, so that a drift in the machine's speed touches both."""
    proxied, unaided = [], []
    for body in islice(await warmed(client, running, workload), requests):
        proxied.append(await client.send(running.url, body))
        unaided.append(await client.send(direct.url, body))
    added = median(result.seconds for result in proxied) - median(result.seconds for result in unaided)
    return f"{1000 * added:.1f}", shortcuts(running, workload, proxied)


async def main(options):
    print_hardware()
    rows, problems = [], []
    async with Client(options.model, options.key) as client:
        with instant_upstream() as direct:
            for contender in contenders(options, direct.url):
                with contender as running:
                    measured = [await measure(client, running, direct, name, options.requests) for name in WORKLOADS]
                    await running.settle()
                    rows.append([running.name, *(added for added, _ in measured)])
                    problems += [problem for _, found in measured for problem in found] + running.problems()
    print_table(["added ms, median", *WORKLOADS], rows)
    return client, problems


if __name__ == "__main__":
    parser = with_contender_flags(flags(__doc__, requests=(100, "requests of each kind")))
    finish(*asyncio.run(main(parser.parse_args())))
