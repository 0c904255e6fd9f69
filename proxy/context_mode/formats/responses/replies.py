"""Reads and writes the replies of OpenAI's Responses API."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import count

from context_mode.errors import ContextModeError
from context_mode.formats.answer import Answer, ToolCall, Usage
from context_mode.formats.content import parts_in
from context_mode.formats.events import as_count, as_object, as_objects, as_text, events_of, first_count, nested
from context_mode.formats.message import Json, digest_of
from context_mode.formats.replies import Replies, Splice, text_of
from context_mode.formats.responses.items import call_in

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
_SILENT_EVENTS = {f"response.{kind}" for kind in ("created", "queued", "in_progress", "content_part.added", "metadata")}
_EVENTS_WITH_IDS = (b".created", b".output_item.done", b".completed", b".incomplete")


class ResponsesReplies(Replies):
    last_events = _LAST_EVENTS
    text_event = re.compile(rb'"response\.output_text\.delta"')

    def read(self, reply: Json) -> Answer:
        items = as_objects(reply.get("output"))
        parts = [part for item in items if item.get("type") == "message" for part in as_objects(item.get("content"))]
        actions = [item for item in items if item.get("type") not in ("message", "reasoning")]
        calls = [item for item in actions if "call_id" in item and as_text(item.get("type")).endswith("_call")]
        cut_short = "content_filter" if nested(reply, "incomplete_details", "reason") == "content_filter" else "length"
        reasons = {"completed": "tool_calls" if calls else "stop", "incomplete": cut_short}
        return Answer(
            text=(text := text_of(parts)),
            calls=[ToolCall(as_text(item["call_id"]), *call_in(item)) for item in calls],
            items=items,
            finish_reason=reasons.get(as_text(reply.get("status"))),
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
                    begun, words = [], []
                case kind if kind in _LAST_EVENTS:
                    response = as_object(event.get("response"))
        if words:
            begun = [{"type": "message", "role": "assistant", "content": parts_in("".join(words), "output_text")}]
        return response | {"output": as_objects(response.get("output")) or finished + begun}

    def is_preamble(self, event: Json) -> bool:
        if (kind := as_text(event.get("type"))) == "response.output_item.added":
            return bool(nested(event, "item", "type") == "message")
        # Gateways add events of their own, such as keep-alives and rate limits.
        return kind in _SILENT_EVENTS or not (kind.startswith("response.") or self.error_in(event))

    def error_in(self, event: Json) -> Json | None:
        if event.get("type") == "response.failed":
            return {"error": nested(event, "response", "error") or {"message": "The response failed."}}
        if event.get("error"):
            return {"error": event["error"]}
        fields = {key: event.get(key) for key in ("message", "param", "code")}
        return {"error": {"type": "invalid_request_error", **fields}} if event.get("type") == "error" else None

    def error_event(self, error: ContextModeError) -> bytes:
        """Returns two events: the official clients raise on the first, and Codex reads only the second."""
        fields = {"code": error.code, "message": str(error)}
        failed = self.fixed_reply("", "failed", "", 0) | {"status": "failed", "error": fields, "output": []}
        first = {"type": "error", **fields, "param": error.param, "sequence_number": 0, **error.as_openai()}
        return self.encoded([first, {"type": "response.failed", "response": failed, "sequence_number": 1}])

    def fixed_reply(self, text: str, id: str, model: str, created: int) -> Json:
        part = {"type": "output_text", "text": text, "annotations": []}
        item = {"type": "message", "id": f"msg_{id}", "role": "assistant", "status": "completed", "content": [part]}
        usage: Json = {"input_tokens": 0, "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0}}
        usage |= {"output_tokens": 0, "output_tokens_details": {"reasoning_tokens": 0}, "total_tokens": 0}
        envelope = {"id": f"resp_{id}", "object": "response", "created_at": created, "model": model}
        ending = {"status": "completed", "error": None, "incomplete_details": None, "usage": usage}
        return {**envelope, "output": [item], "parallel_tool_calls": True, "tool_choice": "auto", "tools": [], **ending}

    def fixed_events(self, reply: Json) -> list[Json]:
        [item] = reply["output"]
        [part] = item["content"]
        place = {"item_id": item["id"], "output_index": 0, "content_index": 0}
        events: dict[str, Json] = {
            "created": {"response": reply | {"status": "in_progress", "output": [], "usage": None}},
            "output_item.added": {"output_index": 0, "item": item | {"status": "in_progress", "content": []}},
            "content_part.added": place | {"part": part | {"text": ""}},
            "output_text.delta": place | {"delta": part["text"], "logprobs": []},
            "output_text.done": place | {"text": part["text"], "logprobs": []},
            "content_part.done": place | {"part": part},
            "output_item.done": {"output_index": 0, "item": item},
            "completed": {"response": reply},
        }
        return [{"type": f"response.{kind}", **events[kind], "sequence_number": at} for at, kind in enumerate(events)]


class ResponsesSplice(Splice):
    """Joins rounds.

    The API refuses a reasoning item without the item that followed it, and that item's id without its reasoning. So
    reasoning waits until its follower is known, and an item that has lost its reasoning gets an id that is nobody's.
    """

    def __init__(self, hidden_tool: str) -> None:
        super().__init__(hidden_tool)
        self._has_hidden = False
        self._event_numbers, self._item_numbers = count(), count()
        self._last: Json = {}
        self._begin_round()

    def _begin_round(self) -> None:
        self._seen: set[str] = set()
        self._numbers: defaultdict[str, int] = defaultdict(self._item_numbers.__next__)
        """The client's number for each item of this round that it is shown."""
        self._waiting: list[Json] = []
        """The events of reasoning whose follower is not known yet."""
        self._lost_reasoning = False
        self._orphans: set[str] = set()

    def whole(self) -> Json:
        """Passes the items as if they were streamed. Only the last round's id can be continued, so that is kept."""
        splice, shown = ResponsesSplice(self._hidden_tool), []
        for reply in self.rounds:
            for at, item in enumerate(as_objects(reply.get("output"))):
                shown += splice.passed({"output_index": at, "item": item})
            shown += splice._release()
            splice._begin_round()
        output = [event["item"] for event in shown]
        return self._without_tool(self.rounds[-1]) | {"output": output} | self._usage("output_tokens")

    def passed(self, event: Json) -> list[Json]:
        if event.get("type") in _LAST_EVENTS:
            self._last = event
            return self._release()
        if response := as_object(event.get("response")):
            return [] if self.rounds else [self._shown(event | {"response": self._without_tool(response)})]
        if not (key := _item_key(event)) or key in self._numbers:
            return [self._shown(event)]
        if key not in self._seen and self._admits(key, as_object(event.get("item"))):
            return [*self._release(), self._shown(event)]
        self._waiting += [] if self._has_hidden else [event]
        return []

    def end_round(self, answer: Answer) -> None:
        self.rounds.append(as_object(self._last.get("response")) | {"output": answer.items})
        self._begin_round()

    def ending(self) -> list[Json]:
        # The official clients refuse a stream whose id changes.
        return [self._shown(self._last | {"response": self.whole() | {"id": self.rounds[0].get("id")}})]

    def _admits(self, key: str, item: Json) -> bool:
        """Tells whether a new item is shown at once. A hidden call takes the reasoning before it along."""
        self._seen.add(key)
        is_reasoning = item.get("type") == "reasoning"
        is_hidden = item.get("type") == "function_call" and item.get("name") == self._hidden_tool
        self._has_hidden |= is_hidden
        if self._has_hidden:
            self._lost_reasoning |= bool(self._waiting) or is_reasoning
            self._waiting = []
        if self._lost_reasoning:
            self._orphans.add(key)
        return not (is_hidden or is_reasoning)

    def _release(self) -> list[Json]:
        waiting, self._waiting = self._waiting, []
        return list(map(self._shown, waiting))

    def _shown(self, event: Json) -> Json:
        event = event | {"sequence_number": next(self._event_numbers)}
        if key := _item_key(event):
            event["output_index"] = self._numbers[key]
        if key in self._orphans and event.get("item_id"):
            event["item_id"] = _new_id(event["item_id"])
        if key in self._orphans and (given := nested(event, "item", "id")):
            event["item"] = event["item"] | {"id": _new_id(given)}
        return event

    def _without_tool(self, response: Json) -> Json:
        tools = [tool for tool in as_objects(response.get("tools")) if tool.get("name") != self._hidden_tool]
        return response | {"tools": tools} if "tools" in response else response


