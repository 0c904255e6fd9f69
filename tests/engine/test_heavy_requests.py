"""A heavy request costs others little. Work is judged by counts: of pauses, of what is derived, and of calls."""

import asyncio
import json
import sys
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from contextvars import copy_context

import pytest

from context_mode import jobs
from context_mode.context.compaction import modes
from context_mode.engine.config import Config
from context_mode.engine.engine import Engine
from context_mode.engine.options import Options
from context_mode.formats import FORMATS, message
from context_mode.formats.request import Request
from context_mode.text.pauses import on_pause, pause
from tests.support.anthropic import ScriptedAnthropic
from tests.support.any_format import WRITERS
from tests.support.app import write_policies
from tests.support.conversations import exchange, small_talk, tool_round, user
from tests.support.model import ScriptedModel
from tests.support.responses import ScriptedResponses

WINDOW = 4096
SPEAKERS = {"chat": ScriptedModel, "messages": ScriptedAnthropic, "responses": ScriptedResponses}
POLICY = {"memory": {"across_conversations": True}, "summary": {"writer": "extractive"}}
ANN = Options(person="ann")
# A step that walks one of these histories on the event loop comes to far more.
FEW_PAUSES = 100


def chat(turns):
    """Returns a chat in which no two messages are alike."""
    history = [each | {"content": f"{each['content']} That is point {n}."} for n, each in enumerate(small_talk(turns))]
    return [*history, user("What did you say earlier about owls?")]


def tool_output():
    log = "\n".join(f"worker{n % 7} took {n} ms over REF-{n:06}" for n in range(600))
    return [user("Which worker is slow?"), *tool_round(log), *tool_round(log.upper())]


def paste():
    text = " ".join(f"Shelf {n} holds the ledgers of that year." for n in range(600))
    return [*exchange("Hello."), user(f"{text} What is on shelf 417?")]


def changed_rules(count):
    names = [f"{chr(65 + n % 26)}ar{chr(97 + n // 26)}ton" for n in range(count)]
    rules = [f"Always price the ferry to {name} at {n + 10} euros." for n, name in enumerate(names)]
    changes = [f"Actually, from now on price {name} at {n + 900} euros instead." for n, name in enumerate(names)]
    return [*(each for text in [*rules, *changes] for each in exchange(text)), user("What does the ferry cost?")]


def request_of(history, format_name="chat"):
    entries = WRITERS[format_name](history)
    fields = {"input": entries} if format_name == "responses" else {"messages": entries, "max_tokens": 100}
    raw = json.dumps({"model": "m", **fields}).encode()
    return Request.read(json.loads(raw), raw, FORMATS[format_name])


@asynccontextmanager
async def running(folder, format_name="chat", **settings):
    with SPEAKERS[format_name](None) as model:
        model.key = None
        policies = write_policies(folder / "policies", default=POLICY)
        config = Config(folder, model.url, window=WINDOW, policies=policies, caches_vectors=False, **settings)
        async with Engine(config) as engine:
            yield engine


async def settled(engine):
    await engine.resources.recordings.wait_for_all(60)
    await engine.resources.model_jobs.wait_for_all(60)


async def answered(engine, request, options=ANN):
    completion = await engine.complete(request, options)
    await completion.reply.aclose()
    await settled(engine)
    assert completion.reply.status == 200, completion.reply.body
    return completion


@pytest.fixture
def work(monkeypatch):
    """Counts the things that are derived from messages, and the compactions that are made."""
    counts, compact = Counter(), modes.compact

    def deriving():
        pause()
        counts["derived"] += 1

    def compacting(*arguments):
        counts["compactions"] += 1
        return compact(*arguments)

    monkeypatch.setattr(message, "pause", deriving)
    monkeypatch.setattr(modes, "compact", compacting)
    return counts


@pytest.mark.parametrize("format_name", FORMATS)
async def test_twelve_identical_requests_share_the_work_of_one(tmp_path, work, format_name):
    async with running(tmp_path / "one", format_name) as engine:
        await answered(engine, request_of(chat(60), format_name))
    alone = work.copy()
    work.clear()
    async with running(tmp_path / "twelve", format_name) as engine:
        twelve = await asyncio.gather(*(answered(engine, request_of(chat(60), format_name)) for _ in range(12)))
    assert len({json.dumps(each.prepared.body) for each in twelve}) == 1
    assert work["compactions"] == alone["compactions"] == 1
    assert work["derived"] < 1.5 * alone["derived"]


