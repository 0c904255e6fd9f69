"""LiteLLM's results and exceptions, put back into OpenAI's shapes."""

from typing import Any

from context_mode.context.errors import UpstreamError
from context_mode.context.message import Json
from context_mode.upstream.reply import Reply
from context_mode.upstream.route import Route


def completion_of(result: Json) -> Json:
    return result


def chunk_of(result: Json) -> Json:
    return result


def headers_of(result: Any) -> dict[str, str]:
    return {}


def failure_of(error: Exception, route: Route) -> Reply:
    raise UpstreamError(f"The call to {route.host} failed ({type(error).__name__}).")
