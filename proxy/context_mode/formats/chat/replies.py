"""Reads and writes the replies of chat completions. Only the first choice is read."""

import re
from collections import defaultdict
from collections.abc import Iterable

from context_mode.formats.answer import Answer, Usage
from context_mode.formats.events import as_object, as_objects, as_text, encode_json, events_of, first_count, without
from context_mode.formats.message import Json
from context_mode.formats.replies import Replies, Splice, call_of, text_of

DONE = b"data: [DONE]\n\n"
_ENVELOPE = ("id", "object", "created", "model")
_STREAMED_TEXT = frozenset({"content", "refusal", "reasoning_content", "reasoning"})
_USAGE = re.compile(rb'"usage"\s*:\s*\{')
_EVENT = re.compile(rb".*?(?:\r?\n\r?\n|\Z)", re.DOTALL)
_SIGNED_REASONING = ("thinking_blocks", "reasoning_details", "provider_specific_fields")


class ChatReplies(Replies):
    overflows_late = False
    text_event = re.compile(rb'"content": ?"[^"]')
    end_marker = DONE

    def read(self, reply: Json) -> Answer:
        choice = _first_choice(reply)
        fields = {key: value for key, value in as_object(choice.get("message")).items() if value is not None}
        text, calls = text_of(fields.get("content")), as_objects(fields.get("tool_calls"))
        tools = ((call.get("id"), as_object(call.get("function") or call.get("custom"))) for call in calls)
        return Answer(
            text=text,
            calls=[call_of(id, tool.get("name"), tool.get("arguments", tool.get("input"))) for id, tool in tools],
            items=[{"role": "assistant", "content": None} | fields] if fields else [],
            finish_reason=as_text(choice.get("finish_reason")) or None,
            usage=_usage(reply),
            says_something=bool(text.strip() or calls or any(map(fields.get, ("function_call", "refusal", "audio")))),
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
        return counted | {"choices": [{"message": _message(deltas), "finish_reason": finish_reason}]}

    def encoded(self, events: Iterable[Json]) -> bytes:
        return b"".join(map(encode_event, events))

    def has_end_marker(self, data: bytes) -> bool:
        return data[-24:].rstrip().endswith((b"data: [DONE]", b"data:[DONE]"))

    def error_in(self, event: Json) -> Json | None:
        return event if event.get("error") or event.get("object") == "error" else None

    def fixed_reply(self, text: str, id: str, model: str, created: int) -> Json:
        said = {"role": "assistant", "content": text, "refusal": None}
        choice = {"index": 0, "finish_reason": "stop", "logprobs": None, "message": said}
        envelope = {"id": f"chatcmpl-{id}", "object": "chat.completion", "created": created, "model": model}
        usage = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
        return envelope | {"choices": [choice], "usage": usage}

    def fixed_events(self, reply: Json) -> list[Json]:
        choices = [without(choice, "message") | {"delta": choice["message"]} for choice in reply["choices"]]
        return [without(reply, "usage") | {"object": "chat.completion.chunk", "choices": choices}]

    def asking_for_usage(self, body: Json) -> Json:
        needs_asking = body.get("stream") is True and body.get("stream_options") is None
        return body | {"stream_options": {"include_usage": True}} if needs_asking else body

    def without_usage(self, data: bytes) -> tuple[bytes, Usage | None]:
        if not _USAGE.search(data):
            return data, None
        return b"".join(map(_without_usage, _EVENT.findall(data))), self.answer_of_stream(data).usage


class ChatSplice(Splice):
    """Joins rounds. Text passes as it arrives, and calls wait until it is known whose they are."""

    def __init__(self, hidden_tool: str) -> None:
        super().__init__(hidden_tool)
        self._envelope: Json = {}
        self._reported: Json = {}

    def whole(self) -> Json:
        reply = self.rounds[-1] | self._usage("completion_tokens")
        if not (choice := _first_choice(reply)):
            return reply
        first, last = (as_object(_first_choice(each).get("message")) for each in (self.rounds[0], reply))
        calls = as_objects(last.get("tool_calls"))
        own = [call for call in calls if as_object(call.get("function")).get("name") != self._hidden_tool]
        signed = {key: first[key] for key in _SIGNED_REASONING if key in first}
        message = without(last, "tool_calls", *_SIGNED_REASONING) | signed | ({"tool_calls": own} if own else {})
        finish_reason = "stop" if calls and not own else choice.get("finish_reason")
        return reply | {"choices": [choice | {"message": message, "finish_reason": finish_reason}]}

    def passed(self, event: Json) -> list[Json]:
        self._envelope = self._envelope or {key: event[key] for key in _ENVELOPE if key in event}
        self._reported = event.get("usage") or self._reported
        choice = _first_choice(event)
        delta = without(as_object(choice.get("delta")), "tool_calls", *(_SIGNED_REASONING if self.rounds else ()))
        chunk = self._envelope | {"choices": [choice | {"delta": delta, "finish_reason": None}]}
        return [chunk] if any(delta.values()) else []

    def end_round(self, answer: Answer) -> None:
        choice = {"message": next(iter(answer.items), {}), "finish_reason": answer.finish_reason}
        self.rounds.append({"choices": [choice], "usage": self._reported})
        self._reported = {}

    def ending(self) -> list[Json]:
        [choice], usage = self.whole()["choices"], self._usage("completion_tokens")
        calls = [call | {"index": index} for index, call in enumerate(choice["message"].get("tool_calls", ()))]
        last = {"index": 0, "delta": {"tool_calls": calls} if calls else {}, "finish_reason": choice["finish_reason"]}
        return [self._envelope | {"choices": [last]}, *([self._envelope | {"choices": []} | usage] if usage else ())]


def encode_event(event: Json) -> bytes:
    return b"data: " + encode_json(event) + b"\n\n"


def _first_choice(reply: Json) -> Json:
    return next(iter(as_objects(reply.get("choices"))), {})


def _without_usage(data: bytes) -> bytes:
    event = next(events_of(data), {})
    if not event.pop("usage", None):
        return data
    choices = as_objects(event.get("choices"))
    says_more = any(choice.get("finish_reason") or any(as_object(choice.get("delta")).values()) for choice in choices)
    return encode_event(event) if says_more or event.get("error") else b""


def _usage(reply: Json) -> Usage | None:
    """Reads the usage in any provider's spelling, or llama.cpp's timings."""
    usage, timings = as_object(reply.get("usage")), as_object(reply.get("timings"))
    details = as_object(usage.get("prompt_tokens_details"))
    reads = usage.get("prompt_cache_hit_tokens"), usage.get("cache_read_input_tokens"), timings.get("cache_n")
    cached = first_count(details.get("cached_tokens"), usage.get("cached_tokens"), *reads)
    written = first_count(usage.get("cache_creation_input_tokens"), details.get("cache_write_tokens"))
    by_lifetime = as_object(details.get("cache_creation_token_details") or details.get("cache_write_tokens_details"))
    lasting = first_count(by_lifetime.get("ephemeral_1h_input_tokens"), by_lifetime.get("ttl_12h_tokens"))
    if isinstance(prompt := usage.get("prompt_tokens"), int):
        output, tier = first_count(usage.get("completion_tokens")), as_text(reply.get("service_tier"))
        return Usage(first_count(prompt), output, cached, written, lasting, service_tier=tier)
    fresh, output = first_count(timings.get("prompt_n")), first_count(timings.get("predicted_n"))
    return Usage(fresh + cached, output, cached) if "prompt_n" in timings else None


def _message(deltas: Iterable[Json]) -> Json:
    """Joins a stream's deltas into a message."""
    pieces: defaultdict[str, list[object]] = defaultdict(list)
    for delta in deltas:
        for key, value in delta.items():
            if value and (key in _STREAMED_TEXT or key == "function_call"):
                pieces[key].append(value)
            elif value and isinstance(value, list):
                pieces[key] += value
    joins = {"tool_calls": _calls, "thinking_blocks": _thinking, "function_call": _function}
    return {
        key: "".join(map(text_of, values)) if key in _STREAMED_TEXT else joins.get(key, list)(as_objects(values))
        for key, values in pieces.items()
    }


def _calls(pieces: list[Json]) -> list[Json]:
    calls: list[Json] = []
    open_calls: dict[int, Json] = {}
    for piece in pieces:
        call = open_calls.get(index := first_count(piece.get("index")))
        # Some servers give every call the same index, or none: a new id starts a new call.
        if not call or (piece.get("id") and call.get("id") not in (None, piece["id"])):
            call = open_calls[index] = {"type": "function", "function": []}
            calls.append(call)
        call |= {key: value for key, value in piece.items() if value and key not in ("index", "function")}
        call["function"].append(as_object(piece.get("function")))
    return [call | {"function": _function(call["function"])} for call in calls]


def _function(pieces: list[Json]) -> Json:
    name = next((piece["name"] for piece in pieces if piece.get("name")), "")
    return {"name": name, "arguments": "".join(as_text(piece.get("arguments")) for piece in pieces)}


def _thinking(pieces: list[Json]) -> list[Json]:
    """Joins pieces into thinking blocks. A signature ends a block, and may come with the block's whole text again."""
    blocks: list[Json] = []
    before = ""
    for piece in pieces:
        text = as_text(piece.get("thinking"))
        if piece.get("type") == "redacted_thinking":
            blocks.append(piece)
        elif piece.get("signature"):
            whole, before = before + text.removeprefix(before), ""
            blocks.append({"type": "thinking", "thinking": whole, "signature": piece["signature"]})
        else:
            before += text
    return blocks
