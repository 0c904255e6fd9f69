"""Calls through LiteLLM, which is imported only when a route needs it, and made to keep the relay's promises."""

import asyncio
import gc
import logging
import os
import sys
import warnings
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from context_mode.formats.events import DONE, as_object, encode_event, encode_json
from context_mode.formats.message import Json
from context_mode.upstream.arguments import chat_arguments, route_arguments
from context_mode.upstream.reply import JSON_TYPE, Reply, scrub_answer
from context_mode.upstream.routes import Route
from context_mode.upstream.streams import EventStream
from context_mode.upstream.translated import chunk_of, completion_of, failure_of, headers_of

_ENVIRONMENT = {
    # Else it fetches tables and tokenizers, and reads whatever .env file it finds.
    "LITELLM_OFFLINE_MODE": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_MODE": "PRODUCTION",
    # Else streams queue for a connection.
    "AIOHTTP_CONNECTOR_LIMIT": "0",
    "AIOHTTP_CONNECTOR_LIMIT_PER_HOST": "0",
}
# Their keys travel in headers that httpx would carry through a redirect. Most others expect OpenAI's client here.
_TAKE_OUR_CLIENT = frozenset({"anthropic", "gemini", "vertex_ai", "bedrock"})


class Translation:
    def __init__(self, timeout: float, stall_timeout: float) -> None:
        self._timeout, self._stall_timeout = timeout, stall_timeout
        self._litellm: Any = None
        self._starting: asyncio.Task[None] | None = None
        self._pool: Any = None
        self._client: Any = None

    async def start(self) -> None:
        """Does nothing the second time."""
        self._starting = self._starting or asyncio.create_task(self._start())
        await asyncio.shield(self._starting)

    async def _start(self) -> None:
        self._litellm = await asyncio.to_thread(_import_litellm)
        handler = self._litellm.llms.custom_httpx.http_handler.AsyncHTTPHandler
        self._pool = handler(follow_redirects=False)
        # A handler that is lent its client does not try a failed connection again.
        self._client = handler(client=self._pool.client, follow_redirects=False)
        self._litellm.aclient_session = self._pool.client

    async def aclose(self) -> None:
        if self._starting:
            await self._starting
            await self._pool.close()
            await self._litellm.close_litellm_async_clients()
            self._litellm.in_memory_llm_clients_cache.flush_cache()

    async def chat(self, route: Route, body: Json, *, fetch_urls: bool) -> Reply:
        result = await self._call(self._open, route, chat_arguments(route, body, fetch_urls=fetch_urls))
        if isinstance(result, Reply):
            return result
        if body.get("stream") is not True:
            answer = scrub_answer(encode_json(completion_of(result.model_dump())), route.secrets)
            return Reply(200, {**headers_of(result), **JSON_TYPE}, answer)
        chunks = _TranslatedStream(result, route, bool(as_object(body.get("stream_options")).get("include_usage")))
        timeout, stall = route.timeout or self._timeout, self._stall_timeout
        stream = EventStream(chunks.read, result.aclose, secrets=route.secrets, timeout=timeout, stall=stall)
        return await stream.reply(headers_of(result) | {"content-type": "text/event-stream"})

    async def embed(self, route: Route, texts: Sequence[str]) -> Reply:
        result = await self._call(self._litellm.aembedding, route, route_arguments(route, {"input": list(texts)}))
        return result if isinstance(result, Reply) else Reply(200, JSON_TYPE, encode_json(result.model_dump()))

    async def _open(self, **arguments: Any) -> Any:
        result = await self._litellm.acompletion(**arguments)
        if arguments.get("stream"):
            # For some providers the request is made only now, and its refusal must keep its status.
            await result.fetch_stream()
        return result

    async def _call(self, function: Callable[..., Awaitable[Any]], route: Route, arguments: Json) -> Any:
        timeout = route.timeout or self._timeout
        client = {"client": self._client} if route.provider in _TAKE_OUR_CLIENT else {}
        try:
            async with asyncio.timeout(timeout):
                return await function(**arguments, **client, timeout=timeout)
        except Exception as error:  # noqa: BLE001 - The boundary with LiteLLM, which raises anything.
            return failure_of(error, route)


class _TranslatedStream:
    """Turns LiteLLM's stream into the bytes that OpenAI would send."""

    def __init__(self, chunks: Any, route: Route, wants_usage: bool) -> None:
        self._chunks, self._route, self._wants_usage = chunks, route, wants_usage
        self._ended = False

    async def read(self) -> bytes:
        if self._ended:
            return b""
        try:
            chunk = chunk_of((await anext(self._chunks)).model_dump())
        except StopAsyncIteration:
            self._ended = True
            return DONE
        except Exception as error:  # noqa: BLE001 - The boundary with LiteLLM.
            self._ended = True
            return b"data: " + failure_of(error, self._route).body + b"\n\n"
        usage = chunk.pop("usage", None)
        said = any(choice["delta"] or choice["finish_reason"] or choice.get("logprobs") for choice in chunk["choices"])
        events = encode_event(chunk) if said else b""
        if usage and self._wants_usage:
            events += encode_event(chunk | {"choices": [], "usage": usage})
        return events or b": waiting\n\n"


def _import_litellm() -> Any:
    os.environ.update(_ENVIRONMENT)
    # Pydantic remarks on LiteLLM's types as each is first used, which is nothing that an operator can act on.
    warnings.filterwarnings("ignore", message=".* the `ReadOnly` qualifier")
    import litellm

    litellm.suppress_debug_info = True
    litellm.disable_stop_sequence_limit = True
    # Its guesses would pass for the provider's own counts, and it downloads images to size them.
    litellm.disable_token_counter = True
    vars(litellm)["REPEATED_STREAMING_CHUNK_LIMIT"] = sys.maxsize
    # Its log lines quote requests.
    logging.getLogger("LiteLLM").disabled = True
    # A full collection would otherwise walk all that it has loaded, and stall every stream.
    gc.freeze()
    return litellm
