"""The interface of a format's replies. Reading never raises: rubbish is an empty `Answer`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from context_mode.errors import ContextModeError
from context_mode.formats.answer import Answer, Envelope, Usage
from context_mode.formats.events import as_object, as_text, decode_json, events_of, first_count, named_event
from context_mode.formats.message import Json


class Replies(ABC):
    """Reads and writes a format's replies.

    An argument called `events` is always one or more whole server-sent events.
    """

    overflows_late = True
    """An overflow may be reported long after a stream's first event."""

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

    def is_preamble(self, event: Json) -> bool:
        """Tells whether a server may send the event before the model has read the prompt."""
        return False

    def may_pause(self, events: bytes) -> bool:
        """Tells whether the model may now reason, or run a tool, for a long time in silence."""
        return False

    @abstractmethod
    def has_end_marker(self, events: bytes) -> bool:
        """Tells whether a client may now hang up. It is cheap enough to ask of every chunk."""

    def concludes(self, events: bytes) -> bool:
        """Tells whether the answer is now whole, or has failed."""
        return self.has_end_marker(events) or any(
            self.error_in(event) or self.read(self.assembled([event])).finish_reason for event in events_of(events)
        )

    @abstractmethod
    def error_in(self, event: Json) -> Json | None:
        """Returns the body of the plain refusal that says the same as `event`, if that reports an error."""

    def error_body(self, error: ContextModeError) -> Json:
        return error.as_openai()

    @abstractmethod
    def error_event(self, error: ContextModeError) -> bytes:
        """Returns the events that end a stream which is under way."""

    @abstractmethod
    def fixed_reply(self, text: str, envelope: Envelope) -> Json: ...

    @abstractmethod
    def fixed_stream(self, text: str, envelope: Envelope) -> bytes: ...

    def asking_for_usage(self, body: Json) -> Json:
        """Returns a body whose stream reports its usage, if that must be asked for."""
        return body

    def without_usage(self, events: bytes) -> tuple[bytes, Usage | None]:
        """Takes the usage that the proxy asked for out of the events."""
        return events, None

    def model_entry(self, name: str) -> Json:
        return {"id": name, "object": "model", "created": 0, "owned_by": "context-mode"}

    def model_list(self, entries: list[Json]) -> Json:
        return {"object": "list", "data": entries}


KEEP_ALIVE = b": waiting\n\n"


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: Json


class Splice(ABC):
    """Joins the rounds of one request into one reply. Give it each round by `add`, or by `passed` and `end_round`."""

    def __init__(self, hidden_tool: str) -> None:
        self._hidden_tool = hidden_tool
        self._responses: list[Json] = []

    @staticmethod
    @abstractmethod
    def definition(tool: Tool) -> Json: ...

    @staticmethod
    @abstractmethod
    def takes_another_tool(body: Json) -> bool: ...

    @staticmethod
    @abstractmethod
    def continued(body: Json, answer: Answer, results: Sequence[str]) -> Json:
        """Appends `answer` to the body, with the result of each of its calls."""

    @staticmethod
    def without_calls(body: Json) -> Json:
        """Forbids calls. The tools stay, since the cache and the reasoning are bound to them."""
        return body | {"tool_choice": "none"}

    @staticmethod
    def encoded(event: Json) -> bytes:
        return named_event(as_text(event.get("type")), **event)

    def add(self, response: Json) -> None:
        self._responses.append(response)

    @abstractmethod
    def whole(self) -> Json:
        """Returns the plain reply for the client."""

    @abstractmethod
    def passed(self, event: Json) -> bytes:
        """Returns what the client may have at once, which is never the end of the answer."""

    @abstractmethod
    def end_round(self, answer: Answer) -> None: ...

    @abstractmethod
    def ending(self) -> bytes:
        """Returns the rest of the client's stream."""

    def _usage(self, output_key: str) -> Json:
        """Returns the first round's usage with the output of all, as a response's field."""
        first, *later = (as_object(response.get("usage")) for response in self._responses)
        if not first:
            return {}
        more = sum(first_count(usage.get(output_key)) for usage in later)
        keys = first.keys() & {output_key, "total_tokens"}
        return {"usage": first | {key: first_count(first[key]) + more for key in keys}}
