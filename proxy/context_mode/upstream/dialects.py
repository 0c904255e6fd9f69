"""Each provider's rules for an outgoing body. Pure: a body is never changed in place, nor copied without need."""

from context_mode.formats import CHAT, MESSAGES, RESPONSES
from context_mode.formats.chat import dialects as chat_dialects
from context_mode.formats.format import Format
from context_mode.formats.markers import has_markers, with_breakpoints, with_markers
from context_mode.formats.message import Json
from context_mode.formats.request import Request
from context_mode.upstream.route import Route
from context_mode.upstream.traits import Traits

# Other OpenAI-compatible gateways may refuse a marker that their client did not send.
_RELAYS_OF_MARKERS = ("openrouter", "litellm_proxy")


def conform(
    route: Route, traits: Traits, format: Format, body: Json, *, rewritten: bool, stable: int, mark_cache: bool
) -> Json:
    """`rewritten` says that the proxy changed the history. The next turn will repeat the first `stable` entries."""
    if format is CHAT:
        body = _in_chat_dialect(route, traits, body, rewritten)
    if traits.markers == "openai" and format is not MESSAGES:
        return with_breakpoints(format, body, stable) if rewritten and mark_cache and route.relay else body
    if traits.markers != "anthropic":
        return body
    translated = not route.relay or route.provider in _RELAYS_OF_MARKERS
    if format is RESPONSES:
        # Its items have no place for Anthropic's markers, so the provider is asked to mark the end by itself.
        return {"cache_control": {"type": "ephemeral"}} | body if mark_cache and translated else body
    if has_markers(format, body):
        return with_markers(format, body, stable) if rewritten else body
    return with_markers(format, body, stable) if mark_cache and (translated or format is MESSAGES) else body


def takes_tools(traits: Traits, request: Request) -> bool:
    """From GPT-5.6, a chat completion may have tools only if it does not reason."""
    if traits.markers != "openai" or request.format is not CHAT:
        return True
    return request.has_tools or request.body.get("reasoning_effort") == "none"


def _in_chat_dialect(route: Route, traits: Traits, body: Json, rewritten: bool) -> Json:
    if traits.markers == "anthropic":
        body = chat_dialects.with_unique_call_ids(body)
        return chat_dialects.forgiving_stale_thinking(body, route.params) if _can_forgive(route, traits) else body
    if rewritten and _is_from(route, "deepseek", "deepseek-"):
        return chat_dialects.with_reasoning(body, on_every_turn=CHAT.has_tools(body))
    if rewritten and _is_from(route, "moonshot", "kimi-"):
        return chat_dialects.with_reasoning(body, on_every_turn=False)
    if rewritten and route.provider == "gemini" and route.relay:
        return chat_dialects.with_thought_signatures(body)
    return body


def _is_from(route: Route, provider: str, family: str) -> bool:
    """Behind a gateway of unknown make, only the model's name tells."""
    return route.provider == provider or (route.provider == "openai" and route.known_as.lower().startswith(family))


def _can_forgive(route: Route, traits: Traits) -> bool:
    """LiteLLM adds the beta header that the request needs. A gateway may not."""
    return traits.binds_reasoning and not route.relay
