"""Calls through LiteLLM, which is imported only when a route needs it. A client's body sets none of its controls."""

import asyncio
import gc
import importlib
import logging
import os
from collections.abc import Sequence
from typing import Any

from context_mode.context.errors import UpstreamError
from context_mode.context.message import Json
from context_mode.upstream.arguments import chat_arguments, route_arguments
from context_mode.upstream.events import DONE, encode_event, encode_json
from context_mode.upstream.reply import JSON_TYPE, Reply, scrub_answer
from context_mode.upstream.route import Route
from context_mode.upstream.streams import EventStream
from context_mode.upstream.translated import chunk_of, completion_of, failure_of, headers_of


class Translation:
    def __init__(self, timeout: float, stall_timeout: float) -> None:
        self._timeout, self._stall_timeout = timeout, stall_timeout
        self._litellm: Any = None

    async def start(self) -> None:
        self._litellm = self._litellm or await asyncio.to_thread(_import_litellm)

    async def aclose(self) -> None:
        if self._litellm:
            await self._litellm.close_litellm_async_clients()

    async def chat(self, route: Route, body: Json, *, fetch_urls: bool) -> Reply:
        timeout = route.timeout or self._timeout
        result = await self._call("acompletion", route, chat_arguments(route, body, fetch_urls=fetch_urls))
        if isinstance(result, Reply):
            return result
        if body.get("stream") is not True:
            answer = scrub_answer(encode_json(completion_of(result.model_dump())), route.secrets)
            return Reply(200, {**headers_of(result), **JSON_TYPE}, answer)
        chunks = _Chunks(result, route)
        stream = EventStream(
            chunks.read, result.aclose, secrets=route.secrets, timeout=timeout, stall=self._stall_timeout
        )
        return await stream.reply(headers_of(result) | {"content-type": "text/event-stream"})

    async def embed(self, route: Route, texts: Sequence[str]) -> Reply:
        result = await self._call("aembedding", route, route_arguments(route) | {"input": list(texts)})
        return result if isinstance(result, Reply) else Reply(200, JSON_TYPE, encode_json(result.model_dump()))

    async def _call(self, function: str, route: Route, arguments: Json) -> Any:
        await self.start()
        timeout = route.timeout or self._timeout
        try:
            async with asyncio.timeout(timeout):
                return await getattr(self._litellm, function)(**arguments, timeout=timeout)
        except Exception as error:  # noqa: BLE001 - The boundary with LiteLLM, which raises anything.
            return failure_of(error, route)


class _Chunks:
    def __init__(self, chunks: Any, route: Route) -> None:
        self._chunks, self._route = chunks, route
        self._ended = False

    async def read(self) -> bytes:
        if self._ended:
            return b""
        try:
            return encode_event(chunk_of((await anext(self._chunks)).model_dump()))
        except StopAsyncIteration:
            self._ended = True
            return DONE
        except Exception as error:  # noqa: BLE001 - The boundary with LiteLLM.
            self._ended = True
            return b"data: " + failure_of(error, self._route).body + b"\n\n"


def _import_litellm() -> Any:
    # Else it fetches tables and tokenizers, and reads whatever .env file it finds.
    os.environ.update(LITELLM_OFFLINE_MODE="true", LITELLM_LOCAL_MODEL_COST_MAP="True", LITELLM_MODE="PRODUCTION")
    litellm: Any = importlib.import_module("litellm")
    litellm.suppress_debug_info = True
    # Its log lines quote requests.
    logging.getLogger("LiteLLM").disabled = True
    # A full collection would otherwise walk all that it has loaded, and stall every stream.
    gc.freeze()
    return litellm
