"""A message's content: a string, or a list of parts. The formats differ only in the names of the parts' types."""

import json
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from context_mode.formats.message import Json, valid_text

SEPARATOR = "\n\n"
TEXT_TYPES = frozenset({"text", "input_text", "output_text"})
MARKER_KEYS = ("cache_control", "prompt_cache_breakpoint")
IMAGE_TOKENS = 765
LOW_DETAIL_IMAGE_TOKENS = 85
# The true size of audio or a file is known only upstream.
ATTACHMENT_TOKENS = 1000
CHARACTERS_PER_TOKEN = 4
LARGEST_STORED_PART = 100_000

_IMAGE_TYPES = frozenset({"image_url", "image", "input_image", "computer_screenshot"})
_READ_ELSEWHERE = TEXT_TYPES | {"refusal", "thinking", "redacted_thinking", "tool_use", "tool_result"}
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


def texts_in(parts: Sequence[Json]) -> list[str]:
    return [part["text"] for part in parts if part.get("type") in TEXT_TYPES]


def breaks_between(texts: Sequence[str]) -> tuple[int, ...]:
    """Returns where each text after the first begins, once they are joined by line breaks."""
    return tuple(accumulate(len(text) + 1 for text in texts[:-1]))


def media_in(parts: Sequence[Json]) -> list[Json]:
    """Returns the parts whose size is a guess."""
    return [part for part in parts if part.get("type") not in _READ_ELSEWHERE]


def is_attachment(part: Json) -> bool:
    """Tells whether the part is an image or a file, which an excerpt may leave out."""
    kind = part.get("type") or ""
    return not (kind in _READ_ELSEWHERE or kind in _FIXED_TYPES or kind.endswith("_tool_result"))


def attachment_name(part: Json) -> str:
    file = part.get("file")
    name = (file if isinstance(file, dict) else part).get("filename") or part.get("title")
    return valid_text(str(name or part.get("type") or "file").removeprefix("input_").removesuffix("_url"))


def identity(part: Json) -> str:
    said = {key: value for key, value in part.items() if key not in MARKER_KEYS and value is not None}
    return json.dumps(said, sort_keys=True)


def guessed_tokens(part: Json) -> int:
    kind = part.get("type")
    if kind in _IMAGE_TYPES:
        image = part.get("image_url")
        detail = (image if isinstance(image, dict) else part).get("detail")
        return LOW_DETAIL_IMAGE_TOKENS if detail == "low" else IMAGE_TOKENS
    source = part.get("source")
    holds_text = kind == "search_result" or (isinstance(source, dict) and source.get("type") in ("text", "content"))
    if holds_text or not is_attachment(part):
        return len(written(part)) // CHARACTERS_PER_TOKEN
    return ATTACHMENT_TOKENS


def sealed_tokens(seal: Any) -> int:
    """Guesses the size of the reasoning that a signature or an encrypted item holds."""
    return max(0, len(seal) * 3 // 4 - _SEAL_BYTES) // CHARACTERS_PER_TOKEN if isinstance(seal, str) else 0


def written(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def as_text_part(part: Json, text_type: str) -> Json:
    """Writes a part or an item as JSON, for a model that has no other way to read it. What is encrypted is left out."""
    return {"type": text_type, "text": written(_readable(part))}


def _readable(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _readable(each) for key, each in without_marker(value).items() if "encrypted" not in key}
    return list(map(_readable, value)) if isinstance(value, list) else value


def as_arguments(text: str) -> Json:
    """Turns text into the arguments of a call, where those must be an object."""
    try:
        value = json.loads(text)
    except ValueError:
        value = None
    return value if isinstance(value, dict) else {"note": text}


def prefixed(content: Any, text: str, text_type: str) -> Any:
    if isinstance(content, list):
        return [{"type": text_type, "text": text}, *content]
    return text + SEPARATOR + (content or "")


def appended(content: Any, text: str, text_type: str) -> Any:
    if isinstance(content, list):
        return [*content, {"type": text_type, "text": text}]
    return (content or "") + SEPARATOR + text


def with_text(content: Any, text: str, text_type: str, attachments: int | None) -> Any:
    """Replaces all the text with one part. Only the first `attachments` images and files stay, if that is given."""
    if not isinstance(content, list):
        return text
    texts = [at for at, part in enumerate(content) if part.get("type") in TEXT_TYPES]
    attached = [at for at, part in enumerate(content) if is_attachment(part)]
    dropped = {*texts, *(() if attachments is None else attached[attachments:])}
    merged = (content[texts[-1]] if texts else {"type": text_type}) | {"text": text}
    for at in sorted(dropped):
        merged |= {key: content[at][key] for key in MARKER_KEYS if content[at].get(key)}
    place = texts[-1] if texts else len(content)
    kept = [(at, part) for at, part in enumerate(content) if at not in dropped]
    return [*(part for at, part in kept if at < place), merged, *(part for at, part in kept if at > place)]


def with_marker(content: Any, marker: Json, text_type: str) -> list[Json]:
    *earlier, last = parts_in(content, text_type)
    return [*earlier, last | marker]


def without_marker(part: Json) -> Json:
    return {key: value for key, value in part.items() if key not in MARKER_KEYS}


def without_bulk(content: Any, text_type: str) -> Any:
    """Replaces large attachments with a note, for a session's record."""
    if not isinstance(content, list):
        return content
    return [_without_bulk(part, text_type) for part in content]


def _without_bulk(part: Json, text_type: str) -> Json:
    if part.get("type") == "tool_result" and "content" in part:
        return part | {"content": without_bulk(part["content"], text_type)}
    if not is_attachment(part) or len(json.dumps(part)) <= LARGEST_STORED_PART:
        return part
    return {"type": text_type, "text": f"[{part.get('type')}: too large to keep a copy]"}
