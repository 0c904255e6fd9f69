import resource
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from context_mode.engine.config import Config
from context_mode.engine.engine import Engine
from context_mode.engine.options import Options
from context_mode.errors import ContextModeError
from context_mode.formats.request import Request
from tests.support.app import App
from tests.support.cluster import KEYS
from tests.support.conversations import SYSTEM, exchange, small_talk, user
from tests.support.loopback import eventually
from tests.support.model import Delay, Raw, ScriptedModel, Stall, refusal
from tests.support.proxy import Proxy

RULE = "Never book anything before nine in the morning."
FACT = "The ferry to Skarvik leaves from pier 17."
QUESTION = user("Which pier does the Skarvik ferry leave from?")


def history(seed):
    return [SYSTEM, *exchange(RULE), *exchange(FACT), *small_talk(50, seed), QUESTION]


@pytest.fixture
def app(servers):
    return App(servers.replicas[0], servers.model)


def under_load(app, seeds, **options):
    """Every request must get a fitting prompt with its pin and its fact. Returns the fallbacks that they named."""
    with ThreadPoolExecutor(4) as pool:
        sent = list(pool.map(lambda seed: app.send(history(seed), key=KEYS["red"], **options), seeds))
    assert not app.model.faults
    assert all(turn.text == "Noted." and RULE in turn.prompt and FACT in turn.prompt for turn in sent)
    return set().union(*(turn.degraded for turn in sent))


@pytest.mark.parametrize(("harm", "heal"), [("kill", "start"), ("hang", "resume")])
def test_requests_outlive_redis_and_service_recovers_by_itself(app, servers, harm, heal):
    under_load(app, range(2))
    getattr(servers.redis, harm)()
    try:
        assert "store_unavailable" in under_load(app, range(8))
        assert app.proxy.http.get("/readyz").json()["store"] == "unavailable"
    finally:
        getattr(servers.redis, heal)()
    eventually(lambda: not under_load(app, [100]), seconds=30)
    assert 'fallbacks_total{name="store_unavailable"}' in app.proxy.http.get("/metrics").text


@pytest.mark.parametrize(("harm", "heal"), [("kill", "start"), ("hang", "resume")])
def test_requests_outlive_chroma(app, servers, harm, heal):
    app.send(history(0)[:2], key=KEYS["red"], session="known")
    getattr(servers.chroma, harm)()
    try:
        assert "vectors_unavailable" in under_load(app, range(8), session="known", policy="remote")
    finally:
        getattr(servers.chroma, heal)()
    eventually(servers.is_healthy, seconds=30)
    app.send(history(100)[:2], key=KEYS["red"], session="later")
    assert not under_load(app, [100], session="later", policy="remote")


def test_emptied_stores_fill_again(app, servers):
    under_load(app, range(4))
    servers.redis.empty()
    servers.chroma.empty()
    assert "store_unavailable" not in under_load(app, range(8))


def test_an_operators_pin_outlives_redis(app, servers):
    session = app.send(history(1), key=KEYS["red"]).header("session")
    assert app.proxy.admin.post(f"/sessions/{session}/pins", json={"text": "Sign as the front desk."}).is_success
    app.send(history(1), key=KEYS["red"])
    servers.redis.kill()
    try:
        assert (
            "Sign as the front desk."
            in app.send([*history(1)[:-1], *exchange(QUESTION["content"]), user("More.")], key=KEYS["red"]).prompt
        )
    finally:
        servers.redis.start()


@pytest.mark.parametrize("rubbish", [b"\xff\x00", b'{"length": 105, "cut": {"at": 9000}}'])
def test_a_damaged_record_is_named_and_replaced(app, servers, rubbish):
    servers.redis.empty()
    under_load(app, [1])
    for key in servers.redis.send("KEYS", "*compaction:*"):
        servers.redis.send("SET", key, rubbish)
    assert under_load(app, [1]) == {"record_damaged"}
    assert not under_load(app, [1])


@pytest.mark.parametrize(
    "answer",
    [refusal(500, "Down."), Stall(), Raw(200, {"data": [{"embedding": ["x"]}]})],
    ids=["down", "slow", "rubbish"],
)
def test_recall_goes_on_by_words_when_the_embedder_fails(app, servers, answer):
    working = servers.model.pages["/v1/embeddings"]
    app.send(history(0), key=KEYS["red"], policy="remote")
    servers.model.pages["/v1/embeddings"] = answer
    try:
        assert "embedder_failed" in under_load(app, range(1, 4), policy="remote")
    finally:
        servers.model.pages["/v1/embeddings"] = working
    eventually(lambda: not under_load(app, [0, 50], policy="remote"), seconds=30)


def test_replicas_that_race_pay_for_a_summary_once_and_send_the_same_bytes(app, servers):
    app.summarise = lambda call: Delay(0.2, f"Goal: reach Skarvik, draft {'abcdefgh'[len(app.side_calls) % 8]}")
    messages = [SYSTEM, *small_talk(33), QUESTION]
    with ThreadPoolExecutor(6) as pool:
        sent = list(pool.map(lambda n: app.send(messages, key=KEYS["red"], through=servers.replicas[n % 2]), range(6)))
    assert len({call.text for call in app.side_calls}) == len(app.side_calls) <= 2
    assert all(turn.messages == sent[0].messages and "reach Skarvik" in turn.prompt for turn in sent)


def test_requests_outlive_a_full_disk(tmp_path):
    with ScriptedModel() as model, Proxy(tmp_path, "--upstream", model.url, "--window", 4096) as proxy:
        app, process = App(proxy, model), psutil.Process(proxy.process.pid)
        under_load(app, [0])
        process.rlimit(resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
        assert "store_unavailable" in under_load(app, range(1, 7))
        process.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
        eventually(lambda: not under_load(app, [100]), seconds=30)


async def test_a_bug_in_the_rewrite_falls_back_to_the_untouched_request_where_that_fits(tmp_path):
    async def broken(*_):
        raise ZeroDivisionError

    async with Engine(Config(tmp_path, window=4096, calls_models=False)) as engine:
        engine._preparer.retriever._index = broken
        turn, prepared = await engine.build(Request({"model": "m", "messages": history(0)}), Options())
        assert (turn.fallbacks.names, RULE in prepared.head.text) == (("recall_failed",), True)

        engine._preparer.compactor.find_or_make = broken
        fitting = Request({"model": "m", "messages": [*small_talk(33), QUESTION]})
        turn, prepared = await engine.build(fitting, Options())
        assert (turn.fallbacks.names, prepared.body) == (("rewrite_failed",), fitting.body)
        with pytest.raises(ContextModeError, match="does not fit as it is"):
            await engine.build(Request({"model": "m", "messages": history(0)}), Options())
