"""Tests what holds by every way to a model: the relay, and LiteLLM for OpenAI, Anthropic and Gemini."""

import asyncio
import copy
import json
from dataclasses import replace

import pytest
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from context_mode.errors import RequestError, UpstreamError
from context_mode.formats.chat.replies import DONE
from context_mode.formats.events import events_of
from context_mode.formats.request import Request
from context_mode.upstream import streams
from context_mode.upstream.caller import Caller
from tests.support.conversations import user
from tests.support.gateways import TOOLS, WAYS, drained, linked
from tests.support.loopback import Loopback, eventually
from tests.support.model import Delay, HalfStream, Raw, Reset, Stall, StreamError, calling, refusal

both_forms = pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])


@pytest.fixture(params=WAYS)
async def link(request, tmp_path):
    async with linked(request.param, tmp_path) as link:
        yield link


def error_event(link, message):
    if "anthropic" in link.route.provider:
        return {"type": "error", "error": {"type": "invalid_request_error", "message": message}}
    return {"error": {"message": message, "code": 400, "status": "INVALID_ARGUMENT"}}


@both_forms
async def test_an_answer_comes_back_with_the_upstreams_own_usage(link, stream):
    link.server.script = lambda call: "Tides follow the moon. 潮汐"
    options = {"stream_options": {"include_usage": True}} if stream else {}
    answer = await link.ask("Why are there tides?", stream=stream, **options)
    assert (answer.text, answer.finish_reason) == ("Tides follow the moon. 潮汐", "stop")
    [call] = link.server.calls
    assert answer.usage.prompt_tokens == call.tokens
    assert "Why are there tides?" in call.text


async def test_responses_and_chunks_have_the_shapes_that_the_openai_client_declares(link):
    link.server.script = lambda call: calling("run", {"command": "ls"}, content="Looking.")
    completion = ChatCompletion.model_validate_json((await link.send(tools=TOOLS)).body)
    assert completion.choices[0].finish_reason == "tool_calls"
    data = await drained(await link.send(tools=TOOLS, stream=True))
    chunks = [ChatCompletionChunk.model_validate(event) for event in events_of(data)]
    assert data.endswith(DONE)
    assert not any(chunk.usage for chunk in chunks)
    assert chunks[-1].choices[0].finish_reason == "tool_calls"


@both_forms
async def test_a_tool_round_with_reasoning_goes_there_and_back(link, stream):
    link.server.script = lambda call: calling("run", {"command": "ls -l"}) | {"reasoning_content": "Look first."}
    answer = await link.ask(tools=TOOLS, stream=stream)
    [call] = answer.calls
    assert json.loads(call.arguments) == {"command": "ls -l"}
    assert answer.items[0]["reasoning_content"] == "Look first."
    link.server.script = lambda call: "One file."
    messages = [user("Hello"), *answer.items, {"role": "tool", "tool_call_id": call.id, "content": "a.txt"}]
    before = copy.deepcopy(messages)
    assert (await link.ask(messages, tools=TOOLS, stream=stream)).text == "One file."
    assert "a.txt" in link.server.calls[-1].text
    assert messages == before


@both_forms
@pytest.mark.parametrize("status", [401, 429, 500, 503])
async def test_a_refusal_keeps_its_status_words_and_headers_and_is_not_retried(link, stream, status):
    headers = {"Retry-After": "7", "x-ratelimit-remaining-tokens": "0", "Set-Cookie": "a=b"}
    link.server.script = lambda call: refusal(status, f"Too many tokens for {link.key}", headers, code="slow_down")
    reply = await link.send(stream=stream)
    error = json.loads(reply.body)["error"]
    assert (reply.status, error["message"], error["code"]) == (status, "Too many tokens for [key]", "slow_down")
    assert (reply.headers["retry-after"], reply.headers["x-ratelimit-remaining-tokens"]) == ("7", "0")
    assert "set-cookie" not in reply.headers
    assert reply.overflow is None
    assert len(link.server.calls) == 1


