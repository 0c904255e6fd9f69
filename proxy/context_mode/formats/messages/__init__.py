"""Serves Anthropic's Messages."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

from context_mode.formats import markers
from context_mode.formats.answer import Answer
from context_mode.formats.chat import PAUSE, check_message, joined, split
from context_mode.formats.content import identity, is_content, parts_in
from context_mode.formats.entry import CONTINUES
from context_mode.formats.events import as_object, as_objects, as_text, nested, without
from context_mode.formats.format import Additions, Dialect, Format, cited_id, expect
from context_mode.formats.message import Json
from context_mode.formats.messages.replies import MessagesReplies, MessagesSplice

SUBSCRIPTION_PREFIX = "sk-ant-oat"
# A citation names its source by its place among all of its kind, so a fold must renumber it.
_INDEX_KEYS = {"document": "document_index", "search_result": "search_result_index"}
_Places = Mapping[tuple[str, int], int]
"""For the key and value of each index in one history, the value that it has in another."""


class Messages(Format):
    name = "messages"
    vendor = "anthropic"
    path = "messages"
    telltale_header = "anthropic-version"
    required_headers: ClassVar = {"anthropic-version": "2023-06-01"}
    history_key = "messages"
    output_keys = ("max_tokens",)
    style_key = "output_config"
    prompt_fields = ("system", "messages", "mcp_servers", "speed", "inference_geo")
    conversion = "context_mode.formats.messages.bridge:MessagesConversion"
    replies = MessagesReplies()
    splice = MessagesSplice

    def check(self, body: Json) -> None:
        for number, message in self._to_check(body):
            check_message(message, number)
        expect(is_content(body.get("system")), "system", "a string or a list of text blocks")

    def entries(self, body: Json) -> list[Json]:
        system = [{"role": "system", "content": body["system"]}] if body.get("system") else []
        return [*system, *split(body["messages"])]

    def with_entries(self, body: Json, entries: Sequence[Json]) -> Json:
        given = body.get("messages", ())
        if entries[0]["role"] == "system" and (body.get("system") or entries[0] not in given[:1]):
            body, entries = body | {"system": entries[0]["content"]}, entries[1:]
        messages = joined(entries)
        if (moved := _source_places(given, messages)) is not None:
            messages = [_renumbered(moved, message) for message in messages]
        # A deferred tool is defined by the result that names it. Once that is folded, the list has to define it.
        if _deferred(body) and (lost := _referenced(given) - _referenced(messages)):
            named = ((str(tool.get("name")), tool) for tool in as_objects(body["tools"]))
            body = body | {"tools": [without(tool, "defer_loading") if name in lost else tool for name, tool in named]}
        return body | {"messages": messages}

    def schemas(self, body: Json) -> list[Any]:
        tools = body.get("tools")
        if (deferred := _deferred(body)) and (unloaded := deferred - _referenced(body["messages"])):
            tools = [tool for tool in as_objects(tools) if str(tool.get("name")) not in unloaded]
        return [tools, nested(body, "output_config", "format")]

    def additions(self, dialect: Dialect, *, rewritten: bool, stable: int) -> Additions:
        return markers.anthropic(self, dialect, rewritten, stable, True) if dialect.markers == "anthropic" else {}

    def with_user_turn(self, body: Json, text: str) -> Json:
        # The text joins a last message of the user's. A system message must be last, or precede the model's.
        pause = [PAUSE] if body["messages"][-1]["role"] == "system" else []
        turn = {"role": "user", "content": parts_in(text), CONTINUES: True}
        return body | {"messages": joined([*body["messages"], *pause, turn])}

    def with_results(self, body: Json, answer: Answer, results: Sequence[tuple[str, str]]) -> Json:
        blocks = [{"type": "tool_result", "tool_use_id": call, "content": result} for call, result in results]
        # A model may write a blank text before its call, which the API would not take back.
        said = [block for block in answer.items[0]["content"] if as_text(block.get("text", "-")).strip()]
        turns = [{"role": "assistant", "content": said}, {"role": "user", "content": blocks}]
        return body | {"messages": [*body["messages"], *turns]}

    def takes_tools(self, body: Json, markers: str | None) -> bool:
        """Takes a tool even where it cannot be called, since thinking is bound to the list of tools."""
        return bool(nested(body, "tool_choice", "type") != "any")

    def definition(self, tool: Json) -> Json:
        return without(tool, "parameters") | {"input_schema": tool["parameters"]}

    def with_low_effort(self, body: Json) -> Json:
        return body | {"output_config": {"effort": "low"}}

    def without_calls(self, body: Json) -> Json:
        return body | {"tool_choice": {"type": "none"}}

    def continued_id(self, body: Json) -> str:
        return cited_id(body.get("thread"))

    def reply_edit(self, given: Json, sent: Json) -> Callable[[Json], Json] | None:
        moved = _source_places(sent["messages"], given["messages"])
        return None if moved is None else partial(_renumbered, moved)

    def key_headers(self, key: str, provider: str) -> dict[str, str]:
        bearer = super().key_headers(key, provider)
        # Of the other servers that speak Messages, some read the one header and some the other.
        usual = {"x-api-key": key} | ({} if provider == "anthropic" else bearer)
        return bearer if key.startswith(SUBSCRIPTION_PREFIX) else usual

    def person(self, body: Json) -> object:
        # Claude Code's `metadata.user_id` holds a device and a session, so the field is not trusted to name one.
        return None


def _deferred(body: Json) -> set[str]:
    return {str(tool.get("name")) for tool in as_objects(body.get("tools")) if tool.get("defer_loading")}


def _referenced(messages: Iterable[Json]) -> set[str]:
    """Returns the names of the deferred tools that the results in these messages define."""
    results = filter(None, (part.get("content") for message in messages for part in parts_in(message.get("content"))))
    blocks = (block for found in results for block in as_objects(as_object(found).get("tool_references") or found))
    return {str(block.get("tool_name")) for block in blocks if block.get("type") == "tool_reference"}


def _source_places(source: Sequence[Json], target: Sequence[Json]) -> _Places | None:
    """Matches the sources of two histories. Returns None if citations are off, or both hold the same ones."""
    old = list(_sources(source))
    if not any(block.get("citations") for block in old) or len(new := list(_sources(target))) == len(old):
        return None
    found: dict[tuple[str, int], int] = {}
    for kind, key in _INDEX_KEYS.items():
        before, after = ([identity(block) for block in blocks if block["type"] == kind] for blocks in (old, new))
        # A fold keeps the end of a history, so copies of one source are matched from the end.
        copies: dict[str, list[int]] = {}
        for at, name in enumerate(after):
            copies.setdefault(name, []).append(at)
        for at, name in reversed(list(enumerate(before))):
            if same := copies.get(name):
                found[key, at] = same.pop() if len(same) > 1 else same[0]
    return found


def _sources(content: Any) -> Iterator[Json]:
    """Yields the documents and search results in their order, with those inside a tool's result."""
    for block in [content] if isinstance(content, dict) else as_objects(content):
        if str(block.get("type")) in _INDEX_KEYS:
            yield block
        elif not isinstance(inner := block.get("content"), str | None):
            yield from _sources(inner)


def _renumbered(places: _Places, holder: Json) -> Json:
    """Renumbers the citations in a message, a reply or an event. One whose source is gone is left out."""

    def moved(citation: Json) -> Json | None:
        for key in _INDEX_KEYS.values():
            if isinstance(index := citation.get(key), int):
                return citation | {key: places[key, index]} if (key, index) in places else None
        return citation

    inner = (key for key in ("content_block", "delta") if as_object(holder.get(key)))
    changed: Json = {key: _renumbered(places, holder[key]) for key in inner}
    if blocks := as_objects(holder.get("content")):
        changed["content"] = [_renumbered(places, block) if block.get("citations") else block for block in blocks]
    if citations := as_objects(holder.get("citations")):
        changed["citations"] = list(filter(None, map(moved, citations))) or None
    if citation := as_object(holder.get("citation")):
        changed["citation"] = moved(citation) or citation
    return holder | changed
