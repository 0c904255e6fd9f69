"""Leaves out old images and files, for an upstream that limits a request's bytes."""

import math
from dataclasses import replace

from context_mode.context.tail import Tail
from context_mode.context.transcript import Transcript
from context_mode.formats.entries import entry_of, read_message


def within_bytes(transcript: Transcript, tail: Tail, limit: int | None) -> Tail:
    """Leaves out attachments until the rest fit the limit.

    The oldest go first, and many at a time, so that the cache is seldom missed. Those of the newest turn stay.
    """
    if limit is None:
        return tail
    entries = {at: tail.shortened.get(at) or transcript.raw[at] for at in tail.positions}
    messages = {at: read_message(entries[at]) if at in tail.shortened else transcript.messages[at] for at in entries}
    stride = max(1, limit // 2)
    excess = math.ceil((sum(message.media_bytes for message in messages.values()) - limit) / stride) * stride
    shortened, sizes = dict(tail.shortened), dict(tail.sizes)
    for at, message in messages.items():
        if excess > 0 and message.attachments and at < transcript.answered:
            note = f"[Left out to keep the request small: {', '.join(message.attachments)}]"
            shortened[at] = entry_of(entries[at]).with_text(f"{message.text}\n{note}".lstrip(), attachments=0)
            sizes[at] = read_message(shortened[at]).size(transcript.tokenizer)
            excess -= message.media_bytes
    return tail if shortened == tail.shortened else replace(tail, shortened=shortened, sizes=sizes)