@pytest.mark.parametrize("link", ["relay", "translated", "anthropic"], indirect=True)
async def test_rate_limit_headers_come_with_an_answer_too(link):
    limits = {"x-ratelimit-remaining-requests": "9", "openai-organization": "private"}
    message = {"role": "assistant", "content": "Hello."}
    link.server.script = lambda call: Raw(200, link.server.whole(call, message), limits)
    reply = await link.send()
    assert reply.headers["x-ratelimit-remaining-requests"] == "9"
    assert "openai-organization" not in reply.headers


@both_forms
async def test_an_overflow_tells_the_limit_and_the_prompts_size(link, stream):
    reply = await link.send("word " * 5000, stream=stream)
    assert (reply.status, reply.stream) == (400, None)
    assert (reply.overflow.limit, reply.overflow.prompt_tokens) == (4096, link.server.calls[0].tokens)
    assert json.loads(reply.body)["error"]["code"] == "context_length_exceeded"


async def test_an_overflow_that_opens_a_200_stream_is_an_overflow(link):
    link.server.script = lambda call: StreamError(error_event(link, "prompt is too long: 900 tokens > 800 maximum"))
    reply = await link.send(stream=True)
    assert (reply.status, reply.stream, reply.overflow.limit) == (400, None, 800)


async def test_an_error_later_in_a_stream_is_its_last_event_or_is_raised_in_the_upstreams_words(link):
    link.server.script = lambda call: StreamError(error_event(link, "The model fell over"), after=4)
    try:
        *_, last = events_of(await drained(await link.send(stream=True)))
    except UpstreamError as error:
        assert not link.route.relay
        last = error.as_openai()
    assert "The model fell over" in last["error"]["message"]


@pytest.mark.parametrize("fault", [Reset(after=4), HalfStream(after=4)])
async def test_a_stream_that_breaks_off_raises_after_whole_events_and_no_finish(link, fault):
    link.server.script = lambda call: fault
    received = []
    with pytest.raises(UpstreamError) as raised:
        async for events in (await link.send(stream=True)).stream:
            received.append(events)
    assert raised.value.status == 502
    assert received and all(events.endswith(b"\n\n") for events in received)
    assert not any(choice["finish_reason"] for event in events_of(b"".join(received)) for choice in event["choices"])


@pytest.mark.parametrize("way", WAYS)
async def test_a_stalled_stream_is_a_504_and_is_closed(way, tmp_path):
    async with linked(way, tmp_path, stall_timeout=0.1) as link:
        link.server.script = lambda call: Stall(after=4)
        with pytest.raises(UpstreamError) as raised:
            await drained(await link.send(stream=True))
        assert raised.value.status == 504
        await asyncio.to_thread(eventually, lambda: link.server.calls[0].abandoned)


async def test_no_answer_in_time_is_a_504(link):
    link.server.script = lambda call: Stall()
    with pytest.raises(UpstreamError) as raised:
        await link.gateway.send(replace(link.route, timeout=0.1), Request({"messages": [user("Hello")]}), Caller())
    assert raised.value.status == 504


@both_forms
async def test_a_reset_is_a_502_and_is_not_retried(link, stream):
    link.server.script = lambda call: Reset()
    with pytest.raises(UpstreamError) as raised:
        await link.send(stream=stream)
    assert (raised.value.status, len(link.server.calls)) == (502, 1)


async def test_a_server_that_is_down_is_a_502_that_names_it(link):
    with Loopback() as gone:
        route = replace(link.route, base_url=gone.url)
    with pytest.raises(UpstreamError, match=f"Cannot connect to {route.host}"):
        await link.gateway.send(route, Request({"messages": [user("Hello")]}), Caller())


async def test_a_web_page_in_place_of_an_answer_is_a_502(link):
    link.server.script = lambda call: Raw(200, "<html>Sign in</html>", {"content-type": "text/html"})
    with pytest.raises(UpstreamError):
        await link.send()


async def test_a_redirect_is_not_followed(link):
    with Loopback() as elsewhere:
        link.server.script = lambda call: Raw(307, "", {"location": elsewhere.url})
        with pytest.raises(UpstreamError):
            await link.send()
        assert not elsewhere.requests


