"""Serves OpenAI's chat completions, which every route takes, with what some providers ask beyond OpenAI's rules."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import Any

from context_mode.formats import markers
from context_mode.formats.answer import Answer
from context_mode.formats.chat.replies import ChatReplies, ChatSplice
from context_mode.formats.content import parts_in
from context_mode.formats.entries import entry_of
from context_mode.formats.entry import CONTINUES
from context_mode.formats.events import as_object, as_objects, without
from context_mode.formats.format import Additions, Dialect, Format, check_role_and_content, expect
from context_mode.formats.message import Json

PAUSE: Json = {"role": "assistant", "content": "[Paused.]"}
_OWN_ENTRY_TYPES = frozenset({"tool_result", "compaction"})
# These refuse `max_tokens`.
_REASONING_MODELS = ("gpt-5", "gpt-6", "o1", "o3", "o4")
# Google's stand-in for the signature of a call that Gemini did not make.
_NO_SIGNATURE = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}


class Chat(Format):
    name = "chat"
    vendor = "openai"
    path = "chat/completions"
    session_headers = ()
    history_key = "messages"
    output_keys = ("max_completion_tokens", "max_tokens")
    prompt_fields = ("messages", "functions", "reasoning_effort", "verbosity")
    replies = ChatReplies()
    splice = ChatSplice

    def check(self, body: Json) -> None:
        for number, message in self._to_check(body):
            check_message(message, number)

    def entries(self, body: Json) -> list[Json]:
        return split(body["messages"])

    def with_entries(self, body: Json, entries: Sequence[Json]) -> Json:
        return body | {"messages": joined(entries)}

    def schemas(self, body: Json) -> list[Any]:
        return [body.get(key) for key in ("tools", "functions", "response_format")]

    def has_tools(self, body: Json) -> bool:
        return bool(body.get("tools") or body.get("functions"))

    def takes_tools(self, body: Json, markers: str | None) -> bool:
        """Refuses where the client has chosen the tool, wants several answers, or has begun the answer."""
        is_free = body.get("tool_choice") in (None, "auto") and not body.get("functions") and body.get("n") in (None, 1)
        # From GPT-5.6, a chat completion may have tools only if it does not reason.
        may_have_tools = markers != "openai" or self.has_tools(body) or body.get("reasoning_effort") == "none"
        return is_free and may_have_tools and body["messages"][-1]["role"] != "assistant"

    def definition(self, tool: Json) -> Json:
        return {"type": "function", "function": tool}

    def additions(self, dialect: Dialect, *, rewritten: bool, stable: int) -> Additions:
        required = required_fields(dialect, rewritten)
        if dialect.markers == "anthropic":
            return required | markers.anthropic(self, dialect, rewritten, stable, markers.are_passed_on(dialect))
        return required | markers.openai(self, dialect, rewritten, stable)

    def with_user_turn(self, body: Json, text: str) -> Json:
        # Some chat templates refuse a user's turn that does not follow the model's, so one is put between.
        pause = [] if body["messages"][-1]["role"] == "assistant" else [PAUSE]
        return body | {"messages": [*body["messages"], *pause, {"role": "user", "content": text}]}

    def with_results(self, body: Json, answer: Answer, results: Sequence[tuple[str, str]]) -> Json:
        answers = [{"role": "tool", "tool_call_id": call, "content": result} for call, result in results]
        return body | {"messages": [*body["messages"], *answer.items, *answers]}

    def with_low_effort(self, body: Json) -> Json:
        return body | {"reasoning_effort": "low"}

    def output_additions(self, tokens: int, model: str, like: Json) -> Additions:
        # Servers differ in which name of the limit they refuse, so the second name stands in for the first.
        is_newer = model.rpartition("/")[2].startswith(_REASONING_MODELS) or self.output_keys[0] in like
        first, second = self.output_keys if is_newer else reversed(self.output_keys)
        return {
            first: lambda body: body | {first: tokens + self._thinking_budget(body)},
            second: lambda body: body if first in body else body | {second: tokens + self._thinking_budget(body)},
        }


def check_message(message: Any, number: int) -> None:
    check_role_and_content(message, where := f"messages[{number}]")
    calls, blocks = message.get("tool_calls") or [], message.get("thinking_blocks") or []
    functions = [call.get("function") or call.get("custom") or {} for call in as_objects(calls)]
    expect(calls == as_objects(calls) and functions == as_objects(functions), f"{where}.tool_calls", "a list of calls")
    expect(blocks == as_objects(blocks), f"{where}.thinking_blocks", "a list of objects")
    expect(isinstance(message.get("function_call") or {}, dict), f"{where}.function_call", "an object")
    expect(isinstance(message.get("refusal") or "", str), f"{where}.refusal", "a string")


def split(messages: Iterable[Json]) -> list[Json]:
    """Gives each of Anthropic's results and compactions an entry of its own, apart from the words beside it."""
    entries = []
    for message in messages:
        parts = message.get("content")
        if type(parts) is list and len(parts) > 1 and any(part.get("type") in _OWN_ENTRY_TYPES for part in parts):
            runs = groupby(enumerate(parts), lambda each: each[0] if each[1].get("type") in _OWN_ENTRY_TYPES else None)
            first, *rest = ([part for _, part in run] for _, run in runs)
            entries.append(message | {"content": first})
            entries += [{"role": message["role"], "content": later, CONTINUES: True} for later in rest]
        else:
            entries.append(message)
    return entries


