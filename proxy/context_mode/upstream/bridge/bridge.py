"""Sends a request as chat, and turns the chat reply back into the client's format."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from litellm.types.utils import ModelResponse, ModelResponseStream

from context_mode.errors import ContextLengthError, ContextModeError, RequestError, UpstreamError
from context_mode.formats import CHAT
from context_mode.formats.events import as_object, as_text, decode_json, encode_json, events_of, named_event
from context_mode.formats.format import Conversion, Format
from context_mode.formats.message import Json
from context_mode.upstream.arguments import valid_copy
from context_mode.upstream.bridge.chat_body import ChatBody, chat_body
from context_mode.upstream.bridge.ids import FreshIds
from context_mode.upstream.reply import JSON_TYPE, Reply, error_of, overflow_of, send_with_additions
from context_mode.upstream.routes import Route
from context_mode.upstream.streams import EventStream
from context_mode.upstream.traits import Catalog


@dataclass(frozen=True)
class Bridge:
    route: Route
    format: Format
    catalog: Catalog
    timeout: float

    async def send(self, body: Json, send_chat: Callable[[Json], Awaitable[Reply]], refused: Collection[str]) -> Reply:
        conversion, chat = await asyncio.to_thread(self._converted, body)
        _, reply = await send_with_additions(chat.body, chat.additions, refused, send_chat)
        marks: Json = {"refused": reply.refused, "lacks_tools": bool(chat.lacking_tools)}
        if reply.stream is None:
            return replace(self._whole(conversion, reply, FreshIds(chat.body)), **marks)
        events = self._events(conversion, _ChatChunks(reply.stream, FreshIds(chat.body)))
        # The chat's own stream watches for a stall.
        stream = EventStream(partial(anext, events, b""), reply.aclose, (), self.timeout, self.timeout, self.format)
        return replace(await stream.reply(reply.headers), **marks)

    def _converted(self, body: Json) -> tuple[Conversion, ChatBody]:
        provider = "openai" if self.route.relay else self.route.provider
        try:
            conversion = self.format.convert(valid_copy(body) | {"model": self.route.known_as}, provider)
            return conversion, chat_body(conversion, self.route, self.catalog, streamed=body.get("stream") is True)
        except RequestError:
            raise
        except ImportError as error:
            problem = f"This release of LiteLLM has moved {error.name}. Install the one named in constraints.txt."
            raise UpstreamError(problem) from None
        except Exception as error:  # noqa: BLE001 - The boundary with LiteLLM, which raises anything.
            problem = f"{self.route.host} speaks only chat completions, and this request has no such form"
            raise RequestError(f"{problem}: {_cause(error)}", code="untranslatable") from None

    def _whole(self, conversion: Conversion, reply: Reply, ids: FreshIds) -> Reply:
        completion = ids.given_to(as_object(decode_json(reply.body)))
        if reply.status != 200 or completion.get("error"):
            error = _refusal(reply.status, reply.body)
            body = encode_json(self.format.replies.error_body(error))
            return replace(reply, status=error.status, headers={**reply.headers, **JSON_TYPE}, body=body)
        completion["usage"] = completion.get("usage") or {}
        try:
            return replace(reply, body=encode_json(conversion.whole(ModelResponse(**completion))))
        except Exception as error:  # noqa: BLE001 - The boundary with LiteLLM.
            raise self._unreadable(error) from None

    async def _events(self, conversion: Conversion, chunks: "_ChatChunks") -> AsyncIterator[bytes]:
        try:
            async for event in conversion.events(chunks):
                # LiteLLM would round off a broken answer as if it were whole.
                if chunks.failure:
                    break
                yield named_event(event["type"], **event)
        except Exception as error:  # noqa: BLE001 - The boundary with LiteLLM.
            chunks.failure = chunks.failure or self._unreadable(error)
        if isinstance(chunks.failure, UpstreamError):
            raise chunks.failure
        if chunks.failure:
            yield self.format.replies.error_event(chunks.failure)

    def _unreadable(self, error: Exception) -> UpstreamError:
        return UpstreamError(f"{self.route.host} gave an answer that cannot be translated: {_cause(error)}")


class _ChatChunks:
    """Presents a chat stream as LiteLLM's converters read one. A failure ends it, and is kept."""

    logging_obj = None

    def __init__(self, stream: AsyncIterator[bytes], ids: FreshIds) -> None:
        self._ids = ids
        self.failure: ContextModeError | None = None
        self._chunks = self._read(stream)

    def __aiter__(self) -> "_ChatChunks":
        return self

    async def __anext__(self) -> Any:
        return await anext(self._chunks)

    async def _read(self, stream: AsyncIterator[bytes]) -> AsyncIterator[Any]:
        try:
            async for data in stream:
                for event in events_of(data):
                    if CHAT.replies.error_in(event):
                        self.failure = _refusal(200, encode_json(event))
                        return
                    yield ModelResponseStream(**self._ids.given_to(event))
        except UpstreamError as error:
            self.failure = error


def _refusal(status: int, body: bytes) -> ContextModeError:
    """Status 200 is for an error that came inside an answer."""
    error = error_of(body)
    if overflow_of(status, body):
        return ContextLengthError(error["message"])
    kind = RequestError if 400 <= status < 500 else UpstreamError
    return kind(error["message"], code=as_text(error.get("code")), status=status if status >= 400 else None)


def _cause(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error)[:300]}"
