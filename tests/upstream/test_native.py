"""Tests where a format goes, with whose key, and how a server is found to lack it."""

import pytest

from context_mode.errors import NotFoundError
from context_mode.formats import MESSAGES, RESPONSES
from context_mode.formats.request import Request
from context_mode.upstream import streams
from context_mode.upstream.caller import Caller
from context_mode.upstream.route_file import load_routes
from tests.support.anthropic import KEY, ScriptedAnthropic, error
from tests.support.conversations import user
from tests.support.gateways import drained, entry, routes_file, started
from tests.support.loopback import Delay, Raw, StreamError, refusal
from tests.support.model import ScriptedModel
from tests.support.responses import ScriptedResponses

BODIES = {
    MESSAGES: {"model": "m", "max_tokens": 10, "messages": [user("Hello there, and how are you?")]},
    RESPONSES: {"model": "m", "input": "Hello there, and how are you?"},
}
SERVERS = {MESSAGES: ScriptedAnthropic, RESPONSES: ScriptedResponses}
each_format = pytest.mark.parametrize("format", BODIES, ids=lambda format: format.name)


def caller(format, key=KEY):
    return Caller.of({"x-api-key": key, "anthropic-beta": "one"}, format=format)


async def send(gateway, format, **fields):
    route = gateway.routes.resolve("m", format)[0]
    return await gateway.send(route, Request(BODIES[format] | fields, format=format), caller(format))


@pytest.mark.parametrize(
    ("format", "model", "url"),
    [
        (MESSAGES, "claude-opus-5-5", "https://api.anthropic.com/v1"),
        (MESSAGES, "unheard-of", "https://api.anthropic.com/v1"),
        (RESPONSES, "gpt-5.6", "https://api.openai.com/v1"),
        (RESPONSES, "unheard-of", "https://api.openai.com/v1"),
    ],
)
def test_with_no_flags_a_format_goes_to_its_own_provider_with_the_callers_key(format, model, url):
    [route] = load_routes(None, None, {}).resolve(model, format)
    assert (route.relayed(format).base_url, route.model) == (url, model)
    assert caller(format).key_for(route) == KEY


def test_with_no_flags_one_vendors_key_never_goes_to_the_other():
    routes = load_routes(None, None, {})
    for model, format, variable in ("gpt-5.6", MESSAGES, "OPENAI"), ("claude-opus-5", RESPONSES, "ANTHROPIC"):
        with pytest.raises(NotFoundError, match=f"set {variable}_API_KEY"):
            routes.resolve(model, format)
    [embedder] = routes.resolve("text-embedding-3-small")
    assert KEY not in str(caller(MESSAGES).headers_for(embedder))


def test_the_variables_key_is_used_unless_the_caller_has_one_of_anthropics():
    [route] = load_routes(None, None, {"ANTHROPIC_API_KEY": "operators"}).resolve("claude-opus-5", MESSAGES)
    sent = [caller(MESSAGES, key).headers_for(route, MESSAGES)["x-api-key"] for key in ("placeholder", KEY)]
    assert sent == ["operators", KEY]


async def test_a_routes_chat_defaults_stay_out_of_another_format_but_its_extra_body_goes(tmp_path):
    with ScriptedResponses() as server:
        params = {"api_base": server.url, "api_key": "none", "max_tokens": 5, "extra_body": {"region": "eu"}}
        async with started(load_routes(routes_file(tmp_path, entry("m", "openai/x", **params)), None, {})) as gateway:
            await send(gateway, RESPONSES)
    assert server.calls[0].body == BODIES[RESPONSES] | {"model": "x", "region": "eu"}
    assert KEY not in str(server.calls[0].headers)


@each_format
@pytest.mark.parametrize("lack", [Raw(404, "404 page not found"), Raw(405, {"detail": "Not Allowed"}), Raw(501)])
async def test_a_server_without_the_path_is_bridged_and_asked_only_once(format, lack):
    with ScriptedModel() as server:
        server.pages[f"/v1/{format.path}"] = lack
        async with started(load_routes(None, server.url, {})) as gateway:
            assert [(await send(gateway, format)).status for _ in range(2)] == [200, 200]
    assert [path for _, path in server.requests] == [f"/v1/{format.path}", *["/v1/chat/completions"] * 2]
    headers = server.calls[0].headers
    assert (headers["authorization"], headers.get("anthropic-beta")) == (f"Bearer {KEY}", None)


@each_format
@pytest.mark.parametrize("unknown", [error(404, "not_found_error", "model: m"), Raw(404, "Nothing here")])
async def test_an_unknown_model_is_not_taken_for_a_missing_path(format, unknown):
    with SERVERS[format](script=lambda call: unknown) as server:
        async with started(load_routes(None, server.url, {})) as gateway:
            assert (await send(gateway, format)).status == 404
            server.script = lambda call: "Noted."
            assert (await send(gateway, format)).status == 200


@each_format
async def test_an_overflow_is_seen_long_after_the_streams_opening(format, monkeypatch):
    monkeypatch.setattr(streams, "PEEK_SECONDS", 0.01)
    with SERVERS[format](window=5) as server:
        server.overflow_delay = 0.2
        async with started(load_routes(None, server.url, {}), stall_timeout=0.05) as gateway:
            reply = await send(gateway, format, stream=True)
    assert (reply.status, reply.stream, bool(reply.overflow)) == (400, None, True)


@each_format
async def test_a_late_overflow_is_seen_through_the_bridge_with_its_limit(format, monkeypatch):
    monkeypatch.setattr(streams, "PEEK_SECONDS", 0.01)
    overflow = StreamError(refusal(400, "This model's maximum context length is 77 tokens.").body, after=1)
    with ScriptedModel(script=lambda call: Delay(then=overflow, between=0.1)) as server:
        async with started(load_routes(None, server.url, {})) as gateway:
            assert (await send(gateway, format, stream=True)).overflow.limit == 77


async def test_another_error_in_a_stream_goes_to_the_client_as_it_came():
    overloaded = StreamError(error(529, "overloaded_error", "Overloaded").body, after=1)
    with ScriptedAnthropic(script=lambda call: overloaded) as server:
        async with started(load_routes(None, server.url, {})) as gateway:
            data = await drained(await send(gateway, MESSAGES, stream=True))
    assert data.startswith(b"event: message_start")
    assert b"overloaded_error" in data


async def test_thinking_that_is_bound_to_another_past_is_reported():
    with ScriptedAnthropic(script=lambda call: {"reasoning_content": "Hm.", "content": "Yes."}) as server:
        async with started(load_routes(None, server.url, {})) as gateway:
            route, body = gateway.routes.resolve("claude-opus-5-5")[0], BODIES[MESSAGES]
            first = await gateway.send(route, Request(body, format=MESSAGES), caller(MESSAGES))
            answer = await first.answer(MESSAGES.replies)
            edited = body | {"messages": [user("Edited"), *answer.items, user("Well?")]}
            second = await gateway.send(route, Request(edited, format=MESSAGES), caller(MESSAGES))
    assert (first.stale_reasoning, second.stale_reasoning) == (False, True)
