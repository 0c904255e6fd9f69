"""A remembered message. It is read once, when it is stored, so that a replica can search it without reading it again.

This is the stored format: a field is never renamed, and a new one has a default.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum, auto
from typing import ClassVar, NamedTuple

import numpy as np
from pydantic import ConfigDict

from context_mode.context.changes.statements import Wording, sentences_of, stamp_of
from context_mode.context.memory.said import Said
from context_mode.context.pins.company import links_in
from context_mode.context.pins.ranking import Rank, ranks_in
from context_mode.context.pins.settings import PinSettings
from context_mode.formats.entries import read_message
from context_mode.text.languages import Cue, has_cue
from context_mode.text.search.chunks import chunks
from context_mode.text.search.dialogue import personal_signs
from context_mode.text.search.postings import postings_of
from context_mode.text.search.vectors import Floats
from context_mode.text.tokens import Tokenizer

MOST_STATEMENTS = 8

_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")


class Sort(StrEnum):
    """What a statement's wording suggests. The model is never told."""

    MANNER = auto()
    """How every answer should be written."""
    AVERSION = auto()
    """What they do not want, or cannot have."""
    PREFERENCE = auto()
    PERSONAL = auto()
    OTHER = auto()


class Chunk(NamedTuple):
    start: int
    stop: int
    tokens: int
    personal: int = 0
    """Its signs that its author speaks of their own life."""


class Statement(NamedTuple):
    """A sentence of the person's that asks nothing."""

    start: int
    stop: int
    sort: Sort
    subject: tuple[str, ...]
    changes: bool
    """It has a word such as "instead"."""
    is_news: bool
    """It is short, and was said for its own sake and not on the way to a question."""
    quoted: Chunk
    """With the sentences that it cannot be understood without."""

    def wording(self, text: str) -> Wording:
        cues = frozenset([Cue.CHANGE] * self.changes)
        return Wording(text[self.start : self.stop], len(self.subject), frozenset(self.subject), cues, asks=False)


@dataclass(frozen=True, eq=False)
class Item:
    """One with no text only holds a message's place: it was removed, or said nothing of its own."""

    __pydantic_config__: ClassVar = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    digest: str
    role: str
    time: float
    date: str = ""
    """As the model is shown it."""
    speaker: str = ""
    text: str = ""
    chunks: tuple[Chunk, ...] = ()
    postings: bytes = b""
    statements: tuple[Statement, ...] = ()
    statement_vectors: bytes = b""
    """From the local embedder, whatever the policy's."""

    @classmethod
    def of(cls, said: Said, moment: float, date: str, settings: PinSettings, tokenizer: Tokenizer) -> "Item":
        text = said.text
        parts = {span: span.of(text) for span in chunks(text)}
        return cls(
            said.digest,
            said.role,
            moment,
            date,
            said.speaker,
            text,
            chunks=tuple(Chunk(*span, tokenizer.count(part), personal_signs(part)) for span, part in parts.items()),
            postings=postings_of(parts.values()),
            statements=tuple(_statements(text, settings, tokenizer)) if said.role == "user" else (),
        )

    def emptied(self) -> "Item":
        return Item(self.digest, self.role, self.time)

    def texts_of(self, parts: Sequence[Chunk | Statement]) -> list[str]:
        return [self.text[part.start : part.stop] for part in parts]


def day_of(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).date().isoformat()


def dates_of(said: Sequence[Said], now: float, before: Item | None) -> Iterator[str]:
    """For messages that are first seen now, after `before`.

    A date that the app wrote in front of a message holds until the next one. Otherwise only the newest exchange is
    sure to be today's.
    """
    today = day_of(now)
    date = before.date if before and before.date and day_of(before.time) == today else f"{today} or earlier"
    question = max((at for at, each in enumerate(said) if each.role == "user"), default=0)
    for at, each in enumerate(said):
        if each.role == "user" and _YEAR.search(stamp := stamp_of(each.text)[0]):
            date = stamp
        elif at == question and date.startswith(f"{today} or"):
            date = today
        yield date


def packed(vectors: Floats) -> bytes:
    """One byte for each number. Only a vector's direction is kept."""
    largest = np.abs(vectors).max(axis=1, keepdims=True, initial=1e-9)
    return bytes(np.rint(127 * vectors / largest).astype(np.int8).tobytes())


def unpacked(vectors: bytes, count: int) -> Floats:
    """`count` vectors, each of length one or zero."""
    rows = np.frombuffer(vectors, np.int8).reshape(count, len(vectors) // max(count, 1)).astype(np.float32)
    rows /= np.sqrt(np.maximum(np.einsum("ij,ij->i", rows, rows), 1))[:, None]
    return rows


def _statements(text: str, settings: PinSettings, tokenizer: Tokenizer) -> Iterator[Statement]:
    message = read_message({"role": "user", "content": text})
    said = sentences_of(message)
    ranks = ranks_in(message, settings)
    firsts = [span.start for span, _ in said]
    lasts = [span.stop for span, _ in said]
    for at, link in enumerate(links_in(message)):
        if link and link.to == at - 1:
            firsts[at] = said[link.to][0].start
            lasts[link.to] = lasts[at] if link.is_part else lasts[link.to]
    telling = [at for at, (_, wording) in enumerate(said) if ranks[at].signals and not wording.asks]
    for at in sorted(sorted(telling, key=lambda at: -ranks[at].weight)[:MOST_STATEMENTS]):
        span, wording = said[at]
        quoted = Chunk(firsts[at], lasts[at], tokenizer.count(text[firsts[at] : lasts[at]]))
        subject = tuple(sorted(wording.subject))
        is_news = {"short", "alone"} <= set(ranks[at].signals)
        yield Statement(*span, _sort_of(wording, ranks[at]), subject, Cue.CHANGE in wording.cues, is_news, quoted)


def _sort_of(wording: Wording, rank: Rank) -> Sort:
    """An order with no word that makes it last, such as "answer in French", may be for its own conversation."""
    signals = set(rank.signals)
    is_brief = bool(signals & {"short", "alone"})
    lasts = bool(signals & {"preference", "policy"}) or ("standing" in signals and is_brief)
    is_of_manner = "answers" in signals or has_cue(wording.text, Cue.EMOJI)
    if is_of_manner and (lasts or ({"short", "alone"} <= signals and signals & {"personal", "negation"})):
        return Sort.MANNER
    if Cue.AVERSION in wording.cues or ("negation" in signals and is_brief and signals & {"personal", "alone"}):
        return Sort.AVERSION
    if lasts:
        return Sort.PREFERENCE
    return Sort.PERSONAL if "personal" in signals and is_brief else Sort.OTHER
