"""Reads and writes the replies of Anthropic's Messages API."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import count

from context_mode.errors import ContextLengthError, ContextModeError
from context_mode.formats.answer import Answer, Usage
from context_mode.formats.content import THINKING_TYPES
from context_mode.formats.events import as_count, as_object, as_objects, as_text, decode_json, first_count, nested
from context_mode.formats.message import Json
from context_mode.formats.replies import Replies, Splice, call_of, text_of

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
_FINISHED = {"stop_reason": "end_turn", "stop_sequence": None}
_STREAMED_TEXT = ("text", "thinking", "signature", "partial_json")


class MessagesReplies(Replies):
    last_events = ("message_stop",)
    text_event = re.compile(b'"text_delta"')

    def read(self, reply: Json) -> Answer:
        blocks, reason = as_objects(reply.get("content")), as_text(reply.get("stop_reason"))
        text = text_of([block for block in blocks if block.get("type") == "text"])
        uses = [block for block in blocks if block.get("type") == "tool_use"]
        acts = any(block.get("type") not in ("text", "unknown", *THINKING_TYPES) for block in blocks)
        return Answer(
            text=text,
            calls=[call_of(use.get("id"), use.get("name"), use.get("input")) for use in uses],
            items=[{"role": "assistant", "content": blocks}] if blocks else [],
            finish_reason=_FINISH_REASONS.get(reason, "stop") if reason else None,
            usage=_usage(as_object(reply.get("usage"))),
            says_something=bool(text.strip()) or acts or reason == "refusal",
        )

    def assembled(self, events: Iterable[Json]) -> Json:
        message: Json = {}
        usage: Json = {}
        pieces: defaultdict[int | None, list[Json]] = defaultdict(list)
        for event in events:
            match event.get("type"):
                case "message_start":
                    message |= as_object(event.get("message"))
                    usage |= as_object(message.get("usage"))
                case "content_block_start" | "content_block_delta":
                    pieces[as_count(event.get("index"))].append(event)
                case "message_delta":
                    message |= as_object(event.get("delta"))
                    usage |= {key: value for key, value in as_object(event.get("usage")).items() if value}
        blocks = [*as_objects(message.get("content")), *map(_block, pieces.values())]
        return message | {"content": blocks, "usage": usage}

    def is_preamble(self, event: Json) -> bool:
        return event.get("type") in ("message_start", "ping") or nested(event, "content_block", "text") == ""

    def error_in(self, event: Json) -> Json | None:
        # llama.cpp sends the bare error.
        is_bare = "message" in event and as_text(event.get("type")).endswith("error")
        error = event.get("error") or (is_bare and event)
        return {"type": "error", "error": error} if error else None

    def error_body(self, error: ContextModeError) -> Json:
        kind = _ERROR_TYPES.get(error.status, "invalid_request_error" if error.status < 500 else "api_error")
        lacks_words = error.code == ContextLengthError.code and not str(error).startswith(_TOO_LONG)
        message = f"{_TOO_LONG}: {error}" if lacks_words else str(error)
        return {"type": "error", "error": {"type": kind, "message": message, "code": error.code}}

    def fixed_reply(self, text: str, id: str, model: str, created: int) -> Json:
        envelope = {"id": f"msg_{id}", "type": "message", "role": "assistant", "model": model}
        usage = {"input_tokens": 0, "output_tokens": 0}
        return {**envelope, "content": [{"type": "text", "text": text}], **_FINISHED, "usage": usage}

    def fixed_events(self, reply: Json) -> list[Json]:
        return [
            {"type": "message_start", "message": reply | {"content": [], "stop_reason": None}},
            {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
            {"type": "content_block_delta", "index": 0, "delta": reply["content"][0] | {"type": "text_delta"}},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": _FINISHED, "usage": reply["usage"]},
            {"type": "message_stop"},
        ]

    def model_entry(self, name: str) -> Json:
        return {"id": name, "type": "model", "display_name": name, "created_at": "1970-01-01T00:00:00Z"}

    def model_list(self, entries: list[Json]) -> Json:
        ids = [entry.get("id") for entry in entries] or [None]
        return {"data": entries, "has_more": False, "first_id": ids[0], "last_id": ids[-1]}


class MessagesSplice(Splice):
    """Joins rounds. Blocks pass as they arrive, under new numbers."""

    def __init__(self, hidden_tool: str) -> None:
        super().__init__(hidden_tool)
        self._called: set[bool] = set()
        """For each call so far, whether it was to the hidden tool."""
        self._new_numbers = count()
        self._numbers: dict[int | None, int] = {}
        """The client's number for each block of this round that it is shown."""
        self._frame: list[Json] = []
        """This round's events that are about the whole message."""
        self._closing: Json = {"type": "message_delta"}

    def whole(self) -> Json:
        content = [block for reply in self.rounds for block in as_objects(reply.get("content")) if self._show(block)]
        return self._finished(self.rounds[-1]) | {"content": content} | self._usage("output_tokens")

    def passed(self, event: Json) -> list[Json]:
        kind, index = as_text(event.get("type")), as_count(event.get("index"))
        if kind.startswith("message_"):
            self._frame.append(event)
            self._closing = event if kind == "message_delta" else self._closing
            return [event] if kind == "message_start" and not self.rounds else []
        if not kind.startswith("content_block_"):
            return [event]
        if kind == "content_block_start" and self._show(as_object(event.get("content_block"))):
            self._numbers[index] = next(self._new_numbers)
        return [event | {"index": self._numbers[index]}] if index in self._numbers else []

    def end_round(self, answer: Answer) -> None:
        self.rounds.append(MessagesReplies().assembled(self._frame))
        self._frame, self._numbers = [], {}

    def ending(self) -> list[Json]:
        delta = self._finished(as_object(self._closing.get("delta")))
        return [self._closing | {"delta": delta} | self._usage("output_tokens"), {"type": "message_stop"}]

    def _show(self, block: Json) -> bool:
        """Tells whether the client gets the block. Ask about each one once, in order."""
        if block.get("type") == "tool_use":
            self._called.add(is_hidden := block.get("name") == self._hidden_tool)
            return not is_hidden
        return not (any(self._called) and block.get("type") in THINKING_TYPES)

    def _finished(self, fields: Json) -> Json:
        awaits_nothing = fields.get("stop_reason") == "tool_use" and all(self._called)
        return fields | {"stop_reason": "end_turn"} if awaits_nothing else fields


