"""Reads requests in any of the three formats, bare or as a log, a batch or a fine-tuning file wraps them.

Each request of a conversation repeats all that came before it, so the longest stands for them all.
"""

import json
import re
from typing import Any, NamedTuple

from context_mode.context.transcript import Transcript
from context_mode.engine.standalone import DEFAULT_MODEL
from context_mode.evaluation.conversations import Conversation, checked_entries
from context_mode.exports.files import fields_of
from context_mode.formats import CHAT, MESSAGES, RESPONSES
from context_mode.formats.events import as_objects, as_text, decode_json
from context_mode.formats.format import Format
from context_mode.formats.message import Json
from context_mode.upstream.tokenizers import tokenizer_for

# Many people share a first exchange, so one that differs after it is no rewording.
LEAST_SHARED = 4
DEEPEST_WRAPPING = 3

_REQUEST_KEYS = ("request", "request_body", "proxy_server_request", "body", "params", "input")
_RESPONSE_KEYS = ("response", "response_body", "body")
_PLACE_KEYS = ("url", "path", "endpoint", "call_type")
_OTHER_CALL = re.compile(r"embed|count_tokens|input_tokens|moderation|/(?:audio|images|files)\b")
# The key that only one format's replies have.
_REPLY_KEYS = {"choices": CHAT, "output": RESPONSES, "content": MESSAGES}


class _Thread(NamedTuple):
    """A conversation in a log, with the numbers of its first and its newest request."""

    conversation: Conversation
    first: int
    newest: int
    history: list[str]
    """The prefix hashes of the newest request without its question."""


class Log:
    """Joins requests into conversations. They may come in any order, and among those of other conversations."""

    def __init__(self, passed_over: list[str]) -> None:
        self._passed_over = passed_over
        self._open: dict[str, _Thread] = {}
        self._requests: list[str] = []
        self._continued: set[str] = set()
        self._responses: dict[str, list[Json]] = {}

    def add(self, place: str, value: Any) -> Conversation | None:
        """Adds a request, or returns the record if it is a whole conversation."""
        record = fields_of(value)
        if _is_other_call(record) or not (body := _body_in(record)):
            return None
        messages, response, format = as_objects(body.get("messages")), _response_in(record), _format_of(body)
        if preferred := as_objects(record.get("preferred_output")):
            body = body | {"messages": [*messages, *preferred]}
            return Conversation.of_body(body, _format_of(body))
        is_ended = record.get("id") or (messages and messages[-1].get("role") == "assistant")
        if is_ended and not (body.get("model") or response):
            return Conversation.of_body(body, format)
        reply = _reply_in(response)
        if format is RESPONSES:
            body = self._made_whole(body, as_text(fields_of(response).get("id")), reply)
            if RESPONSES.is_held_by_provider(body):
                self._passed_over.append(f"{place}: the provider holds this request's history, and the log does not.")
                return None
        self._join(Conversation.of_body(body, format), str(format.person(body) or ""), reply)
        return None

    def conversations(self) -> list[Conversation]:
        """Returns the conversations. A request whose question was reworded gives way to the one that went on."""
        kept, passed, requests = [], set[str](), set(self._requests)
        for thread in sorted(self._open.values(), key=lambda one: (len(one.history), one.newest), reverse=True):
            # Examples that an app gives everybody were never a request.
            has_gone_on = len(thread.history) > LEAST_SHARED and not requests.isdisjoint(thread.history)
            if not (has_gone_on and thread.history[-1] in passed):
                kept.append(thread)
                passed.update(thread.history)
        return [thread.conversation for thread in sorted(kept, key=lambda thread: thread.first)]

    def _join(self, request: Conversation, person: str, reply: list[Json]) -> None:
        transcript = Transcript.read(request.messages, tokenizer_for(DEFAULT_MODEL), person)
        *earlier, own = transcript.prefixes[: transcript.said_length + 1]
        self._requests.append(own)
        self._continued.update(earlier)
        replaced = [thread.first for prefix in (*earlier, own) if (thread := self._open.pop(prefix, None))]
        if own in self._continued:
            return
        if reply:
            format = RESPONSES if request.format is RESPONSES else CHAT
            items = [item for item in reply if "role" in item or format is RESPONSES]
            entries = checked_entries({format.history_key: items}, format)
            # A log's `id` names one request, so it is no name for the conversation.
            request = request.model_copy(update={"id": "", "messages": [*request.messages, *entries]})
        number, history = len(self._requests), list(transcript.prefixes[: transcript.answered_length + 1])
        self._open[own] = _Thread(request, min(replaced, default=number), number, history)

    def _made_whole(self, body: Json, reply_id: str, reply: list[Json]) -> Json:
        """Puts in front the items of the response that the request names, if the log has that."""
        if (previous := as_text(body.get("previous_response_id"))) and previous not in self._responses:
            return body
        own = [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]
        items = [*self._responses.get(previous, ()), *own]
        if reply_id:
            self._responses[reply_id] = [*items, *reply]
        return body | {"input": items, "previous_response_id": None}