async def test_chunks_pass_as_they_arrive_and_closing_ends_the_upstream_call(link):
    link.server.script = lambda call: Stall(after=4)
    reply = await link.send(stream=True)
    assert b"data:" in await anext(reply.stream)
    await reply.aclose()
    await reply.aclose()
    await asyncio.to_thread(eventually, lambda: link.server.calls[0].abandoned)


async def test_a_silent_stream_gives_its_headers_and_closing_ends_the_upstream_call(link, monkeypatch):
    """Some clients time only the wait for the headers, and would ask a model that thinks for long a second time."""
    monkeypatch.setattr(streams, "PEEK_SECONDS", 0.01)
    link.server.script = lambda call: Stall(after=0)
    reply = await asyncio.wait_for(link.send(stream=True), 20)
    assert (reply.status, reply.headers["content-type"]) == (200, "text/event-stream")
    await reply.aclose()
    await asyncio.to_thread(eventually, lambda: link.server.calls[0].abandoned)


@both_forms
async def test_cancelling_ends_the_upstream_call(link, stream):
    link.server.script = lambda call: Stall(after=0) if stream else Delay(60)
    task = asyncio.create_task(link.send(stream=stream))
    await asyncio.to_thread(eventually, lambda: link.server.calls)
    task.cancel()
    await asyncio.to_thread(eventually, lambda: link.server.calls[0].abandoned)


async def test_a_caller_chooses_no_host_key_or_answer(link):
    with Loopback() as elsewhere:
        controls = {"api_base": elsewhere.url, "base_url": elsewhere.url, "api_key": "mine", "mock_response": "Forged"}
        controls |= {"extra_body": {"messages": [user("Swapped")]}, "extra_headers": {"x-mine": "1"}}
        caller = Caller.of({"Authorization": "Bearer sk-callers-own", "OpenAI-Organization": "org-mine"})
        assert (await link.ask("Hello", caller=caller, **controls)).text == "Noted."
        assert not elsewhere.requests
    [call] = link.server.calls
    assert call.text.strip() == "Hello"
    assert not any(word in str(dict(call.headers)) for word in ("sk-callers-own", "mine"))


async def test_half_a_surrogate_pair_and_a_long_repetition_pass(link):
    link.server.script = lambda call: " ha" * 120
    assert (await link.ask("cut \ud83d", stream=True)).text == " ha" * 120


@pytest.mark.parametrize("way", ["translated", "anthropic", "gemini"])
async def test_a_link_that_litellm_would_download_is_refused(way, tmp_path):
    async with linked(way, tmp_path) as link:
        url = f"{link.server.origin}/picture.png"
        for part in {"image_url": {"url": url}}, {"image_url": url}, {"file": {"file_id": url}}:
            with pytest.raises(RequestError, match="data: URL"):
                await link.send([user([{"type": next(iter(part)), **part}])])
        assert not link.server.requests
        inline = {"type": "image_url", "image_url": {"url": "data:image/png;base64,aGVsbG8="}}
        await link.ask([user([{"type": "text", "text": f"Is this {url}?"}, inline])])
        assert b"aGVsbG8=" in link.server.calls[0].raw


@pytest.mark.parametrize("link", ["relay", "translated", "anthropic"], indirect=True)
async def test_a_secure_image_link_is_handed_to_a_provider_that_fetches_it_itself(link):
    url = link.server.origin.replace("http:", "https:") + "/picture.png"
    await link.ask([user([{"type": "image_url", "image_url": {"url": url, "detail": "high"}}])], stream=True)
    assert url.encode() in link.server.calls[0].raw


@pytest.mark.parametrize("link", ["relay", "translated"], indirect=True)
async def test_openais_options_arrive_as_given_and_override_the_routes_defaults(link):
    options = {"n": 2, "logprobs": True, "seed": 7, "stop": list("abcde"), "response_format": {"type": "json_object"}}
    body = {"messages": [user("Hello")], "max_completion_tokens": 9, **options}
    reply = await link.gateway.send(replace(link.route, params={"max_tokens": 50, "seed": 1}), Request(body), Caller())
    assert len(json.loads(reply.body)["choices"]) == 2
    assert link.server.calls[0].body == body | {"model": "gpt-4o"}
