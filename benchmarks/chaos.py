"""Two replicas under mixed load, while Redis, Chroma and the summariser are killed and hung in turn.

No request may fail, overflow the window, lose the user's rule or hold another tenant's text. Each fault must be
felt, and must be over once it is mended, with no restart of a replica. The load never pauses. Each format has
its own run, with memory across conversations on.

python -m benchmarks.chaos [--requests 5000] [--clients 12] [--formats chat messages responses]
"""

import asyncio
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import yaml

from benchmarks.client import Client
from benchmarks.formats import FORMATS
from benchmarks.report import finish, flags, listed, percentile, print_hardware, print_table
from benchmarks.setups import bugs_of
from benchmarks.tenants import TENANTS, Load, audit, key_of, reply_to
from tests.support.anthropic import ScriptedAnthropic
from tests.support.app import is_side_call, write_policies
from tests.support.cluster import Cluster
from tests.support.model import Reset, ScriptedModel, Stall
from tests.support.proxy import Proxy
from tests.support.responses import ScriptedResponses
from tests.support.servers import ChromaServer, RedisServer

WINDOW = 4096
SUMMARY_DEADLINE = "2s"
RECOVERY_SECONDS = 30
POLICY = {"summary": {"deadline": SUMMARY_DEADLINE}, "memory": {"across_conversations": True}}
SPEAKERS = {"chat": ScriptedModel, "messages": ScriptedAnthropic, "responses": ScriptedResponses}


@dataclass(frozen=True)
class Phase:
    name: str
    fallback: str | None = None
    """What a request must name while the fault lasts."""
    harm: Callable[[], None] = lambda: None
    mend: Callable[[], None] = lambda: None


def phases(servers):
    def summariser_does(fault):
        servers.model.script = lambda call: fault if fault and is_side_call(call) else reply_to(call)

    redis, chroma, mend = servers.redis, servers.chroma, partial(summariser_does, None)
    return [
        Phase("healthy"),
        Phase("Redis killed", "store_unavailable", redis.kill, redis.start),
        Phase("Redis hung", "store_unavailable", redis.hang, redis.resume),
        Phase("Chroma killed", "vectors_unavailable", chroma.kill, chroma.start),
        Phase("Chroma hung", "vectors_unavailable", chroma.hang, chroma.resume),
        Phase("summariser killed", "summary_failed", partial(summariser_does, Reset()), mend),
        Phase("summariser hung", "summary_late", partial(summariser_does, Stall()), mend),
        Phase("healthy again"),
    ]


@contextmanager
def two_replicas(speaker):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        keys = [{"key": key_of(tenant), "tenant": tenant} for tenant in TENANTS]
        (folder / "keys.yaml").write_text(yaml.safe_dump({"keys": keys}))
        policies = write_policies(folder / "policies", default=POLICY)
        model = stack.enter_context(speaker(WINDOW, script=reply_to))
        model.key = None
        redis, chroma = stack.enter_context(RedisServer()), stack.enter_context(ChromaServer())
        given = ["--upstream", model.url, "--window", WINDOW, "--keys", folder / "keys.yaml", "--policies", policies]
        given += ["--redis-url", redis.url, "--chroma-url", chroma.url]
        replicas = [stack.enter_context(Proxy(folder / name, *given)) for name in "ab"]
        yield Cluster(model, model, redis, chroma, replicas)


async def seconds_to_recover(phase, load, servers):
    """Until both replicas report healthy stores, and a new conversation no longer feels the fault. None if never."""
    start = time.monotonic()
    while time.monotonic() - start < RECOVERY_SECONDS:
        if await asyncio.to_thread(servers.is_healthy) and phase.fallback not in await load.probe():
            return time.monotonic() - start
        await asyncio.sleep(0.1)
    return None


async def live_through(phase, load, servers, requests):
    await asyncio.to_thread(phase.harm)
    first = len(load.results)
    # Only a new conversation shows that it is this fault that is felt, and not a trace of the last.
    felt = await load.probe()
    while len(load.results) < first + requests:  # noqa: ASYNC110
        await asyncio.sleep(0.05)
    await asyncio.to_thread(phase.mend)
    recovery = await seconds_to_recover(phase, load, servers)

    results = load.results[first:]
    delays = [f"{percentile([result.seconds for result in results], share):.2f}" for share in (0.5, 0.99)]
    fallbacks = Counter(name for result in results for name in result.fallbacks)
    recovered = "never" if recovery is None else f"{recovery:.1f}" if phase.fallback else ""
    failed = sum(bool(result.failure) for result in results)
    problems = [f"{phase.name}: the fault was never felt"] if phase.fallback and phase.fallback not in felt else []
    problems += [f"{phase.name}: no recovery in {RECOVERY_SECONDS} s"] if recovery is None else []
    return [phase.name, len(results), failed, *delays, recovered, listed(fallbacks)], problems


async def under_load(load, servers, options):
    await load.add_documents()
    stop, planned = asyncio.Event(), phases(servers)
    async with asyncio.TaskGroup() as group:
        for _ in range(options.clients):
            group.create_task(load.run(stop))
        lived = [await live_through(phase, load, servers, options.requests / len(planned)) for phase in planned]
        stop.set()
    columns = [load.client.format.name, "requests", "failed", "p50 s", "p99 s", "recovery s", "fallbacks"]
    print_table(columns, [row for row, _ in lived])
    return [problem for _, problems in lived for problem in problems]


async def problems_of(client, options):
    with two_replicas(SPEAKERS[client.format.name]) as servers:
        load = Load(client, servers.replicas)
        problems = await under_load(load, servers, options)
        problems += [bug for replica in servers.replicas for bug in bugs_of(replica)]
    faults, carried = audit(servers.model.calls, load.expected)
    print(f"Of {len(servers.model.calls):,} prompts that reached the model: {listed(faults)}")
    print(f"A tenant's own word reached its prompts by: {listed(carried)}")
    problems += [f"{name}: {count:,}" for name, count in faults.items() if count]
    problems += [f"no {carrier} reached a prompt, so none could leak" for carrier in carried if not carried[carrier]]
    return problems


async def main(options):
    print_hardware()
    problems = []
    async with Client() as client:
        for name in options.formats:
            problems += [f"{name}, {problem}" for problem in await problems_of(client.speaking(FORMATS[name]), options)]
    return client, problems


if __name__ == "__main__":
    parser = flags(__doc__, requests=(5000, "the fewest requests a format"), clients=(12, "conversations at once"))
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=list(FORMATS), help="to run (all)")
    finish(*asyncio.run(main(parser.parse_args())))
