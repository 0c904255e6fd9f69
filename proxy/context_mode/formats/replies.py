"""Defines the interface of a format's replies. Reading never raises: rubbish is an empty `Answer`."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable

from context_mode.errors import ContextModeError
from context_mode.formats.answer import Answer, ToolCall, Usage
from context_mode.formats.events import as_object, as_objects, as_text, decode_json, encode_json, events_of, first_count
from context_mode.formats.message import Json

KEEP_ALIVE = b": waiting\n\n"


class Replies(ABC):
    """Reads and writes a format's replies. An argument called `data` is one or more whole server-sent events."""

    overflows_late = True
    """An overflow may be reported long after a stream's first event."""
    last_events: tuple[str, ...] = ()
    """The types of the events that end a stream."""
    text_event: re.Pattern[bytes]
    """It matches each event that carries text. After any other, the model may reason or run a tool for a long time."""
    end_marker = b""
    """It follows a stream's last event."""

    def answer_of(self, body: bytes) -> Answer:
        return self.read(as_object(decode_json(body)))

    def answer_of_stream(self, data: bytes) -> Answer:
        """Reads any part of a stream."""
        return self.read(self.assembled(events_of(data)))

    @abstractmethod
    def read(self, reply: Json) -> Answer: ...

    @abstractmethod
    def assembled(self, events: Iterable[Json]) -> Json:
        """Returns the plain reply that a stream's events add up to."""

    @abstractmethod
    def error_in(self, event: Json) -> Json | None:
        """Returns the body of the plain refusal that says the same as `event`, if that reports an error."""

    @abstractmethod
    def fixed_reply(self, text: str, id: str, model: str, created: int) -> Json:
        """Returns a reply that the proxy writes itself."""

    @abstractmethod
    def fixed_events(self, reply: Json) -> list[Json]:
        """Returns the events that stream a `fixed_reply`."""

    def encoded(self, events: Iterable[Json]) -> bytes:
        """Encodes events whose type is given twice: as their name, and in their data."""
        names_and_data = ((encode_json(as_text(event.get("type")))[1:-1], encode_json(event)) for event in events)
        return b"".join(b"event: %b\ndata: %b\n\n" % each for each in names_and_data)

    def is_preamble(self, event: Json) -> bool:
        """Tells whether a server may send the event before the model has read the prompt."""
        return False

    def has_end_marker(self, data: bytes) -> bool:
        """Tells whether a client may now hang up. Events before the first mention of an end are not parsed."""
        for kind in self.last_events:
            if (at := data.find(f'"{kind}"'.encode())) >= 0:
                rest = data[data.rfind(b"\n\n", 0, at) + 1 :].lstrip()
                if any(event.get("type") == kind for event in events_of(rest)):
                    return True
        return False

    def concludes(self, data: bytes) -> bool:
        """Tells whether the answer is now whole, or has failed."""
        ends = (self.error_in(event) or self.read(self.assembled([event])).finish_reason for event in events_of(data))
        return self.has_end_marker(data) or any(ends)

    def error_body(self, error: ContextModeError) -> Json:
        return error.as_openai()

    def error_event(self, error: ContextModeError) -> bytes:
        """Returns the events that end a stream which is under way."""
        return self.encoded([self.error_body(error)])

    def asking_for_usage(self, body: Json) -> Json:
        """Returns a body whose stream reports its usage, if that must be asked for."""
        return body

    def without_usage(self, data: bytes) -> tuple[bytes, Usage | None]:
        """Takes the usage that the proxy asked for out of the events."""
        return data, None

    def model_entry(self, name: str) -> Json:
        return {"id": name, "object": "model", "created": 0, "owned_by": "context-mode"}

    def model_list(self, entries: list[Json]) -> Json:
        return {"object": "list", "data": entries}


class Splice(ABC):
    """Joins the rounds of one request into one reply, without the calls to a hidden tool.

    The client resends the answer without those calls, so reasoning made after one would be bound to a past that is
    gone, and is left out. Append each plain round to `rounds`, or give each streamed one to `passed` and `end_round`.
    """

    def __init__(self, hidden_tool: str) -> None:
        self.rounds: list[Json] = []
        self._hidden_tool = hidden_tool

    @abstractmethod
    def whole(self) -> Json:
        """Returns the plain reply for the client."""

    @abstractmethod
    def passed(self, event: Json) -> list[Json]:
        """Returns the events that the client may have at once, which never end the answer."""

    @abstractmethod
    def end_round(self, answer: Answer) -> None: ...

    @abstractmethod
    def ending(self) -> list[Json]:
        """Returns the rest of the client's events."""

    def _usage(self, output_key: str) -> Json:
        """Returns the usage of the first round's prompt, which is the one that the client sent, and of all output."""
        first, *later = (as_object(reply.get("usage")) for reply in self.rounds)
        more = sum(first_count(usage.get(output_key)) for usage in later)
        totals = {key: first_count(first[key]) + more for key in first.keys() & {output_key, "total_tokens"}}
        return {"usage": first | totals} if first else {}


def text_of(content: object) -> str:
    """Returns the text of a string, or of a list of parts."""
    return content if isinstance(content, str) else "".join(as_text(part.get("text")) for part in as_objects(content))


def call_of(call_id: object, name: object, arguments: object) -> ToolCall:
    text = arguments if isinstance(arguments, str) else json.dumps(arguments or {}, ensure_ascii=False)
    return ToolCall(as_text(call_id), as_text(name), text)
