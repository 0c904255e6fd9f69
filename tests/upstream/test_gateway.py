"""Tests the relay's own promises, and the routes beside chat."""

import asyncio
import json

import pytest

from context_mode.errors import NotFoundError, RequestError, UpstreamError
from context_mode.formats.chat.replies import DONE
from context_mode.formats.request import Request
from context_mode.upstream.caller import Caller
from context_mode.upstream.route_file import load_routes
from tests.support.conversations import user
from tests.support.gateways import OPENAI_KEY, drained, entry, linked, routes_file, started
from tests.support.model import Raw, ScriptedModel, Stall

BODY = {"model": "any", "messages": [user("Hello")]}
JSON = {"Content-Type": "application/json"}
HEADERS = {"Authorization": "Bearer sk-callers", "OpenAI-Project": "p", "Cookie": "a=b", "X-Context-User": "u"}


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
async def gateway(model, tmp_path):
    path = routes_file(
        tmp_path,
        entry("alias", "openai/real", api_base=model.url, api_key=OPENAI_KEY, top_k=5, extra_headers={"X-Team": "a"}),
        entry("team/*", "openai/*", api_base=model.url),
    )
    async with started(load_routes(path, model.url, {})) as gateway:
        yield gateway


async def chat(gateway, caller, raw=None, **fields):
    body = BODY | fields
    return await gateway.send(gateway.routes.resolve(body["model"])[0], Request(body, raw), caller)


async def test_an_untouched_request_and_its_answer_pass_byte_for_byte(gateway, model):
    raw, answer = json.dumps(BODY, indent=3).encode(), b'{ "choices": [], "novel": 1.10 }'
    model.script = lambda call: Raw(200, answer, JSON)
    assert (await chat(gateway, Caller(), raw)).body == answer
    assert model.calls[0].raw == raw


async def test_a_route_renames_the_model_adds_its_defaults_and_keeps_unknown_fields(gateway, model):
    await chat(gateway, Caller.of(HEADERS), b"stale", model="alias", novel={"a": "\ud83d"})
    [call] = model.calls
    assert call.body == BODY | {"model": "real", "top_k": 5, "novel": {"a": "\ud83d"}}
    assert (call.headers["authorization"], call.headers["x-team"]) == (f"Bearer {OPENAI_KEY}", "a")


async def test_a_callers_key_goes_only_to_the_upstream_that_it_is_meant_for(gateway, model):
    await chat(gateway, Caller.of(HEADERS))
    await chat(gateway, Caller.of(HEADERS), model="team/x")
    await chat(gateway, Caller.of(HEADERS, forward_key=False))
    sent = [[call.headers.get(name) for name in HEADERS] for call in model.calls]
    assert sent == [["Bearer sk-callers", "p", None, None], [None] * 4, [None] * 4]
    assert "sk-callers" not in repr(Caller.of(HEADERS))


@pytest.mark.parametrize("key", ["sk-a\r\nx: y", "sk-密", "k" * 10_000], ids=len)
def test_a_key_that_cannot_be_a_header_is_refused(key):
    with pytest.raises(RequestError, match="Copy it again"):
        Caller.of({"authorization": f"Bearer {key}"})


async def test_one_callers_cookie_is_not_sent_for_the_next(gateway, model):
    model.script = lambda call: Raw(200, {}, {"set-cookie": "who=first"})
    for _ in range(2):
        await chat(gateway, Caller())
    assert "cookie" not in model.calls[1].headers


async def test_an_upstream_that_leads_back_to_the_proxy_is_found_out(gateway, model):
    with pytest.raises(UpstreamError, match="leads back"):
        for _ in range(10):
            await chat(gateway, Caller.of(model.calls[-1].headers if model.calls else {}))


async def test_hundreds_of_streams_are_open_at_once(gateway, model):
    model.script = lambda call: Stall(after=1)
    async with asyncio.timeout(60):
        replies = await asyncio.gather(*(chat(gateway, Caller(), stream=True) for _ in range(250)))
    assert sum(not call.abandoned for call in model.calls) == 250
    for reply in replies:
        await reply.aclose()


async def test_models_lists_the_routes_and_what_their_wildcards_stand_for(gateway):
    listed = json.loads((await gateway.models(Caller())).body)["data"]
    assert [model["id"] for model in listed] == ["alias", "team/scripted", "scripted"]
    assert json.loads((await gateway.passthrough("GET", "models/alias", "", {}, b"", Caller())).body) == listed[0]


