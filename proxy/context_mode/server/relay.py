"""Sends an upstream's reply on to the client. A client that leaves, at any moment, ends the upstream call."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from starlette.types import Receive, Scope, Send

from context_mode.errors import UpstreamError
from context_mode.formats.replies import Replies
from context_mode.upstream.reply import Reply

# These keep nginx and its like from holding chunks back.
STREAM_HEADERS = {"cache-control": "no-cache", "x-accel-buffering": "no"}


async def relay(
    fetch: Callable[[], Awaitable[Reply]], replies: Replies, scope: Scope, receive: Receive, send: Send
) -> None:
    """Sends the reply that `fetch` gives as an ASGI response. The request's body must have been read."""
    reply, leaving = None, asyncio.timeout(None)
    watching = asyncio.create_task(_expire_on_disconnect(receive, leaving))
    try:
        async with leaving:
            await _send(reply := await fetch(), replies, send)
    except TimeoutError:
        if not leaving.expired():
            raise
    finally:
        watching.cancel()
        if reply:
            await reply.aclose()


async def _expire_on_disconnect(receive: Receive, leaving: asyncio.Timeout) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
    with suppress(RuntimeError):
        leaving.reschedule(0)


async def _send(reply: Reply, replies: Replies, send: Send) -> None:
    headers = {**reply.headers, **(STREAM_HEADERS if reply.stream else {"content-length": str(len(reply.body))})}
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
