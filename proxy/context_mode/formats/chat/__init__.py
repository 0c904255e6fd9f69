"""OpenAI's chat completions."""

from collections.abc import Sequence
from typing import Any, ClassVar

from context_mode.formats import parts
from context_mode.formats.chat.replies import ChatReplies
from context_mode.formats.chat.rounds import ChatSplice
from context_mode.formats.content import is_content
from context_mode.formats.format import Format, Question, all_but_plain, check_history, check_role, mistake
from context_mode.formats.message import Json

# These refuse `max_tokens`.
_REASONING_MODELS = ("gpt-5", "gpt-6", "o1", "o3", "o4")


class Chat(Format):
    name = "chat"
    path = "chat/completions"
    history_key = "messages"
    output_keys = ("max_completion_tokens", "max_tokens")
    replies = ChatReplies()
    splice = ChatSplice
    low_effort: ClassVar[Json] = {"reasoning_effort": "low"}

    def check(self, body: Json) -> None:
        check_messages(body.get("messages"))

    def entries(self, body: Json) -> list[Json]:
        return parts.split(body["messages"])

    def with_entries(self, body: Json, entries: Sequence[Json]) -> Json:
        return body | {"messages": parts.joined(entries)}

    def schemas(self, body: Json) -> list[Any]:
        return [body.get(key) for key in ("tools", "functions", "response_format")]

    def has_tools(self, body: Json) -> bool:
        return bool(body.get("tools") or body.get("functions"))

    def questions(self, asked: Question, like: Json) -> list[Json]:
        """Servers differ in which name of the limit they refuse, and a deployment's name may not tell."""
        newer, older = self.output_keys
        is_newer = asked.known_as.rpartition("/")[2].startswith(_REASONING_MODELS) or newer in like
        keys = (newer, older) if is_newer else (older, newer)
        bodies = [{"model": asked.model, "messages": list(asked.messages), key: asked.max_tokens} for key in keys]
        return [bodies[0] | self.low_effort, *bodies] if asked.thinks else bodies


def check_messages(messages: Any) -> None:
    check_history(messages, "messages")
    for number, message in all_but_plain(messages):
        check_message(message, number)


def check_message(message: Any, number: int) -> None:
    where = f"messages[{number}]"
    check_role(message, where)
    if not is_content(message.get("content")):
        raise mistake(f"{where}.content", "a string or a list of content parts")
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
