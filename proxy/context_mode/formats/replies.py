"""The replies of each format, behind one protocol."""

from typing import Protocol

from context_mode.errors import ContextModeError
from context_mode.formats.answer import Answer, Envelope
from context_mode.formats.message import Json


class Replies(Protocol):
    """`events` is always one or more whole server-sent events."""

    overflows_late: bool
    """An overflow may be reported long after a stream's first event."""

    def answer_of(self, body: bytes) -> Answer: ...

    def answer_of_stream(self, data: bytes) -> Answer:
        """`data` may be any part of a stream."""

    def is_preamble(self, event: Json) -> bool:
        """A server may send it before the model has read the prompt."""

    def may_pause(self, events: bytes) -> bool:
        """After them the model may reason, or run a tool, for a long time in silence."""

    def has_end_marker(self, events: bytes) -> bool:
        """They hold the event at which a client may hang up. Cheap enough to ask of every chunk."""

    def concludes(self, events: bytes) -> bool:
        """After them nothing of the answer is missing, or they report an error."""

    def error_in(self, event: Json) -> Json | None:
        """The body of the plain refusal that says the same as `event`, if that reports an error."""

    def error_body(self, error: ContextModeError) -> Json: ...

    def error_event(self, error: ContextModeError) -> bytes:
        """Ends a stream that is under way."""

    def fixed_reply(self, text: str, envelope: Envelope) -> Json: ...

    def fixed_stream(self, text: str, envelope: Envelope) -> bytes: ...
