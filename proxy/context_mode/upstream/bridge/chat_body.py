"""Builds the chat body that the bridge sends. Only the listed fields go on, since the client chose the others."""

from typing import NamedTuple

from context_mode.formats import CHAT
from context_mode.formats.chat.dialects import required_fields
from context_mode.formats.chat.plain import alternating, standard, with_text_results
from context_mode.formats.content import without_marker
from context_mode.formats.events import as_count, as_objects
from context_mode.formats.format import Additions, Conversion
from context_mode.formats.message import Json
from context_mode.upstream import providers
from context_mode.upstream.routes import Route
from context_mode.upstream.traits import Catalog, Traits, dialect_of, traits_of

_EVERYWHERE = frozenset(
    {"tools", "tool_choice", "parallel_tool_calls", "response_format", "temperature", "top_p", "stop", "max_tokens"}
)
# LiteLLM drops each of these where the provider lacks it. A relayed server might refuse it.
_TRANSLATED = _EVERYWHERE | {"top_k", "thinking", "reasoning_effort", "web_search_options", "cache_control"}


class ChatBody(NamedTuple):
    body: Json
    additions: Additions
    lacking_tools: list[str]


def chat_body(conversion: Conversion, route: Route, catalog: Catalog, *, streamed: bool) -> ChatBody:
    traits, converted = traits_of(route, catalog), conversion.chat
    allowed = _EVERYWHERE if route.relay else _TRANSLATED
    body = {name: value for name, value in converted.items() if name in allowed and value is not None}
    tools = as_objects(body.get("tools"))
    if route.relay:
        body["tools"] = tools = [without_marker(tool) for tool in tools if tool.get("type") == "function"]
    if not tools:
        body = {name: value for name, value in body.items() if "tool" not in name}
    lacking = [kind for kind in conversion.built_in_tools if not _has_tool(body, kind)]
    body |= {"model": route.name, "messages": _messages(converted["messages"], route, traits, lacking)}
    body |= {"stream": True} if streamed else {}
    # The client chose its limit for another model.
    if (most := as_count(catalog.entry(route).get("max_output_tokens"))) and "max_tokens" in body:
        body["max_tokens"] = min(body["max_tokens"], most)
    if route.relay and providers.provider_at(route.base_url or "") == "openai":
        if "max_tokens" in body:
            body["max_completion_tokens"] = body.pop("max_tokens")
        # From GPT-5.6, chat completions refuse tools together with reasoning.
        if tools and traits.markers == "openai":
            body["reasoning_effort"] = "none"
    additions = required_fields(dialect_of(route, traits), rewritten=True)
    return ChatBody(body, additions | {"stream_options": CHAT.replies.asking_for_usage}, lacking)


def _has_tool(body: Json, kind: str) -> bool:
    is_search = kind.startswith("web_search") and "web_search_options" in body
    return is_search or any(tool.get("type") == kind for tool in as_objects(body.get("tools")))


def _messages(messages: list[Json], route: Route, traits: Traits, lacking_tools: list[str]) -> list[Json]:
    if lacking_tools:
        # Otherwise a model that was asked to search would answer as if it had.
        note = f"These tools are not available here, so say so if one is needed: {', '.join(lacking_tools)}."
        messages = [{"role": "system", "content": note}, *messages]
    # LiteLLM gives Claude a tool's pictures in their place.
    keeps_pictures = traits.markers == "anthropic" and not route.relay
    messages = alternating(messages if keeps_pictures else with_text_results(messages))
    return list(map(standard, messages)) if route.relay else messages
