"""Messages and Responses, in the shapes that coding agents send, before models that do not speak them."""

import asyncio
import json

import pytest

from context_mode.errors import RequestError, UpstreamError
from context_mode.formats import FORMATS
from context_mode.upstream.caller import Caller
from tests.support.conversations import user
from tests.support.gateways import drained, linked
from tests.support.loopback import HalfStream, Stall, calling, eventually, refusal

SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}}
BODIES = {
    "messages": {"max_tokens": 100, "messages": [user("Hello")], "tools": [{"name": "run", "input_schema": SCHEMA}]},
    "responses": {"input": [user("Hello")], "tools": [{"type": "function", "name": "run", "parameters": SCHEMA}]},
}
each_format = pytest.mark.parametrize("format_name", BODIES)
both_forms = pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])


@pytest.fixture
async def link(tmp_path, request):
    async with linked(getattr(request, "param", "relay"), tmp_path) as link:
        yield link


async def send(link, format_name, **fields):
    return await link.gateway.send(
        link.route, format_name, {"model": "smart", **BODIES[format_name], **fields}, Caller()
    )


async def ask(link, format_name, **fields):
    reply, replies = await send(link, format_name, **fields), FORMATS[format_name].replies
    assert reply.status == 200, reply.body
    return replies.answer_of_stream(await drained(reply)) if reply.stream else replies.answer_of(reply.body)


def continued(format_name, history, answer):
    [call] = answer.calls
    if format_name == "messages":
        result = {"type": "tool_result", "tool_use_id": call.id, "content": "a.txt"}
        return {"messages": [*history["messages"], *answer.items, user([result])]}
    result = {"type": "function_call_output", "call_id": call.id, "output": "a.txt"}
    return {"input": [*history["input"], *answer.items, result]}


@both_forms
@pytest.mark.parametrize(
    ("link", "format_name"),
    [*((way, name) for way in ("relay", "translated", "gemini") for name in BODIES), ("anthropic", "responses")],
    indirect=["link"],
)
async def test_tool_rounds_go_there_and_back_with_their_reasoning_and_ids_of_their_own(link, format_name, stream):
    link.server.script = lambda call: calling("run", {"command": "ls"}) | {"reasoning_content": "Look first."}
    history, ids = BODIES[format_name], set()
    for _ in range(3):
        answer = await ask(link, format_name, stream=stream, **history)
        assert (json.loads(answer.calls[0].arguments), answer.finish_reason) == ({"command": "ls"}, "tool_calls")
        assert answer.usage.prompt_tokens == link.server.calls[-1].tokens
        history, ids = continued(format_name, history, answer), ids | {answer.calls[0].id}
    assert (len(ids), link.server.calls[-1].text.count("a.txt"), link.server.faults) == (3, 2, [])
    if hasattr(link.server, "signatures"):
        assert set() < set(link.server.calls[-1].signatures) <= set(link.server.signatures)
    else:
        assert "Look first." in link.server.calls[-1].text


async def test_system_messages_in_mid_conversation_markers_and_unknown_fields_suit_a_strict_template(link):
    marked = [{"type": "text", "text": "Second.", "cache_control": {"type": "ephemeral"}}]
    messages = [user("Go"), {"role": "system", "content": "It is Monday.", "output_config": {"effort": "low"}}]
    fields = {"thinking": {"type": "adaptive"}, "context_management": {"edits": []}, "metadata": {"user_id": "d"}}
    await ask(link, "messages", system=[{"type": "text", "text": "First."}, *marked], messages=messages, **fields)
    body = link.server.calls[-1].body
    assert body.keys() == {"model", "messages", "max_tokens", "tools"}
    assert body["messages"][0] == {"role": "system", "content": "First.\n\nSecond."}
    assert "It is Monday." in body["messages"][1]["content"]


