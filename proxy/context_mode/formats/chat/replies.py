"""Replies of chat completions. Only the first choice is read."""

import re
from collections import defaultdict
from collections.abc import Iterable

from context_mode.errors import ContextModeError
from context_mode.formats.answer import Answer, Envelope, ToolCall, Usage, text_of_parts
from context_mode.formats.events import (
    DONE,
    as_count,
    as_object,
    as_objects,
    as_text,
    encode_event,
    events_of,
    first_count,
)
from context_mode.formats.message import Json
from context_mode.formats.replies import Replies

_STREAMED_TEXT = frozenset({"content", "refusal", "reasoning_content", "reasoning"})
_USAGE = re.compile(rb'"usage"\s*:\s*\{')
_EVENT = re.compile(rb".*?(?:\r?\n\r?\n|\Z)", re.DOTALL)
_ALSO_SPEAKS = ("tool_calls", "function_call", "refusal", "audio")


class ChatReplies(Replies):
    overflows_late = False

    def read(self, reply: Json) -> Answer:
        choice = first_choice(reply)
        fields = {key: value for key, value in as_object(choice.get("message")).items() if value is not None}
        message: Json = {"role": "assistant", "content": None} | fields
        text = as_text(message["content"]) or text_of_parts(message["content"])
        return Answer(
            text=text,
            calls=[_call(call) for call in as_objects(message.get("tool_calls"))],
            items=[message] if fields else [],
            finish_reason=as_text(choice.get("finish_reason")) or None,
            usage=_usage(reply),
            says_something=bool(text.strip() or any(map(message.get, _ALSO_SPEAKS))),
        )

    def assembled(self, events: Iterable[Json]) -> Json:
        deltas: list[Json] = []
        finish_reason = None
        counted: Json = {}
        for event in events:
            if (event.get("usage") or "timings" in event) and _usage(event):
                counted = event
            for choice in as_objects(event.get("choices")):
                if choice.get("usage"):  # Moonshot's place for it.
                    counted = choice
                if not choice.get("index"):
                    deltas.append(as_object(choice.get("delta")))
                    finish_reason = choice.get("finish_reason") or finish_reason
        return counted | {"choices": [{"message": _assemble(deltas), "finish_reason": finish_reason}]}

    def has_end_marker(self, events: bytes) -> bool:
        return events[-24:].rstrip().endswith((b"data: [DONE]", b"data:[DONE]"))

    def error_in(self, event: Json) -> Json | None:
        return event if event.get("error") or event.get("object") == "error" else None

    def error_event(self, error: ContextModeError) -> bytes:
        return encode_event(error.as_openai())

    def fixed_reply(self, text: str, envelope: Envelope) -> Json:
        usage = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
        return _saying(text, envelope, "chat.completion", "message") | {"usage": usage}

    def fixed_stream(self, text: str, envelope: Envelope) -> bytes:
        return encode_event(_saying(text, envelope, "chat.completion.chunk", "delta")) + DONE

    def asking_for_usage(self, body: Json) -> Json:
        needs_asking = body.get("stream") is True and body.get("stream_options") is None
        return body | {"stream_options": {"include_usage": True}} if needs_asking else body

    def without_usage(self, events: bytes) -> tuple[bytes, Usage | None]:
        if not _USAGE.search(events):
            return events, None
        return b"".join(map(_without_usage, _EVENT.findall(events))), self.answer_of_stream(events).usage


def first_choice(reply: Json) -> Json:
    return next(iter(as_objects(reply.get("choices"))), {})


def _without_usage(data: bytes) -> bytes:
    event = next(events_of(data), {})
    if not event.pop("usage", None):
        return data
    choices = as_objects(event.get("choices"))
    says_more = any(choice.get("finish_reason") or any(as_object(choice.get("delta")).values()) for choice in choices)
    return encode_event(event) if says_more or event.get("error") else b""


def _saying(text: str, envelope: Envelope, kind: str, field: str) -> Json:
    said = {"role": "assistant", "content": text, "refusal": None}
    return {
        "id": f"chatcmpl-{envelope.id}",
        "object": kind,
        "created": envelope.created,
        "model": envelope.model,
        "choices": [{"index": 0, "finish_reason": "stop", "logprobs": None, field: said}],
    }


