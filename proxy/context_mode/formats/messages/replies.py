"""Replies of Anthropic's Messages API."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from context_mode.errors import ContextLengthError, ContextModeError
from context_mode.formats.answer import Answer, Envelope, ToolCall, Usage, text_of_parts
from context_mode.formats.events import (
    as_count,
    as_object,
    as_objects,
    as_text,
    decode_json,
    first_count,
    has_event,
    named_event,
)
from context_mode.formats.message import Json
from context_mode.formats.replies import Replies

REASONING_BLOCKS = ("thinking", "redacted_thinking")
_FINISH_REASONS = {
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "content_filter",
}
_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}
# Anthropic's errors have no code, so its clients know an overflow by these words.
_TOO_LONG = "prompt is too long"
# For each kind of delta that adds text: its field, and the block's.
_TEXT_DELTAS = {
    "text_delta": ("text", "text"),
    "thinking_delta": ("thinking", "thinking"),
    "signature_delta": ("signature", "signature"),
    "input_json_delta": ("partial_json", "input"),
}


class MessagesReplies(Replies):
    def read(self, reply: Json) -> Answer:
        blocks = as_objects(reply.get("content"))
        text = text_of_parts([block for block in blocks if block.get("type") == "text"])
        uses = [block for block in blocks if block.get("type") == "tool_use"]
        reason = as_text(reply.get("stop_reason"))
        acts = any(block.get("type") not in ("text", "unknown", *REASONING_BLOCKS) for block in blocks)
        return Answer(
            text=text,
            calls=[ToolCall.of(use.get("id"), use.get("name"), use.get("input")) for use in uses],
            items=[{"role": "assistant", "content": blocks}] if blocks else [],
            finish_reason=_FINISH_REASONS.get(reason, "stop") if reason else None,
            usage=_usage(as_object(reply.get("usage"))),
            says_something=bool(text.strip()) or acts or reason == "refusal",
        )

    def assembled(self, events: Iterable[Json]) -> Json:
        message: Json = {}
        usage: Json = {}
        starts: dict[int | None, Json] = {}
        deltas: defaultdict[int | None, list[Json]] = defaultdict(list)
        for event in events:
            index = as_count(event.get("index"))
            match event.get("type"):
                case "message_start":
                    message |= as_object(event.get("message"))
                    usage |= as_object(message.get("usage"))
                case "content_block_start":
                    starts[index] = as_object(event.get("content_block"))
                case "content_block_delta":
                    delta = as_object(event.get("delta"))
                    # A part of a stream may lack the block's start.
                    starts.setdefault(index, {"type": "text" if "text" in delta else "unknown"})
                    deltas[index].append(delta)
                case "message_delta":
                    message |= as_object(event.get("delta"))
                    usage |= {key: value for key, value in as_object(event.get("usage")).items() if value}
        blocks = [_block(start, deltas[index]) for index, start in starts.items()]
        return message | {"content": as_objects(message.get("content")) + blocks, "usage": usage}

    def is_preamble(self, event: Json) -> bool:
        return event.get("type") in ("message_start", "ping") or as_object(event.get("content_block")).get("text") == ""

    def may_pause(self, events: bytes) -> bool:
        return b'"text_delta"' not in events

    def has_end_marker(self, events: bytes) -> bool:
        return has_event(events, "message_stop")

    def error_in(self, event: Json) -> Json | None:
        if event.get("error"):
            return {"type": "error"} | event
        # llama.cpp sends the bare error.
        is_bare = "message" in event and as_text(event.get("type")).endswith("error")
        return {"type": "error", "error": event} if is_bare else None

    def error_body(self, error: ContextModeError) -> Json:
        kind = _ERROR_TYPES.get(error.status, "invalid_request_error" if error.status < 500 else "api_error")
        message = str(error)
        if error.code == ContextLengthError.code and not message.startswith(_TOO_LONG):
            message = f"{_TOO_LONG}: {message}"
        return {"type": "error", "error": {"type": kind, "message": message, "code": error.code}}

    def error_event(self, error: ContextModeError) -> bytes:
        return named_event("error", **self.error_body(error))

    def fixed_reply(self, text: str, envelope: Envelope) -> Json:
        return {
            "id": f"msg_{envelope.id}",
            "type": "message",
            "role": "assistant",
            "model": envelope.model,
            "content": [{"type": "text", "text": text}],
            "stop_reason": "end_turn",
            "stop_sequence": None,
            "usage": {"input_tokens": 0, "output_tokens": 0},
        }

    def fixed_stream(self, text: str, envelope: Envelope) -> bytes:
        whole = self.fixed_reply(text, envelope)
        events = [
            named_event("message_start", message=whole | {"content": [], "stop_reason": None}),
            named_event("content_block_start", index=0, content_block={"type": "text", "text": ""}),
            named_event("content_block_delta", index=0, delta={"type": "text_delta", "text": text}),
            named_event("content_block_stop", index=0),
            named_event(
                "message_delta", delta={"stop_reason": "end_turn", "stop_sequence": None}, usage=whole["usage"]
            ),
            named_event("message_stop"),
        ]
        return b"".join(events)

    def model_entry(self, name: str) -> Json:
        return {"id": name, "type": "model", "display_name": name, "created_at": "1970-01-01T00:00:00Z"}

    def model_list(self, entries: list[Json]) -> Json:
        ids = [entry.get("id") for entry in entries] or [None]
        return {"data": entries, "has_more": False, "first_id": ids[0], "last_id": ids[-1]}


def _block(start: Json, deltas: list[Json]) -> Json:
    block = dict(start)
    texts: defaultdict[str, list[str]] = defaultdict(list)
    for delta in deltas:
        kind = as_text(delta.get("type"))
        if kind in _TEXT_DELTAS:
            source, target = _TEXT_DELTAS[kind]
            texts[target].append(as_text(delta.get(source)))
        elif kind == "citations_delta":
            block["citations"] = [*as_objects(block.get("citations")), delta.get("citation")]
        else:
            block |= {key: value for key, value in delta.items() if key != "type"}
    if arguments := "".join(texts.pop("input", ())):
        block["input"] = as_object(decode_json(arguments))
    return block | {key: as_text(block.get(key)) + "".join(pieces) for key, pieces in texts.items()}


def _usage(reported: Json) -> Usage | None:
    if as_count(reported.get("input_tokens")) is None:
        return None
    total = _counts(reported)
    iterations = as_objects(reported.get("iterations"))
    prompts = [_counts(step).prompt_tokens for step in iterations if step.get("type") == "message"]
    # A compaction is billed, but is left out of the totals.
    total = sum((_counts(step) for step in iterations if step.get("type") == "compaction"), total)
    if total.is_sum or len(prompts) > 1 or any(as_object(reported.get("server_tool_use")).values()):
        return replace(total, is_sum=True, context_tokens=prompts[-1] if prompts else None)
    return total


def _counts(reported: Json) -> Usage:
    cached = first_count(reported.get("cache_read_input_tokens"))
    written = first_count(reported.get("cache_creation_input_tokens"))
    lasting = first_count(as_object(reported.get("cache_creation")).get("ephemeral_1h_input_tokens"))
    prompt = first_count(reported.get("input_tokens")) + cached + written
    return Usage(prompt, first_count(reported.get("output_tokens")), cached, written, lasting)
