"""Where a format goes, with whose key, and how a server is found to lack it."""

import pytest

from context_mode.errors import NotFoundError
from context_mode.upstream import streams
from context_mode.upstream.caller import Caller
from context_mode.upstream.native import as_relay
from context_mode.upstream.routes import Routes
from tests.support.anthropic import KEY, ScriptedAnthropic, error
from tests.support.conversations import user
from tests.support.gateways import drained, entry, routes_file, started
from tests.support.loopback import Delay, Raw, StreamError, refusal
from tests.support.model import ScriptedModel
from tests.support.responses import ScriptedResponses

BODIES = {
    "messages": {"model": "m", "max_tokens": 10, "messages": [user("Hello there, and how are you?")]},
    "responses": {"model": "m", "input": "Hello there, and how are you?"},
}
SERVERS = {"messages": ScriptedAnthropic, "responses": ScriptedResponses}
each_format = pytest.mark.parametrize("format_name", BODIES)


def caller(format_name, key=KEY):
    return Caller.of({"x-api-key": key, "anthropic-beta": "one"}, format_name=format_name)


async def send(gateway, format_name, **fields):
    route = gateway.routes.resolve("m", format_name)[0]
    return await gateway.send(route, format_name, BODIES[format_name] | fields, caller(format_name))


@pytest.mark.parametrize(
    ("format_name", "model", "url"),
    [
        ("messages", "claude-opus-5-5", "https://api.anthropic.com/v1"),
        ("messages", "unheard-of", "https://api.anthropic.com/v1"),
        ("responses", "gpt-5.6", "https://api.openai.com/v1"),
        ("responses", "unheard-of", "https://api.openai.com/v1"),
    ],
)
def test_with_no_flags_a_format_goes_to_its_own_provider_with_the_callers_key(format_name, model, url):
    [route] = Routes.load(None, None, {}).resolve(model, format_name)
    assert (as_relay(route, format_name).base_url, route.model) == (url, model)
    assert caller(format_name).key_for(route) == KEY


def test_with_no_flags_one_vendors_key_never_goes_to_the_other():
    routes = Routes.load(None, None, {})
    for model, format_name, variable in ("gpt-5.6", "messages", "OPENAI"), ("claude-opus-5", "responses", "ANTHROPIC"):
        with pytest.raises(NotFoundError, match=f"set {variable}_API_KEY"):
            routes.resolve(model, format_name)
    [embedder] = routes.resolve("text-embedding-3-small")
    assert KEY not in str(caller("messages").headers_for(embedder))


def test_the_variables_key_is_used_unless_the_caller_has_one_of_anthropics():
    [route] = Routes.load(None, None, {"ANTHROPIC_API_KEY": "operators"}).resolve("claude-opus-5", "messages")
    sent = [caller("messages", key).headers_for(route, "messages")["x-api-key"] for key in ("placeholder", KEY)]
    assert sent == ["operators", KEY]


def test_a_gateways_own_header_goes_only_where_the_callers_key_does():
    named = Caller.of({"x-gateway-key": "g", "x-other": "o"}, passed=frozenset({"x-gateway-key"}))
    url = "http://127.0.0.1:1/v1"
    own, operators = (Routes.load(None, url, env).default for env in ({}, {"CONTEXT_MODE_UPSTREAM_KEY": "k"}))
    assert named.headers_for(own).keys() == {"via", "x-gateway-key"}
    assert named.headers_for(operators).keys() == {"via", "authorization"}


async def test_a_routes_chat_defaults_stay_out_of_another_format_but_its_extra_body_goes(tmp_path):
    with ScriptedResponses() as server:
        params = {"api_base": server.url, "api_key": "none", "max_tokens": 5, "extra_body": {"region": "eu"}}
        async with started(Routes.load(routes_file(tmp_path, entry("m", "openai/x", **params)), None, {})) as gateway:
            await send(gateway, "responses")
    assert server.calls[0].body == BODIES["responses"] | {"model": "x", "region": "eu"}
    assert KEY not in str(server.calls[0].headers)


@each_format
@pytest.mark.parametrize("lack", [Raw(404, "404 page not found"), Raw(405, {"detail": "Not Allowed"}), Raw(501)])
async def test_a_server_without_the_path_is_bridged_and_asked_only_once(format_name, lack):
    with ScriptedModel() as server:
        server.pages[f"/v1/{format_name}"] = lack
        async with started(Routes.load(None, server.url, {})) as gateway:
            assert [(await send(gateway, format_name)).status for _ in range(2)] == [200, 200]
    assert [path for _, path in server.requests] == [f"/v1/{format_name}", *["/v1/chat/completions"] * 2]
    headers = server.calls[0].headers
    assert (headers["authorization"], headers.get("anthropic-beta")) == (f"Bearer {KEY}", None)


@each_format
@pytest.mark.parametrize("unknown", [error(404, "not_found_error", "model: m"), Raw(404, "Nothing here")])
async def test_an_unknown_model_is_not_taken_for_a_missing_path(format_name, unknown):
    with SERVERS[format_name](script=lambda call: unknown) as server:
        async with started(Routes.load(None, server.url, {})) as gateway:
            assert (await send(gateway, format_name)).status == 404
            server.script = lambda call: "Noted."
            assert (await send(gateway, format_name)).status == 200


@each_format
async def test_an_overflow_is_seen_however_long_after_the_streams_opening(format_name, monkeypatch):
    monkeypatch.setattr(streams, "PEEK_SECONDS", 0.01)
    with SERVERS[format_name](window=5) as server:
        server.overflow_delay = 0.2
        async with started(Routes.load(None, server.url, {}), stall_timeout=0.05) as gateway:
            reply = await send(gateway, format_name, stream=True)
    assert (reply.status, reply.stream, bool(reply.overflow)) == (400, None, True)


@each_format
async def test_a_late_overflow_is_seen_through_the_bridge_with_its_limit(format_name, monkeypatch):
    monkeypatch.setattr(streams, "PEEK_SECONDS", 0.01)
    overflow = StreamError(refusal(400, "This model's maximum context length is 77 tokens.").body, after=1)
    with ScriptedModel(script=lambda call: Delay(then=overflow, between=0.1)) as server:
        async with started(Routes.load(None, server.url, {})) as gateway:
            assert (await send(gateway, format_name, stream=True)).overflow.limit == 77


async def test_another_error_in_a_stream_goes_to_the_client_as_it_came():
    overloaded = StreamError(error(529, "overloaded_error", "Overloaded").body, after=1)
    with ScriptedAnthropic(script=lambda call: overloaded) as server:
        async with started(Routes.load(None, server.url, {})) as gateway:
            data = await drained(await send(gateway, "messages", stream=True))
    assert data.startswith(b"event: message_start")
    assert b"overloaded_error" in data


async def test_thinking_that_is_bound_to_another_past_is_reported():
    with ScriptedAnthropic(script=lambda call: {"reasoning_content": "Hm.", "content": "Yes."}) as server:
        async with started(Routes.load(None, server.url, {})) as gateway:
            route, body = gateway.routes.resolve("claude-opus-5-5")[0], BODIES["messages"]
            first, answer = await gateway.ask(route, "messages", body, caller("messages"))
            edited = body | {"messages": [user("Edited"), *answer.items, user("Well?")]}
            second = await gateway.send(route, "messages", edited, caller("messages"))
    assert (first.stale_reasoning, second.stale_reasoning) == (False, True)
