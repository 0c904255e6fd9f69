"""The chat body that leaves the bridge. Only the listed fields go on, since the client chose the others."""

from context_mode.formats.chat.dialects import required_fields
from context_mode.formats.chat.plain import alternating, standard, with_text_results
from context_mode.formats.content import without_marker
from context_mode.formats.events import as_count, as_objects
from context_mode.formats.message import Json
from context_mode.upstream import providers
from context_mode.upstream.catalog import Catalog
from context_mode.upstream.route import Route
from context_mode.upstream.traits import Traits, dialect_of, traits_of

_EVERYWHERE = frozenset(
    {"tools", "tool_choice", "parallel_tool_calls", "response_format", "temperature", "top_p", "stop", "max_tokens"}
)
# LiteLLM drops each of these where the provider lacks it. A relayed server might refuse it.
_TRANSLATED = _EVERYWHERE | {"top_k", "thinking", "reasoning_effort", "web_search_options", "cache_control"}


def chat_body(converted: Json, route: Route, catalog: Catalog, *, streamed: bool) -> Json:
    allowed = _EVERYWHERE if route.relay else _TRANSLATED
    body = {name: value for name, value in converted.items() if name in allowed and value is not None}
    traits, messages = traits_of(route, catalog), converted["messages"]
    # LiteLLM gives Claude a tool's pictures in their place.
    keeps_pictures = traits.markers == "anthropic" and not route.relay
    body |= {"model": route.name, "messages": alternating(messages if keeps_pictures else with_text_results(messages))}
    if not body.get("tools"):
        body = {name: value for name, value in body.items() if "tool" not in name}
    if streamed:
        body |= {"stream": True, "stream_options": {"include_usage": True}}
    # The client chose its limit for another model.
    if (most := as_count(catalog.entry(route).get("max_output_tokens"))) and "max_tokens" in body:
        body["max_tokens"] = min(body["max_tokens"], most)
    if route.relay:
        body = _for_relay(body, route, traits)
    for add in required_fields(dialect_of(route, traits), rewritten=True).values():
        body = add(body)
    return body


def _for_relay(body: Json, route: Route, traits: Traits) -> Json:
    body = body | {"messages": list(map(standard, body["messages"]))}
    if tools := as_objects(body.get("tools")):
        body["tools"] = list(map(without_marker, tools))
    if providers.provider_at(route.base_url or "") == "openai":
        if "max_tokens" in body:
            body["max_completion_tokens"] = body.pop("max_tokens")
        # From GPT-5.6, chat completions refuse tools together with reasoning.
        if tools and traits.markers == "openai":
            body["reasoning_effort"] = "none"
    return body
