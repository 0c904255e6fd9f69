"""Sends an upstream's reply on to the client. A client that leaves, at any moment, ends the upstream call."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress

from starlette.types import Receive, Scope, Send

from context_mode.errors import UpstreamError
from context_mode.formats.format import Format
from context_mode.formats.replies import Replies
from context_mode.upstream.reply import Reply

Fetch = Callable[[], Awaitable[tuple[Reply, Mapping[str, str]]]]
Watch = Callable[[Reply], Awaitable[Reply]]


class Relayed:
    """Sends as an ASGI response the reply and headers that `fetch` gives. Read the request's body first."""

    def __init__(self, fetch: Fetch, format: Format, watch: Watch | None = None) -> None:
        self._watch = watch
        self._fetch = fetch
        self._replies = format.replies

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        reply = None
        leaving = asyncio.timeout(None)
        try:
            async with leaving:
                watching = asyncio.create_task(_expire_on_disconnect(receive, leaving))
                try:
                    reply, headers = await self._fetch()
                    shown = await self._watch(reply) if self._watch else reply
                    await _send(shown, {**reply.headers, **headers}, self._replies, send)
                finally:
                    watching.cancel()
        except TimeoutError:
            if not leaving.expired():
                raise
        finally:
            if reply:
                await reply.aclose()


async def _expire_on_disconnect(receive: Receive, leaving: asyncio.Timeout) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
    with suppress(RuntimeError):
        leaving.reschedule(0)


async def _send(reply: Reply, headers: dict[str, str], replies: Replies, send: Send) -> None:
    if reply.stream is None:
        headers["content-length"] = str(len(reply.body))
    else:
        # Keeps nginx and its like from holding chunks back.
        headers |= {"cache-control": "no-cache", "x-accel-buffering": "no"}
    raw = [(name.lower().encode(), value.encode()) for name, value in headers.items()]
    await send({"type": "http.response.start", "status": reply.status, "headers": raw})
    last = reply.body
    if reply.stream is not None:
        try:
            async for events in reply.stream:
                await send({"type": "http.response.body", "body": events, "more_body": True})
        except UpstreamError as error:
            if "event-stream" not in headers.get("content-type", ""):
                # A file has no way to carry an error, so the connection is dropped short of its end.
                return
            last = replies.error_event(error)
    await send({"type": "http.response.body", "body": last})
