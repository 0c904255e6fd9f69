"""Reads and edits an entry of Responses: one item, or all the items of one step of the model.

A step's reasoning, words and calls are one entry, so that no cut can part a reasoning item from what follows it.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from context_mode.formats import content
from context_mode.formats.entry import BREAKPOINT, SHAPES, Entry, message_of
from context_mode.formats.events import as_object, as_objects, without
from context_mode.formats.message import Call, Json, Message
from context_mode.formats.replies import text_of

ITEMS = "context_mode.items"
"""The key under which an entry holds its items."""
LEFT_OUT = "[…]"
# The provider holds what a reference stands for, so its size can only be guessed.
REFERENCE_TOKENS = 100
# The provider refuses an item whose reasoning is gone, unless it has no id. These need none.
TYPES_WITH_OPTIONAL_ID = frozenset(
    {"message", "function_call", "custom_tool_call", "shell_call", "apply_patch_call", "tool_search_call"}
)
_LASTING_TYPES = frozenset(
    {"compaction", "configuration_update", "additional_tools", "mcp_list_tools"}
    | {"tool_search_call", "tool_search_output"}
)
_MODELS_TYPES = frozenset({"reasoning", "item_reference", "mcp_approval_request", "compaction"})


def type_of(item: Json) -> str:
    return item.get("type") or ("message" if "role" in item else "item_reference")


def grouped(items: Iterable[Json]) -> list[Json]:
    """Returns the entries that the items make."""
    entries: list[Json] = []
    step: list[Json] | None = None
    for item in items:
        kind = type_of(item)
        if "role" in item:
            role = item["role"]
        elif kind.endswith(("_output", "_response")):
            role = "tool"
        else:
            # Nobody speaks in an item such as a setting.
            role = "assistant" if kind in _MODELS_TYPES or kind.endswith("_call") or "call_id" in item else None
        if step and role in ("assistant", None) and not kind.startswith("compaction"):
            step.append(item)
        else:
            entries.append({"role": role or "system", ITEMS: [item]})
            step = entries[-1][ITEMS] if role == "assistant" and kind != "compaction" else None
    return entries


class ItemsEntry(Entry):
    def __init__(self, raw: Json) -> None:
        self.raw = raw
        self._items: list[Json] = raw[ITEMS]

    def read(self) -> Message:
        items = self._items
        reasoning = [item for item in items if type_of(item) == "reasoning"]
        unread = [item for item in items if not (_text_key(item) or _is_call(item) or type_of(item) == "reasoning")]
        references = sum(type_of(item) == "item_reference" for item in unread)
        sealed = sum(content.sealed_tokens(item.get("encrypted_content")) for item in unread)
        return message_of(
            self.role,
            [part for item in items for part in _parts_of(item)],
            [call_in(item) for item in items if _is_call(item)],
            seals=[item.get("encrypted_content") or item.get("id") for item in reasoning],
            opaque=[_opaque(item) for item in unread],
            reasoning="".join(text_of(as_objects(item.get("content"))) for item in reasoning),
            media_tokens=references * REFERENCE_TOKENS + sealed,
            failed=self.role == "tool" and items[0].get("status") == "failed",
            lasting=any(map(_is_lasting, items)),
        )

    @property
    def call_ids(self) -> list[str]:
        return [str(item.get("call_id") or item.get("id")) for item in self._items if _is_call(item)]

    @property
    def answered_ids(self) -> list[str]:
        results = (item for item in self._items if not _is_call(item) or type_of(item) == "mcp_call")
        return [str(given) for item in results if (given := item.get("call_id") or item.get("approval_request_id"))]

    def prefixed(self, text: str, text_type: str = "input_text") -> Json:
        return self._with([Entry(self._items[0]).prefixed(text, text_type), *self._items[1:]])

    def appended(self, text: str, text_type: str = "input_text") -> Json:
        if type_of(last := self._items[-1]) != "message":
            return self._with([*self._items, {"type": "message", "role": "developer", "content": text}])
        return self._with([*self._items[:-1], Entry(last).appended(text, text_type)])

    def with_text(self, text: str, attachments: int | None = None) -> Json:
        # The last item with text takes it all. Earlier ones stay, since reasoning may need them to follow it.
        items, text_type = list(self._items), "output_text" if self.role == "assistant" else "input_text"
        for at, key in reversed([(at, key) for at, item in enumerate(items) if (key := _text_key(item))]):
            if _is_shell_output(value := items[at].get(key)):
                *earlier, last = (part | {"stdout": "", "stderr": ""} for part in as_objects(value))
                value = [*earlier, last | {"stdout": text}]
            elif content.is_content(value):
                value = content.with_text(value, text, text_type, attachments)
            items[at], text = items[at] | {key: value}, LEFT_OUT
        return self._with(items)

    def with_arguments(self, arguments: Sequence[str | None]) -> Json:
        texts = iter(arguments)

        def changed(item: Json) -> Json:
            # A program is signed, and a built-in tool's action has a fixed shape.
            if (text := next(texts)) is None or not (key := _argument_key(item)) or "fingerprint" in item:
                return item
            if isinstance(item[key], str):
                return item | {key: text}
            shorter = content.as_arguments(text)
            return item | {key: shorter} if shorter.keys() == as_object(item[key]).keys() else item

        return self._with(changed(item) if _is_call(item) else item for item in self._items)

    def without_reasoning(self) -> Json | None:
        """Keeps the reasoning beside an item that needs it, such as a web search. The provider then drops it."""
        rest = [item for item in self._items if type_of(item) != "reasoning"]
        if any(type_of(item) not in TYPES_WITH_OPTIONAL_ID for item in rest):
            return self.raw
        return self._with(rest) if rest else None

    def with_breakpoint(self) -> Json | None:
        *earlier, last = self._items
        takes_one = type_of(last) in ("message", "function_call_output", "custom_tool_call_output")
        value = last.get(key := _text_key(last))
        if self.role == "assistant" or not (takes_one and value and content.is_content(value)):
            return None
        marked = content.with_marker(value, BREAKPOINT, "input_text")
        return self.raw if marked == value else self._with([*earlier, last | {key: marked}])

    def without_bulk(self) -> Json:
        def lighter(item: Json) -> Json:
            kept = [content.without_bulk(part, "input_text") for part in _parts_of(item)]
            item = item if kept == _parts_of(item) else item | {_text_key(item): kept}
            return _opaque(item) if type_of(item) == "image_generation_call" else item

        return self._with(map(lighter, self._items))

    def lasting_part(self) -> Json:
        return self._with(filter(_is_lasting, self._items))

    def merged_with(self, later: Json) -> Json | None:
        # Of two updates in a row, the later one overrides only the settings that it names.
        items = [*self._items, *later.get(ITEMS, ())]
        if list(map(type_of, items)) != ["configuration_update"] * 2:
            return None
        first, second = items
        settings = {key: as_object(first.get(key)) | value for key, value in second.items() if isinstance(value, dict)}
        return self._with([first | second | settings])

    def _said(self) -> list[Json]:
        """Returns the parts that an excerpt could leave out, which are those in a list."""
        return [part for item in self._items if isinstance(item.get(_text_key(item)), list) for part in _parts_of(item)]

    def _with(self, items: Iterable[Json]) -> Json:
        return {"role": self.role, ITEMS: list(items)}


SHAPES[ITEMS] = ItemsEntry


def call_in(item: Json) -> Call:
    """Reads a call. A built-in tool has no name but its type, and its own word for the arguments."""
    key = _argument_key(item)
    return Call(str(item.get("name") or type_of(item).removesuffix("_call")), content.written(item[key]) if key else "")


def _is_call(item: Json) -> bool:
    kind = type_of(item)
    return not kind.endswith("_output") and (kind in ("mcp_call", "mcp_approval_request") or "call_id" in item)


def _is_lasting(item: Json) -> bool:
    return type_of(item) in _LASTING_TYPES or bool(item.get("tools"))


def _argument_key(item: Json) -> str:
    return next((key for key in ("arguments", "input", "action", "operation", "code") if item.get(key)), "")


def _text_key(item: Json) -> str:
    """Returns the key of a message's or a result's text, or an empty one for any other item."""
    if (kind := type_of(item)).endswith("_output") or kind == "mcp_call":
        return next((key for key in ("output", "result") if item.get(key) is not None), "")
    return "content" if kind == "message" else ""


def _is_shell_output(value: Any) -> bool:
    return any("stdout" in part for part in as_objects(value))


def _parts_of(item: Json) -> list[Json]:
    if _is_shell_output(value := item.get(_text_key(item))):
        streams = (part.get(stream) for part in as_objects(value) for stream in ("stdout", "stderr"))
        return content.parts_in("\n".join(str(text) for text in streams if text))
    if isinstance(value, dict) and content.is_content([value]) and value.get("type"):
        return [value]
    return content.parts_in(value if content.is_content(value) else content.written(value))


def _opaque(item: Json) -> Json:
    """Returns the item without its id, which clients drop and providers change, and without a drawn picture."""
    if type_of(item) == "item_reference":
        return {"id": item.get("id")}
    return without(item, "id", "status", *(["result"] if type_of(item) == "image_generation_call" else []))
