"""Tests how replies are read, written and spliced in every format."""

import json

import pytest
from anthropic.types import Message
from hypothesis import given, settings
from hypothesis import strategies as st
from openai.types.chat import ChatCompletion
from openai.types.responses import Response

from context_mode.formats import FORMATS, MESSAGES
from context_mode.formats.answer import Answer, ToolCall, Usage
from context_mode.formats.chat.replies import encode_event
from tests.support.anthropic import ScriptedAnthropic
from tests.support.loopback import Call, calling
from tests.support.responses import ScriptedResponses

SPECIFIED = {"chat": ChatCompletion, "messages": Message, "responses": Response}
KEYS = "type content content_block delta index item output output_index response message usage text name id call_id"
TYPES = (
    "message_start content_block_start content_block_delta message_delta text_delta input_json_delta tool_use message "
    "function_call reasoning response.output_item.added response.output_item.done response.completed hidden"
)
rubbish = st.recursive(
    st.none() | st.integers(0, 1) | st.sampled_from(TYPES.split()),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4),
    max_leaves=12,
)
odd_events = st.builds(
    lambda kind, fields: fields | {"type": kind},
    st.sampled_from(TYPES.split()),
    st.dictionaries(st.sampled_from(KEYS.split()), rubbish, max_size=4),
)


@pytest.mark.parametrize(("format_name", "kind"), [("messages", ScriptedAnthropic), ("responses", ScriptedResponses)])
def test_a_stream_reads_as_the_plain_reply_does(format_name, kind):
    call = Call({"model": "m"}, {}, b"", tokens=9, cached_tokens=4, written_tokens=3)
    call.prefix, call.last_thought, call.items = "past", "", [{}]
    message = calling("run", {"command": "ls -l"}, content="One moment.") | {"reasoning_content": "Look first."}
    replies, events = FORMATS[format_name].replies, list(kind().events(call, message))
    answer = replies.answer_of(json.dumps(kind().whole(call, message)).encode())
    assert answer == replies.answer_of_stream(b"".join(events))
    assert (answer.text, answer.finish_reason) == ("One moment.", "tool_calls")
    assert answer.calls == [ToolCall(answer.calls[0].id, "run", '{"command": "ls -l"}')]
    assert answer.usage == Usage(9, answer.usage.completion_tokens, 4, 3)
    assert [replies.has_end_marker(event) for event in events] == [False] * (len(events) - 1) + [True]
    assert not any(map(replies.concludes, events[:-2]))


def test_a_server_loop_and_a_compaction_are_billed_and_the_last_prompt_is_the_context():
    iterations = [
        {"type": "compaction", "input_tokens": 900, "output_tokens": 50},
        {"type": "message", "input_tokens": 100, "output_tokens": 5},
        {"type": "message", "input_tokens": 20, "cache_read_input_tokens": 100, "output_tokens": 5},
    ]
    usage = {"input_tokens": 120, "cache_read_input_tokens": 100, "output_tokens": 10, "iterations": iterations}
    answer = MESSAGES.replies.answer_of(json.dumps({"usage": usage}).encode())
    assert answer.usage == Usage(1120, 60, 100, is_sum=True, context_tokens=120)


@pytest.mark.parametrize("format_name", SPECIFIED)
def test_a_fixed_reply_meets_the_specification(format_name):
    replies = FORMATS[format_name].replies
    SPECIFIED[format_name].model_validate(whole := replies.fixed_reply("Later.", "1", "m", 1))
    assert replies.answer_of_stream(replies.encoded(replies.fixed_events(whole))).text == "Later."


@pytest.mark.parametrize("format_name", SPECIFIED)
@pytest.mark.parametrize("data", [b"", b"<html>", b"\xff\xfe", b"[" * 100_000, b"data: {"], ids=len)
def test_rubbish_is_an_empty_answer(format_name, data):
    assert (
        FORMATS[format_name].replies.answer_of(data) == FORMATS[format_name].replies.answer_of_stream(data) == Answer()
    )


@pytest.mark.parametrize("format_name", SPECIFIED)
@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(odd_events, max_size=4))
def test_events_of_any_shape_are_read_and_spliced_without_raising(format_name, events):
    replies, splice = FORMATS[format_name].replies, FORMATS[format_name].splice("hidden")
    for event in events:
        assert isinstance(replies.answer_of(json.dumps(event).encode()).text, str)
        assert replies.is_preamble(event) in (True, False)
        assert isinstance(replies.encoded(splice.passed(event)), bytes)
    splice.end_round(replies.answer_of_stream(b"".join(map(encode_event, events))))
    assert replies.encoded(splice.ending()).endswith(b"\n\n")


def test_items_that_a_server_neither_numbers_nor_finishes_in_turn_are_spliced():
    items = [
        {"type": "message", "id": "msg_1"},
        {"type": "reasoning", "id": "rs_1"},
        {"type": "function_call", "call_id": "fc_1", "name": "hidden"},
    ]
    splice = FORMATS["responses"].splice("hidden")
    events = [{"type": f"response.output_item.{step}", "item": item} for step in ("added", "done") for item in items]
    shown = json.dumps(list(map(splice.passed, events))).encode()
    assert (shown.count(b"msg_1"), shown.count(b"rs_1"), shown.count(b"fc_1")) == (2, 0, 0)
