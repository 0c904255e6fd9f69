"""Messages and Responses behind `--upstream`: what goes on, what comes back, and the routes around the two."""

import gzip
import json

import anthropic
import openai
import pytest

from context_mode.server.bodies import zstd
from tests.support.anthropic import KEY, TOKEN, ScriptedAnthropic
from tests.support.conversations import small_talk, user
from tests.support.loopback import HalfStream, Raw, eventually
from tests.support.proxy import Proxy
from tests.support.responses import ScriptedResponses
from tests.support.talks import TALKS

WINDOW = 4096
LONG = [*small_talk(80), user("And owls?")]
MESSAGES = {"model": "claude-opus-5-5", "max_tokens": 100, "messages": [user("Hello")]}
RESPONSES = {"model": "gpt-5.6", "input": "Hello"}
AS_CLAUDE = {"x-api-key": KEY, "anthropic-version": "2023-06-01"}


def served(kind):
    @pytest.fixture(scope="module")
    def fixture(tmp_path_factory):
        folder = tmp_path_factory.mktemp("routes")
        with kind(WINDOW) as model, Proxy(folder, "--upstream", model.url, "--window", WINDOW) as proxy:
            yield proxy, model

    return fixture


claude = served(ScriptedAnthropic)
gpt = served(ScriptedResponses)


@pytest.fixture(autouse=True)
def fresh_scripts(claude, gpt):
    for _, model in claude, gpt:
        model.script = lambda call: "Noted."
        model.calls.clear()


def test_a_short_responses_request_goes_on_byte_for_byte_with_the_clients_headers(gpt):
    proxy, model = gpt
    raw = b'{"model": "gpt-5.6",  "input": [{"type": "novelty", "x": 1}, {"role": "user", "content": "Hi"}], "new": 1}'
    own = {"session-id": "s1", "originator": "agent", "x-codex-window-id": "w", "x-openai-internal-mode": "on"}
    own |= {"authorization": "Bearer sk-own", "chatgpt-account-id": "account"}
    model.script = lambda call: Raw(200, {"output": []}, {"x-codex-turn-state": "t", "set-cookie": "a=b"})
    headers = own | {"content-type": "application/json", "cookie": "c=d", "x-context-project": "p"}
    response = proxy.http.post("/v1/responses", content=raw, headers=headers)
    [call] = model.calls
    assert call.raw == raw
    assert {name: call.headers.get(name) for name in own} == own
    assert not {"cookie", "x-context-project"} & {name.lower() for name in call.headers}
    assert (response.headers["x-codex-turn-state"], response.headers.get("set-cookie")) == ("t", None)


@pytest.mark.parametrize("key", [{"x-api-key": KEY}, {"authorization": f"Bearer {TOKEN}"}], ids=["key", "token"])
def test_a_key_keeps_its_header_and_the_query_goes_on_also_for_a_summary(claude, key):
    proxy, model = claude
    own = key | {"anthropic-version": "2026-10-21", "anthropic-beta": "one,two", "x-claude-code-session-id": "s2"}
    body = MESSAGES | {"messages": [user(f"I use {next(iter(key))}."), *LONG[1:]]}
    response = proxy.http.post("/v1/messages?beta=true", json=body, headers=own | {"x-context-mode": "compressed"})
    assert (response.status_code, model.faults) == (200, [])
    # On a subscription the proxy asks for no summary.
    assert (len(model.calls) > 1) == ("x-api-key" in key)
    for call in model.calls:
        assert {name: call.headers.get(name) for name in own} == own
        assert ("x-api-key" in call.headers) != ("authorization" in call.headers)
    assert ("POST", "/v1/messages?beta=true") in model.requests


