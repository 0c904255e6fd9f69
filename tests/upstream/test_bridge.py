"""Tests Messages and Responses, in the shapes that coding agents send, before models that only chat."""

import asyncio
import json

import pytest

from context_mode.errors import RequestError, UpstreamError
from context_mode.formats import MESSAGES, RESPONSES
from context_mode.formats.request import Request
from context_mode.upstream.caller import Caller
from tests.support.conversations import user
from tests.support.gateways import drained, linked
from tests.support.loopback import HalfStream, Raw, Stall, calling, event, eventually, refusal

SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}}
BODIES = {
    MESSAGES: {"max_tokens": 100, "messages": [user("Hello")], "tools": [{"name": "run", "input_schema": SCHEMA}]},
    RESPONSES: {"input": [user("Hello")], "tools": [{"type": "function", "name": "run", "parameters": SCHEMA}]},
}
each_format = pytest.mark.parametrize("format", BODIES, ids=lambda format: format.name)
both_forms = pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])


@pytest.fixture
async def link(tmp_path, request):
    async with linked(getattr(request, "param", "relay"), tmp_path) as link:
        yield link


async def send(link, format, **fields):
    return await link.gateway.send(
        link.route, Request({"model": "smart", **BODIES[format], **fields}, format=format), Caller()
    )


async def ask(link, format, **fields):
    reply, replies = await send(link, format, **fields), format.replies
    assert reply.status == 200, reply.body
    return replies.answer_of_stream(await drained(reply)) if reply.stream else replies.answer_of(reply.body)


def continued(format, history, answer):
    [call] = answer.calls
    if format is MESSAGES:
        result = {"type": "tool_result", "tool_use_id": call.id, "content": "a.txt"}
        return {"messages": [*history["messages"], *answer.items, user([result])]}
    result = {"type": "function_call_output", "call_id": call.id, "output": "a.txt"}
    return {"input": [*history["input"], *answer.items, result]}


@both_forms
@pytest.mark.parametrize(
    ("link", "format"),
    [*((way, name) for way in ("relay", "translated", "gemini") for name in BODIES), ("anthropic", RESPONSES)],
    indirect=["link"],
)
async def test_tool_rounds_go_there_and_back_with_their_reasoning_and_ids_of_their_own(link, format, stream):
    link.server.script = lambda call: calling("run", {"command": "ls"}) | {"reasoning_content": "Look first."}
    history, ids = BODIES[format], set()
    for _ in range(3):
        answer = await ask(link, format, stream=stream, **history)
        assert (json.loads(answer.calls[0].arguments), answer.finish_reason) == ({"command": "ls"}, "tool_calls")
        assert answer.usage.prompt_tokens == link.server.calls[-1].tokens
        history, ids = continued(format, history, answer), ids | {answer.calls[0].id}
    assert (len(ids), link.server.calls[-1].text.count("a.txt"), link.server.faults) == (3, 2, [])
    if hasattr(link.server, "signatures"):
        assert set() < set(link.server.calls[-1].signatures) <= set(link.server.signatures)
    else:
        assert "Look first." in link.server.calls[-1].text


async def test_system_messages_in_mid_conversation_markers_and_unknown_fields_suit_a_strict_template(link):
    marked = [{"type": "text", "text": "Second.", "cache_control": {"type": "ephemeral"}}]
    messages = [user("Go"), {"role": "system", "content": "It is Monday.", "output_config": {"effort": "low"}}]
    fields = {"thinking": {"type": "adaptive"}, "context_management": {"edits": []}, "metadata": {"user_id": "d"}}
    await ask(link, MESSAGES, system=[{"type": "text", "text": "First."}, *marked], messages=messages, **fields)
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
    answer = await ask(link, RESPONSES, input=history, tools=[], stream=stream)
    [call] = [item for item in answer.items if item["type"] == "custom_tool_call"]
    assert (call["name"], call["input"]) == ("exec", 'echo "a"')
    output = {"type": "custom_tool_call_output", "call_id": call["call_id"], "output": "a"}
    await ask(link, RESPONSES, input=[*history, *answer.items, output], tools=[], stream=stream)
    assert [message["role"] for message in link.server.calls[-1].messages] == ["system", "user", "assistant", "tool"]


