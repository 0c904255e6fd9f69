"""Defines the usual shape of an entry, which is a role and its content. Other shapes derive from it."""

import json
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from context_mode.formats import content
from context_mode.formats.content import SEPARATOR, THINKING_TYPES, parts_in
from context_mode.formats.events import as_object, as_objects, as_text, without
from context_mode.formats.message import SYSTEM_ROLES, Call, Json, Message, digest_of, valid_text

CONTINUES = "context_mode.continues"
"""Marks an entry that came in the same message as the one before it."""
BREAKPOINT: Json = {"prompt_cache_breakpoint": {"mode": "explicit"}}
SHAPES: dict[str, type["Entry"]] = {}
"""A format whose entries have a shape of their own puts its class here, under the key that marks them."""

_LOOSE_REASONING_KEYS = ("reasoning_content", "reasoning")
_REASONING_KEYS = ("thinking_blocks", "reasoning_details", *_LOOSE_REASONING_KEYS)
_TOOL_CHANGE_TYPES = ("tool_addition", "tool_removal")


class Entry:
    """Reads and edits a role and its content. An edit gives a copy, in which all other fields survive.

    Clients put Anthropic's parts in chat requests too, so this one class serves both formats.
    """

    def __init__(self, raw: Json) -> None:
        self.raw = raw

    @property
    def role(self) -> str:
        """Returns the role as chat completions would have it: a result is `tool`, whatever message carries it."""
        if type(parts := self.raw.get("content")) is list and parts:
            if all(part.get("type") == "tool_result" for part in parts):
                return "tool"
            if parts[0].get("type") == "compaction":
                return "assistant"
        return str(self.raw["role"])

    def read(self) -> Message:
        raw = self.raw
        thinking = as_objects(raw.get("thinking_blocks")) or self._parts(*THINKING_TYPES)
        loose = raw.get("reasoning_content") or raw.get("reasoning")
        sealed = thinking or as_objects(raw.get("reasoning_details"))
        return message_of(
            self.role,
            self._said() or parts_in(raw.get("refusal")),
            self._calls(),
            seals=[block.get("signature") or block.get("data") for block in sealed],
            reasoning=loose if isinstance(loose, str) else "".join(str(b.get("thinking") or "") for b in thinking),
            name=valid_text(str(raw.get("name") or "")),
            failed=any(part.get("is_error") or part.get("status") == "failed" for part in self._parts("tool_result")),
            lasting=self._changes_settings() or self._holds_compaction(),
            fleeting=raw.get("clear_at") == "next_user_message",
        )

    @property
    def call_ids(self) -> list[str]:
        """Returns the id of each of the message's calls, then those of any calls that the provider runs itself."""
        calls = self.raw.get("tool_calls") or self._parts("tool_use")
        return [str(call.get("id")) for call in (*calls, *self._parts("server_tool_use", "mcp_tool_use"))]

    @property
    def answered_ids(self) -> list[str]:
        ids = [self.raw.get("tool_call_id"), *(part.get("tool_use_id") for part in self._parts())]
        return [str(given) for given in ids if given is not None]

    @property
    def leaves_call_open(self) -> bool:
        """Tells whether more results for the same call will follow."""
        return any(part.get("status") == "running" for part in self._parts("tool_result"))

    @property
    def attachment_tokens(self) -> list[int]:
        return [content.guessed_tokens(part) for part in self._said() if content.is_attachment(part)]

    @property
    def has_loose_reasoning(self) -> bool:
        """Tells whether it has reasoning in plain text that no signature covers, which may be cut."""
        return self.with_loose_reasoning("") is not self.raw

    def with_loose_reasoning(self, text: str) -> Json:
        is_signed = self.raw.get("thinking_blocks") or self.raw.get("reasoning_details")
        key = next((key for key in _LOOSE_REASONING_KEYS if as_text(self.raw.get(key))), None)
        return self.raw | {key: text} if key and not is_signed else self.raw

    def prefixed(self, text: str, text_type: str = "text") -> Json:
        if isinstance(given := self.raw.get("content"), list):
            return self.raw | {"content": [{"type": text_type, "text": text}, *given]}
        return self.raw | {"content": text + SEPARATOR + (given or "")}

    def appended(self, text: str, text_type: str = "text") -> Json:
        if isinstance(given := self.raw.get("content"), list):
            return self.raw | {"content": [*given, {"type": text_type, "text": text}]}
        return self.raw | {"content": (given or "") + SEPARATOR + text}

    def with_text(self, text: str, attachments: int | None = None) -> Json:
        """Replaces its text. Only the first `attachments` images and files stay, if that is given."""
        raw, parts = self.raw, self._parts()
        if raw.get("refusal") and not parts:
            return raw | {"refusal": text}
        if len(parts) == 1 and parts[0].get("type") == "tool_result":
            return raw | {"content": [Entry(parts[0]).with_text(text, attachments)]}
        return raw | {"content": content.with_text(raw.get("content"), text, "text", attachments)}

    def with_arguments(self, arguments: Sequence[str | None]) -> Json:
        """Replaces the arguments of each call. None leaves that call as it is."""
        raw, texts = self.raw, iter(arguments)

        def changed(call: Json) -> Json:
            if (text := next(texts)) is None:
                return call
            if call.get("type") == "tool_use":
                return call | {"input": content.as_arguments(text)}
            kind, key = ("function", "arguments") if call.get("function") else ("custom", "input")
            return call | {kind: as_object(call.get(kind)) | {key: text}}

        if not any(arguments):
            return raw
        if legacy := raw.get("function_call"):
            return raw | {"function_call": legacy | {"arguments": arguments[0]}}
        if calls := raw.get("tool_calls"):
            return raw | {"tool_calls": list(map(changed, calls))}
        return raw | {"content": [changed(part) if part.get("type") == "tool_use" else part for part in self._parts()]}

    def without_reasoning(self) -> Json | None:
        """Removes its reasoning, and returns None if nothing else is left."""
        kept = {key: value for key, value in self.raw.items() if key not in _REASONING_KEYS or not value}
        if isinstance(parts := kept.get("content"), list):
            kept["content"] = [part for part in parts if part.get("type") not in THINKING_TYPES]
        return kept if kept.get("content") != [] or kept.get("tool_calls") else None

    def with_breakpoint(self) -> Json | None:
        """Marks its end for OpenAI's cache, or returns None if it takes no breakpoint."""
        if self.raw["role"] in ("assistant", "function") or not (parts := self._parts()):
            return None
        is_marked = BREAKPOINT.keys() & parts[-1].keys()
        return self.raw if is_marked else self.raw | {"content": content.with_marker(parts, BREAKPOINT, "text")}

    def without_bulk(self) -> Json:
        """Replaces large attachments with a note, for a session's record."""
        if not isinstance(parts := self.raw.get("content"), list):
            return self.raw
        return self.raw | {"content": [content.without_bulk(part, "text") for part in parts]}

    def lasting_part(self) -> Json:
        """Returns what must still be sent of a `lasting` message once it is folded."""
        if not self._changes_settings():
            return without(self.raw, CONTINUES)
        # A system message's text stays in force by other means, so only its settings are left.
        settings = {"output_config": config} if (config := self.raw.get("output_config")) else {}
        return {"role": self.raw["role"], "content": self._parts(*_TOOL_CHANGE_TYPES), **settings}

    def merged_with(self, later: Json) -> Json | None:
        """Returns one entry for this lasting part and `later`, where the two may not stand side by side."""
        # Only the newest compaction may be sent, and two system messages may not follow one another.
        if self._holds_compaction():
            return later if Entry(later)._holds_compaction() else None
        if later["role"] != self.raw["role"]:
            return None
        config = as_object(self.raw.get("output_config")) | as_object(later.get("output_config"))
        merged = without(later, "clear_at") | {"content": self._parts() + parts_in(later.get("content"))}
        return merged | ({"output_config": config} if config else {})

    def _parts(self, *types: str) -> list[Json]:
        """Returns the parts of these types, or all of them."""
        parts = parts_in(self.raw.get("content"))
        return [part for part in parts if part.get("type") in types] if types else parts

    def _said(self) -> list[Json]:
        """Returns the parts, with those of each result in its place."""
        runs = (part.get("content") if part.get("type") == "tool_result" else [part] for part in self._parts())
        return [part for run in runs for part in parts_in(run)]

    def _calls(self) -> list[Call]:
        functions = [call.get("function") or call.get("custom") or {} for call in self.raw.get("tool_calls") or ()]
        if functions := [legacy] if (legacy := self.raw.get("function_call")) else functions:
            given = ((each.get("name"), each.get("arguments") or each.get("input") or "") for each in functions)
            return [Call(str(name or ""), text if isinstance(text, str) else json.dumps(text)) for name, text in given]
        uses = self._parts("tool_use")
        return [Call(str(use.get("name") or ""), content.written(use.get("input") or {})) for use in uses]

    def _changes_settings(self) -> bool:
        is_system = self.raw["role"] in SYSTEM_ROLES
        return is_system and bool(self.raw.get("output_config") or self._parts(*_TOOL_CHANGE_TYPES))

    def _holds_compaction(self) -> bool:
        # One without content is a compaction that failed.
        return any(part.get("content") or part.get("encrypted_content") for part in self._parts("compaction"))


def message_of(
    role: str, parts: list[Json], calls: list[Call], seals: list[object], opaque: Sequence[Json] = (), **fields: Any
) -> Message:
    """Builds a message. `seals` are the signatures of its reasoning, and `opaque` what only the model can read."""
    texts = [part["text"] for part in parts if part.get("type") in content.TEXT_TYPES]
    media = [part for part in parts if part.get("type") not in content.READ_TYPES]
    text, identities = "\n".join(texts), list(map(content.identity, [*media, *opaque]))
    return Message(
        role=role,
        text=valid_text(text),
        calls=tuple(Call(*map(valid_text, call)) for call in calls),
        digest=digest_of(role, text, *(piece for call in calls for piece in call), *identities),
        media_tokens=sum(map(content.guessed_tokens, media)) + fields.pop("media_tokens", 0),
        markup="".join(content.written(item) for item in opaque if "encrypted_content" not in item),
        media_bytes=sum(map(len, identities[: len(media)])),
        breaks=tuple(accumulate(len(each) + 1 for each in texts[:-1])),
        attachments=tuple(content.attachment_name(part) for part in media if content.is_attachment(part)),
        signed=any(seals),
        sealed_tokens=sum(map(content.sealed_tokens, seals)),
        **fields,
    )
