"""Anthropic's Messages."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

from context_mode.formats import parts
from context_mode.formats.chat import check_messages
from context_mode.formats.content import is_content, parts_in
from context_mode.formats.events import as_object, as_objects
from context_mode.formats.format import Format, expect
from context_mode.formats.message import Json
from context_mode.formats.messages.replies import MessagesReplies
from context_mode.formats.messages.rounds import MessagesSplice


class Messages(Format):
    name = "messages"
    path = "messages"
    history_key = "messages"
    output_keys = ("max_tokens",)
    replies = MessagesReplies()
    splice = MessagesSplice
    low_effort: ClassVar[Json] = {"output_config": {"effort": "low"}}

    def check(self, body: Json) -> None:
        check_messages(body.get("messages"))
        expect(is_content(body.get("system")), "system", "a string or a list of text blocks")

    def entries(self, body: Json) -> list[Json]:
        system = [{"role": "system", "content": body["system"]}] if body.get("system") else []
        return [*system, *parts.split(body["messages"])]

    def with_entries(self, body: Json, entries: Sequence[Json]) -> Json:
        first, *rest = entries
        if first["role"] == "system" and (body.get("system") or first not in body.get("messages", ())[:1]):
            body, entries = body | {"system": first["content"]}, rest
        messages = parts.joined(entries)
        # A deferred tool is defined by the result that names it. Once that is folded, the list has to define it.
        if _defers(body) and (lost := _referenced(body.get("messages", ())) - _referenced(messages)):
            body = body | {"tools": [_loaded(tool) if _name(tool) in lost else tool for tool in body["tools"]]}
        return body | {"messages": messages}

    def schemas(self, body: Json) -> list[Any]:
        tools = body.get("tools")
        if _defers(body):
            loaded = _referenced(body["messages"])
            tools = [tool for tool in as_objects(tools) if not tool.get("defer_loading") or _name(tool) in loaded]
        return [tools, as_object(body.get("output_config")).get("format")]

    def is_held_by_provider(self, body: Json) -> bool:
        return bool(body.get("thread"))

    def person(self, body: Json) -> object:
        """Claude Code's `metadata.user_id` holds a device and a session, so the field is not trusted to name one."""
        return None


def _defers(body: Json) -> bool:
    return any(tool.get("defer_loading") for tool in as_objects(body.get("tools")))


def _name(tool: Any) -> str:
    return str(as_object(tool).get("name"))


def _loaded(tool: Json) -> Json:
    return {key: value for key, value in tool.items() if key != "defer_loading"}


def _referenced(messages: Iterable[Json]) -> set[str]:
    names = set()
    for message in messages:
        for part in parts_in(message.get("content")):
            if found := part.get("content"):
                inner = as_objects(as_object(found).get("tool_references") or found)
                names |= {str(each.get("tool_name")) for each in inner if each.get("type") == "tool_reference"}
    return names
