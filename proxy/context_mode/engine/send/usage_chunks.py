"""A chat stream reports its usage only if it is asked to. Where a body is ours anyway, we ask, and keep the answer."""

from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import replace

from cachetools import TTLCache

from context_mode.context.policy import DAY
from context_mode.formats.answer import Usage
from context_mode.formats.chat.usage import asking_for_usage, refuses_asking, without_usage
from context_mode.formats.message import Json
from context_mode.upstream.reply import Reply
from context_mode.upstream.routes import Route

Send = Callable[[Json], Awaitable[Reply]]


class UsageChunks:
    def __init__(self) -> None:
        self._refusing: TTLCache[str, bool] = TTLCache(1024, DAY)

    async def send(self, route: Route, body: Json, send: Send, on_usage: Callable[[Usage], None]) -> Reply:
        """The reply is the one that `body` would have got. A server that refuses the question is not asked again."""
        asking = None if route.identity in self._refusing else asking_for_usage(body)
        if asking is None:
            return await send(body)
        reply = await send(asking)
        if reply.stream is not None:
            return replace(reply, stream=_hidden(reply.stream, on_usage))
        if reply.overflow or reply.stale_reasoning or not refuses_asking(reply.status):
            return reply
        await reply.aclose()
        if (plain := await send(body)).status == 200:
            self._refusing[route.identity] = True
        return plain


async def _hidden(stream: AsyncIterator[bytes], on_usage: Callable[[Usage], None]) -> AsyncIterator[bytes]:
    async for events in stream:
        shown, usage = without_usage(events)
        if usage:
            on_usage(usage)
        if shown:
            yield shown
