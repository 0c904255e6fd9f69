"""Resident memory of the proxy and its embedded Chroma: idle, with many live sessions, and over a soak.

Live sessions take turns in rotation, so all are in use at once. The soak then adds sessions that come and go.
Lengths are skewed as real ones are: at the defaults, about one session in eight is long enough to be compacted.

python -m benchmarks.memory [--live 1000] [--sessions 10000] [--tokens 800]
"""

import asyncio
from itertools import pairwise

from benchmarks.client import Client, in_parallel
from benchmarks.generated import Conversation
from benchmarks.report import finish, flags, print_hardware, print_table
from benchmarks.setups import instant_upstream, ours

CLIENTS, LIVE_TURNS, SAMPLES = 4, 3, 9
# Flat means that the last third of the soak adds less than this share.
FLAT = 0.05


class Soak:
    def __init__(self, client, running, tokens):
        self.client, self.running, self.tokens = client, running, tokens
        self.rewritten = set()
        self.rows, self.totals = [], []

    def session(self, number):
        talk = Conversation.of_any_kind(f"soak {number}")
        return talk.grow(self.tokens * min(20, talk.random.lognormvariate(0, 1)))

    async def turn(self, talk):
        result = await self.client.send(self.running.url, self.client.body(**talk.ask_about_the_past().fields()))
        if result.header("route") != "full":
            self.rewritten.add(result.header("session"))

    async def visit(self, number):
        await self.turn(self.session(number))

    async def sample(self, name, aim=""):
        await self.running.wait_for_all()
        sizes = self.running.megabytes()
        self.totals.append(sum(sizes.values()))
        self.rows.append([name, len(self.rewritten), sizes["proxy"], sizes["Chroma"], self.totals[-1], aim])

    async def run(self, live, sessions):
        await self.visit("first")
        await self.sample("idle", "under 600")
        await in_parallel(self.turn, [self.session(number) for number in range(live)] * LIVE_TURNS, CLIENTS)
        await self.sample(f"{live:,} live sessions", "under 1,024")
        marks = [live + (sessions - live) * step // SAMPLES for step in range(SAMPLES + 1)]
        for start, stop in pairwise(marks if sessions > live else []):
            await in_parallel(self.visit, range(start, stop), CLIENTS)
            await self.sample(f"after {stop:,} sessions")


async def main(options):
    print_hardware()
    async with Client() as client:
        with instant_upstream() as direct, ours(direct.url, window=options.window) as running:
            soak = Soak(client, running, options.tokens)
            await soak.run(options.live, options.sessions)
            problems = running.problems()
    print_table(["", "sessions compacted", "proxy MB", "Chroma MB", "total MB", "aim"], soak.rows)
    if options.sessions > options.live:
        growth = soak.totals[-1] / soak.totals[-1 - SAMPLES // 3] - 1
        print(f"The last third of the soak changed the total by {growth:+.1%}: {'' if growth < FLAT else 'not '}flat.")
    return client, problems


if __name__ == "__main__":
    parser = flags(
        __doc__,
        live=(1000, "sessions in use at once"),
        sessions=(10_000, "sessions in all"),
        tokens=(800, "the median length of a history"),
        window=(4096, "the model's window"),
    )
    finish(*asyncio.run(main(parser.parse_args())))
