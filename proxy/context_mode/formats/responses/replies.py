"""Replies of OpenAI's Responses API."""

from collections.abc import Iterable

from context_mode.errors import ContextModeError
from context_mode.formats.answer import Answer, Envelope, ToolCall, Usage, text_of_parts
from context_mode.formats.content import parts_in
from context_mode.formats.events import (
    as_count,
    as_object,
    as_objects,
    as_text,
    events_of,
    first_count,
    has_event,
    named_event,
)
from context_mode.formats.message import Json
from context_mode.formats.replies import Replies
from context_mode.formats.responses.items import type_of

LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
OPENING_EVENTS = ("response.created", "response.queued", "response.in_progress")
_SILENT_EVENTS = (*OPENING_EVENTS, "response.content_part.added", "response.metadata", "keepalive", "ping")


class ResponsesReplies(Replies):
    def read(self, reply: Json) -> Answer:
        items = as_objects(reply.get("output"))
        parts = [part for item in items if item.get("type") == "message" for part in as_objects(item.get("content"))]
        actions = [item for item in items if item.get("type") not in ("message", "reasoning")]
        calls = [_call(item) for item in actions if "call_id" in item and as_text(item.get("type")).endswith("_call")]
        text = text_of_parts(parts)
        return Answer(
            text=text,
            calls=calls,
            items=items,
            finish_reason=_finish_reason(reply, bool(calls)),
            usage=_usage(reply, ran_hosted_tools=len(actions) > len(calls)),
            says_something=bool(text.strip() or actions or any(part.get("refusal") for part in parts)),
            id=as_text(reply.get("id")),
        )

    def assembled(self, events: Iterable[Json]) -> Json:
        # Some servers leave the output out of the last event.
        response: Json = {}
        finished: list[Json] = []
        begun: list[Json] = []
        words: list[str] = []
        for event in events:
            match event.get("type"):
                case "response.output_item.added":
                    begun = as_objects([event.get("item")])
                case "response.output_text.delta" | "response.refusal.delta":
                    words.append(as_text(event.get("delta")))
                case "response.output_item.done":
                    finished += as_objects([event.get("item")])
                    begun = []
                    words = []
                case kind if kind in LAST_EVENTS:
                    response = as_object(event.get("response"))
        if words:
            begun = [{"type": "message", "role": "assistant", "content": parts_in("".join(words), "output_text")}]
        return response | {"output": as_objects(response.get("output")) or finished + begun}

    def is_preamble(self, event: Json) -> bool:
        kind = event.get("type")
        if kind == "response.output_item.added":
            return as_object(event.get("item")).get("type") == "message"
        # Gateways add events of their own, such as rate limits.
        return kind in _SILENT_EVENTS or not (as_text(kind).startswith("response.") or self.error_in(event))

    def may_pause(self, events: bytes) -> bool:
        return b'"response.output_text.delta"' not in events

    def has_end_marker(self, events: bytes) -> bool:
        return any(has_event(events, kind) for kind in LAST_EVENTS)

    def error_in(self, event: Json) -> Json | None:
        if event.get("type") == "response.failed":
            return {"error": as_object(event.get("response")).get("error") or {"message": "The response failed."}}
        if event.get("error"):
            return {"error": event["error"]}
        fields = {key: event.get(key) for key in ("message", "param", "code")}
        return {"error": {"type": "invalid_request_error", **fields}} if event.get("type") == "error" else None

    def error_event(self, error: ContextModeError) -> bytes:
        """Returns two events: the official clients raise on the first, and Codex reads only the second."""
        fields = {"code": error.code, "message": str(error)}
        failed = _response(Envelope("failed", "", 0)) | {"status": "failed", "error": fields}
        first = named_event("error", **fields, param=error.param, sequence_number=0, **error.as_openai())
        return first + named_event("response.failed", response=failed, sequence_number=1)

    def fixed_reply(self, text: str, envelope: Envelope) -> Json:
        part = {"type": "output_text", "text": text, "annotations": []}
        item = {"type": "message", "id": f"msg_{envelope.id}", "role": "assistant", "status": "completed"}
        usage = {
            "input_tokens": 0,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": 0,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": 0,
        }
        return _response(envelope) | {"status": "completed", "output": [item | {"content": [part]}], "usage": usage}

    def fixed_stream(self, text: str, envelope: Envelope) -> bytes:
        whole = self.fixed_reply(text, envelope)
        [item] = whole["output"]
        [part] = item["content"]
        place = {"item_id": item["id"], "output_index": 0, "content_index": 0}
        events: dict[str, Json] = {
            "created": {"response": _response(envelope)},
            "output_item.added": {"output_index": 0, "item": item | {"status": "in_progress", "content": []}},
            "content_part.added": place | {"part": part | {"text": ""}},
            "output_text.delta": place | {"delta": text, "logprobs": []},
            "output_text.done": place | {"text": text, "logprobs": []},
            "content_part.done": place | {"part": part},
            "output_item.done": {"output_index": 0, "item": item},
            "completed": {"response": whole},
        }
        return b"".join(
            named_event(f"response.{kind}", **fields, sequence_number=number)
            for number, (kind, fields) in enumerate(events.items())
        )