@both_forms
async def test_a_clients_compaction_gives_one_item_that_can_be_sent_back(link, stream):
    link.server.script = lambda call: "The user said hello."
    answer = await ask(link, RESPONSES, input=[user("Hello"), {"type": "compaction_trigger"}], stream=stream)
    assert [item["type"] for item in answer.items] == ["compaction"]
    await ask(link, RESPONSES, input=[user("Kept."), *answer.items, user("Go on")])
    assert link.server.calls[-1].text.startswith("Kept.")
    assert "The user said hello." in link.server.calls[-1].text
    with pytest.raises(RequestError, match="only the provider"):
        await send(link, RESPONSES, input=[{"type": "compaction", "encrypted_content": "sealed"}, user("Go on")])


@each_format
@pytest.mark.parametrize("link", ["relay", "translated"], indirect=True)
async def test_a_clients_fields_do_not_steer_litellm(link, format):
    controls = {"mock_response": "Forged.", "api_key": "other", "extra_body": {"messages": [user("Swapped")]}}
    assert (await ask(link, format, **controls)).text == "Noted."
    call = link.server.calls[-1]
    assert (call.text, call.headers["authorization"]) == ("Hello", f"Bearer {link.key}")
    assert not call.body.keys() & controls.keys()


@pytest.mark.parametrize("link", ["gemini"], indirect=True)
async def test_a_link_is_not_fetched(link):
    image = {"type": "image", "source": {"type": "url", "url": f"{link.server.origin}/picture.png"}}
    with pytest.raises(RequestError, match="download a link"):
        await send(link, MESSAGES, messages=[user([image])])
    assert not link.server.requests


@pytest.mark.parametrize("fields", [{"previous_response_id": "resp_1"}, {"input": [{"id": "msg_1"}, user("Go")]}])
async def test_a_history_that_nobody_holds_is_refused_not_dropped(link, fields):
    with pytest.raises(RequestError, match="Send the whole history"):
        await send(link, RESPONSES, **fields)


async def test_a_refusal_keeps_its_status_and_headers_in_the_clients_shape(link):
    link.server.script = lambda call: refusal(429, "Slow down", {"retry-after": "3"})
    reply = await send(link, MESSAGES, stream=True)
    error = json.loads(reply.body)["error"]
    assert (reply.status, reply.headers["retry-after"]) == (429, "3")
    assert (error["type"], error["message"]) == ("rate_limit_error", "Slow down")


@each_format
async def test_a_stream_that_breaks_off_is_not_rounded_off(link, format):
    link.server.script = lambda call: HalfStream(after=4)
    with pytest.raises(UpstreamError, match="before the answer was finished"):
        await drained(await send(link, format, stream=True))


@each_format
async def test_closing_the_reply_ends_the_chat(link, format):
    link.server.script = lambda call: Stall(after=4)
    await (await send(link, format, stream=True)).aclose()
    await asyncio.to_thread(eventually, lambda: link.server.calls[-1].abandoned)


PICTURE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
WORDS = [{"type": "text", "text": "Owls hunt at night."}]


def after_call(block):
    call = {"role": "assistant", "content": [{"type": "tool_use", "id": "call_1", "name": "run", "input": {}}]}
    return [user("Go"), call, user([{"type": "tool_result", "tool_use_id": "call_1", "content": [block]}])]


