import json
import socket

import openai
import pytest

from tests.support.conversations import SYSTEM, small_talk, user
from tests.support.loopback import eventually
from tests.support.model import Delay, HalfStream, Raw, Reset, Stall, calling, refusal

HELLO = [SYSTEM, user("Hello.")]
LONG = [SYSTEM, *small_talk(60), user("Go on.")]


def test_a_short_request_reaches_the_upstream_byte_for_byte_with_the_callers_key(app):
    body = b'{ "model":"m", "novel": [1.50, null],\n"messages": [{"content":"h\\u00e9", "role":"user", "x":1}]}'
    response = app.proxy.http.post("/v1/chat/completions", content=body, headers={"Authorization": "Bearer sk-mine"})
    assert response.status_code == 200
    assert app.model.calls[-1].raw == body
    assert app.model.calls[-1].headers["authorization"] == "Bearer sk-mine"


def test_every_other_field_survives_a_rewrite(app):
    fields = {
        "n": 2,
        "logprobs": True,
        "stop": list("uvwxyz"),
        "response_format": {"type": "json_object"},
        "novel": [1],
    }
    sent = app.send(LONG, body=fields)
    assert len(sent.messages) < len(LONG)
    assert {key: sent.call.body[key] for key in fields} == fields


def test_the_headers_say_what_was_done(app):
    sent = app.send(LONG, mode="COMPRESSED")
    assert (sent.header("mode"), sent.header("route")) == ("compressed", "compressed")
    assert sent.header("request").startswith(sent.header("session"))
    assert int(sent.header("tokens-before")) > 4096 > int(sent.header("tokens-after")) >= sent.call.tokens
    assert sent.header("degraded") is None


async def test_the_async_client_streams_text_and_tool_calls(app):
    app.answer = app.summarise = lambda call: calling("weather", {"city": "北京"}, content="你好 🌍")
    async with openai.AsyncOpenAI(base_url=app.proxy.url, api_key="sk-caller") as client:
        async with client.chat.completions.stream(model="m", messages=HELLO) as stream:
            message = (await stream.get_final_completion()).choices[0].message
        assert [model.id async for model in client.models.list()] == ["scripted"]
    assert message.content == "你好 🌍"
    assert json.loads(message.tool_calls[0].function.arguments) == {"city": "北京"}


def test_other_routes_pass_through(app):
    vectors = app.proxy.client.embeddings.create(model="e", input=["a", "b"], encoding_format="float")
    assert [len(item.embedding) for item in vectors.data] == [64, 64]


def test_an_upstream_refusal_arrives_as_it_was_and_is_not_retried(app):
    limits = {"Retry-After": "7", "x-ratelimit-remaining-tokens": "0"}
    app.answer = lambda call: refusal(429, "Too many tokens per minute.", limits, code="rate_limit_exceeded")
    with pytest.raises(openai.RateLimitError) as raised:
        app.send(HELLO)
    assert raised.value.code == "rate_limit_exceeded"
    assert {name: raised.value.response.headers[name] for name in limits} == limits
    assert len(app.calls) == 1


def test_chunks_arrive_before_the_stream_ends_and_leaving_closes_the_upstream_call(app):
    app.summarise = lambda call: Stall(after=2)
    with app.proxy.client.chat.completions.create(model=app.name, messages=HELLO, stream=True) as stream:
        assert next(stream).choices[0].delta.role == "assistant"
    eventually(lambda: app.calls[0].abandoned, seconds=1.5)


def test_a_client_that_leaves_before_any_answer_closes_the_upstream_call(app):
    app.summarise = lambda call: Stall()
    body = json.dumps({"model": app.name, "messages": HELLO})
    with socket.create_connection(("127.0.0.1", app.proxy.port)) as client:
        client.sendall(
            f"POST /v1/chat/completions HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
        )
        eventually(lambda: app.calls)
    eventually(lambda: app.calls[0].abandoned)


