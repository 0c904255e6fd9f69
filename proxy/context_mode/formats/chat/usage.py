"""Asks a chat stream for its usage, and takes that out of the stream again."""

import re

from context_mode.formats.answer import Usage
from context_mode.formats.chat.replies import ChatReplies
from context_mode.formats.events import as_object, as_objects, encode_event, events_of
from context_mode.formats.message import Json

_USAGE = re.compile(rb'"usage"\s*:\s*\{')
_EVENT = re.compile(rb".*?(?:\r?\n\r?\n|\Z)", re.DOTALL)


def asking_for_usage(body: Json) -> Json | None:
    """None if the body is of no stream, or has options of its own for one."""
    if body.get("stream") is not True or body.get("stream_options") is not None:
        return None
    return body | {"stream_options": {"include_usage": True}}


def refuses_asking(status: int) -> bool:
    """As a server does that takes no field which it does not know. Not all of them name the field."""
    return status in {400, 422}


def without_usage(events: bytes) -> tuple[bytes, Usage | None]:
    if not _USAGE.search(events):
        return events, None
    return b"".join(map(_shown, _EVENT.findall(events))), ChatReplies().answer_of_stream(events).usage


def _shown(data: bytes) -> bytes:
    event = next(events_of(data), {})
    if not event.get("usage"):
        return data
    choices = as_objects(event.get("choices"))
    says_more = any(choice.get("finish_reason") or any(as_object(choice.get("delta")).values()) for choice in choices)
    rest = {key: value for key, value in event.items() if key != "usage"}
    return encode_event(rest) if says_more or event.get("error") else b""
