"""Defines the tool with which a model searches the history and reads back what was left out. Clients never see it."""

from dataclasses import dataclass
from typing import Any

from context_mode.context.blocks import block
from context_mode.context.transcript import Transcript
from context_mode.formats.events import as_object, as_objects, decode_json
from context_mode.formats.format import Format
from context_mode.formats.message import Json, valid_text
from context_mode.formats.request import Request

NAME = "recall_conversation"
_TOOL = {
    "name": NAME,
    "description": "Searches the parts of this conversation that were left out, or reads one message back.",
    "parameters": {
        "type": "object",
        "properties": {
            "query": {"type": "string", "description": "Words to search for."},
            "message": {"type": "integer", "description": "The number of a message to read instead."},
            "offset": {"type": "integer", "description": "The character to read that message from."},
        },
    },
}
RECALL_TOOL_TOKENS = 120
LONGEST_QUERY = 1000
FRAME_TOKENS = 60


@dataclass(frozen=True)
class Lookup:
    query: str = ""
    message: int | None = None
    offset: int = 0

    @classmethod
    def of(cls, text: str) -> "Lookup":
        """Reads a call's arguments. Those that make no sense give an empty lookup, whose answer explains the tool."""
        arguments = as_object(decode_json(text))
        query = valid_text(str(arguments.get("query") or ""))[:LONGEST_QUERY]
        return cls(query, _number(arguments.get("message")) or None, _number(arguments.get("offset")))


def _number(value: Any) -> int:
    text = str(value)
    return int(text) if text.isdecimal() and len(text) < 12 else 0


def may_offer_tool(request: Request) -> bool:
    return not any(map(_has_our_name, as_objects(request.body.get("tools"))))


def with_recall_tool(format: Format, body: Json) -> Json:
    return body | {"tools": [*(body.get("tools") or ()), format.definition(_TOOL)]}


def without_recall_tool(body: Json) -> Json:
    tools = [tool for tool in body["tools"] if not _has_our_name(as_object(tool))]
    return body | {"tools": tools} if tools else {key: value for key, value in body.items() if key != "tools"}


def _has_our_name(tool: Json) -> bool:
    return as_object(tool.get("function", tool)).get("name") == NAME


def read_back(transcript: Transcript, lookup: Lookup, room: int) -> str:
    if lookup.message is None or lookup.message > len(transcript):
        return f"Give a query, or the number of a message from 1 to {len(transcript)}."
    message = transcript.messages[lookup.message - 1]
    text = message.full_text
    part = transcript.tokenizer.clip(text[lookup.offset :], room - FRAME_TOKENS)
    stop = lookup.offset + len(part)
    more = f"\n[{len(text) - stop} more characters; read on from offset {stop}]" if stop < len(text) else ""
    return block("recalled_messages", f"Message {lookup.message}, {message.role}:\n{part}{more}")
