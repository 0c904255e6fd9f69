"""Cuts a text into chunks. Only the space between them is lost, and time is linear in the text."""

import re
from collections.abc import Iterator

from context_mode.text.sentences import Span, sentences
from context_mode.text.words import width

# Widths are in bytes, which follow tokens more closely than characters do. This is about 130 tokens of prose: one
# thought, and small enough for a tight budget to hold twenty.
CHUNK_WIDTH = 600
# A sentence is of little use in halves, so it may be this many times as wide as a chunk.
WIDEST_SENTENCE = 3

# Where to cut a run of text that has no sentences, best first: JSON records, clauses, words.
_BREAKS = (
    re.compile(r"[}\]], ?(?=[{\[])|\}, ?(?=\"[^\"]{1,60}\": ?\{)|\\n"),
    re.compile(r"[,;] |[，；、،]|,(?=\D)"),
    re.compile(r"\s"),
)


def chunks(text: str, most: int = CHUNK_WIDTH) -> Iterator[Span]:
    """Yields as many whole sentences as fit in `most` bytes. A chunk that is half full ends with its paragraph."""
    if width(text) <= most:
        yield from _trimmed(text, 0, len(text))
        return
    chunk: Span | None = None
    for piece in pieces(text, most, WIDEST_SENTENCE * most):
        if chunk:
            ends_paragraph = text.count("\n", chunk.stop, piece.start) > 1 and 2 * width(chunk.of(text)) > most
            if ends_paragraph or width(text[chunk.start : piece.stop]) > most:
                yield chunk
                chunk = None
        chunk = Span(chunk.start if chunk else piece.start, piece.stop)
    if chunk:
        yield chunk


def pieces(text: str, most: int, widest_sentence: int) -> Iterator[Span]:
    """Yields sentences and lines. One that is wider than `widest_sentence` comes in slices of at most `most` bytes."""
    for sentence in sentences(text):
        yield from [sentence] if width(sentence.of(text)) <= widest_sentence else _slices(text, *sentence, most)


def _slices(text: str, start: int, stop: int, most: int) -> Iterator[Span]:
    while start < stop:
        ahead = text[start : min(stop, start + most)].encode(errors="replace")[:most]
        end = start + len(ahead.decode(errors="ignore"))
        if end < stop:
            breaks = ([*pattern.finditer(text, start + (end - start) // 3, end)] for pattern in _BREAKS)
            end = next((found[-1].end() for found in breaks if found), end)
        yield from _trimmed(text, start, end)
        start = end


def _trimmed(text: str, start: int, stop: int) -> Iterator[Span]:
    part = text[start:stop]
    if part.strip():
        yield Span(stop - len(part.lstrip()), start + len(part.rstrip()))