def _response(envelope: Envelope) -> Json:
    return {
        "id": f"resp_{envelope.id}",
        "object": "response",
        "created_at": envelope.created,
        "model": envelope.model,
        "status": "in_progress",
        "error": None,
        "incomplete_details": None,
        "output": [],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
    }


def _call(item: Json) -> ToolCall:
    """Reads a call. A built-in tool has no name but its type, and its own word for the arguments."""
    arguments = next(filter(None, map(item.get, ("arguments", "input", "action", "operation"))), "")
    return ToolCall.of(item["call_id"], item.get("name") or item["type"].removesuffix("_call"), arguments)


def _finish_reason(response: Json, has_calls: bool) -> str | None:
    if response.get("status") == "incomplete":
        reason = as_object(response.get("incomplete_details")).get("reason")
        return "content_filter" if reason == "content_filter" else "length"
    if response.get("status") == "completed":
        return "tool_calls" if has_calls else "stop"
    return None


def _usage(response: Json, ran_hosted_tools: bool) -> Usage | None:
    reported = as_object(response.get("usage"))
    if (prompt := as_count(reported.get("input_tokens"))) is None:
        return None
    details = as_object(reported.get("input_tokens_details"))
    cached = first_count(details.get("cached_tokens"))
    written = first_count(details.get("cache_write_tokens"))
    lasting = first_count(as_object(details.get("cache_write_tokens_details")).get("ttl_12h_tokens"))
    output, tier = first_count(reported.get("output_tokens")), as_text(response.get("service_tier"))
    return Usage(prompt, output, cached, written, lasting, is_sum=ran_hosted_tools, service_tier=tier)


_EVENTS_WITH_IDS = (b".created", b".output_item.done", b".completed", b".incomplete")


def ids_given(response: Json) -> list[str]:
    return [given for part in (response, *as_objects(response.get("output"))) if (given := as_text(part.get("id")))]


def ids_streamed(events: bytes) -> list[str]:
    if not any(kind in events for kind in _EVENTS_WITH_IDS):
        return []
    parts = (as_object(event.get("response") or event.get("item")) for event in events_of(events))
    return [given for part in parts for given in ids_given(part)]


def is_reference(item: Json) -> bool:
    """Tells whether the provider would look the item up. One that is sent with its content needs no looking up."""
    kind = str(type_of(item))
    is_hosted_call = kind.endswith("_call") and not item.get("call_id")
    is_bare_reasoning = kind == "reasoning" and not item.get("encrypted_content")
    is_bare_message = kind == "message" and item.get("content") is None
    return "id" in item and (kind == "item_reference" or is_hosted_call or is_bare_reasoning or is_bare_message)
