"""Tests how a chat completion is read, whole or streamed."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from context_mode.formats import CHAT
from context_mode.formats.answer import Usage
from context_mode.formats.chat.replies import DONE, encode_event
from context_mode.formats.events import events_of

answer_of, answer_of_stream = CHAT.replies.answer_of, CHAT.replies.answer_of_stream
KEYS = "choices delta message content tool_calls function arguments index id usage prompt_tokens thinking_blocks"
rubbish = st.recursive(
    st.none() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=3),
)


def stream(*deltas):
    return b"".join(encode_event({"choices": [{"index": 0, "delta": delta}]}) for delta in deltas) + DONE


@pytest.mark.parametrize(
    ("reported", "usage"),
    [
        ({"usage": {"prompt_tokens": 9, "prompt_tokens_details": {"cached_tokens": 4}}}, Usage(9, 0, 4)),
        ({"usage": {"prompt_tokens": 9, "completion_tokens": 2, "prompt_cache_hit_tokens": 4}}, Usage(9, 2, 4)),
        (
            {"usage": {"prompt_tokens": 9, "cache_read_input_tokens": 4, "cache_creation_input_tokens": 3}},
            Usage(9, 0, 4, 3),
        ),
        ({"timings": {"prompt_n": 5, "cache_n": 4, "predicted_n": 2}}, Usage(9, 2, 4)),
        ({"usage": None}, None),
    ],
)
def test_usage_is_read_in_each_providers_spelling(reported, usage):
    assert answer_of(json.dumps(reported).encode()).usage == answer_of_stream(encode_event(reported)).usage == usage


def test_only_the_first_choice_is_assembled():
    other = encode_event({"choices": [{"index": 1, "delta": {"content": "No"}, "finish_reason": "length"}]})
    answer = answer_of_stream(other + stream({"content": "Ye"}, {"content": "s", "reasoning_content": "Hm"}))
    assert answer.items == [{"role": "assistant", "content": "Yes", "reasoning_content": "Hm"}]
    assert answer.finish_reason is None


@pytest.mark.parametrize("indexes", [(0, 1), (0, 0), (None, None)])
def test_calls_are_told_apart_by_index_or_else_by_id(indexes):
    pieces = []
    for index, id in zip(indexes, "ab", strict=True):
        pieces += [{"index": index, "id": id, "function": {"name": "run", "arguments": "{"}}]
        pieces += [{"index": index, "function": {"arguments": "}"}}]
    calls = answer_of_stream(stream(*({"tool_calls": [piece]} for piece in pieces))).calls
    assert [(call.id, call.name, call.arguments) for call in calls] == [(id, "run", "{}") for id in "ab"]


def test_events_may_have_comments_names_several_lines_and_windows_line_ends():
    data = b': ping\r\n\r\nevent: x\r\ndata:{"a":\r\ndata: 1}\r\n\r\nerror: {"code": 400}\n\n' + DONE
    assert list(events_of(data)) == [{"a": 1}, {"error": {"code": 400}}]


@settings(derandomize=True, deadline=None, database=None)
@given(st.dictionaries(st.sampled_from(KEYS.split()), rubbish, max_size=4))
def test_a_message_of_any_shape_gives_text_and_a_list_of_calls(message):
    whole = json.dumps({"choices": [{"message": message}], "usage": message}).encode()
    for answer in answer_of(whole), answer_of_stream(stream(message, message)):
        assert isinstance(answer.text, str)
        assert all(isinstance(call.arguments, str) for call in answer.calls)
