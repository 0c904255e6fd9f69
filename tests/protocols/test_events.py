import pytest

from context_mode.formats.events import has_event

MENTION = 'event: delta\ndata: {"type": "delta", "text": "stop"}\n\n'
STOP = 'event: stop\ndata: {"type": "stop"}\n\n'


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("before", ["", 'data: {"type": "delta"}\n\n' * 3, MENTION])
def test_an_event_is_found_by_its_type_and_not_by_a_mention(before, newline):
    assert has_event((before + STOP).replace("\n", newline).encode(), "stop")
    assert not has_event(before.replace("\n", newline).encode(), "stop")