def is_logged(record: Json) -> bool:
    return _is_other_call(record) or _body_in(record) is not None


def _is_other_call(record: Json) -> bool:
    """Returns whether the record is of a call that asks no model for a reply."""
    calls = [record, fields_of(record.get("request"))]
    places = [as_text(call.get(key)) for call in calls for key in _PLACE_KEYS]
    is_post = all(as_text(call.get("method")).upper() in ("", "POST") for call in calls)
    model = as_text((_body_in(record) or {}).get("model"))
    return not is_post or any(_OTHER_CALL.search(text) for text in (*places, model))


def _format_of(body: Json) -> Format:
    if "messages" not in body:
        return RESPONSES
    has_own_tools = any("input_schema" in tool for tool in as_objects(body.get("tools")))
    parts = (part for message in as_objects(body["messages"]) for part in as_objects(message.get("content")))
    has_own_parts = any(part.get("type") in ("tool_use", "thinking") for part in parts)
    return MESSAGES if body.get("system") or has_own_tools or has_own_parts else CHAT


def _body_in(record: Json, depth: int = DEEPEST_WRAPPING) -> Json | None:
    # A log that has both may keep only part of the request at its top.
    for key in _REQUEST_KEYS if depth else ():
        if body := _body_in(fields_of(_decoded(record.get(key))), depth - 1):
            return body
    given = record.get("input")
    is_responses = bool(as_objects(given)) or (isinstance(given, str) and "model" in record)
    return record if "messages" in record or is_responses else None


def _response_in(record: Json, depth: int = DEEPEST_WRAPPING) -> Json | str | None:
    """Returns the record's response, as an object or as the text of a stream."""
    for response in (_decoded(record.get(key)) for key in _RESPONSE_KEYS if depth):
        if isinstance(response, str) and "data:" in response:
            return response
        if isinstance(response, dict):
            is_reply = any(isinstance(response.get(key), list) for key in _REPLY_KEYS)
            if found := response if is_reply else _response_in(response, depth - 1):
                return found
    return None


def _reply_in(response: Json | str | None) -> list[Json]:
    """Returns the reply as the next request would repeat it."""
    for key, format in _REPLY_KEYS.items():
        if isinstance(response, str):
            answer = format.replies.answer_of_stream(response.encode(errors="replace") + b"\n\n")
        elif response and key in response:
            answer = format.replies.answer_of(json.dumps(response).encode())
        else:
            continue
        if answer.says_something:
            return answer.items if format is RESPONSES else [item | {"role": "assistant"} for item in answer.items]
    return []


def _decoded(value: Any) -> Any:
    """Decodes a body that the log holds as a string."""
    is_json = isinstance(value, str) and value.lstrip().startswith("{")
    return decode_json(value.encode(errors="replace")) if is_json else value
