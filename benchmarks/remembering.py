"""What memory adds to a request, for one person with a long past: warm, on a replica that has never seen them, and
with many other people in the store.

Each figure is the time of a question under the policy `memory`, less the median under `default`.
Every question opens a new conversation, so the one before it has to join the index first.

python -m benchmarks.remembering [--tokens 1000000] [--people 10000] [--setup redis]
"""

import asyncio
import statistics
import time

import psutil

from benchmarks.client import Client, in_parallel
from benchmarks.generated import Conversation
from benchmarks.report import finish, flags, percentile, print_hardware, print_table
from benchmarks.setups import instant_upstream, ours
from tests.support.conversations import user

PERSON = "regular"
CONVERSATION_TOKENS = 2000
OTHERS_TOKENS = 400
QUESTIONS = 40
RESTARTS = 3
START = 1_700_000_000


class Bench:
    def __init__(self, client, running):
        self.client, self.running = client, running
        self.asker = Conversation("questions")
        self.unanswered = 0

    async def remember(self, person, number, tokens):
        """Through the route that `memory import` uses."""
        said = Conversation(f"{person} {number}").grow(tokens).messages[1:]
        messages = [{"role": each["role"], "text": each["content"], "time": START + 3600 * number} for each in said]
        body = {"id": str(number), "product": "generated", "messages": messages}
        response = await asyncio.to_thread(self.running.proxy.admin.post, f"/users/{person}/memories", json=body)
        response.raise_for_status()

    async def fill(self, tokens):
        for number in range(tokens // CONVERSATION_TOKENS):
            await self.remember(PERSON, number, CONVERSATION_TOKENS)
        return self.running.proxy.admin.get(f"/users/{PERSON}/memories").json()

    async def ask(self, person=PERSON, policy="memory"):
        body = self.client.body(messages=[user(self.asker.ask_about_the_past().messages[-1]["content"])])
        result = await self.client.send(self.running.url, body, user=person, policy=policy)
        self.unanswered += (person, policy) == (PERSON, "memory") and result.header("route") != "retrieval"
        # A person reads the answer before they ask again.
        await asyncio.sleep(0.05)
        return 1000 * result.seconds

    async def cold(self):
        """The replica has served somebody else, so its own start is not counted."""
        self.running.proxy.kill()
        self.running.proxy.start()
        self.running.process = psutil.Process(self.running.proxy.process.pid)
        # The client has to notice that its connections are dead.
        await self.running.wait_for_all()
        await self.ask("somebody")
        await self.ask("somebody")
        await self.running.wait_for_all()
        return await self.ask()

    async def measure(self, name):
        cold = [await self.cold() for _ in range(RESTARTS)]
        without = statistics.median([await self.ask(policy="default") for _ in range(QUESTIONS)])
        warm = [await self.ask() - without for _ in range(QUESTIONS)]
        figures = (statistics.median(warm), percentile(warm, 0.95), statistics.median(cold) - without)
        return [name, *(f"{figure:.0f}" for figure in figures)]


async def main(options):
    print_hardware()
    async with Client() as client:
        with instant_upstream() as direct, ours(direct.url, options.setup) as running:
            bench = Bench(client, running)
            start = time.perf_counter()
            held = await bench.fill(options.tokens)
            took = time.perf_counter() - start
            print(f"Imported {held['tokens']:,} tokens in {held['conversations']:,} conversations: {took:.0f} s.")
            rows = [await bench.measure("alone")]
            if options.people:
                await in_parallel(lambda n: bench.remember(f"other-{n}", 0, OTHERS_TOKENS), range(options.people), 2)
                rows.append(await bench.measure(f"with {options.people:,} other people"))
            problems = running.problems() + [f"{bench.unanswered} questions got no memories"] * bool(bench.unanswered)
    print_table(["ms added", "warm, median", "warm, p95", "cold, median"], rows)
    return client, problems


if __name__ == "__main__":
    parser = flags(
        __doc__,
        tokens=(1_000_000, "in the person's past conversations"),
        people=(10_000, "other people, each with one short conversation"),
        setup=("sqlite", "or redis"),
    )
    finish(*asyncio.run(main(parser.parse_args())))
