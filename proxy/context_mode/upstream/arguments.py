"""The arguments of a LiteLLM call. Of a client's body only the listed fields go in, and no link that it would fetch.

LiteLLM reads its own controls from the same keywords: a host, a key, a callback, a forged answer.
"""

import json
from collections.abc import Iterator

from context_mode.errors import RequestError
from context_mode.formats.events import as_object, as_objects
from context_mode.formats.message import Json
from context_mode.upstream.routes import Route

_FIELDS = frozenset(
    {"messages", "tools", "tool_choice", "parallel_tool_calls", "functions", "function_call", "response_format"}
    | {"temperature", "top_p", "top_k", "n", "stop", "seed", "presence_penalty", "frequency_penalty", "logit_bias"}
    | {"max_tokens", "max_completion_tokens", "logprobs", "top_logprobs", "modalities", "audio", "prediction"}
    | {"reasoning_effort", "thinking", "verbosity", "web_search_options", "service_tier", "store", "user"}
    | {"safety_identifier", "prompt_cache_key", "prompt_cache_retention", "cache_control"}
)
_PROSE = frozenset({"text", "thinking", "refusal", "input", "title", "context", "filename"})
# These are handed an image's link and fetch it themselves.
_TAKE_IMAGE_LINKS = frozenset({"anthropic", "openai", "azure"})


def route_arguments(route: Route, fields: Json) -> Json:
    # LiteLLM insists on a key even for a server that needs none.
    key = route.key or ("none" if route.provider == "openai" else None)
    given = {"api_base": route.base_url, "api_key": key, "extra_headers": dict(route.headers)}
    return {
        "drop_params": True,
        **route.params_for(fields),
        **fields,
        **{name: value for name, value in given.items() if value},
        "model": f"{route.provider}/{route.model}" if route.provider else route.model,
        "max_retries": 0,
        "num_retries": 0,
    }


def chat_arguments(route: Route, body: Json, *, fetch_urls: bool) -> Json:
    if not fetch_urls:
        _refuse_links(route, body["messages"])
    fields = {name: value for name, value in body.items() if name in _FIELDS and value is not None}
    if body.get("stream") is True:
        fields |= {"stream": True, "stream_options": {"include_usage": True}}
    return route_arguments(route, valid_copy(fields)) | {"_skip_mcp_handler": True, "_skip_responses_api_bridge": True}


def valid_copy(fields: Json) -> Json:
    """Makes a deep copy in valid Unicode. LiteLLM edits what it is given, and fails on half a surrogate pair."""
    return as_object(json.loads(json.dumps(fields, ensure_ascii=False).encode(errors="replace")))


def _refuse_links(route: Route, messages: list[Json]) -> None:
    for message in messages:
        for part in (*as_objects(message.get("content")), *as_objects(message.get("images"))):
            image = part.get("image_url")
            link = as_object(image).get("url", image) if part.get("type") == "image_url" else None
            if route.provider in _TAKE_IMAGE_LINKS and _is_secure_image(link):
                continue
            if part.get("type") != "text" and any("://" in text for text in _strings(part)):
                raise RequestError(
                    f"To reach {route.name!r} the proxy would have to download a link in the messages, which its "
                    "policy does not allow. Send the image or file itself, as a data: URL.",
                    code="url_not_allowed",
                    param="messages",
                )


def _is_secure_image(link: object) -> bool:
    return isinstance(link, str) and link.startswith("https://") and ".pdf" not in link.lower()


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item)
    elif isinstance(value, dict) and value.get("type") != "text":
        yield from _strings([item for key, item in value.items() if key not in _PROSE])
