"""Cuts each message into chunks, the units that recall ranks and quotes.

A chunk lies within one message, ends at a natural boundary where there is one, and counts at most `MAX_TOKENS`.
A message's chunks depend on that message alone, and hold all of its text but the space between them.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from context_mode.context.message import Message
from context_mode.context.text import Span, width
from context_mode.context.tokens import Tokenizer
from context_mode.context.transcript import Transcript

MAX_TOKENS = 500
# About 130 tokens of prose: one thought, and small enough for a tight budget to hold twenty.
CHUNK_WIDTH = 600

# Best first: paragraphs, lines, sentences, clauses, words.
_BOUNDARIES = tuple(
    map(re.compile, (r"\n[ \t\r]{0,8}\n", r"\n", r"[.!?][\"')”]?\s|[。！？][”）」]?", r"[,;]\s?|[，；、]", r"\s"))
)


class Chunk(NamedTuple):
    """`start` and `stop` are character offsets into the message's `full_text`."""

    position: int
    start: int
    stop: int
    tokens: int


class Piece(NamedTuple):
    """A chunk, whatever the position of its message."""

    start: int
    stop: int
    tokens: int


def chunks_of(transcript: Transcript, stop: int) -> list[Chunk]:
    return [
        Chunk(position, *piece)
        for position, message in enumerate(transcript.messages[:stop])
        for piece in message.derive(pieces_of, transcript.tokenizer)
    ]


def text_to_embed(transcript: Transcript, chunk: Chunk) -> str:
    return transcript.messages[chunk.position].full_text[chunk.start : chunk.stop]


def pieces_of(message: Message, tokenizer: Tokenizer) -> tuple[Piece, ...]:
    text = message.full_text
    return tuple(piece for span in _spans(text) for piece in _counted(text, span, tokenizer))


def _spans(text: str) -> Iterator[Span]:
    start = 0
    while start < len(text):
        ahead = text[start : start + CHUNK_WIDTH]
        reach = CHUNK_WIDTH * len(ahead) // width(ahead)
        stop = len(text) if start + reach >= len(text) else _last_boundary(text, start + reach // 3, start + reach)
        yield Span(start, stop)
        start = stop


def _last_boundary(text: str, earliest: int, latest: int) -> int:
    for boundary in _BOUNDARIES:
        if ends := [match.end() for match in boundary.finditer(text, earliest, latest)]:
            return ends[-1]
    return latest


def _counted(text: str, span: Span, tokenizer: Tokenizer) -> Iterator[Piece]:
    spaced = span.of(text)
    if not (stripped := spaced.strip()):
        return
    start = span.start + len(spaced) - len(spaced.lstrip())
    stop = start + len(stripped)
    if (tokens := tokenizer.count(stripped)) <= MAX_TOKENS:
        yield Piece(start, stop, tokens)
        return
    middle = (start + stop) // 2
    yield from _counted(text, Span(start, middle), tokenizer)
    yield from _counted(text, Span(middle, stop), tokenizer)
