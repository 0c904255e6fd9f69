"""OpenAI's chat completions, which every route takes."""

from collections.abc import Sequence
from typing import Any

from context_mode.formats import markers, parts
from context_mode.formats.chat.dialects import required_fields
from context_mode.formats.chat.replies import ChatReplies
from context_mode.formats.chat.rounds import ChatSplice
from context_mode.formats.format import (
    Additions,
    Dialect,
    Format,
    check_role_and_content,
    mistake,
    thinking_budget,
    to_check,
)
from context_mode.formats.message import Json

# These refuse `max_tokens`.
_REASONING_MODELS = ("gpt-5", "gpt-6", "o1", "o3", "o4")


class Chat(Format):
    name = "chat"
    vendor = "openai"
    path = "chat/completions"
    needs_bridge = False
    history_key = "messages"
    output_keys = ("max_completion_tokens", "max_tokens")
    prompt_fields = frozenset({"messages", "functions", "reasoning_effort", "verbosity"})
    replies = ChatReplies()
    splice = ChatSplice

    def check(self, body: Json) -> None:
        for number, message in to_check(body.get("messages"), "messages"):
            check_message(message, number)

    def entries(self, body: Json) -> list[Json]:
        return parts.split(body["messages"])

    def with_entries(self, body: Json, entries: Sequence[Json]) -> Json:
        return body | {"messages": parts.joined(entries)}

    def schemas(self, body: Json) -> list[Any]:
        return [body.get(key) for key in ("tools", "functions", "response_format")]

    def has_tools(self, body: Json) -> bool:
        return bool(body.get("tools") or body.get("functions"))

    def takes_tools(self, body: Json, markers: str | None) -> bool:
        # From GPT-5.6, a chat completion may have tools only if it does not reason.
        return markers != "openai" or self.has_tools(body) or body.get("reasoning_effort") == "none"

    def additions(self, dialect: Dialect, *, rewritten: bool, stable: int) -> Additions:
        required = required_fields(dialect, rewritten)
        if dialect.markers == "anthropic":
            return required | markers.anthropic(self, dialect, rewritten, stable, markers.are_passed_on(dialect))
        return required | markers.openai(self, dialect, rewritten, stable)

    def with_user_turn(self, body: Json, text: str) -> Json:
        # Some chat templates refuse a user's turn that does not follow the model's, so one is put between.
        pause = [] if body["messages"][-1]["role"] == "assistant" else [parts.PAUSE]
        return body | {"messages": [*body["messages"], *pause, {"role": "user", "content": text}]}

    def with_low_effort(self, body: Json) -> Json:
        return body | {"reasoning_effort": "low"}

    def output_additions(self, tokens: int, model: str, like: Json) -> Additions:
        # Servers differ in which name of the limit they refuse, so the second name stands in for the first.
        is_newer = model.rpartition("/")[2].startswith(_REASONING_MODELS) or self.output_keys[0] in like
        first, second = self.output_keys if is_newer else reversed(self.output_keys)
        return {
            first: lambda body: body | {first: tokens + thinking_budget(body)},
            second: lambda body: body if first in body else body | {second: tokens + thinking_budget(body)},
        }


def check_message(message: Any, number: int) -> None:
    where = f"messages[{number}]"
    check_role_and_content(message, where)
    if len(message) == 2 and "content" in message:
        return
    if not _are_objects(calls := message.get("tool_calls")) or not all(map(_is_call, calls or ())):
        raise mistake(f"{where}.tool_calls", "a list of calls")
    if not _are_objects(message.get("thinking_blocks")):
        raise mistake(f"{where}.thinking_blocks", "a list of objects")
    for key, kind, name in (("function_call", dict, "an object"), ("refusal", str, "a string")):
        if message.get(key) and not isinstance(message[key], kind):
            raise mistake(f"{where}.{key}", name)


def _is_call(call: Json) -> bool:
    return isinstance(call.get("function") or call.get("custom") or {}, dict)


def _are_objects(value: Any) -> bool:
    return value is None or (isinstance(value, list) and all(isinstance(item, dict) for item in value))
