"""Gives a policy's fixed answer where the upstream gives none, or an empty one."""

from collections.abc import AsyncIterator
from dataclasses import replace

from context_mode.engine.turn import Turn
from context_mode.errors import UpstreamError
from context_mode.fallbacks import Fallback
from context_mode.formats.answer import Envelope
from context_mode.formats.events import encode_json
from context_mode.formats.replies import Replies
from context_mode.upstream.reply import JSON_TYPE, STREAM_TYPE, Reply


async def or_fixed_reply(turn: Turn, result: Reply | UpstreamError, text: str) -> Reply:
    """Returns the model's reply if it says something, and else `text`.

    A stream is held back until it says something, since the header must tell which it is.
    """
    replies = turn.request.format.replies
    if isinstance(result, Reply):
        try:
            if usable := await _usable(result, replies):
                return usable
        except UpstreamError:
            pass
        except BaseException:
            await result.aclose()
            raise
        await result.aclose()
    turn.fallbacks.add(Fallback.FIXED_REPLY)
    envelope = Envelope(turn.id, turn.request.model, int(turn.time))
    if turn.request.streams:
        return Reply(200, STREAM_TYPE, stream=_chained(replies.fixed_stream(text, envelope)))
    return Reply(200, JSON_TYPE, encode_json(replies.fixed_reply(text, envelope)))


async def _usable(reply: Reply, replies: Replies) -> Reply | None:
    if reply.status != 200:
        return reply if reply.status < 500 else None
    if reply.stream is None:
        return reply if replies.answer_of(reply.body).says_something else None
    held = []
    async for events in reply.stream:
        held.append(events)
        if replies.answer_of_stream(events).says_something:
            return replace(reply, stream=_chained(b"".join(held), reply.stream))
    return None


async def _chained(first: bytes, rest: AsyncIterator[bytes] | None = None) -> AsyncIterator[bytes]:
    yield first
    if rest:
        async for events in rest:
            yield events
