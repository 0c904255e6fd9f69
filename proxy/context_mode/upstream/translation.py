"""Calls a provider through LiteLLM, and puts its results and exceptions back into the shapes of OpenAI's API.

LiteLLM reads its own controls, such as a host, a key, a callback or a forged answer, from the same keywords as the
body. So only the listed fields of a client's body go in, and no link that it would fetch.
"""

import asyncio
import gc
import json
import logging
import os
import re
import sys
import warnings
from collections.abc import AsyncIterator, Sequence
from typing import Any

from context_mode.errors import RequestError, UpstreamError
from context_mode.formats import CHAT
from context_mode.formats.chat.replies import DONE, encode_event
from context_mode.formats.events import as_object, as_objects, as_text, decode_json, encode_json, nested, without
from context_mode.formats.message import Json
from context_mode.formats.replies import KEEP_ALIVE
from context_mode.upstream.refusals import error_of, overflow_of
from context_mode.upstream.relay import network_fault
from context_mode.upstream.reply import JSON_TYPE, STREAM_TYPE, Reply, client_headers, scrub
from context_mode.upstream.routes import Route
from context_mode.upstream.streams import EventStream

_FIELDS = frozenset(
    {"messages", "tools", "tool_choice", "parallel_tool_calls", "functions", "function_call", "response_format"}
    | {"temperature", "top_p", "top_k", "n", "stop", "seed", "presence_penalty", "frequency_penalty", "logit_bias"}
    | {"max_tokens", "max_completion_tokens", "logprobs", "top_logprobs", "modalities", "audio", "prediction"}
    | {"reasoning_effort", "thinking", "verbosity", "web_search_options", "service_tier", "store", "user"}
    | {"safety_identifier", "prompt_cache_key", "prompt_cache_retention", "cache_control"}
)
_PROSE = ("text", "thinking", "refusal", "input", "title", "context", "filename")
# These are handed an image's link and fetch it themselves.
_TAKE_IMAGE_LINKS = ("anthropic", "openai", "azure")
# Their keys travel in headers that httpx would carry through a redirect. Most others expect OpenAI's client here.
_TAKE_OUR_CLIENT = ("anthropic", "gemini", "vertex_ai", "bedrock")
_NETWORK_ERRORS = {"TimeoutError", "TransportError", "ClientError", "ConnectionError", "StopAsyncIteration"}


class Translation:
    """Imports LiteLLM when a route first needs it, and makes it keep the relay's promises."""

    def __init__(self, timeout: float, stall_timeout: float) -> None:
        self._timeout, self._stall_timeout = timeout, stall_timeout
        self._starting: asyncio.Task[None] | None = None

    async def start(self) -> None:
        """Imports LiteLLM, if that has not been done."""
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
        if not fetch_urls:
            _refuse_links(route, body["messages"])
        fields = valid_copy({name: value for name, value in body.items() if name in _FIELDS and value is not None})
        fields |= {"_skip_mcp_handler": True, "_skip_responses_api_bridge": True}
        if streams := body.get("stream") is True:
            fields |= {"stream": True, "stream_options": {"include_usage": True}}
        if isinstance(result := await self._call(self._litellm.acompletion, route, fields), Reply):
            return result
        given = as_object(as_object(getattr(result, "_hidden_params", None)).get("additional_headers"))
        headers = client_headers({name.removeprefix("llm_provider-"): str(value) for name, value in given.items()})
        if streams:
            chunks = _chunks(result, route, bool(nested(body, "stream_options", "include_usage")))
            reply = Reply(200, {**headers, **STREAM_TYPE}, stream=chunks, close=result.aclose)
            timeouts = route.timeout or self._timeout, self._stall_timeout
            return await EventStream(reply, CHAT, route.secrets, *timeouts).reply()
        completion = _as_json(result, {"logprobs": None})
        for choice in completion["choices"]:
            choice["message"] = {"content": None, "refusal": None} | choice["message"]
            for call in choice["message"].get("tool_calls", ()):
                call.pop("index", None)
        return Reply(200, {**headers, **JSON_TYPE}, scrub(encode_json(completion), route.secrets))

    async def embed(self, route: Route, texts: Sequence[str]) -> Reply:
        result = await self._call(self._litellm.aembedding, route, {"input": list(texts)})
        return result if isinstance(result, Reply) else Reply(200, JSON_TYPE, encode_json(result.model_dump()))

    async def _call(self, function: Any, route: Route, fields: Json) -> Any:
        """Returns LiteLLM's result, or the `Reply` with which the provider refused."""
        # LiteLLM insists on a key even for a server that needs none.
        key = route.key or ("none" if route.provider == "openai" else None)
        own = {"api_base": route.base_url, "api_key": key, "extra_headers": dict(route.headers)}
        own["client"] = self._client if route.provider in _TAKE_OUR_CLIENT else None
        arguments = {"drop_params": True, **route.params_for(fields), **fields}
        arguments |= {name: value for name, value in own.items() if value}
        arguments |= {"model": f"{route.provider}/{route.model}".removeprefix("/"), "max_retries": 0, "num_retries": 0}
        try:
            async with asyncio.timeout(timeout := route.timeout or self._timeout):
                result = await function(**arguments, timeout=timeout)
                if fields.get("stream"):
                    # For some providers the request is made only now, and its refusal must keep its status.
                    await result.fetch_stream()
                return result
        except Exception as error:  # noqa: BLE001 - The boundary with LiteLLM, which raises anything.
            return _refusal(error, route)