def joined(entries: Iterable[Json]) -> list[Json]:
    """Undoes `split`."""
    messages: list[Json] = []
    for entry in entries:
        if CONTINUES in entry:
            earlier = messages.pop() if messages and messages[-1]["role"] == entry["role"] else {}
            parts = [*parts_in(earlier.get("content")), *entry["content"]]
            entry = earlier | without(entry, CONTINUES) | {"content": parts}
        messages.append(entry)
    return messages


def required_fields(dialect: Dialect, rewritten: bool) -> Additions:
    """Returns the edits without which the provider would refuse the body."""

    def is_from(provider: str, family: str) -> bool:
        # Behind a gateway of unknown make, only the model's name tells.
        return dialect.provider == provider or (dialect.provider == "openai" and dialect.model.startswith(family))

    if dialect.markers == "anthropic":
        # LiteLLM adds the beta header that dropping needs. A gateway may not.
        may_drop = dialect.binds_reasoning and not dialect.relayed
        dropping = {"block_binding": partial(_dropping_stale_thinking, dialect.defaults)} if may_drop else {}
        return {"tool_calls": _with_unique_call_ids, **dropping}
    if rewritten and is_from("deepseek", "deepseek-"):
        return {"reasoning_content": lambda body: _each_answer(partial(_with_reasoning, bool(body.get("tools"))), body)}
    if rewritten and is_from("moonshot", "kimi-"):
        return {"reasoning_content": partial(_each_answer, partial(_with_reasoning, False))}
    if rewritten and dialect.provider == "gemini" and dialect.relayed:
        return {"extra_content": partial(_each_answer, _with_thought_signature)}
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


def _dropping_stale_thinking(defaults: Mapping[str, Any], body: Json) -> Json:
    """Has Anthropic drop a thinking block whose past has changed, and not refuse the request."""
    options = {**defaults, **body}
    thinking = as_object(options.get("thinking")) or {"type": "adaptive"}
    is_off = thinking.get("type") not in ("enabled", "adaptive") or options.get("reasoning_effort") == "none"
    has_thought = _each_answer(lambda message: entry_of(message).without_reasoning() or {}, body) is not body
    if is_off or "block_binding" in thinking or not has_thought:
        return body
    if options.get("reasoning_effort") and not options.get("thinking"):
        thinking["display"] = "summarized"  # As LiteLLM would have set it.
    return body | {"thinking": thinking | {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}}


def _with_reasoning(on_every_turn: bool, message: Json) -> Json:
    """Fills in missing reasoning, without which some providers refuse a call or a turn from another model."""
    is_missing = (on_every_turn or message.get("tool_calls")) and not isinstance(message.get("reasoning_content"), str)
    return message | {"reasoning_content": message.get("reasoning") or " "} if is_missing else message


def _with_thought_signature(message: Json) -> Json:
    """Gives a step's first call a signature, if it has none. LiteLLM does so on a translated route."""
    calls = as_objects(message.get("tool_calls"))
    is_missing = calls and not calls[0].get("extra_content")
    return message | {"tool_calls": [calls[0] | _NO_SIGNATURE, *calls[1:]]} if is_missing else message


def _each_answer(change: Callable[[Json], Json], body: Json) -> Json:
    messages = [change(message) if message.get("role") == "assistant" else message for message in body["messages"]]
    return body if messages == body["messages"] else body | {"messages": messages}
