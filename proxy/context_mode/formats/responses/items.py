"""An entry of Responses: one item, or all the items of one step of the model.

A step's reasoning, words and calls are one entry, so that no cut can part a reasoning item from what follows it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from context_mode.formats import content
from context_mode.formats.entry import BREAKPOINT, ITEMS, Entry, message_of
from context_mode.formats.events import as_object, as_objects
from context_mode.formats.message import Call, Json, Message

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
_STEP_TYPES = frozenset({"reasoning", "item_reference", "mcp_approval_request"})
_ARGUMENT_KEYS = ("arguments", "input", "action", "operation", "code")
_RESULT_KEYS = ("output", "result")


def type_of(item: Json) -> str:
    return item.get("type") or ("message" if "role" in item else "item_reference")


def grouped(items: Iterable[Json]) -> list[Json]:
    entries: list[Json] = []
    step: list[Json] | None = None
    for item in items:
        if len(item) == 2 and "content" in item and "role" in item:
            # The usual item, and every turn brings all of them again.
            kind, role = "message", item["role"]
        else:
            kind = type_of(item)
            role = _role_of(item, kind)
        if step and role in ("assistant", None) and not kind.startswith("compaction"):
            step.append(item)
            continue
        entries.append({"role": role or "system", ITEMS: [item]})
        step = entries[-1][ITEMS] if role == "assistant" and kind != "compaction" else None
    return entries


def _role_of(item: Json, kind: str) -> str | None:
    """Returns who speaks in the item, or None for one such as a setting."""
    if "role" in item:
        return str(item["role"])
    if kind.endswith(("_output", "_response")):
        return "tool"
    if kind in _STEP_TYPES or kind == "compaction" or kind.endswith("_call") or "call_id" in item:
        return "assistant"
    return None


def _is_call(item: Json) -> bool:
    kind = type_of(item)
    return not kind.endswith("_output") and (kind in ("mcp_call", "mcp_approval_request") or "call_id" in item)


def _is_lasting(item: Json) -> bool:
    return type_of(item) in _LASTING_TYPES or bool(item.get("tools"))


def _argument_key(item: Json) -> str | None:
    return next((key for key in _ARGUMENT_KEYS if item.get(key)), None)


def _call(item: Json) -> Call:
    key = _argument_key(item)
    return Call(str(item.get("name") or type_of(item).removesuffix("_call")), content.written(item[key]) if key else "")


def _text_key(item: Json) -> str | None:
    if type_of(item) == "message":
        return "content"
    return next((key for key in _RESULT_KEYS if item.get(key) is not None), None) if _holds_result(item) else None


def _holds_result(item: Json) -> bool:
    return type_of(item).endswith("_output") or type_of(item) == "mcp_call"


def _is_shell_output(value: Any) -> bool:
    return isinstance(value, list) and any("stdout" in part for part in as_objects(value))


def _said(item: Json) -> list[Json]:
    value = item.get(_text_key(item) or "")
    if _is_shell_output(value):
        streams = (part.get(stream) for part in as_objects(value) for stream in ("stdout", "stderr"))
        return content.parts_in("\n".join(str(text) for text in streams if text))
    if isinstance(value, dict) and content.is_content([value]) and value.get("type"):
        return [value]
    return content.parts_in(value if content.is_content(value) else content.written(value))


def _opaque(item: Json) -> Json:
    """Returns the item without its id, which clients drop and providers change, and without a drawn picture."""
    if type_of(item) == "item_reference":
        return {"id": item.get("id")}
    ignored = ("id", "status", "result") if type_of(item) == "image_generation_call" else ("id", "status")
    return {key: value for key, value in item.items() if key not in ignored}


def _guessed_tokens(item: Json) -> int:
    if type_of(item) == "item_reference":
        return REFERENCE_TOKENS
    return content.sealed_tokens(item.get("encrypted_content"))


@dataclass(frozen=True, slots=True)
class ItemsEntry(Entry):
    @property
    def role(self) -> str:
        return str(self.raw["role"])

    @property
    def items(self) -> list[Json]:
        items: list[Json] = self.raw[ITEMS]
        return items

    def _with(self, items: Iterable[Json]) -> Json:
        return {"role": self.role, ITEMS: list(items)}

    def read(self) -> Message:
        items = self.items
        reasoning = [item for item in items if type_of(item) == "reasoning"]
        thoughts = (part.get("text") for item in reasoning for part in as_objects(item.get("content")))
        unread = [item for item in items if not (_text_key(item) or _is_call(item) or type_of(item) == "reasoning")]
        return message_of(
            self.role,
            [part for item in items for part in _said(item)],
            [_call(item) for item in items if _is_call(item)],
            [_opaque(item) for item in unread],
            reasoning="".join(text for text in thoughts if isinstance(text, str)),
            seals=[item.get("encrypted_content") or item.get("id") for item in reasoning],
            guessed_tokens=sum(map(_guessed_tokens, unread)),
            failed=self.role == "tool" and items[0].get("status") == "failed",
            lasting=any(map(_is_lasting, items)),
        )

    @property
    def call_ids(self) -> list[str]:
        return [str(item.get("call_id") or item.get("id")) for item in self.items if _is_call(item)]

    @property
    def answered_ids(self) -> list[str]:
        results = (item for item in self.items if not _is_call(item) or type_of(item) == "mcp_call")
        return [str(given) for item in results if (given := item.get("call_id") or item.get("approval_request_id"))]

    @property
    def attachment_tokens(self) -> list[int]:
        lists = (item for item in self.items if isinstance(item.get(_text_key(item) or ""), list))
        return [content.guessed_tokens(part) for item in lists for part in _said(item) if content.is_attachment(part)]

    def prefixed(self, text: str) -> Json:
        first, *rest = self.items
        return self._with([first | {"content": content.prefixed(first.get("content"), text, "input_text")}, *rest])

    def appended(self, text: str) -> Json:
        *earlier, last = self.items
        if type_of(last) != "message":
            return self._with([*self.items, {"type": "message", "role": "developer", "content": text}])
        return self._with([*earlier, last | {"content": content.appended(last.get("content"), text, "input_text")}])

    def with_text(self, text: str, attachments: int | None = None) -> Json:
        # The last item with text takes it all. Earlier ones stay, since reasoning may need them to follow it.
        items = list(self.items)
        holders = [(at, key) for at, item in enumerate(items) if (key := _text_key(item))]
        for at, key in holders:
            value = self._replaced(items[at].get(key), text if at == holders[-1][0] else LEFT_OUT, attachments)
            items[at] = items[at] | {key: value}
        return self._with(items)

    def _replaced(self, value: Any, text: str, attachments: int | None) -> Any:
        if _is_shell_output(value):
            *earlier, last = (part | {"stdout": "", "stderr": ""} for part in as_objects(value))
            return [*earlier, last | {"stdout": text}]
        if isinstance(value, dict) or not content.is_content(value):
            return value
        return content.with_text(value, text, "output_text" if self.role == "assistant" else "input_text", attachments)

    def with_arguments(self, arguments: Sequence[str | None]) -> Json:
        texts = iter(arguments)
        return self._with(_with_arguments(item, next(texts)) if _is_call(item) else item for item in self.items)

    def without_reasoning(self) -> Json | None:
        """Keeps the reasoning beside an item that needs it, such as a web search. The provider then drops it."""
        rest = [item for item in self.items if type_of(item) != "reasoning"]
        if any(type_of(item) not in TYPES_WITH_OPTIONAL_ID for item in rest):
            return self.raw
        return self._with(rest) if rest else None

    def with_breakpoint(self) -> Json | None:
        *earlier, last = self.items
        key = _text_key(last)
        takes_one = type_of(last) in ("message", "function_call_output", "custom_tool_call_output")
        if self.role == "assistant" or not (takes_one and key and last.get(key) and content.is_content(last[key])):
            return None
        if BREAKPOINT.keys() & content.parts_in(last[key])[-1].keys():
            return self.raw
        return self._with([*earlier, last | {key: content.with_marker(last[key], BREAKPOINT, "input_text")}])

    def without_bulk(self) -> Json:
        return self._with(map(_without_bulk, self.items))

    def lasting_part(self) -> Json:
        return self._with(filter(_is_lasting, self.items))

    def merged_with(self, later: Json) -> Json | None:
        # Of two updates in a row, the later one overrides only the settings that it names.
        items = [*self.items, *later.get(ITEMS, ())]
        if len(items) != 2 or any(type_of(item) != "configuration_update" for item in items):
            return None
        first, second = items
        settings = {key: as_object(first.get(key)) | value for key, value in second.items() if isinstance(value, dict)}
        return self._with([first | second | settings])


def _with_arguments(item: Json, text: str | None) -> Json:
    """Replaces a call's arguments where that is safe.

    A program is signed, and a built-in tool's action has a fixed shape.
    """
    if text is None or (key := _argument_key(item)) is None or "fingerprint" in item:
        return item
    if isinstance(item[key], str):
        return item | {key: text}
    shorter = content.as_arguments(text)
    return item | {key: shorter} if shorter.keys() == as_object(item[key]).keys() else item


def _without_bulk(item: Json) -> Json:
    if type_of(item) == "image_generation_call":
        return _opaque(item)
    if (key := _text_key(item)) and not isinstance(item.get(key), str | None) and not _is_shell_output(item[key]):
        said = _said(item)
        if (kept := content.without_bulk(said, "input_text")) != said:
            return item | {key: kept}
    return item
