"""The arguments of a LiteLLM call. Of a client's body only the listed fields go in, and no link that it would fetch."""

from context_mode.context.message import Json
from context_mode.upstream.route import Route


def route_arguments(route: Route) -> Json:
    model = f"{route.provider}/{route.model}" if route.provider else route.model
    return {**route.params, "model": model, "api_base": route.base_url, "api_key": route.key, "max_retries": 0}


def chat_arguments(route: Route, body: Json, *, fetch_urls: bool) -> Json:
    return route_arguments(route) | {key: body[key] for key in ("messages", "stream", "tools") if key in body}
