"""Copies of a raw message with other text or arguments. The original is never changed; other fields survive."""

from collections.abc import Sequence

from context_mode.context.message import Json

# These parts are signed, or paired with another message.
_FIXED_PARTS = frozenset({"thinking", "redacted_thinking", "refusal", "tool_use", "tool_result"})


def with_text(raw: Json, text: str, *, keep_media: int | None = None) -> Json:
    """Text parts merge into the last one. Only the first `keep_media` images and files stay, if that is given."""
    content = raw.get("content")
    if not isinstance(content, list):
        return raw | {"refusal" if raw.get("refusal") and not content else "content": text}
    texts = [at for at, part in enumerate(content) if part.get("type") == "text"]
    dropped = set(texts).union(() if keep_media is None else media_places(raw)[keep_media:])
    merged = (content[texts[-1]] if texts else {"type": "text"}) | {"text": text}
    for at in sorted(dropped):
        if marker := content[at].get("cache_control"):
            merged["cache_control"] = marker
    place = texts[-1] if texts else len(content)
    kept = [(at, part) for at, part in enumerate(content) if at not in dropped]
    parts = [part for at, part in kept if at < place] + [merged] + [part for at, part in kept if at > place]
    return raw | {"content": parts}


def media_places(raw: Json) -> list[int]:
    content = raw.get("content")
    parts = content if isinstance(content, list) else []
    return [at for at, part in enumerate(parts) if part.get("type") != "text" and part.get("type") not in _FIXED_PARTS]


def with_arguments(raw: Json, arguments: Sequence[str | None]) -> Json:
    """One entry for each call; None leaves that call as it is."""
    if not any(arguments):
        return raw
    if legacy := raw.get("function_call"):
        return raw | {"function_call": legacy | {"arguments": arguments[0]}}
    calls = zip(raw["tool_calls"], arguments, strict=True)
    return raw | {"tool_calls": [call if text is None else _with_input(call, text) for call, text in calls]}


def _with_input(call: Json, text: str) -> Json:
    kind, key = ("function", "arguments") if call.get("function") else ("custom", "input")
    return call | {kind: call[kind] | {key: text}}


def loose_reasoning(raw: Json) -> str | None:
    """The key of reasoning that may be cut: plain text that no signed block repeats."""
    if raw.get("thinking_blocks") or raw.get("reasoning_details"):
        return None
    return next((key for key in ("reasoning_content", "reasoning") if raw.get(key) and isinstance(raw[key], str)), None)