def valid_copy(fields: Json) -> Json:
    """Makes a deep copy in valid Unicode. LiteLLM edits what it is given, and fails on half a surrogate pair."""
    return as_object(json.loads(json.dumps(fields, ensure_ascii=False).encode(errors="replace")))


def _refuse_links(route: Route, messages: list[Json]) -> None:
    parts = (part for message in messages for key in ("content", "images") for part in as_objects(message.get(key)))
    for part in filter(_has_link, parts):
        image = part.get("image_url") if part.get("type") == "image_url" else None
        link = as_text(as_object(image).get("url", image))
        if not (route.provider in _TAKE_IMAGE_LINKS and link.startswith("https://") and ".pdf" not in link.lower()):
            problem = (
                f"To reach {route.name!r} the proxy would have to download a link in the messages, which its "
                "policy does not allow. Send the image or file itself, as a data: URL."
            )
            raise RequestError(problem, code="url_not_allowed", param="messages")


def _has_link(value: object) -> bool:
    if isinstance(value, dict):
        return value.get("type") != "text" and any(map(_has_link, without(value, *_PROSE).values()))
    return any(map(_has_link, value)) if isinstance(value, list) else "://" in as_text(value)


async def _chunks(stream: Any, route: Route, wants_usage: bool) -> AsyncIterator[bytes]:
    """Turns LiteLLM's stream into the bytes that OpenAI would send."""
    try:
        async for result in stream:
            usage = (chunk := _as_json(result, {"finish_reason": None})).pop("usage", None)
            says = any(any(without(choice, "index").values()) for choice in chunk["choices"])
            counted = encode_event(chunk | {"choices": [], "usage": usage}) if usage and wants_usage else b""
            yield (encode_event(chunk) if says else b"") + counted or KEEP_ALIVE
        yield DONE
    except Exception as error:  # noqa: BLE001 - The boundary with LiteLLM.
        yield b"data: " + _refusal(error, route).body + b"\n\n"


def _as_json(result: Any, of_each_choice: Json) -> Json:
    """Returns a completion or a chunk without the nulls and zeros that LiteLLM writes for what was not reported."""
    value: Json = _without_nulls(result.model_dump())
    value["choices"] = [of_each_choice | choice for choice in value["choices"]]
    return value if nested(value, "usage", "prompt_tokens") else without(value, "usage")


def _without_nulls(value: Any) -> Any:
    if not isinstance(value, dict):
        return list(map(_without_nulls, value)) if isinstance(value, list) else value
    # The specification has nulls in `logprobs`.
    return {key: item if key == "logprobs" else _without_nulls(item) for key, item in value.items() if item is not None}


def _refusal(error: Exception, route: Route) -> Reply:
    """Returns the provider's refusal, with its own status, headers and words. Raises `UpstreamError` if none came."""
    # LiteLLM wraps an error up to three times, and only the innermost is true to what happened.
    causes: list[Any] = [error]
    while len(causes) < 12 and (inner := causes[0].__cause__ or causes[0].__context__):
        causes.insert(0, inner)
    kinds = [{kind.__name__ for kind in type(cause).__mro__} for cause in causes]
    responses = (cause.response for cause, names in zip(causes, kinds, strict=True) if "HTTPStatusError" in names)
    if (response := next((each for each in responses if hasattr(each, "_content")), None)) is not None:
        status, headers, text = response.status_code, client_headers(response.headers), response.text
    elif any(names & _NETWORK_ERRORS for names in kinds):
        raise network_fault(causes, route) from None
    else:
        # It is LiteLLM's own objection to the request, or the error event of a stream.
        cause: Any = next((each for each in causes if isinstance(getattr(each, "status_code", None), int)), None)
        status, headers, cause = (cause and cause.status_code) or 502, {}, cause or error
        body = next(filter(None, (as_object(getattr(each, "body", None)) for each in causes)), None)
        words = re.split(r"Traceback \(most recent|Received Messages=", str(getattr(cause, "message", cause)))[0]
        text = json.dumps({"error": body}) if body else words
    data = scrub(text.encode(errors="replace"), route.secrets, is_error=True)
    overflow, fields, outer = overflow_of(status, data), error_of(data), as_object(decode_json(data))
    # LiteLLM gives 422 or 500 to an answer that it cannot read.
    if not overflow and (status < 400 or (response is None and (status == 422 or status >= 500))):
        raise UpstreamError(f"{route.host} gave no usable answer ({status}): {fields['message'][:300]}")
    code = "context_length_exceeded" if overflow else as_text(fields.get("code")) or fields.get("status")
    kind = fields.get("type") or ("invalid_request_error" if status < 500 else "upstream_error")
    fields |= {"type": kind, "param": fields.get("param"), "code": code}
    data = encode_json((outer if "error" in outer else {}) | {"error": fields})
    return Reply(status, {**headers, **JSON_TYPE}, data, overflow=overflow)


def _import_litellm() -> Any:
    # Else it fetches tables and tokenizers, reads whatever .env file it finds, and queues streams for a connection.
    os.environ.update(LITELLM_OFFLINE_MODE="true", LITELLM_LOCAL_MODEL_COST_MAP="True", LITELLM_MODE="PRODUCTION")
    os.environ.update(AIOHTTP_CONNECTOR_LIMIT="0", AIOHTTP_CONNECTOR_LIMIT_PER_HOST="0")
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