@pytest.mark.parametrize("fault", [Reset(after=3), HalfStream(after=3), Stall(after=3)], ids=repr)
def test_a_stream_that_breaks_off_ends_in_an_error(app, fault):
    app.answer = lambda call: fault
    with pytest.raises(openai.APIError) as raised:
        app.send(HELLO, stream=True)
    assert raised.value.type == "upstream_error"


def test_a_reset_connection_is_a_bad_gateway(app):
    app.answer = lambda call: Reset()
    with pytest.raises(openai.InternalServerError) as raised:
        app.send(HELLO)
    assert (raised.value.status_code, len(app.calls)) == (502, 1)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("fault", [Reset(), HalfStream(after=1), "", " ", Raw(503, "down")], ids=repr)
def test_a_fixed_reply_is_the_last_resort_and_is_marked(app, fault, stream):
    app.answer = lambda call: fault
    sent = app.send(HELLO, policy="polite", stream=stream)
    assert (sent.text, sent.degraded) == ("Please try again later.", {"fixed_reply"})


@pytest.mark.parametrize("stream", [False, True])
def test_a_fixed_reply_never_replaces_an_answer_or_the_callers_mistake(app, stream):
    app.answer = lambda call: Delay(0, "A real answer.", between=0.01)
    sent = app.send(HELLO, policy="polite", stream=stream)
    assert (sent.text, sent.degraded) == ("A real answer.", set())
    app.answer = lambda call: refusal(401, "Wrong key.")
    with pytest.raises(openai.AuthenticationError):
        app.send(HELLO, policy="polite", stream=stream)


@pytest.mark.parametrize(
    ("body", "headers", "cause"),
    [
        (b"{not json", {}, "not valid JSON"),
        (b"[]", {}, "JSON object"),
        ({"messages": HELLO}, {}, "model must be"),
        ({"model": "m", "messages": "hi"}, {}, "messages must be"),
        ({"model": "m", "messages": [{"role": "user", "content": 5}]}, {}, "messages[0].content"),
        ({"model": "m", "messages": HELLO, "max_tokens": "many"}, {}, "max_tokens"),
        ({"model": "m", "messages": HELLO}, {"X-Context-Mode": "turbo"}, "the modes are full"),
        ({"model": "m", "messages": HELLO}, {"X-Context-Policy": "suport"}, "did you mean 'support'"),
        ({"model": "m", "messages": HELLO}, {"X-Context-User": "u" * 300}, "longer than 256"),
        (b'{"model":"m","messages":' + b"[" * 250 + b"]" * 250 + b"}", {}, "nested"),
        (b"[" * 100_000, {}, "nested"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_gets_an_openai_error_that_names_it(app, body, headers, cause):
    content = body if isinstance(body, bytes) else json.dumps(body)
    response = app.proxy.http.post("/v1/chat/completions", content=content, headers=headers)
    assert (response.status_code, response.json()["error"]["type"]) == (400, "invalid_request_error")
    assert cause in response.json()["error"]["message"]
    assert not app.model.calls


def test_a_base_url_without_v1_is_explained(app):
    response = app.proxy.http.post("/chat/completions", json={})
    assert response.status_code == 404
    assert "ends in /v1" in response.json()["error"]["message"]


def test_the_log_has_a_line_for_each_request_and_compaction_but_no_key_or_text(app):
    sent = app.send([*LONG[:-1], user("My passphrase is marzipan.")])
    line = eventually(lambda: [line for line in app.proxy.log.splitlines() if sent.header("request") in line])[0]
    assert f"mode=hybrid route={sent.header('route')} tokens_before={sent.header('tokens-before')}" in line
    assert f"compaction session={sent.header('session')}" in app.proxy.log
    assert not any(secret in app.proxy.log for secret in ("marzipan", "sk-caller", "admin-key", " bug "))


def test_health_and_metrics_need_no_key(app):
    app.send(LONG)
    assert app.proxy.http.get("/readyz").json() == {"status": "ok", "store": "ok", "vectors": "ok"}
    metrics = app.proxy.http.get("/metrics").text
    for name in ("added_seconds_bucket", 'tokens_total{kind="before"}', "compactions_total{", "recall_score_bucket"):
        assert f"context_mode_{name}" in metrics
