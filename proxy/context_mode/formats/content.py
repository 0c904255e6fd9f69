"""Reads and edits a message's content: a string, or a list of parts. Formats differ only in the names of the types."""

import json
from typing import Any

from context_mode.formats.events import as_object, decode_json, without
from context_mode.formats.message import Json, valid_text

SEPARATOR = "\n\n"
TEXT_TYPES = frozenset({"text", "input_text", "output_text"})
THINKING_TYPES = ("thinking", "redacted_thinking")
READ_TYPES = TEXT_TYPES | {"refusal", "tool_use", "tool_result", *THINKING_TYPES}
"""The parts whose words are counted. The size of any other is a guess."""
MARKER_KEYS = ("cache_control", "prompt_cache_breakpoint")
IMAGE_TOKENS = 765
LOW_DETAIL_IMAGE_TOKENS = 85
# The true size of audio or a file is known only upstream.
ATTACHMENT_TOKENS = 1000
CHARACTERS_PER_TOKEN = 4
LARGEST_STORED_PART = 100_000

_IMAGE_TYPES = frozenset({"image_url", "image", "input_image", "computer_screenshot"})
# These pair with another part, or the provider needs them back, so an excerpt keeps them.
_FIXED_TYPES = frozenset(
    {"server_tool_use", "mcp_tool_use", "mcp_tool_listing", "tool_reference", "tool_addition", "tool_removal"}
    | {"compaction", "fallback", "container_upload"}
)
# Encrypted reasoning is base64, and its envelope takes about this much whatever it holds.
_SEAL_BYTES = 650


def parts_in(content: Any, text_type: str = "text") -> list[Json]:
    if isinstance(content, list):
        return content
    return [{"type": text_type, "text": content}] if content else []


def is_content(content: Any) -> bool:
    return content is None or isinstance(content, str) or (isinstance(content, list) and all(map(_is_part, content)))


def _is_part(part: Any) -> bool:
    if not isinstance(part, dict) or not isinstance(kind := part.get("type", ""), str):
        return False
    if kind == "tool_result":
        return is_content(part.get("content"))
    return kind not in TEXT_TYPES or isinstance(part.get("text"), str)


def is_attachment(part: Json) -> bool:
    """Tells whether the part is an image or a file, which an excerpt may leave out."""
    kind = part.get("type") or ""
    return not (kind in READ_TYPES or kind in _FIXED_TYPES or kind.endswith("_tool_result"))


def attachment_name(part: Json) -> str:
    name = (as_object(part.get("file")) or part).get("filename") or part.get("title")
    return valid_text(str(name or part.get("type") or "file").removeprefix("input_").removesuffix("_url"))


def identity(part: Json) -> str:
    """Returns a text that is equal for parts which differ only in key order, null fields or cache markers."""
    said = {key: value for key, value in part.items() if key not in MARKER_KEYS and value is not None}
    return json.dumps(said, sort_keys=True)


def guessed_tokens(part: Json) -> int:
    if part.get("type") in _IMAGE_TYPES:
        detail = (as_object(part.get("image_url")) or part).get("detail")
        return LOW_DETAIL_IMAGE_TOKENS if detail == "low" else IMAGE_TOKENS
    holds_text = part.get("type") == "search_result" or as_object(part.get("source")).get("type") in ("text", "content")
    return len(written(part)) // CHARACTERS_PER_TOKEN if holds_text or not is_attachment(part) else ATTACHMENT_TOKENS


def sealed_tokens(seal: Any) -> int:
    """Guesses the size of the reasoning that a signature or an encrypted item holds."""
    return max(0, len(seal) * 3 // 4 - _SEAL_BYTES) // CHARACTERS_PER_TOKEN if isinstance(seal, str) else 0


def written(value: Any) -> str:
    """Returns a string as it is, and any other value as compact JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def as_text_part(part: Json, text_type: str) -> Json:
    """Writes a part or an item as JSON, for a model that has no other way to read it. What is encrypted is left out."""

    def readable(fields: Json) -> Json:
        return without(fields, *MARKER_KEYS, *(key for key in fields if "encrypted" in key))

    return {"type": text_type, "text": written(json.loads(json.dumps(part), object_hook=readable))}


def as_arguments(text: str) -> Json:
    """Turns text into the arguments of a call, where those must be an object."""
    return value if isinstance(value := decode_json(text), dict) else {"note": text}


def with_text(content: Any, text: str, text_type: str, attachments: int | None) -> Any:
    """Replaces all the text with one part. Only the first `attachments` images and files stay, if that is given."""
    if not isinstance(content, list):
        return text
    texts = [at for at, part in enumerate(content) if part.get("type") in TEXT_TYPES]
    attached = [at for at, part in enumerate(content) if is_attachment(part)]
    dropped = {*texts, *(() if attachments is None else attached[attachments:])}
    markers = {key: content[at][key] for at in sorted(dropped) for key in MARKER_KEYS if content[at].get(key)}
    place, last = (texts[-1], content[texts[-1]]) if texts else (len(content), {"type": text_type})
    kept = {at: part for at, part in enumerate(content) if at not in dropped} | {place: last | {"text": text} | markers}
    return [kept[at] for at in sorted(kept)]


def with_marker(content: Any, marker: Json, text_type: str) -> list[Json]:
    *earlier, last = parts_in(content, text_type)
    return [*earlier, last | marker]


def without_bulk(part: Json, text_type: str) -> Json:
    """Replaces a large attachment with a note, for a session's record."""
    if part.get("type") == "tool_result" and isinstance(part.get("content"), list):
        return part | {"content": [without_bulk(inner, text_type) for inner in part["content"]]}
    if not is_attachment(part) or len(json.dumps(part)) <= LARGEST_STORED_PART:
        return part
    return {"type": text_type, "text": f"[{part.get('type')}: too large to keep a copy]"}
