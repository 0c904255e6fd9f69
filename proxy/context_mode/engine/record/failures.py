"""The upstream's own words for why it gave no answer, or not all of one."""

from collections.abc import Sequence

from context_mode.errors import UpstreamError
from context_mode.formats.events import as_object, decode_json, encode_json, events_of
from context_mode.formats.message import valid_text
from context_mode.formats.replies import Replies
from context_mode.upstream.overflow import error_of
from context_mode.upstream.reply import Reply

LONGEST_MESSAGE = 1000
# An error ends a stream, but an end marker may follow it.
LAST_READS = 3


def failure_of(result: Reply | UpstreamError, replies: Replies, received: Sequence[bytes] = ()) -> str:
    """Empty for an answer. `received` is what has been read of a stream."""
    if isinstance(result, UpstreamError):
        return str(result)
    if result.status != 200:
        return _message(result.body) or f"The upstream answered {result.status}, with no message."
    if result.stream is None:
        events = [as_object(decode_json(result.body))] if b'"error"' in result.body else []
    else:
        events = [event for data in received[-LAST_READS:] if b"error" in data for event in events_of(data)]
    return next((_message(encode_json(error)) for error in map(replies.error_in, events) if error), "")


def _message(body: bytes) -> str:
    return valid_text(error_of(body)["message"][:LONGEST_MESSAGE]).strip()