@pytest.mark.parametrize("format_name", FORMATS)
async def test_the_work_of_clients_that_left_stops_and_another_is_answered(tmp_path, monkeypatch, work, format_name):
    turns, threads = 1000, ThreadPoolExecutor(8)
    monkeypatch.setattr(jobs, "_threads", threads)
    async with running(tmp_path, format_name) as engine:
        request = request_of(chat(turns), format_name)
        heavy = [asyncio.create_task(engine.complete(request, Options(person=str(n)))) for n in range(6)]
        while not work["derived"]:  # noqa: ASYNC110
            await asyncio.sleep(0)
        for task in heavy:
            task.cancel()
        ordinary = await answered(engine, request_of(chat(40), format_name))
        await asyncio.to_thread(threads.shutdown)
    assert ordinary.prepared.compacted
    assert work["compactions"] == 1
    # To compact one of them, more than ten things are derived from each turn.
    assert work["derived"] < 5 * turns


@pytest.mark.parametrize(
    ("history", "format_name", "shadow"),
    [
        *((tool_output(), name, False) for name in FORMATS),
        (chat(150), "chat", False),
        (chat(150), "messages", True),
        (paste(), "responses", False),
        (changed_rules(100), "chat", False),
    ],
    ids=[*(f"tool output, {name}" for name in FORMATS), "chat", "shadow", "paste", "rules"],
)
async def test_no_history_is_walked_on_the_event_loop_when_new_or_after_a_restart(
    tmp_path, history, format_name, shadow
):
    places = Counter()

    def note():
        """Counts a pause on the event loop. Work that may leave the loop has an action of its own."""
        frames = (frame.f_code for frame, _ in traceback.walk_stack(None))
        # The scripted model counts tokens too, outside the engine.
        places.update([code.co_qualname for code in frames if "context_mode/engine" in code.co_filename][:1])

    async def lived():
        later = [*history, {"role": "assistant", "content": "Noted."}, user("And what of the worker on shelf 9?")]
        for histories in ([history], [history, later]):
            async with running(tmp_path, format_name, shadow=shadow) as engine:
                for each in histories:
                    completion = await answered(engine, request_of(each, format_name))
                    assert shadow or completion.prepared.prompt.changed

    context = copy_context()
    context.run(on_pause.set, note)
    await asyncio.create_task(lived(), context=context)
    assert max(places.values(), default=0) < FEW_PAUSES, places


async def test_rules_and_their_changes_cost_in_line_with_their_number_and_a_warm_turn_far_less(tmp_path, monkeypatch):
    calls, run = Counter(), jobs._with_pauses

    def count(_frame, event, _argument):
        calls[event] += 1

    def counted(action, work):
        sys.setprofile(count)
        try:
            return run(action, work)
        finally:
            sys.setprofile(None)

    async def calls_for(engine, history):
        calls.clear()
        await answered(engine, request_of(history), Options())
        return calls.total()

    async def cold_and_warm(rules):
        async with running(tmp_path / str(rules)) as engine:
            history, totals = changed_rules(rules), []
            for place in ("Aaraton", "Baraton", "Caraton"):
                totals.append(await calls_for(engine, history))
                history = [*history, {"role": "assistant", "content": "Noted."}, user(f"What does {place} cost?")]
            return totals[0], totals[-1]

    # Tables are loaded on first use.
    await cold_and_warm(5)
    monkeypatch.setattr(jobs, "_with_pauses", counted)
    # Work that is begun again in a thread would be counted twice.
    monkeypatch.setattr(jobs, "INLINE_SECONDS", 600)
    (cold, warm), (longer_cold, longer_warm) = await cold_and_warm(100), await cold_and_warm(300)
    assert longer_cold < 3.6 * cold
    assert longer_warm < 2 * warm
    assert longer_warm < longer_cold / 20
