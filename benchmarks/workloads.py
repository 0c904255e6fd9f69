"""The three kinds of request that latency and throughput are measured with. No body is sent twice."""

import itertools
import json

from benchmarks.generated import Conversation
from benchmarks.upstream import story
from context_mode.context.recall.index import RECENT_MESSAGES
from tests.support.conversations import assistant, user

LONG = "100k-token history"
# The questions are drawn at random, so the search finds nothing for a few.
SHARE_WITH_NO_MATCH = 0.1


def short(client):
    for seed in itertools.count():
        yield client.body(**Conversation.of_any_kind(f"short {seed}").step().fields())


def long(client):
    """One history, then a new question after it each time. It is encoded once, to spare the client."""
    talk = Conversation("long").grow(100_000).ask_about_the_past()
    yield client.body(**talk.fields())
    placeholder = user("To be replaced.")
    history = [*talk.messages, assistant(talk.say("prose", 3))]
    before, after = client.body(messages=[*history, placeholder]).split(json.dumps(placeholder).encode())
    latest = str(history[-RECENT_MESSAGES:]).lower()
    while True:
        question = talk.ask_about_the_past().messages[-1]
        # One about a thing in the latest turns would get no recall.
        if question["content"].split()[-3] not in latest:
            yield before + json.dumps(question).encode() + after


def stream(client, words=500, pause_ms=0):
    talk = Conversation(f"stream {words} {pause_ms}")
    while True:
        yield client.body(messages=[user(f"{talk.say('fact', 2)} {story(words, pause_ms)}")], stream=True)


WORKLOADS = {"short request": short, LONG: long, "500-chunk stream": stream}


async def warmed(client, running, workload):
    """The workload's bodies, once what is loaded or worked out only once is out of the way."""
    bodies = WORKLOADS[workload](client)
    for _ in range(5):
        await client.send(running.url, next(bodies))
    await running.wait_for_all()
    return bodies


def shortcuts(running, workload, results):
    """Our figure counts only for the whole work: no fallback, and for the long history a rewrite with recall."""
    if not running.proxy:
        return []
    route, share = ("retrieval", SHARE_WITH_NO_MATCH) if workload == LONG else ("full", 0)
    faults = {
        "took a fallback": (sum(bool(result.fallbacks) for result in results), 0),
        f"took another route than {route}": (sum(result.header("route") != route for result in results), share),
    }
    return [
        f"{running.name}, {workload}: {count} of {len(results)} {fault}"
        for fault, (count, allowed) in faults.items()
        if count > allowed * len(results)
    ]
