"""Tests that usage which only the proxy asked for stays out of the client's stream."""

import pytest

from context_mode.formats import CHAT
from context_mode.formats.answer import Usage
from context_mode.formats.chat.replies import DONE, encode_event

USED = {"usage": {"prompt_tokens": 9, "completion_tokens": 2}}
WORD = b'data: {"choices": [{"delta": {"content": "Hi"}}], "usage": null}\r\n\r\n'
LAST = {"choices": [{"delta": {}, "finish_reason": "stop"}]}


@pytest.mark.parametrize(
    ("event", "shown"),
    [
        ({"choices": []} | USED, b""),
        ({"choices": [{"index": 0, "delta": {"content": None}}]} | USED, b""),
        (LAST | USED, encode_event(LAST)),
    ],
)
def test_usage_is_taken_out_wherever_a_server_puts_it_and_the_rest_keeps_its_bytes(event, shown):
    assert CHAT.replies.without_usage(WORD + encode_event(event) + DONE) == (WORD + shown + DONE, Usage(9, 2))


def test_a_reply_that_speaks_of_usage_is_left_alone():
    events = encode_event({"choices": [{"delta": {"content": '"usage": {'}}]})
    assert CHAT.replies.without_usage(events) == (events, None)


@pytest.mark.parametrize("body", [{}, {"stream": True, "stream_options": {"include_usage": False}}])
def test_a_client_that_does_not_stream_or_has_its_own_options_is_not_overruled(body):
    assert CHAT.replies.asking_for_usage(body) is body