def _block(events: list[Json]) -> Json:
    """Joins a block's events. A part of a stream may lack the block's start."""
    deltas = [as_object(event["delta"]) for event in events if "delta" in event]
    guessed = "text" if deltas and "text" in deltas[0] else "unknown"
    block: Json = {"type": guessed} | as_object(events[0].get("content_block"))
    texts: defaultdict[str, list[str]] = defaultdict(list)
    for delta in deltas:
        for key, value in delta.items():
            if key in _STREAMED_TEXT:
                texts[key].append(as_text(value))
            elif key == "citation":
                block["citations"] = [*as_objects(block.get("citations")), value]
            elif key != "type":
                block[key] = value
    if arguments := "".join(texts.pop("partial_json", ())):
        block["input"] = as_object(decode_json(arguments))
    return block | {key: as_text(block.get(key)) + "".join(pieces) for key, pieces in texts.items()}


def _usage(reported: Json) -> Usage | None:
    if as_count(reported.get("input_tokens")) is None:
        return None
    iterations = as_objects(reported.get("iterations"))
    prompts = [_counts(step).prompt_tokens for step in iterations if step.get("type") == "message"]
    # A compaction is billed, but is left out of the totals.
    total = sum((_counts(step) for step in iterations if step.get("type") == "compaction"), _counts(reported))
    is_sum = total.is_sum or len(prompts) > 1 or any(as_object(reported.get("server_tool_use")).values())
    return replace(total, is_sum=True, context_tokens=prompts[-1] if prompts else None) if is_sum else total


def _counts(reported: Json) -> Usage:
    cached = first_count(reported.get("cache_read_input_tokens"))
    written = first_count(reported.get("cache_creation_input_tokens"))
    lasting = first_count(nested(reported, "cache_creation", "ephemeral_1h_input_tokens"))
    prompt = first_count(reported.get("input_tokens")) + cached + written
    return Usage(prompt, first_count(reported.get("output_tokens")), cached, written, lasting)
