"""A Codex transcript, or rollout: the items of Responses, among lines about the session.

Its own compactions are passed over, since behind the proxy it would have kept its whole history.
"""

from collections.abc import Sequence
from typing import Any

from pydantic import Field, NonNegativeInt

from context_mode.evaluation.cases import Conversation
from context_mode.exports.checking import Lenient, Moment, fields_of
from context_mode.formats import RESPONSES
from context_mode.formats.entries import read_message
from context_mode.formats.events import as_object, as_text
from context_mode.formats.message import SYSTEM_ROLES, Json

# The client's own note of the files, for undoing a turn. It is never sent.
_SNAPSHOT = "ghost_snapshot"


class Line(Lenient):
    type: str = ""
    timestamp: Moment | None = None
    payload: Json = Field(default_factory=dict)


class Rollback(Lenient):
    num_turns: NonNegativeInt


def is_codex(value: Any) -> bool:
    fields = fields_of(value)
    return "payload" in fields and fields.get("type") in ("session_meta", "response_item")


def conversation_of(lines: Sequence[Line]) -> Conversation | None:
    if not (items := _items(lines)):
        return None
    about = next((line.payload for line in lines if line.type == "session_meta"), {})
    body = {"model": _last(lines, "model"), "window": _last(lines, "model_context_window"), "input": items}
    conversation = Conversation.of_body(body, RESPONSES)
    # With some models the instructions are among the items, and with others they are sent beside them.
    instructions = as_text(as_object(about.get("base_instructions")).get("text"))
    given = (read_message(entry).text for entry in conversation.messages if entry["role"] in SYSTEM_ROLES)
    if not any(instructions.strip() in text for text in given):
        conversation = Conversation.of_body(body | {"instructions": instructions}, RESPONSES)
    times = [line.timestamp for line in lines if line.timestamp]
    return conversation.described(as_text(about.get("id")), "", min(times, default=None), max(times, default=None))


def _items(lines: Sequence[Line]) -> list[Json]:
    items: list[Json] = []
    for line in lines:
        kind = line.payload.get("type")
        if line.type == "response_item" and kind != _SNAPSHOT:
            items.append(line.payload)
        elif kind == "thread_rolled_back" and (turns := Rollback.model_validate(line.payload).num_turns):
            del items[min(_questions(items)[-turns:], default=len(items)) :]
    return items


def _questions(items: Sequence[Json]) -> list[int]:
    """Of several user messages in a row, the last is the person's."""
    roles = [*(item.get("role") for item in items), None]
    return [at for at in range(len(items)) if roles[at] == "user" != roles[at + 1]]


def _last(lines: Sequence[Line], key: str) -> Any:
    settings = (line.payload for line in reversed(lines) if line.type in ("turn_context", "event_msg"))
    return next((payload[key] for payload in settings if payload.get(key)), None)
