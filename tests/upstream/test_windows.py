"""Tests how each kind of server is asked for its window."""

import asyncio
from dataclasses import replace

import pytest

from context_mode.context.limits import Limits
from context_mode.upstream import windows
from context_mode.upstream.caller import Caller
from context_mode.upstream.relay import Relay
from context_mode.upstream.routes import Route
from context_mode.upstream.traits import Catalog
from context_mode.upstream.windows import FRESH_SECONDS, WindowFinder
from tests.support.loopback import Loopback, Raw, Stall, eventually

CATALOG = Catalog.read()


class Bench:
    def __init__(self, server, relay):
        self.server, self.now = server, 0.0
        self.route = Route("m", "m", base_url=f"{server.url}/v1", takes_caller_key=True)
        self.windows = WindowFinder(relay, CATALOG, lambda: self.now)

    def lists(self, *models):
        self.server.pages["/v1/models"] = {"data": list(models)}

    async def limits(self, key=None, **changes):
        return await self.windows.limits(replace(self.route, **changes), Caller(key))


@pytest.fixture
async def bench():
    relay = Relay(10, 10)
    with Loopback() as server:
        bench = Bench(server, relay)
        yield bench
        await bench.windows.aclose()
    await relay.session.close()


@pytest.fixture
def ollama(bench):
    bench.lists({"id": "m:latest", "owned_by": "library"})
    bench.server.pages["/api/ps"] = {"models": [{"name": "other:latest", "context_length": 99}]}
    bench.server.pages["/api/show"] = {"model_info": {"llama.context_length": 131072}}
    return bench.server.pages


async def test_the_routes_own_window_needs_no_call(bench):
    assert await bench.limits(window=900) == Limits(900)
    assert not bench.server.requests


async def test_vllm_is_asked_once_for_many_requests(bench):
    bench.lists({"id": "other", "max_model_len": 1}, {"id": "m", "max_model_len": 8192})
    assert set(await asyncio.gather(*(bench.limits() for _ in range(20)))) == {Limits(8192)}
    await bench.limits()
    assert len(bench.server.requests) == 1


async def test_llama_cpp_tells_its_running_window_under_any_name(bench):
    bench.lists({"id": "x.gguf", "owned_by": "llamacpp", "meta": {"n_ctx": 2048, "n_ctx_train": 8192}})
    assert await bench.limits(model="gpt-4o") == Limits(2048)
    bench.lists({"id": "x.gguf", "owned_by": "llamacpp", "meta": {"n_ctx_train": 8192}})
    bench.server.pages["/props"] = {"default_generation_settings": {"n_ctx": 1024}}
    assert await bench.limits() == Limits(1024)


async def test_ollama_is_made_to_load_the_model_and_then_asked(bench, ollama):
    def load(call):
        ollama["/api/ps"] = {"models": [{"name": f"{call.body['model']}:latest", "context_length": 4096}]}
        return {"done": True}

    ollama["/api/generate"] = load
    assert await bench.limits() == Limits(4096)


async def test_ollamas_ceiling_is_never_taken_for_its_window(bench, ollama):
    assert (await bench.limits()).window == 2048
    ollama["/api/show"] |= {"parameters": "stop  x\nnum_ctx    16384"}
    bench.now += 10
    assert (await bench.limits()).window == 16384


async def test_an_old_answer_serves_until_the_new_one_is_in(bench):
    bench.lists({"id": "m", "max_model_len": 8192})
    await bench.limits()
    bench.lists({"id": "m", "max_model_len": 4096})
    bench.now += FRESH_SECONDS
    assert (await bench.limits()).window == 8192
    loop = asyncio.get_running_loop()
    await asyncio.to_thread(
        eventually, lambda: asyncio.run_coroutine_threadsafe(bench.limits(), loop).result().window == 4096
    )


async def test_a_caller_who_is_refused_does_not_hide_the_window_from_others(bench):
    listed = {"data": [{"id": "m", "max_model_len": 8192}]}
    bench.server.pages["/v1/models"] = lambda call: listed if "good" in call.headers["authorization"] else Raw(401)
    assert await bench.limits("bad") == Limits()
    assert (await bench.limits("good")).window == 8192


@pytest.mark.parametrize("page", [Stall(), Raw(200, "<html>"), {"data": [1, {"id": "m", "max_model_len": "x"}]}])
async def test_a_server_that_does_not_say_leaves_it_to_the_table_or_unknown(bench, page, monkeypatch):
    monkeypatch.setattr(windows, "ASK_SECONDS", 0.05)
    bench.server.pages["/v1/models"] = page
    assert await bench.limits() == Limits()
    assert await bench.limits(model="gpt-4o") == Limits(128_000)


@pytest.mark.parametrize(
    ("provider", "model", "includes_output"),
    [("openai", "gpt-5", False), ("gemini", "gemini-3.5-flash", False), ("anthropic", "claude-opus-latest", True)],
)
async def test_the_table_knows_whose_window_also_holds_the_answer(bench, provider, model, includes_output):
    limits = await bench.limits(provider=provider, model=model, base_url=None, relay=False)
    assert (limits.window > 100_000, limits.includes_output) == (True, includes_output)


async def test_the_window_that_another_client_gave_ollama_is_not_taken_for_ours(bench, ollama):
    def reload_at_the_default(call):
        ollama["/api/ps"] = {"models": [{"name": "m:latest", "context_length": 4096}]}
        return {"done": True}

    ollama["/api/ps"] = {"models": [{"name": "m:latest", "context_length": 65_536}]}
    ollama["/api/generate"] = reload_at_the_default
    assert (await bench.limits()).window == 4096


@pytest.mark.parametrize(
    ("loaded", "tokens"), [([{"id": "m", "config": {"context_length": 12_000}}], 12_000), ([], 4096)]
)
async def test_lm_studio_tells_the_window_that_the_model_is_loaded_with(bench, loaded, tokens):
    bench.lists({"id": "m", "owned_by": "organization_owner"})
    bench.server.pages["/api/ps"] = {"error": "Unexpected endpoint or method."}
    models = [{"key": "m", "max_context_length": 131_072, "loaded_instances": loaded}]
    bench.server.pages["/api/v1/models"] = {"models": models}
    assert (await bench.limits()).window == tokens


@pytest.mark.parametrize(
    ("provider", "model", "listed_as"),
    [
        ("openai", "qwen-plus", "dashscope/qwen-plus"),
        ("zai", "glm-4.7", "zai/glm-4.7"),
        ("bedrock", "converse/zai.glm-4.7", "zai.glm-4.7"),
    ],
)
async def test_a_model_that_the_table_lists_under_a_provider_s_name_has_a_window(bench, provider, model, listed_as):
    limits = await bench.limits(provider=provider, model=model, base_url=None)
    assert limits.window == CATALOG.entries[listed_as]["max_input_tokens"]