async def test_with_only_an_upstream_its_own_list_or_refusal_is_passed_on(model):
    model.pages["/v1/models"] = Raw(401, {"error": {"message": "Who?"}})
    async with started(load_routes(None, model.url, {})) as gateway:
        assert (await gateway.models(Caller())).status == 401


async def test_another_route_follows_the_model_in_its_json_or_form(gateway, model):
    await gateway.passthrough("POST", "embeddings", "", JSON, b'{"model": "alias", "input": "a"}', Caller())
    assert model.embedded[0].body == {"model": "real", "input": "a"}
    form = b'--b\r\nContent-Disposition: form-data; name="model"\r\n\r\nalias\r\n--b\r\n\r\n\xff\x00\r\n--b--'
    model.pages["/v1/audio/translations"] = lambda call: Raw(200, call.raw, {"content-type": "audio/wav"})
    headers = {"content-type": "multipart/form-data; boundary=b"}
    reply = await gateway.passthrough("POST", "audio/translations", "", headers, form, Caller())
    assert (await drained(reply), reply.headers["content-type"]) == (form.replace(b"alias", b"real"), "audio/wav")


async def test_a_request_without_a_model_goes_to_the_upstream_with_its_query(gateway, model):
    await gateway.passthrough("DELETE", "files/f-1", "a=x%26y&a=2", {}, b"", Caller())
    assert model.requests == [("DELETE", "/v1/files/f-1?a=x%26y&a=2")]


@pytest.mark.parametrize("path", ["../props", "a/../../props", "%2e%2e/props", "/props", "a//b", "a?b", "a\\b", ""])
async def test_no_path_leaves_v1(gateway, model, path):
    with pytest.raises(NotFoundError):
        await gateway.passthrough("GET", path, "", {}, b"", Caller())
    assert not model.requests


async def test_a_translated_route_says_why_it_has_no_other_routes(tmp_path):
    async with linked("anthropic", tmp_path) as link:
        with pytest.raises(NotFoundError, match="needs an OpenAI-compatible upstream"):
            await link.gateway.passthrough("POST", "audio/speech", "", JSON, b'{"model": "smart"}', Caller())


@pytest.mark.parametrize("way", ["relay", "translated"])
async def test_embeddings_come_in_the_order_of_their_texts(way, tmp_path):
    async with linked(way, tmp_path, "openai/text-embedding-3-small") as link:
        vectors = await link.gateway.embed("smart", ["one", "two more", "one"], Caller())
        assert [sum(vector) for vector in vectors] == [1, 2, 1]
        for page in Raw(500, "No"), {"data": [{"index": 0, "embedding": [1.0], "object": "embedding"}]}:
            link.server.pages["/v1/embeddings"] = page
            with pytest.raises(UpstreamError):
                await link.gateway.embed("smart", ["one", "two"], Caller())


@pytest.mark.parametrize("stream", [False, True])
async def test_a_gateways_own_headers_go_back_only_to_the_owner_of_the_account(gateway, model, stream):
    labels = {"x-litellm-call-id": "1", "helicone-id": "2"}
    account = {"x-litellm-key-spend": "3.5", "helicone-cache": "HIT", "openai-organization": "org"}
    never = {"set-cookie": "a=b", "access-control-allow-origin": "*", "x-context-session": "s", "x-hop": "1"}
    body, kind = (DONE, "text/event-stream") if stream else ({}, "application/json")
    headers = labels | account | never | {"connection": "close, X-Hop", "content-type": kind}
    model.script = lambda call: Raw(200, body, headers)
    owner, tenant = Caller.of(HEADERS), Caller.of(HEADERS, forward_key=False)
    for caller, name, shown in (owner, "any", labels | account), (owner, "alias", labels), (tenant, "any", labels):
        reply = await chat(gateway, caller, model=name, stream=stream)
        await reply.aclose()
        assert reply.headers == shown | {"content-type": kind}


@pytest.mark.parametrize(("words", "status"), [("The maximum context length is 8 tokens.", 400), ("No credit.", 200)])
async def test_an_error_under_status_200_becomes_a_refusal_only_if_it_is_an_overflow(gateway, model, words, status):
    model.script = lambda call: Raw(200, {"error": {"message": words}})
    reply = await chat(gateway, Caller())
    assert (reply.status, bool(reply.overflow), words.encode() in reply.body) == (status, status == 400, True)


async def test_lines_of_json_pass_through_as_a_stream(gateway, model):
    model.pages["/v1/files/1/content"] = Raw(200, "{}\n{}\n", {"content-type": "application/x-ndjson"})
    reply = await gateway.passthrough("GET", "files/1/content", "", {}, b"", Caller())
    assert await drained(reply) == b"{}\n{}\n"