def _usage(response: Json) -> Usage | None:
    usage = as_object(response.get("usage"))
    timings = as_object(response.get("timings"))
    details = as_object(usage.get("prompt_tokens_details"))
    reads = usage.get("prompt_cache_hit_tokens"), usage.get("cache_read_input_tokens"), timings.get("cache_n")
    cached = first_count(details.get("cached_tokens"), usage.get("cached_tokens"), *reads)
    written = first_count(usage.get("cache_creation_input_tokens"), details.get("cache_write_tokens"))
    by_lifetime = as_object(details.get("cache_creation_token_details") or details.get("cache_write_tokens_details"))
    lasting = first_count(by_lifetime.get("ephemeral_1h_input_tokens"), by_lifetime.get("ttl_12h_tokens"))
    if (prompt := as_count(usage.get("prompt_tokens"))) is not None:
        output, tier = first_count(usage.get("completion_tokens")), as_text(response.get("service_tier"))
        return Usage(prompt, output, cached, written, lasting, service_tier=tier)
    if (fresh := as_count(timings.get("prompt_n"))) is not None:
        return Usage(fresh + cached, first_count(timings.get("predicted_n")), cached)
    return None


def _call(call: Json) -> ToolCall:
    tool = as_object(call.get("function") or call.get("custom"))
    return ToolCall.of(call.get("id"), tool.get("name"), tool.get("arguments", tool.get("input")))


def _assemble(deltas: Iterable[Json]) -> Json:
    message: Json = {}
    texts: defaultdict[str, list[str]] = defaultdict(list)
    pieces: defaultdict[str, list[Json]] = defaultdict(list)
    for delta in deltas:
        for key, value in delta.items():
            if key in _STREAMED_TEXT:
                if value:
                    texts[key].append(value if isinstance(value, str) else text_of_parts(value))
            elif isinstance(value, list):
                pieces[key] += as_objects(value)
            elif key == "function_call" and value:
                pieces[key].append(as_object(value))
    message |= {key: "".join(parts) for key, parts in texts.items()}
    message |= {key: parts for key, parts in pieces.items() if parts}
    for key, join in ("tool_calls", _calls), ("thinking_blocks", _thinking), ("function_call", _function):
        if key in message:
            message[key] = join(message[key])
    return message


def _calls(pieces: list[Json]) -> list[Json]:
    calls: list[tuple[Json, list[Json]]] = []
    open_calls: dict[int | None, tuple[Json, list[Json]]] = {}
    for piece in pieces:
        index = as_count(piece.get("index"))
        # Some servers give every call the same index, or none: a new id starts a new call.
        if index not in open_calls or (piece.get("id") and open_calls[index][0].get("id") not in (None, piece["id"])):
            open_calls[index] = ({"type": "function"}, [])
            calls.append(open_calls[index])
        call, functions = open_calls[index]
        call |= {key: value for key, value in piece.items() if value and key != "index"}
        functions.append(as_object(piece.get("function")))
    return [call | {"function": _function(functions)} for call, functions in calls]


def _function(pieces: list[Json]) -> Json:
    name = next((piece["name"] for piece in pieces if piece.get("name")), "")
    arguments = (text for piece in pieces if isinstance(text := piece.get("arguments"), str))
    return {"name": name, "arguments": "".join(arguments)}


def _thinking(pieces: list[Json]) -> list[Json]:
    """Joins streamed pieces into thinking blocks.

    A signature ends a block. It may come alone, or with the block's whole text again.
    """
    blocks: list[Json] = []
    texts: list[str] = []
    for piece in pieces:
        text = str(piece.get("thinking") or "")
        if piece.get("type") == "redacted_thinking":
            blocks.append(piece)
        elif piece.get("signature"):
            before, texts = "".join(texts), []
            whole = text if text.startswith(before) else before + text
            blocks.append({"type": "thinking", "thinking": whole, "signature": piece["signature"]})
        else:
            texts.append(text)
    return blocks
