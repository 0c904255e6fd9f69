"""Passes a model's stream on in whole events. It ends as the model ended it, or raises `UpstreamError`."""

import asyncio
import re
from collections import deque
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from time import monotonic

from context_mode.errors import UpstreamError
from context_mode.formats.events import encode_json, events_of
from context_mode.formats.format import Format
from context_mode.formats.message import Json
from context_mode.upstream.refusals import overflow_of
from context_mode.upstream.reply import JSON_TYPE, Reply, scrub

# In chat an overflow is reported at once. Past this, the client is better served by the headers and keep-alives.
PEEK_SECONDS = 3.0
# In the other formats it comes later, but many clients and load balancers give up after a minute of silence.
LATE_PEEK_SECONDS = 45.0
_LARGEST_EVENT = 64 * 2**20
_EVENT_ENDS = (b"\n\n", b"\n\r\n")
_PAYLOAD = re.compile(rb"^(?:data|error):", re.MULTILINE)
_ERROR = re.compile(rb'"error"(?!\s*:\s*null)')


class EventStream:
    """Wraps a reply whose stream yields any pieces of bytes. An event may take `timeout`; in mid-answer, `stall`."""

    def __init__(self, given: Reply, format: Format, secrets: Sequence[str], timeout: float, stall: float) -> None:
        assert given.stream is not None
        self._given, self._read = given, given.stream.__anext__
        self._replies, self._secrets = format.replies, secrets
        self._timeout, self._stall, self._patience = timeout, stall, timeout
        self._partial = bytearray()
        self._recent: deque[bytes] = deque(maxlen=4)
        self._held = b""
        self._pending: asyncio.Task[bytes] | None = None
        self._ended = False

    async def reply(self) -> Reply:
        """Holds the preamble back, since the event after it may say that the prompt has to be changed."""
        try:
            error = self._replies.error_in(await self._peek())
        except BaseException:
            await self._close()
            raise
        if error:
            body = encode_json(error)
            refusal = Reply(400, {**self._given.headers, **JSON_TYPE}, body, overflow=overflow_of(200, body))
            if refusal.overflow or refusal.stale_reasoning:
                await self._close()
                return refusal
        return replace(self._given, stream=self._events(), close=self._close)

    async def _close(self) -> None:
        if self._pending:
            self._pending.cancel()
            self._pending.add_done_callback(lambda task: task.cancelled() or task.exception())
        await self._given.aclose()

    async def _peek(self) -> Json:
        """Returns the first event after the preamble, or an empty one if it does not come in time."""
        deadline = monotonic() + (LATE_PEEK_SECONDS if self._replies.overflows_late else PEEK_SECONDS)
        while not self._ended and (seconds := deadline - monotonic()) > 0:
            # A read that outlasts the peek goes on, since cancelling it would break the stream.
            self._pending = reading = asyncio.create_task(self._next())
            await asyncio.wait([reading], timeout=seconds)
            if not reading.done():
                break
            self._pending = None
            self._held += reading.result()
            for event in events_of(reading.result()):
                if not self._replies.is_preamble(event):
                    return event
        return {}

    async def _events(self) -> AsyncIterator[bytes]:
        try:
            if self._held:
                yield self._held
            if self._pending and (events := await self._pending):
                yield events
            while not self._ended:
                if events := await self._next():
                    yield events
        finally:
            await self._close()

    async def _next(self) -> bytes:
        try:
            async with asyncio.timeout(self._patience):
                data = await self._read()
        except TimeoutError:
            problem = f"The upstream's stream sent nothing for {self._patience:g} seconds."
            return self._end(UpstreamError(problem, code="upstream_timeout", status=504))
        except StopAsyncIteration:
            return self._end(UpstreamError("The upstream's stream ended before the answer was finished."))
        except UpstreamError as error:
            return self._end(error)
        events = self._clean(data if not self._partial and data.endswith(_EVENT_ENDS) else self._whole(data))
        if events.startswith(b"data:") or _PAYLOAD.search(events):
            self._recent.append(events)
            self._patience = self._stall if self._replies.text_event.search(events) else self._timeout
        return events

    def _whole(self, data: bytes) -> bytes:
        """Returns the events that `data` completes, and keeps the rest."""
        start = max(len(self._partial) - 2, 0)
        self._partial += data
        end = max((at + len(mark) for mark in _EVENT_ENDS if (at := self._partial.rfind(mark, start)) >= 0), default=0)
        events = bytes(self._partial[:end])
        del self._partial[:end]
        if len(self._partial) > _LARGEST_EVENT:
            raise UpstreamError(f"The upstream sent an event of more than {_LARGEST_EVENT // 2**20} MB.")
        return events

    def _clean(self, events: bytes) -> bytes:
        return scrub(events, self._secrets, bool(_ERROR.search(events))) if self._secrets else events

    def _end(self, otherwise: UpstreamError) -> bytes:
        """Ends the stream. A fault after the answer's end is no fault, and a last event may lack its blank line."""
        self._ended = True
        if self._replies.concludes(last := self._clean(bytes(self._partial).rstrip()) + b"\n\n"):
            return last
        if any(map(self._replies.concludes, reversed(self._recent))):
            return b""
        raise otherwise
