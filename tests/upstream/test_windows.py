import asyncio
from dataclasses import replace

import pytest

from context_mode.upstream import discovery
from context_mode.upstream.gateway import Caller, Window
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

    async def window(self, key=None, **changes):
        return await self.windows.of(replace(self.route, **changes), Caller(key))


@pytest.fixture
async def bench():
    relay = Relay(10, 10)
    with Loopback() as server:
        bench = Bench(server, relay)
        yield bench
        await bench.windows.aclose()
    await relay.aclose()


@pytest.fixture
def ollama(bench):
    bench.lists({"id": "m:latest", "owned_by": "library"})
    bench.server.pages["/api/ps"] = {"models": [{"name": "other:latest", "context_length": 99}]}
    bench.server.pages["/api/show"] = {"model_info": {"llama.context_length": 131072}}
    return bench.server.pages


async def test_the_routes_own_window_needs_no_call(bench):
    assert await bench.window(window=900) == Window(900, True, "route")
    assert not bench.server.requests


async def test_vllm_is_asked_once_for_many_requests(bench):
    bench.lists({"id": "other", "max_model_len": 1}, {"id": "m", "max_model_len": 8192})
    assert set(await asyncio.gather(*(bench.window() for _ in range(20)))) == {Window(8192, True, "vllm")}
    await bench.window()
    assert len(bench.server.requests) == 1


async def test_llama_cpp_tells_its_running_window_under_any_name(bench):
    bench.lists({"id": "x.gguf", "owned_by": "llamacpp", "meta": {"n_ctx": 2048, "n_ctx_train": 8192}})
    assert await bench.window(model="gpt-4o") == Window(2048, True, "llama.cpp")
    bench.lists({"id": "x.gguf", "owned_by": "llamacpp", "meta": {"n_ctx_train": 8192}})
    bench.server.pages["/props"] = {"default_generation_settings": {"n_ctx": 1024}}
    assert await bench.window() == Window(1024, True, "llama.cpp")


async def test_ollama_is_made_to_load_the_model_and_then_asked(bench, ollama):
    def load(call):
        ollama["/api/ps"] = {"models": [{"name": f"{call.body['model']}:latest", "context_length": 4096}]}
        return {"done": True}

    ollama["/api/generate"] = load
    assert await bench.window() == Window(4096, True, "ollama")


async def test_ollamas_ceiling_is_never_taken_for_its_window(bench, ollama):
    assert (await bench.window()).tokens == 2048
    ollama["/api/show"] |= {"parameters": "stop  x\nnum_ctx    16384"}
    bench.now += 10
    assert (await bench.window()).tokens == 16384


async def test_an_old_answer_serves_until_the_new_one_is_in(bench):
    bench.lists({"id": "m", "max_model_len": 8192})
    await bench.window()
    bench.lists({"id": "m", "max_model_len": 4096})
    bench.now += FRESH_SECONDS
    assert (await bench.window()).tokens == 8192
    loop = asyncio.get_running_loop()
    await asyncio.to_thread(
        eventually, lambda: asyncio.run_coroutine_threadsafe(bench.window(), loop).result().tokens == 4096
    )


async def test_a_caller_who_is_refused_does_not_hide_the_window_from_others(bench):
    listed = {"data": [{"id": "m", "max_model_len": 8192}]}
    bench.server.pages["/v1/models"] = lambda call: listed if "good" in call.headers["authorization"] else Raw(401)
    assert await bench.window("bad") is None
    assert (await bench.window("good")).tokens == 8192


@pytest.mark.parametrize("page", [Stall(), Raw(200, "<html>"), {"data": [1, {"id": "m", "max_model_len": "x"}]}])
async def test_a_server_that_does_not_say_leaves_it_to_the_table_or_unknown(bench, page, monkeypatch):
    monkeypatch.setattr(discovery, "ASK_SECONDS", 0.05)
    bench.server.pages["/v1/models"] = page
    assert await bench.window() is None
    assert await bench.window(model="gpt-4o") == Window(128_000, True, "litellm")


@pytest.mark.parametrize(
    ("provider", "model", "includes_output"),
    [("openai", "gpt-5", False), ("gemini", "gemini-3.5-flash", False), ("anthropic", "claude-opus-latest", True)],
)
async def test_the_table_knows_whose_window_also_holds_the_answer(bench, provider, model, includes_output):
    window = await bench.window(provider=provider, model=model, base_url=None, relay=False)
    assert (window.source, window.includes_output) == ("litellm", includes_output)


async def test_the_window_that_another_client_gave_ollama_is_not_taken_for_ours(bench, ollama):
    def reload_at_the_default(call):
        ollama["/api/ps"] = {"models": [{"name": "m:latest", "context_length": 4096}]}
        return {"done": True}

    ollama["/api/ps"] = {"models": [{"name": "m:latest", "context_length": 65_536}]}
    ollama["/api/generate"] = reload_at_the_default
    assert (await bench.window()).tokens == 4096


@pytest.mark.parametrize(
    ("loaded", "tokens"), [([{"id": "m", "config": {"context_length": 12_000}}], 12_000), ([], 4096)]
)
async def test_lm_studio_tells_the_window_that_the_model_is_loaded_with(bench, loaded, tokens):
    bench.lists({"id": "m", "owned_by": "organization_owner"})
    bench.server.pages["/api/ps"] = {"error": "Unexpected endpoint or method."}
    models = [{"key": "m", "max_context_length": 131_072, "loaded_instances": loaded}]
    bench.server.pages["/api/v1/models"] = {"models": models}
    assert (await bench.window()).tokens == tokens


@pytest.mark.parametrize(
    ("provider", "model", "listed_as"),
    [
        ("openai", "qwen-plus", "dashscope/qwen-plus"),
        ("zai", "glm-4.7", "zai/glm-4.7"),
        ("bedrock", "converse/zai.glm-4.7", "zai.glm-4.7"),
    ],
)
async def test_a_model_that_the_table_lists_under_a_provider_s_name_has_a_window(bench, provider, model, listed_as):
    window = await bench.window(provider=provider, model=model, base_url=None)
    assert window.tokens == CATALOG.entries[listed_as]["max_input_tokens"]
