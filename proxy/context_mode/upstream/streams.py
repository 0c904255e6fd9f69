"""A model's stream, passed on in whole events. It ends as the model ended it, or raises `UpstreamError`."""

import asyncio
import re
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence

from context_mode.errors import UpstreamError
from context_mode.formats import CHAT
from context_mode.formats.events import encode_json, events_of
from context_mode.formats.format import Format
from context_mode.formats.message import Json
from context_mode.upstream.reply import JSON_TYPE, Reply, is_stale_reasoning, overflow_of, scrub, scrub_answer

# In chat an overflow is reported at once. Past this, the client is better served by the headers and keep-alives.
PEEK_SECONDS = 3.0
_LARGEST_EVENT = 64 * 2**20
_EVENT_ENDS = (b"\n\n", b"\n\r\n")
_PAYLOAD = re.compile(rb"^(?:data|error):", re.MULTILINE)
_ERROR = re.compile(rb'"error"(?!\s*:\s*null)')


class EventStream:
    """Passes a stream on in whole events.

    `read` gives the next bytes, or none at the end. An event may take `timeout`; in mid-answer, `stall`.
    """

    def __init__(
        self,
        read: Callable[[], Awaitable[bytes]],
        close: Callable[[], Awaitable[None]],
        secrets: Sequence[str],
        timeout: float,
        stall: float,
        format: Format = CHAT,
    ) -> None:
        self._read = read
        self._close = close
        self._secrets = secrets
        self._timeout = timeout
        self._stall = stall
        self._replies = format.replies
        self._patience = timeout
        self._partial = bytearray()
        self._recent: deque[bytes] = deque(maxlen=4)
        self._peeked = b""
        self._pending: asyncio.Task[bytes] | None = None
        self._ended = False

    async def reply(self, headers: Mapping[str, str]) -> Reply:
        """Holds the preamble back, since the event after it may say that the prompt has to be changed."""
        try:
            error = self._replies.error_in(await self._peek())
        except BaseException:
            await self.aclose()
            raise
        body = encode_json(error)
        if error and ((overflow := overflow_of(200, body)) or is_stale_reasoning(body)):
            await self.aclose()
            return Reply(400, {**headers, **JSON_TYPE}, body, overflow=overflow)
        return Reply(200, headers, stream=self._events(), close=self.aclose)

    async def aclose(self) -> None:
        self._ended = True
        if pending := self._pending:
            self._pending = None
            pending.cancel()
            pending.add_done_callback(lambda task: task.cancelled() or task.exception())
        await self._close()

    async def _peek(self) -> Json:
        """Returns the first event after the preamble, or an empty one if it does not come in time."""
        clock = asyncio.get_running_loop().time
        deadline = clock() + (self._timeout if self._replies.overflows_late else PEEK_SECONDS)
        while not self._ended and clock() < deadline:
            # A read that outlasts the peek goes on: cancelling it would break LiteLLM's stream.
            self._pending = pending = asyncio.create_task(self._next())
            await asyncio.wait([pending], timeout=deadline - clock())
            if not pending.done():
                break
            self._pending = None
            self._peeked += pending.result()
            for event in events_of(pending.result()):
                if not self._replies.is_preamble(event):
                    return event
        return {}

    async def _events(self) -> AsyncIterator[bytes]:
        try:
            if self._peeked:
                yield self._peeked
            if self._pending and (events := await self._pending):
                yield events
            while not self._ended:
                if events := await self._next():
                    yield events
        finally:
            await self.aclose()

    async def _next(self) -> bytes:
        try:
            async with asyncio.timeout(self._patience):
                data = await self._read()
        except TimeoutError:
            problem = f"The upstream's stream sent nothing for {self._patience:g} seconds."
            return self._end(UpstreamError(problem, code="upstream_timeout", status=504))
        except UpstreamError as error:
            return self._end(error)
        if not data:
            return self._end(UpstreamError("The upstream's stream ended before the answer was finished."))
        events = self._clean(self._whole(data))
        if events.startswith(b"data:") or _PAYLOAD.search(events):
            self._recent.append(events)
            self._patience = self._timeout if self._replies.may_pause(events) else self._stall
        return events

    def _whole(self, data: bytes) -> bytes:
        if not self._partial and data.endswith(_EVENT_ENDS):
            return data
        start = max(len(self._partial) - 2, 0)
        self._partial += data
        end = max((at + len(mark) for mark in _EVENT_ENDS if (at := self._partial.rfind(mark, start)) >= 0), default=0)
        events = bytes(self._partial[:end])
        del self._partial[:end]
        if len(self._partial) > _LARGEST_EVENT:
            raise UpstreamError(f"The upstream sent an event of more than {_LARGEST_EVENT // 2**20} MB.")
        return events

    def _clean(self, events: bytes) -> bytes:
        if not self._secrets:
            return events
        return scrub(events, self._secrets) if _ERROR.search(events) else scrub_answer(events, self._secrets)

    def _end(self, otherwise: UpstreamError) -> bytes:
        """Ends the stream. A fault after the answer's end is no fault, and a last event may lack its blank line."""
        self._ended = True
        last = self._clean(bytes(self._partial).rstrip()) + b"\n\n"
        if self._replies.concludes(last):
            return last
        if any(map(self._replies.concludes, reversed(self._recent))):
            return b""
        raise otherwise