@pytest.mark.parametrize("place", [lambda block: [user([block])], after_call], ids=["said", "returned"])
@pytest.mark.parametrize(
    ("block", "arrives"),
    [
        ({"type": "search_result", "source": "wiki", "title": "Owls", "content": WORDS}, "hunt at night"),
        ({"type": "document", "source": {"type": "text", "data": "Owls hunt at night."}}, "hunt at night"),
        ({"type": "document", "context": "From 1990", "source": {"type": "content", "content": WORDS}}, "From 1990"),
        ({"type": "document", "source": PICTURE["source"] | {"media_type": "application/pdf"}}, "file_data"),
        ({"type": "tool_reference", "tool_name": "file_ticket"}, "file_ticket"),
        ({"type": "not_invented_yet", "says": "Owls hunt at night."}, "hunt at night"),
        (PICTURE, "data:image/png;base64,AAAA"),
    ],
    ids=lambda value: value["type"] if isinstance(value, dict) else "",
)
async def test_every_block_reaches_the_model_and_a_result_holds_only_text(link, place, block, arrives):
    await ask(link, MESSAGES, messages=place(block))
    call = link.server.calls[-1]
    assert arrives.encode() in call.raw
    assert all(isinstance(message["content"], str) for message in call.messages if message["role"] == "tool")


@pytest.mark.parametrize(
    "items",
    [
        [{"type": "mcp_call", "id": "m", "name": "read", "arguments": "{}", "output": "FOUND"}],
        [
            {"type": "shell_call", "call_id": "1", "action": {"commands": ["ls"]}},
            {"type": "shell_call_output", "call_id": "1", "output": [{"stdout": "FOUND"}]},
        ],
        [
            {"type": "function_call", "call_id": "1", "name": "run", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "1", "output": [{"type": "input_image", "image_url": "FOUND"}]},
        ],
        [{"type": "image_generation_call", "id": "i", "result": "FOUND"}],
        [user([{"type": "not_invented_yet", "says": "FOUND"}])],
    ],
    ids=["hosted call", "built-in tool", "picture", "drawing", "unknown part"],
)
async def test_every_item_reaches_the_model(link, items):
    await ask(link, RESPONSES, input=[user("Go"), *items])
    call = link.server.calls[-1]
    assert b"FOUND" in call.raw
    assert all(isinstance(message["content"], str) for message in call.messages if message["role"] == "tool")


@pytest.mark.parametrize(
    ("format", "part"),
    [
        (MESSAGES, {"type": "image", "source": {"type": "file", "file_id": "file_1"}}),
        (MESSAGES, {"type": "document", "source": {"type": "file", "file_id": "file_1"}}),
        (RESPONSES, {"type": "input_image", "file_id": "file_1"}),
    ],
)
async def test_a_file_that_only_its_provider_holds_is_refused(link, format, part):
    with pytest.raises(RequestError, match="speaks only chat"):
        await send(link, format, **{format.history_key: [user([part])]})


@pytest.mark.parametrize(("format", "kind"), [(MESSAGES, "web_search_20250305"), (RESPONSES, "web_search")])
async def test_the_model_and_the_operator_are_told_of_a_tool_that_chat_lacks(link, format, kind):
    reply = await send(link, format, tools=[*BODIES[format]["tools"], {"type": kind, "name": "web_search"}])
    call = link.server.calls[-1]
    assert (reply.lacks_tools, [tool["function"]["name"] for tool in call.body["tools"]]) == (True, ["run"])
    assert "not available" in call.messages[0]["content"] and kind in call.messages[0]["content"]
    assert not (await send(link, format)).lacks_tools


async def test_the_bridges_own_question_about_usage_is_taken_out_if_it_is_refused(link):
    link.server.script = lambda call: refusal(422, "Extra inputs") if "stream_options" in call.body else "Noted."
    reply = await send(link, MESSAGES, stream=True)
    assert ((await reply.answer(MESSAGES.replies)).text, reply.refused) == ("Noted.", {"stream_options"})


@each_format
@both_forms
async def test_a_models_refusal_reaches_the_client(link, format, stream):
    said = {"role": "assistant", "content": None, "refusal": "I will not."}
    choice = {"index": 0, "finish_reason": "stop", "delta" if stream else "message": said}
    whole = {"id": "1", "model": "m", "created": 1, "choices": [choice]}
    streamed = Raw(200, event(whole) + b"data: [DONE]\n\n", {"content-type": "text/event-stream"})
    link.server.script = lambda call: streamed if stream else Raw(200, whole)
    assert "I will not." in json.dumps((await ask(link, format, stream=stream)).items)
