"""Tests how the end of a stream is recognised."""

import pytest

from context_mode.formats import MESSAGES

MENTION = 'event: delta\ndata: {"type": "delta", "text": "message_stop"}\n\n'
STOP = 'event: message_stop\ndata: {"type": "message_stop"}\n\n'


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("before", ["", 'data: {"type": "delta"}\n\n' * 3, MENTION])
def test_an_event_is_found_by_its_type_and_not_by_a_mention(before, newline):
    assert MESSAGES.replies.has_end_marker((before + STOP).replace("\n", newline).encode())
    assert not MESSAGES.replies.has_end_marker(before.replace("\n", newline).encode())
