"""Anthropic's Messages."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, ClassVar

from context_mode.formats import markers, parts
from context_mode.formats.chat import check_message
from context_mode.formats.content import is_content, parts_in
from context_mode.formats.entry import CONTINUES
from context_mode.formats.events import as_object, as_objects
from context_mode.formats.format import (
    AGENT_SESSION_HEADERS,
    Additions,
    Conversion,
    Dialect,
    Format,
    cited_id,
    expect,
    to_check,
)
from context_mode.formats.message import Json
from context_mode.formats.messages import citations
from context_mode.formats.messages.replies import MessagesReplies
from context_mode.formats.messages.rounds import MessagesSplice

SUBSCRIPTION_PREFIX = "sk-ant-oat"


class Messages(Format):
    name = "messages"
    vendor = "anthropic"
    path = "messages"
    telltale_header = "anthropic-version"
    session_headers = AGENT_SESSION_HEADERS
    required_headers: ClassVar = {"anthropic-version": "2023-06-01"}
    history_key = "messages"
    output_keys = ("max_tokens",)
    prompt_fields = frozenset({"system", "messages", "output_config", "mcp_servers", "speed", "inference_geo"})
    replies = MessagesReplies()
    splice = MessagesSplice

    def check(self, body: Json) -> None:
        for number, message in to_check(body.get("messages"), "messages"):
            check_message(message, number)
        expect(is_content(body.get("system")), "system", "a string or a list of text blocks")

    def entries(self, body: Json) -> list[Json]:
        system = [{"role": "system", "content": body["system"]}] if body.get("system") else []
        return [*system, *parts.split(body["messages"])]

    def with_entries(self, body: Json, entries: Sequence[Json]) -> Json:
        first, *rest = entries
        if first["role"] == "system" and (body.get("system") or first not in body.get("messages", ())[:1]):
            body, entries = body | {"system": first["content"]}, rest
        messages = parts.joined(entries)
        if (moved := citations.places(body.get("messages", ()), messages)) is not None:
            messages = [citations.renumbered(moved, message) for message in messages]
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

    def additions(self, dialect: Dialect, *, rewritten: bool, stable: int) -> Additions:
        return markers.anthropic(self, dialect, rewritten, stable, True) if dialect.markers == "anthropic" else {}

    def with_user_turn(self, body: Json, text: str) -> Json:
        # The text joins a last message of the user's. A system message must be last, or precede the model's.
        pause = [parts.PAUSE] if body["messages"][-1]["role"] == "system" else []
        turn = {"role": "user", "content": parts_in(text), CONTINUES: True}
        return body | {"messages": parts.joined([*body["messages"], *pause, turn])}

    def with_low_effort(self, body: Json) -> Json:
        return body | {"output_config": {"effort": "low"}}

    def prompt_of(self, body: Json) -> Json:
        prompt = super().prompt_of(body)
        config = {key: value for key, value in as_object(prompt.pop("output_config", None)).items() if key != "format"}
        return prompt | ({"output_config": config} if config else {})

    def continued_id(self, body: Json) -> str:
        return cited_id(body.get("thread"))

    def reply_edit(self, given: Json, sent: Json) -> Callable[[Json], Json] | None:
        moved = citations.places(sent["messages"], given["messages"])
        return None if moved is None else partial(citations.renumbered, moved)

    def key_headers(self, key: str, provider: str) -> dict[str, str]:
        bearer = super().key_headers(key, provider)
        if key.startswith(SUBSCRIPTION_PREFIX):
            return bearer
        # Of the other servers that speak Messages, some read the one header and some the other.
        return {"x-api-key": key} | ({} if provider == "anthropic" else bearer)

    def convert(self, body: Json, provider: str) -> Conversion:
        from context_mode.formats.messages.bridge import MessagesConversion

        return MessagesConversion(body, provider)

    def person(self, body: Json) -> object:
        # Claude Code's `metadata.user_id` holds a device and a session, so the field is not trusted to name one.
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
