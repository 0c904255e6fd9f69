"""The interface of a format's replies. Reading never raises: rubbish is an empty `Answer`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

from context_mode.errors import ContextModeError
from context_mode.formats.answer import Answer, Envelope, Usage
from context_mode.formats.events import as_object, decode_json, events_of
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
