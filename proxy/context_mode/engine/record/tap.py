"""Keeps a copy of a reply on its way to the client."""

from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import replace

from context_mode.errors import UpstreamError
from context_mode.formats.answer import Answer
from context_mode.formats.events import as_object, decode_json, encode_json, events_of
from context_mode.formats.format import Format
from context_mode.formats.message import valid_text
from context_mode.jobs.computing import compute
from context_mode.upstream.reply import Reply, error_of

CLIENT_LEFT = 499
INLINE_BYTES = 200_000
LONGEST_MESSAGE = 1000
# An error ends a stream, but an end marker may follow it.
LAST_READS = 3


class Tap:
    def __init__(self, format: Format, reply: Reply, on_end_marker: Callable[[], object] = lambda: None) -> None:
        self._replies = format.replies
        self._reply = reply
        self._on_end_marker = on_end_marker
        self._received = [reply.body]
        self._broke_off = ""
        self.status = reply.status if reply.stream is None else CLIENT_LEFT

    def reply(self, close: Callable[[], Awaitable[None]]) -> Reply:
        return replace(self._reply, stream=self._reply.stream and self._copied(self._reply.stream), close=close)

    @property
    def failure(self) -> str:
        """The upstream's own words for why there was no answer, or not all of one. It is empty for an answer."""
        reply = self._reply
        if self._broke_off:
            return self._broke_off
        if reply.status != 200:
            return _message(reply.body) or f"The upstream answered {reply.status}, with no message."
        if reply.stream is None:
            events = [as_object(decode_json(reply.body))] if b'"error"' in reply.body else []
        else:
            events = [event for data in self._received[-LAST_READS:] if b"error" in data for event in events_of(data)]
        return next((_message(encode_json(error)) for error in map(self._replies.error_in, events) if error), "")

    async def answer(self) -> Answer:
        """Returns as much of the answer as has come."""
        read = self._replies.answer_of if self._reply.stream is None else self._replies.answer_of_stream
        data = b"".join(self._received)
        return await compute(read, data) if len(data) > INLINE_BYTES else read(data)

    async def _copied(self, stream: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        try:
            async for events in stream:
                self._received.append(events)
                # Many clients hang up as soon as they have read the end marker.
                if self._replies.has_end_marker(events):
                    self.status = self._reply.status
                    self._on_end_marker()
                yield events
        except UpstreamError as error:
            self.status = error.status
            self._broke_off = str(error)
            raise
        self.status = self._reply.status


def _message(body: bytes) -> str:
    return valid_text(error_of(body)["message"][:LONGEST_MESSAGE]).strip()
