"""LiteLLM's results and exceptions, put back into the shapes of OpenAI's specification."""

import re
from collections.abc import Iterator
from typing import Any

from context_mode.errors import UpstreamError
from context_mode.formats.events import as_count, as_object, decode_json, encode_json
from context_mode.formats.message import Json
from context_mode.upstream.reply import JSON_TYPE, Reply, client_headers, error_of, overflow_of, scrub
from context_mode.upstream.routes import Route

# By name, since they come from httpx, aiohttp and the OpenAI client alike.
_UNREACHABLE = frozenset({"ConnectError", "ClientConnectorError", "ConnectionRefusedError"})
_BROKEN = frozenset({"TransportError", "ClientError", "ConnectionError", "StopAsyncIteration"})
_LATE = frozenset({"TimeoutError", "TimeoutException"})
_APPENDIX = re.compile(r"Traceback \(most recent|Received Messages=")


def completion_of(result: Json) -> Json:
    completion = _tidy(result)
    for choice in completion["choices"]:
        choice.setdefault("logprobs", None)
        choice["message"] = {"content": None, "refusal": None} | choice["message"]
        for call in choice["message"].get("tool_calls", ()):
            call.pop("index", None)
    return completion


def chunk_of(result: Json) -> Json:
    chunk = _tidy(result)
    for choice in chunk["choices"]:
        choice.setdefault("finish_reason", None)
    return chunk


def _tidy(result: Json) -> Json:
    tidy: Json = _without_nulls(result)
    # LiteLLM reports zeros where the provider reported nothing.
    if not as_object(tidy.get("usage")).get("prompt_tokens"):
        tidy.pop("usage", None)
    return tidy


def _without_nulls(value: Any) -> Any:
    """Drops the null fields that LiteLLM writes, apart from those of `logprobs`, which the specification allows."""
    if isinstance(value, list):
        return [_without_nulls(item) for item in value]
    if isinstance(value, dict):
        present = ((key, item) for key, item in value.items() if item is not None)
        return {key: item if key == "logprobs" else _without_nulls(item) for key, item in present}
    return value


def headers_of(result: Any) -> dict[str, str]:
    given = as_object(as_object(getattr(result, "_hidden_params", None)).get("additional_headers"))
    return client_headers({name.removeprefix("llm_provider-"): str(value) for name, value in given.items()})


def failure_of(error: Exception, route: Route) -> Reply:
    """Returns the provider's refusal, with its own status, headers and words. Raises `UpstreamError` if none came."""
    chain = list(_chain(error))
    response = next((cause.response for cause in reversed(chain) if _is_refusal(cause)), None)
    if response is not None:
        status, headers, text = response.status_code, client_headers(response.headers), response.text
    else:
        _raise_if_unanswered({kind.__name__ for cause in chain for kind in type(cause).__mro__}, route)
        headers, (status, text) = {}, _objection(chain)
    data = scrub(text, route.secrets).encode(errors="replace")
    overflow = overflow_of(status, data)
    # LiteLLM gives 422 or 500 to an answer that it cannot read.
    if not overflow and (status < 400 or (response is None and (status == 422 or status >= 500))):
        raise UpstreamError(f"{route.host} gave no usable answer ({status}): {error_of(data)['message'][:300]}")
    return Reply(status, {**headers, **JSON_TYPE}, _error_body(data, status, bool(overflow)), overflow=overflow)


def _objection(chain: list[Any]) -> tuple[int, str]:
    """Returns LiteLLM's own objection to the request, or the error event of a stream."""
    cause = next((cause for cause in reversed(chain) if as_count(getattr(cause, "status_code", None))), chain[0])
    status = as_count(getattr(cause, "status_code", None)) or 502
    if body := next(filter(None, (as_object(getattr(link, "body", None)) for link in reversed(chain))), None):
        return status, encode_json({"error": body}).decode()
    return status, _APPENDIX.split(str(getattr(cause, "message", cause)), maxsplit=1)[0]


def _chain(error: BaseException | None) -> Iterator[Any]:
    """Yields an error and its causes.

    LiteLLM wraps an error up to three times, and only the innermost is true to what happened.
    """
    for _ in range(12):
        if error is not None:
            yield error
            error = error.__cause__ or error.__context__


def _is_refusal(error: Any) -> bool:
    kinds = {kind.__name__ for kind in type(error).__mro__}
    return "HTTPStatusError" in kinds and hasattr(error.response, "_content")


def _raise_if_unanswered(kinds: set[str], route: Route) -> None:
    if kinds & _LATE:
        raise UpstreamError(f"{route.host} did not answer in time.", code="upstream_timeout", status=504) from None
    if kinds & _UNREACHABLE:
        raise UpstreamError(f"Cannot connect to {route.host}: is it running?", code="upstream_unreachable") from None
    if kinds & _BROKEN:
        raise UpstreamError(f"The connection to {route.host} broke off.") from None


def _error_body(data: bytes, status: int, overflowed: bool) -> bytes:
    error = error_of(data)
    code = error.get("code") if isinstance(error.get("code"), str) else error.get("status")
    kind = error.get("type") or ("invalid_request_error" if status < 500 else "upstream_error")
    error |= {"type": kind, "param": error.get("param"), "code": "context_length_exceeded" if overflowed else code}
    outer = as_object(decode_json(data))
    return encode_json((outer if "error" in outer else {}) | {"error": error})