def ids_given(response: Json) -> list[str]:
    """Returns the ids under which the provider holds a response and its items."""
    return [given for part in (response, *as_objects(response.get("output"))) if (given := as_text(part.get("id")))]


def ids_streamed(data: bytes) -> list[str]:
    events = events_of(data) if any(kind in data for kind in _EVENTS_WITH_IDS) else ()
    return [given for event in events for given in ids_given(as_object(event.get("response") or event.get("item")))]


def _item_key(event: Json) -> str:
    """Tells a round's items apart, and is empty for an event about none. llama.cpp does not number them."""
    item = as_object(event.get("item"))
    return str(event.get("output_index", event.get("item_id") or item.get("id") or item.get("call_id") or ""))


def _new_id(given: object) -> str:
    """Makes an id that the provider does not know. It keeps the prefix, which the API checks."""
    return f"{str(given).partition('_')[0]}_{digest_of(str(given))}"


def _usage(response: Json, ran_hosted_tools: bool) -> Usage | None:
    reported = as_object(response.get("usage"))
    if (prompt := as_count(reported.get("input_tokens"))) is None:
        return None
    details = as_object(reported.get("input_tokens_details"))
    cached, written = first_count(details.get("cached_tokens")), first_count(details.get("cache_write_tokens"))
    lasting = first_count(nested(details, "cache_write_tokens_details", "ttl_12h_tokens"))
    output, tier = first_count(reported.get("output_tokens")), as_text(response.get("service_tier"))
    return Usage(prompt, output, cached, written, lasting, is_sum=ran_hosted_tools, service_tier=tier)