@both_forms
async def test_additional_tools_and_a_custom_tool_work(link, stream):
    tools = [{"type": "namespace", "name": "shell", "description": "", "tools": [{"type": "custom", "name": "exec"}]}]
    history = [
        {"type": "additional_tools", "role": "developer", "tools": tools},
        *({"role": "developer", "content": text} for text in ("One.", "Two.")),
        *(user(text) for text in ("The rules.", "The task.")),
    ]
    link.server.script = lambda call: calling(call.body["tools"][0]["function"]["name"], {"content": 'echo "a"'})
    answer = await ask(link, "responses", input=history, tools=[], stream=stream)
    [call] = [item for item in answer.items if item["type"] == "custom_tool_call"]
    assert (call["name"], call["input"]) == ("exec", 'echo "a"')
    output = {"type": "custom_tool_call_output", "call_id": call["call_id"], "output": "a"}
    await ask(link, "responses", input=[*history, *answer.items, output], tools=[], stream=stream)
    assert [message["role"] for message in link.server.calls[-1].messages] == ["system", "user", "assistant", "tool"]


@both_forms
async def test_a_clients_compaction_gives_one_item_that_can_be_sent_back(link, stream):
    link.server.script = lambda call: "The user said hello."
    answer = await ask(link, "responses", input=[user("Hello"), {"type": "compaction_trigger"}], stream=stream)
    assert [item["type"] for item in answer.items] == ["compaction"]
    await ask(link, "responses", input=[user("Kept."), *answer.items, user("Go on")])
    assert link.server.calls[-1].text.startswith("Kept.")
    assert "The user said hello." in link.server.calls[-1].text
    with pytest.raises(RequestError, match="only the provider"):
        await send(link, "responses", input=[{"type": "compaction", "encrypted_content": "sealed"}, user("Go on")])


@each_format
@pytest.mark.parametrize("link", ["relay", "translated"], indirect=True)
async def test_a_clients_fields_do_not_steer_litellm(link, format_name):
    controls = {"mock_response": "Forged.", "api_key": "other", "extra_body": {"messages": [user("Swapped")]}}
    assert (await ask(link, format_name, **controls)).text == "Noted."
    call = link.server.calls[-1]
    assert (call.text, call.headers["authorization"]) == ("Hello", f"Bearer {link.key}")
    assert not call.body.keys() & controls.keys()


@pytest.mark.parametrize("link", ["gemini"], indirect=True)
async def test_a_link_is_not_fetched(link):
    image = {"type": "image", "source": {"type": "url", "url": f"{link.server.origin}/picture.png"}}
    with pytest.raises(RequestError, match="download a link"):
        await send(link, "messages", messages=[user([image])])
    assert not link.server.requests


@pytest.mark.parametrize("fields", [{"previous_response_id": "resp_1"}, {"input": [{"id": "msg_1"}, user("Go")]}])
async def test_a_history_that_nobody_holds_is_refused_not_dropped(link, fields):
    with pytest.raises(RequestError, match="Send the whole history"):
        await send(link, "responses", **fields)


async def test_a_refusal_keeps_its_status_and_headers_in_the_clients_shape(link):
    link.server.script = lambda call: refusal(429, "Slow down", {"retry-after": "3"})
    reply = await send(link, "messages", stream=True)
    error = json.loads(reply.body)["error"]
    assert (reply.status, reply.headers["retry-after"]) == (429, "3")
    assert (error["type"], error["message"]) == ("rate_limit_error", "Slow down")


@each_format
async def test_a_stream_that_breaks_off_is_not_rounded_off(link, format_name):
    link.server.script = lambda call: HalfStream(after=4)
    with pytest.raises(UpstreamError, match="before the answer was finished"):
        await drained(await send(link, format_name, stream=True))


@each_format
async def test_closing_the_reply_ends_the_chat(link, format_name):
    link.server.script = lambda call: Stall(after=4)
    await (await send(link, format_name, stream=True)).aclose()
    await asyncio.to_thread(eventually, lambda: link.server.calls[-1].abandoned)
