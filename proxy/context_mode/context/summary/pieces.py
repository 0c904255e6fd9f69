"""Lays out folded messages for a summariser that cannot read them from the cache, in pieces that fit its window."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from context_mode.context.shrink.arguments import fair_share
from context_mode.context.speakers import Kind, kind_at
from context_mode.context.speakers.thoughts import spoken
from context_mode.context.transcript import Transcript
from context_mode.text.lines import one_line

LEAST_QUOTE_TOKENS = 40
LABEL_TOKENS = 8
# A tool's output can be fetched again, so only the ends of a long one are paid for.
RESULT_TOKENS = 1000

_SPEAKERS = {Kind.SPEECH: "user", Kind.REPLY: "assistant", Kind.RESULT: "output", Kind.INJECTED: "system"}
SPEAKER = re.compile(rf"^\[(?=(?:{'|'.join(_SPEAKERS.values())})\b[^\]\n]{{0,100}}\])", re.IGNORECASE | re.MULTILINE)
_OWN_TAG = re.compile(r"<(?=\s{0,8}/?\s{0,8}(?:notes|conversation)\s{0,8}>)", re.IGNORECASE)


class Piece(NamedTuple):
    """What one call is shown."""

    text: str
    tokens: int
    stop: int
    """The messages before this position have been shown whole by the end of it."""


def pieces(transcript: Transcript, positions: range, room: int, most: int | None) -> Iterator[Piece]:
    """Yields the messages in order, in pieces of at most `room` tokens.

    If they would need more than `most` pieces, the longest lose their middles, the user's last.
    """
    lines: list[str] = []
    used = 0
    for at, limit in _limits(transcript, positions, None if most is None else most * room * 3 // 4).items():
        for line, size in _lines(transcript, at, limit, room):
            if lines and used + size > room:
                yield Piece("\n".join(lines), used, at)
                lines, used = [], 0
            lines.append(line)
            used += size
    if lines:
        yield Piece("\n".join(lines), used, positions.stop)


def escaped(text: str) -> str:
    """Returns quoted text that cannot close its tag or pose as another speaker."""
    return SPEAKER.sub("(", _OWN_TAG.sub("&lt;", text))


def _limits(transcript: Transcript, positions: range, capacity: int | None) -> dict[int, int]:
    """Returns the tokens that each message may take."""
    kinds = {at: kind_at(transcript.messages, at) for at in positions}
    sizes = {at: transcript.tokens(at, at + 1) + LABEL_TOKENS for at in positions}
    sizes |= {at: min(sizes[at], RESULT_TOKENS) for at in positions if kinds[at] is Kind.RESULT}
    if capacity is None or sum(sizes.values()) <= capacity:
        return sizes
    limits = {}
    for is_speech, share in ((True, 0.7), (False, 1.0)):
        group = [at for at in positions if (kinds[at] is Kind.SPEECH) == is_speech]
        room = int(share * capacity)
        cap = max(fair_share([sizes[at] for at in group], room), LEAST_QUOTE_TOKENS)
        for at in reversed(group):
            if (size := min(sizes[at], cap)) <= room:
                limits[at], room, capacity = size, room - size, capacity - size
    return dict(sorted(limits.items()))


def _lines(transcript: Transcript, at: int, limit: int, room: int) -> Iterator[tuple[str, int]]:
    """Yields a message under its speaker's label, with its size; in parts if it is larger than a piece."""
    message, tokenizer = transcript.messages[at], transcript.tokenizer
    text = spoken(message) + message.full_text[len(message.text) :]
    speaker = ", ".join(filter(None, [_SPEAKERS[kind_at(transcript.messages, at)], one_line(message.name, 40)]))
    size = transcript.tokens(at, at + 1) + LABEL_TOKENS
    if size > limit:
        edge = len(text) * (limit - LABEL_TOKENS) // size * 2 // 5
        # Half a number would be copied as a whole one.
        start, end = text[:edge].rstrip("0123456789"), text[len(text) - edge :].lstrip("0123456789")
        text = f"{start}[…]{end}"
        size = tokenizer.count(text) + LABEL_TOKENS
    while text:
        part = text if size <= room else tokenizer.clip(text, room - 2 * LABEL_TOKENS) or text[0]
        yield f"[{speaker}] {escaped(part)}", min(size, room)
        text, size = text[len(part) :], size - room + 2 * LABEL_TOKENS
