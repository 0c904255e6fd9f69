"""Tests what is checked and read of a request's body."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from context_mode.errors import RequestError
from context_mode.formats.format import MOST_MESSAGES
from context_mode.formats.request import Request
from tests.support.conversations import tokenizer, transcript_of, user
from tests.support.strategies import json_values, seeded

parts = st.fixed_dictionaries(
    {"type": st.sampled_from(["text", "image_url", "thinking"]) | json_values},
    optional=dict.fromkeys(["text", "image_url", "thinking"], json_values),
)
functions = st.fixed_dictionaries({}, optional={"name": json_values, "arguments": json_values}) | json_values
messages = st.fixed_dictionaries(
    {"role": st.sampled_from(["user", "assistant", "tool", "system"])},
    optional={
        "content": st.lists(parts, max_size=2) | json_values,
        "tool_calls": st.lists(st.fixed_dictionaries({"function": functions}), max_size=2) | json_values,
        "function_call": functions,
        **dict.fromkeys(["refusal", "reasoning_content", "thinking_blocks"], json_values),
    },
)


@seeded
@given(st.lists(messages, min_size=1, max_size=1))
def test_any_body_is_refused_by_name_or_can_be_measured(messages):
    with suppress(RequestError):
        request = Request.read({"model": "m", "messages": messages})
        transcript = transcript_of(request.messages)
        assert transcript.system_tokens + transcript.tokens() + request.schema_tokens(tokenizer()) > 4


def test_too_many_messages_are_refused():
    with pytest.raises(RequestError, match="100,000"):
        Request.read({"model": "m", "messages": [user("a")] * (MOST_MESSAGES + 1)})


@pytest.mark.parametrize(
    ("fields", "limit"),
    [
        ({}, None),
        ({"max_tokens": -1}, None),
        ({"max_tokens": 5.0}, 5),
        ({"max_tokens": 5, "max_completion_tokens": 7}, 7),
    ],
)
def test_the_output_limit_is_read_from_either_key(fields, limit):
    assert Request.read({"model": "m", "messages": [user("a")], **fields}).output_limit == limit
