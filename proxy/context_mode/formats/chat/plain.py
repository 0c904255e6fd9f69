"""Makes messages that came from another format fit for any chat template.

Templates want one system message, first, and never the same speaker twice in a row.
"""

from collections.abc import Iterable, Iterator
from itertools import groupby

from context_mode.formats.content import parts_in, without_marker
from context_mode.formats.events import as_objects
from context_mode.formats.message import SYSTEM_ROLES, Json

_STANDARD_FIELDS = ("role", "content", "name", "tool_call_id", "reasoning_content")
_STANDARD_CALL_FIELDS = ("id", "type", "function", "extra_content")


def alternating(messages: Iterable[Json]) -> list[Json]:
    """Merges messages in a row from one speaker. A system message after the start is read as the user's."""
    result: list[Json] = []
    for message in messages:
        if message["role"] in SYSTEM_ROLES:
            is_leading = not result or result[-1]["role"] == "system"
            message = message | {"role": "system" if is_leading else "user"}
        if result and result[-1]["role"] == message["role"] != "tool":
            result[-1] = _merged(result[-1], message)
        else:
            result.append(message)
    return result


def with_text_results(messages: Iterable[Json]) -> Iterator[Json]:
    """Moves pictures and files out of tool messages, which take only text, into a user's message after the round."""
    for is_round, run in groupby(messages, lambda message: message["role"] == "tool"):
        moved: list[Json] = []
        for message in run:
            parts = parts_in(message.get("content"))
            if is_round and (attached := [part for part in parts if part.get("type") != "text"]):
                call = message.get("tool_call_id")
                note = {"type": "text", "text": "[The attachments of this result follow in the next message.]"}
                moved += [{"type": "text", "text": f"[Attachments of the result of call {call}]"}, *attached]
                message = message | {"content": [*(part for part in parts if part.get("type") == "text"), note]}
            yield message
        if moved:
            yield {"role": "user", "content": moved}


def standard(message: Json) -> Json:
    """Keeps only the fields that every server reads, with text as a string."""
    fields = {key: message[key] for key in _STANDARD_FIELDS if message.get(key) is not None}
    if calls := as_objects(message.get("tool_calls")):
        fields["tool_calls"] = [{key: call[key] for key in _STANDARD_CALL_FIELDS if key in call} for call in calls]
    parts: list[Json] = []
    for kind, run in groupby(parts_in(message.get("content")), lambda part: part.get("type")):
        if kind == "text":
            parts.append({"type": "text", "text": "\n\n".join(part.get("text") or "" for part in run)})
        else:
            parts += [without_marker(part) for part in run]
    is_text = all(part.get("type") == "text" for part in parts)
    return fields | {"content": "".join(part["text"] for part in parts) if is_text else parts}


def _merged(first: Json, second: Json) -> Json:
    merged = second | first | {"content": [*parts_in(first.get("content")), *parts_in(second.get("content"))]}
    for key in ("tool_calls", "thinking_blocks"):
        if both := [*as_objects(first.get(key)), *as_objects(second.get(key))]:
            merged[key] = both
    return merged