def test_a_clients_session_header_names_the_session_and_a_sub_agent_gets_its_own(claude, gpt):
    def session(proxy, path, body, headers):
        return proxy.http.post(path, json=body, headers=headers).headers["x-context-session"]

    main = AS_CLAUDE | {"x-claude-code-session-id": "work"}
    body = MESSAGES | {"metadata": {"user_id": '{"device_id": "d"}'}}
    assert session(claude[0], "/v1/messages", body, main) == "work"
    assert session(claude[0], "/v1/messages", body, main | {"x-claude-code-agent-id": "a1"}) == "work.a1"
    assert session(claude[0], "/v1/messages", body, main | {"x-context-session": "mine"}) == "mine"
    assert session(gpt[0], "/v1/responses", RESPONSES, {"session-id": "root", "thread-id": "child"}) == "child"


def test_count_tokens_counts_the_prompt_as_it_would_be_sent(claude):
    proxy, model = claude
    counted = proxy.anthropic.with_options(api_key=KEY).messages.count_tokens(model=MESSAGES["model"], messages=LONG)
    assert 0 < counted.input_tokens == model.counted[-1].tokens < WINDOW
    assert not model.calls


def test_count_tokens_is_the_proxys_own_where_the_upstream_has_none(gpt):
    short, long = (gpt[0].anthropic.messages.count_tokens(model="m", messages=turns) for turns in (LONG[:1], LONG))
    assert 0 < short.input_tokens < 20 < long.input_tokens < WINDOW


def test_a_history_that_the_provider_holds_passes_through_and_says_so(gpt):
    proxy, model = gpt
    first = proxy.client.responses.create(**RESPONSES)
    second = proxy.client.responses.with_raw_response.create(**RESPONSES, previous_response_id=first.id)
    assert model.calls[-1].text == "Hello\nNoted.\nHello"
    assert (second.headers["x-context-route"], second.headers["x-context-mode"]) == ("unmanaged", "off")
    assert eventually(lambda: second.headers["x-context-degraded"] in proxy.log)
    assert proxy.client.responses.retrieve(first.id).output_text == "Noted."
    assert proxy.client.responses.cancel(first.id).id == first.id
    assert proxy.client.responses.input_tokens.count(**RESPONSES).input_tokens == model.calls[0].tokens


def test_an_unknown_response_is_not_taken_for_a_missing_path(gpt):
    with pytest.raises(openai.NotFoundError, match="Previous response"):
        gpt[0].client.responses.create(model="never-used", input="Hello", previous_response_id="resp_0")


@pytest.mark.parametrize("history", [LONG[:3], LONG], ids=["fits", "outgrown"])
def test_a_clients_own_compaction_works_however_long_its_history(gpt, history):
    proxy, model = gpt
    assert [item.type for item in proxy.client.responses.compact(model="gpt-5.6", input=history).output] == [
        "compaction"
    ]
    assert (model.calls[-1].body["input"] == history) == (history is not LONG)
    triggered = proxy.client.responses.create(model="gpt-5.6", input=[*history, {"type": "compaction_trigger"}])
    assert [item.type for item in triggered.output] == ["compaction"]


def test_a_websocket_is_refused_with_426(gpt):
    response = gpt[0].http.get("/v1/responses", headers={"connection": "Upgrade", "upgrade": "websocket"})
    assert (response.status_code, response.json()["error"]["code"]) == (426, "websocket_unsupported")


@pytest.mark.parametrize(
    ("path", "content", "headers", "status", "kind"),
    [
        ("/v1/messages", b"{", {}, 400, "invalid_request_error"),
        ("/v1/messages", b'{"model": "m"}', {}, 400, "invalid_request_error"),
        ("/v1/messages", b"[" + b"," * 4_000_001, {}, 413, "request_too_large"),
        ("/v1/messages", b"{}", {"content-encoding": "br"}, 415, "invalid_request_error"),
        ("/v1/messages", b"\x28\xb5\x2f\xfd", {"content-encoding": "zstd"}, 400, "invalid_request_error"),
        ("/v1/messages", gzip.compress(b"{}")[:-9], {"content-encoding": "gzip"}, 400, "invalid_request_error"),
        ("/v1/messages", b"{}", {"origin": "http://localhost:1"}, 403, "permission_error"),
        ("/v1/v1/messages", b"{}", AS_CLAUDE, 404, "not_found_error"),
        ("/messages", b"{}", AS_CLAUDE, 404, "not_found_error"),
    ],
    ids=["json", "no-messages", "size", "brotli", "cut zstd", "cut gzip", "page", "v1-twice", "no-v1"],
)
def test_the_proxys_own_errors_have_anthropics_shape(claude, path, content, headers, status, kind):
    response = claude[0].http.post(path, content=content, headers=headers)
    assert (response.status_code, response.json()["type"], response.json()["error"]["type"]) == (status, "error", kind)


