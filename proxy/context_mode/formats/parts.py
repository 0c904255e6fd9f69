"""An entry of chat completions or of Messages: a role and its content.

Clients put Anthropic's parts in chat requests too, so one reader serves both. A message that holds several results,
or results and words, is split into an entry for each, and joined again on the way out.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from context_mode.formats import content
from context_mode.formats.entry import BREAKPOINT, CONTINUES, Entry, message_of
from context_mode.formats.events import as_object, as_objects
from context_mode.formats.message import SYSTEM_ROLES, Call, Json, Message

PAUSE: Json = {"role": "assistant", "content": "[Paused.]"}

_THINKING_TYPES = ("thinking", "redacted_thinking")
_LOOSE_REASONING_KEYS = ("reasoning_content", "reasoning")
_REASONING_KEYS = ("thinking_blocks", "reasoning_details", *_LOOSE_REASONING_KEYS)
_SERVER_CALL_TYPES = ("server_tool_use", "mcp_tool_use")
_TOOL_CHANGE_TYPES = ("tool_addition", "tool_removal")
_OWN_ENTRY_TYPES = frozenset({"tool_result", "compaction"})


def split(messages: Iterable[Json]) -> list[Json]:
    entries = []
    for message in messages:
        parts = message.get("content")
        if type(parts) is list and len(parts) > 1 and any(part.get("type") in _OWN_ENTRY_TYPES for part in parts):
            first, *rest = _slices(parts)
            entries.append(message | {"content": first})
            entries += [{"role": message["role"], "content": later, CONTINUES: True} for later in rest]
        else:
            entries.append(message)
    return entries


def _slices(parts: Sequence[Json]) -> Iterator[list[Json]]:
    for stands_alone, run in groupby(parts, lambda part: part.get("type") in _OWN_ENTRY_TYPES):
        together = list(run)
        yield from ([part] for part in together) if stands_alone else [together]


def joined(entries: Iterable[Json]) -> list[Json]:
    messages: list[Json] = []
    for entry in entries:
        if CONTINUES not in entry:
            messages.append(entry)
            continue
        own = {key: value for key, value in entry.items() if key != CONTINUES}
        if messages and messages[-1]["role"] == entry["role"]:
            earlier = messages.pop()
            own = earlier | own | {"content": [*content.parts_in(earlier.get("content")), *own["content"]]}
        messages.append(own)
    return messages


@dataclass(frozen=True, slots=True)
class PartsEntry(Entry):
    @property
    def role(self) -> str:
        if type(parts := self.raw.get("content")) is list and parts:
            if all(part.get("type") == "tool_result" for part in parts):
                return "tool"
            if parts[0].get("type") == "compaction":
                return "assistant"
        return str(self.raw["role"])

    def read(self) -> Message:
        raw = self.raw
        thinking = as_objects(raw.get("thinking_blocks")) or self._of_type(*_THINKING_TYPES)
        loose = raw.get("reasoning_content") or raw.get("reasoning")
        sealed = thinking or as_objects(raw.get("reasoning_details"))
        return message_of(
            self.role,
            self._said or content.parts_in(raw.get("refusal")),
            self._calls,
            reasoning=loose if isinstance(loose, str) else "".join(str(b.get("thinking") or "") for b in thinking),
            seals=[block.get("signature") or block.get("data") for block in sealed],
            name=str(raw.get("name") or ""),
            failed=any(part.get("is_error") or part.get("status") == "failed" for part in self._of_type("tool_result")),
            lasting=self._changes_settings or any(map(_is_compaction, self._parts)),
            fleeting=raw.get("clear_at") == "next_user_message",
        )

    @property
    def _parts(self) -> list[Json]:
        return content.parts_in(self.raw.get("content"))

    def _of_type(self, *types: str) -> list[Json]:
        return [part for part in self._parts if part.get("type") in types]

    @property
    def _said(self) -> list[Json]:
        """Returns the parts, with those of each result in its place."""
        return [
            inner
            for part in self._parts
            for inner in (content.parts_in(part.get("content")) if part.get("type") == "tool_result" else [part])
        ]

    @property
    def _calls(self) -> list[Call]:
        if legacy := self.raw.get("function_call"):
            return [_call(legacy)]
        if calls := self.raw.get("tool_calls"):
            return [_call(call.get("function") or call.get("custom") or {}) for call in calls]
        uses = self._of_type("tool_use")
        return [Call(str(use.get("name") or ""), content.written(use.get("input") or {})) for use in uses]

    @property
    def _changes_settings(self) -> bool:
        is_system = self.raw["role"] in SYSTEM_ROLES
        return is_system and bool(self.raw.get("output_config") or self._of_type(*_TOOL_CHANGE_TYPES))

    @property
    def call_ids(self) -> list[str]:
        calls = self.raw.get("tool_calls") or self._of_type("tool_use")
        return [str(call.get("id")) for call in (*calls, *self._of_type(*_SERVER_CALL_TYPES))]

    @property
    def answered_ids(self) -> list[str]:
        ids = [self.raw.get("tool_call_id"), *(part.get("tool_use_id") for part in self._parts)]
        return [str(given) for given in ids if given is not None]

    @property
    def leaves_call_open(self) -> bool:
        return any(part.get("status") == "running" for part in self._of_type("tool_result"))

    @property
    def attachment_tokens(self) -> list[int]:
        return [content.guessed_tokens(part) for part in self._said if content.is_attachment(part)]

    @property
    def has_loose_reasoning(self) -> bool:
        return self._loose_reasoning_key is not None

    @property
    def _loose_reasoning_key(self) -> str | None:
        raw = self.raw
        if raw.get("thinking_blocks") or raw.get("reasoning_details"):
            return None
        return next((key for key in _LOOSE_REASONING_KEYS if raw.get(key) and isinstance(raw[key], str)), None)

    def prefixed(self, text: str) -> Json:
        return self.raw | {"content": content.prefixed(self.raw.get("content"), text, "text")}

    def appended(self, text: str) -> Json:
        return self.raw | {"content": content.appended(self.raw.get("content"), text, "text")}

    def with_text(self, text: str, attachments: int | None = None) -> Json:
        raw, parts = self.raw, self._parts
        if raw.get("refusal") and not parts:
            return raw | {"refusal": text}
        if len(parts) == 1 and (result := parts[0]).get("type") == "tool_result":
            inner = content.with_text(result.get("content"), text, "text", attachments)
            return raw | {"content": [result | {"content": inner}]}
        return raw | {"content": content.with_text(raw.get("content"), text, "text", attachments)}

    def with_arguments(self, arguments: Sequence[str | None]) -> Json:
        raw = self.raw
        if not any(arguments):
            return raw
        if legacy := raw.get("function_call"):
            return raw | {"function_call": legacy | {"arguments": arguments[0]}}
        if calls := raw.get("tool_calls"):
            paired = zip(calls, arguments, strict=True)
            return raw | {"tool_calls": [call if text is None else _with_input(call, text) for call, text in paired]}
        texts = iter(arguments)
        parts = [
            part | {"input": content.as_arguments(text)}
            if part.get("type") == "tool_use" and (text := next(texts)) is not None
            else part
            for part in self._parts
        ]
        return raw | {"content": parts}

    def with_loose_reasoning(self, text: str) -> Json:
        return self.raw | {key: text} if (key := self._loose_reasoning_key) else self.raw

    def without_reasoning(self) -> Json | None:
        kept = {key: value for key, value in self.raw.items() if key not in _REASONING_KEYS or not value}
        if isinstance(parts := kept.get("content"), list):
            kept["content"] = [part for part in parts if part.get("type") not in _THINKING_TYPES]
        return kept if kept.get("content") != [] or kept.get("tool_calls") else None

    def with_breakpoint(self) -> Json | None:
        if self.raw["role"] in ("assistant", "function") or not self._parts:
            return None
        if any(BREAKPOINT.keys() & part.keys() for part in self._parts[-1:]):
            return self.raw
        return self.raw | {"content": content.with_marker(self.raw["content"], BREAKPOINT, "text")}

    def without_bulk(self) -> Json:
        parts = self.raw.get("content")
        return self.raw | {"content": content.without_bulk(parts, "text")} if isinstance(parts, list) else self.raw

    def lasting_part(self) -> Json:
        # A system message's text stays in force by other means, so only its settings are left.
        if not self._changes_settings:
            return {key: value for key, value in self.raw.items() if key != CONTINUES}
        settings = {"output_config": config} if (config := self.raw.get("output_config")) else {}
        return {"role": self.raw["role"], "content": self._of_type(*_TOOL_CHANGE_TYPES), **settings}

    def merged_with(self, later: Json) -> Json | None:
        # Two system messages may not follow one another, and only the newest compaction may be sent.
        other = PartsEntry(later)
        if any(map(_is_compaction, self._parts)):
            return later if any(map(_is_compaction, other._parts)) else None
        if later["role"] != self.raw["role"]:
            return None
        config = as_object(self.raw.get("output_config")) | as_object(later.get("output_config"))
        merged = {key: value for key, value in later.items() if key != "clear_at"}
        return merged | {"content": [*self._parts, *other._parts]} | ({"output_config": config} if config else {})


def _is_compaction(part: Json) -> bool:
    # One without content is a compaction that failed.
    return part.get("type") == "compaction" and bool(part.get("content") or part.get("encrypted_content"))


def _call(function: Json) -> Call:
    arguments = function.get("arguments") or function.get("input") or ""
    return Call(str(function.get("name") or ""), arguments if isinstance(arguments, str) else json.dumps(arguments))


def _with_input(call: Json, text: str) -> Json:
    kind, key = ("function", "arguments") if call.get("function") else ("custom", "input")
    return call | {kind: call[kind] | {key: text}}
