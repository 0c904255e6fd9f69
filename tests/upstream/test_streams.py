"""Tests that a stream passes in whole events, and how it ends."""

import asyncio
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from context_mode.errors import UpstreamError
from context_mode.formats import CHAT, MESSAGES
from context_mode.formats.chat.replies import DONE, encode_event
from context_mode.upstream import streams
from context_mode.upstream.reply import Reply
from tests.support.gateways import drained

KEY = "sk-operator-0123456789abcdefghij"
WORD = encode_event({"choices": [{"delta": {"content": 'data: [DONE] "finish_reason": "stop"'}}]})
FINISH = encode_event({"choices": [{"delta": {}, "finish_reason": "stop"}]})
OVERFLOW = encode_event({"error": {"message": "maximum context length is 8"}})
PING = b": ping\n\n"


async def opened(*chunks, format=CHAT, stall=10):
    queue = asyncio.Queue()
    for chunk in chunks:
        queue.put_nowait(chunk)

    async def pieces():
        while piece := await queue.get():
            yield piece

    stream = streams.EventStream(Reply(200, stream=pieces()), format, secrets=[KEY], timeout=10, stall=stall)
    return await stream.reply(), queue


@settings(derandomize=True, deadline=None, database=None, max_examples=50)
@given(st.sets(st.integers(1, 330)), st.sampled_from([b"\n", b"\r\n"]))
def test_however_the_bytes_are_split_whole_events_come_out_and_no_key(splits, newline):
    data = (PING + WORD + encode_event({"said": KEY}) + WORD + FINISH + DONE).replace(b"\n", newline)
    edges = [0, *sorted(at for at in splits if at < len(data)), len(data)]

    async def received():
        reply, _ = await opened(*(data[start:stop] for start, stop in pairwise(edges)), b"")
        return [events async for events in reply.stream]

    parts = asyncio.run(received())
    assert b"".join(parts) == data.replace(KEY.encode(), b"[key]")
    assert all(events.endswith(newline * 2) for events in parts)


@pytest.mark.parametrize("ending", [FINISH, DONE, DONE.rstrip(), FINISH + encode_event({"choices": [], "usage": {}})])
async def test_a_finish_reason_or_done_ends_a_stream_well(ending):
    reply, _ = await opened(WORD, ending, b"")
    assert await drained(reply) == WORD + ending.rstrip() + b"\n\n"


async def test_half_an_event_is_withheld_and_words_in_the_answer_do_not_end_it():
    reply, _ = await opened(WORD + FINISH[:20], b"")
    assert await anext(reply.stream) == WORD
    with pytest.raises(UpstreamError, match="before the answer was finished"):
        await anext(reply.stream)


async def test_an_overflow_is_seen_behind_keep_alives():
    reply, _ = await opened(PING, PING, OVERFLOW[:9], OVERFLOW[9:])
    assert (reply.status, reply.overflow.limit) == (400, 8)


@pytest.mark.parametrize(("format", "limit"), [(CHAT, "PEEK_SECONDS"), (MESSAGES, "LATE_PEEK_SECONDS")])
async def test_keep_alives_are_not_held_back_for_a_slow_first_event(format, limit, monkeypatch):
    monkeypatch.setattr(streams, limit, 0.01)
    reply, queue = await opened(PING, format=format)
    assert await anext(reply.stream) == PING
    answer = format.replies.encoded(format.replies.fixed_events(format.replies.fixed_reply("Hi", "1", "m", 0)))
    for chunk in (answer, b""):
        queue.put_nowait(chunk)
    assert await drained(reply) == answer


@pytest.mark.parametrize("delta", [{"role": "assistant", "content": ""}, {"content": None, "reasoning_content": "Hm."}])
async def test_a_model_that_thinks_in_silence_has_not_stalled(delta):
    opening = encode_event({"choices": [{"delta": delta}]})
    reply, queue = await opened(opening, stall=0.01)
    asyncio.get_running_loop().call_later(0.05, lambda: [queue.put_nowait(chunk) for chunk in (WORD + DONE, b"")])
    assert await drained(reply) == opening + WORD + DONE