@pytest.mark.parametrize(("encoding", "compress"), [("gzip", gzip.compress), ("zstd", zstd.compress)])
def test_a_compressed_body_is_read_within_the_size_limit(gpt, encoding, compress):
    proxy, model = gpt
    raw, headers = json.dumps(RESPONSES).encode(), {"content-encoding": encoding}
    assert proxy.http.post("/v1/responses", content=compress(raw), headers=headers).status_code == 200
    assert (model.calls[0].raw, model.calls[0].headers.get("content-encoding")) == (raw, None)
    too_large = compress(b" " * 2**20) * 129 + compress(raw)
    assert proxy.http.post("/v1/responses", content=too_large, headers=headers).status_code == 413


def test_an_idempotency_key_goes_only_with_the_body_that_it_came_with(gpt):
    proxy, model = gpt
    for body, mode in (RESPONSES, "full"), (RESPONSES | {"input": LONG}, "compressed"):
        proxy.http.post("/v1/responses", json=body, headers={"idempotency-key": "once", "x-context-mode": mode})
    keys = [call.headers["idempotency-key"] for call in model.calls]
    assert keys[0] == "once" and len(set(keys)) == len({call.raw for call in model.calls}) > 1


def test_what_cannot_fit_is_refused_in_the_words_that_each_client_knows(claude, gpt):
    with pytest.raises(anthropic.BadRequestError, match="prompt is too long"):
        TALKS["messages"](claude[0], system="word " * 5000, key=KEY).say("Hello")
    with pytest.raises(openai.BadRequestError) as raised:
        TALKS["responses"](gpt[0], system="word " * 5000).say("Hello")
    assert raised.value.code == "context_length_exceeded"


def test_a_stream_that_breaks_off_ends_in_the_formats_own_error(claude, gpt):
    claude[1].script = gpt[1].script = lambda call: HalfStream(after=6)
    with pytest.raises(anthropic.APIStatusError, match="before the answer was finished"):
        TALKS["messages"](claude[0], stream=True, key=KEY).say("Hello")
    with pytest.raises(openai.APIError, match="before the answer was finished"):
        TALKS["responses"](gpt[0], stream=True).say("Hello")
    last = json.loads(gpt[0].http.post("/v1/responses", json=RESPONSES | {"stream": True}).text.rpartition("data:")[2])
    assert (last["type"], last["response"]["error"]["code"]) == ("response.failed", "upstream_failed")


def test_an_anthropic_client_lists_models_with_its_own_headers(claude):
    proxy, model = claude
    model.pages["/v1/models"] = lambda call: {"data": [{"id": call.headers["anthropic-version"]}], "has_more": False}
    assert [listed.id for listed in proxy.anthropic.models.list(limit=3)] == [
        proxy.anthropic.default_headers["anthropic-version"]
    ]
    assert model.requests[-1] == ("GET", "/v1/models?limit=3")


@pytest.mark.parametrize(
    ("query", "body", "key"),
    [
        ("", {"system": "Be brief.", "messages": LONG, "max_tokens": 100}, "messages"),
        ("?format=messages", {"messages": LONG, "max_tokens": 100}, "messages"),
        ("", {"instructions": "Be brief.", "input": LONG}, "input"),
    ],
)
def test_a_preview_takes_each_format(claude, query, body, key):
    proxy, model = claude
    preview = proxy.admin.post(f"/preview{query}", json={"model": "m", **body}).json()
    assert preview["body"].keys() == {"model", *body}
    assert 0 < len(preview["body"][key]) < len(LONG)
    assert not model.calls
