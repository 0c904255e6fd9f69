"""What some providers ask of a chat body beyond OpenAI's rules. A body that needs no edit is not copied."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from context_mode.formats.entries import entry_of
from context_mode.formats.events import as_object, as_objects
from context_mode.formats.format import Additions, Dialect
from context_mode.formats.message import Json

# Google's stand-in for the signature of a call that Gemini did not make.
_NO_SIGNATURE = "skip_thought_signature_validator"


def required_fields(dialect: Dialect, rewritten: bool) -> Additions:
    def is_from(provider: str, family: str) -> bool:
        # Behind a gateway of unknown make, only the model's name tells.
        return dialect.provider == provider or (dialect.provider == "openai" and dialect.model.startswith(family))

    if dialect.markers == "anthropic":
        # LiteLLM adds the beta header that forgiveness needs. A gateway may not.
        forgives = dialect.binds_reasoning and not dialect.relayed
        forgiving = {"block_binding": partial(_forgiving_stale_thinking, dialect.defaults)} if forgives else {}
        return {"tool_calls": _with_unique_call_ids, **forgiving}
    if rewritten and is_from("deepseek", "deepseek-"):
        return {"reasoning_content": lambda body: _with_reasoning(body, on_every_turn=bool(body.get("tools")))}
    if rewritten and is_from("moonshot", "kimi-"):
        return {"reasoning_content": partial(_with_reasoning, on_every_turn=False)}
    if rewritten and dialect.provider == "gemini" and dialect.relayed:
        return {"extra_content": _with_thought_signatures}
    return {}


def _with_unique_call_ids(body: Json) -> Json:
    """Renames a repeated call id, which Anthropic refuses. A result is matched to its call by position."""
    uses: Counter[str] = Counter()
    awaited: defaultdict[str, deque[str]] = defaultdict(deque)

    def renamed(call: Json) -> Json:
        given = str(call.get("id"))
        uses[given] += 1
        awaited[given].append(given if uses[given] == 1 else f"{given}-use{uses[given]}")
        return call | {"id": awaited[given][-1]}

    messages = []
    for message in body["messages"]:
        if calls := as_objects(message.get("tool_calls")):
            awaited.clear()
            message = message | {"tool_calls": [renamed(call) for call in calls]}
        elif message.get("role") == "tool" and (ids := awaited[str(message.get("tool_call_id"))]):
            message = message | {"tool_call_id": ids.popleft()}
        messages.append(message)
    return body | {"messages": messages} if uses.total() > len(uses) else body


def _forgiving_stale_thinking(defaults: Mapping[str, Any], body: Json) -> Json:
    """Has Anthropic drop a thinking block whose past has changed, and not refuse the request."""
    if _each_answer(body, lambda message: entry_of(message).without_reasoning() or {}) is body:
        return body
    options = {**defaults, **body}
    thinking = as_object(options.get("thinking")) or {"type": "adaptive"}
    is_off = thinking.get("type") not in ("enabled", "adaptive") or options.get("reasoning_effort") == "none"
    if is_off or "block_binding" in thinking:
        return body
    if options.get("reasoning_effort") and not options.get("thinking"):
        thinking["display"] = "summarized"  # As LiteLLM would have set it.
    return body | {"thinking": thinking | {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}}


def _with_reasoning(body: Json, *, on_every_turn: bool) -> Json:
    """Fills in missing reasoning, without which some providers refuse a call or a turn from another model."""

    def filled(message: Json) -> Json:
        if not (on_every_turn or message.get("tool_calls")) or isinstance(message.get("reasoning_content"), str):
            return message
        return message | {"reasoning_content": message.get("reasoning") or " "}

    return _each_answer(body, filled)


def _with_thought_signatures(body: Json) -> Json:
    """Gives the first call of each step a signature, if it has none. LiteLLM does so on a translated route."""

    def signed(message: Json) -> Json:
        calls = as_objects(message.get("tool_calls"))
        if not calls or calls[0].get("extra_content"):
            return message
        first = calls[0] | {"extra_content": {"google": {"thought_signature": _NO_SIGNATURE}}}
        return message | {"tool_calls": [first, *calls[1:]]}

    return _each_answer(body, signed)


def _each_answer(body: Json, change: Callable[[Json], Json]) -> Json:
    messages = [change(message) if message.get("role") == "assistant" else message for message in body["messages"]]
    return body if messages == body["messages"] else body | {"messages": messages}
