"""Reads a request's body in any of the three formats, bare or as a log, a batch or a fine-tuning file wraps it."""

import json
import re
from dataclasses import dataclass
from typing import Any

from context_mode.evaluation.cases import Conversation
from context_mode.exports.checking import fields_of
from context_mode.formats import CHAT, MESSAGES, RESPONSES
from context_mode.formats.events import as_objects, as_text, decode_json
from context_mode.formats.format import Format
from context_mode.formats.message import Json

_REQUEST_KEYS = ("request", "request_body", "proxy_server_request", "body", "params", "input")
_RESPONSE_KEYS = ("response", "response_body", "body")
_PLACE_KEYS = ("url", "path", "endpoint", "call_type")
_OTHER_CALL = re.compile(r"embed|count_tokens|input_tokens|moderation|/(?:audio|images|files)\b")
_DEEPEST = 3
# The key or the event's name that only one format's replies have.
_REPLY_MARKS = (("choices", CHAT), ("output", RESPONSES), ("content", MESSAGES))


@dataclass(frozen=True)
class Logged:
    body: Json
    reply: list[Json]
    """As the next request would repeat it. Empty where the record has none."""
    reply_id: str
    is_request: bool
    """It may be one of many requests of its conversation. If not, it is a whole conversation."""

    @property
    def format(self) -> Format:
        body = self.body
        if "messages" not in body:
            return RESPONSES
        has_own_tools = any("input_schema" in tool for tool in as_objects(body.get("tools")))
        parts = (part for message in as_objects(body["messages"]) for part in as_objects(message.get("content")))
        has_own_parts = any(part.get("type") in ("tool_use", "thinking") for part in parts)
        return MESSAGES if body.get("system") or has_own_tools or has_own_parts else CHAT

    def conversation(self) -> Conversation:
        """Returns the conversation without the reply. Raises `ValueError`."""
        format = self.format
        return Conversation.model_validate(self.body) if format is CHAT else Conversation.of_body(self.body, format)


def is_other_call(value: Any) -> bool:
    """Returns whether the record is of a call that asks no model for a reply."""
    record = fields_of(value)
    calls = [record, fields_of(record.get("request"))]
    places = [as_text(call.get(key)) for call in calls for key in _PLACE_KEYS]
    is_post = all(as_text(call.get("method")).upper() in ("", "POST") for call in calls)
    model = as_text((_body_in(record, _DEEPEST) or {}).get("model"))
    return not is_post or any(_OTHER_CALL.search(text) for text in (*places, model))


def logged_in(value: Any) -> Logged | None:
    """Returns the request in a record, or None if it holds none."""
    record = fields_of(value)
    if (body := _body_in(record, _DEEPEST)) is None:
        return None
    if preferred := as_objects(record.get("preferred_output")):
        return Logged(body | {"messages": [*as_objects(body.get("messages")), *preferred]}, [], "", is_request=False)
    response = _response_in(record, _DEEPEST)
    messages = as_objects(body.get("messages"))
    is_open = not record.get("id") and not (messages and messages[-1].get("role") == "assistant")
    is_request = bool(body.get("model") or response) or is_open
    return Logged(body, _reply(response), as_text(fields_of(response).get("id")), is_request)


def _body_in(record: Json, depth: int) -> Json | None:
    # A log that has both may keep only part of the request at its top.
    for key in _REQUEST_KEYS if depth else ():
        if body := _body_in(fields_of(_decoded(record.get(key))), depth - 1):
            return body
    given = record.get("input")
    is_responses = bool(as_objects(given)) or (isinstance(given, str) and "model" in record)
    return record if "messages" in record or is_responses else None


def _response_in(record: Json, depth: int) -> Json | str | None:
    """Returns the record's response, as an object or as the text of a stream."""
    for key in _RESPONSE_KEYS if depth else ():
        response = _decoded(record.get(key))
        if isinstance(response, str) and "data:" in response:
            return response
        if isinstance(response, dict):
            is_reply = any(isinstance(response.get(mark), list) for mark, _ in _REPLY_MARKS)
            if found := response if is_reply else _response_in(response, depth - 1):
                return found
    return None


def _reply(response: Json | str | None) -> list[Json]:
    for mark, format in _REPLY_MARKS if response else ():
        replies = format.replies
        if isinstance(response, str):
            answer = replies.answer_of_stream(response.encode(errors="replace") + b"\n\n")
        elif response and mark in response:
            answer = replies.answer_of(json.dumps(response).encode())
        else:
            continue
        if answer.says_something:
            return answer.items if format is RESPONSES else [item | {"role": "assistant"} for item in answer.items]
    return []


def _decoded(value: Any) -> Any:
    """Decodes a body that the log holds as a string."""
    is_json = isinstance(value, str) and value.lstrip().startswith("{")
    return decode_json(value.encode(errors="replace")) if is_json else value
