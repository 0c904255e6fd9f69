"""Chooses what a question brings: preferences that bear on it, the day or person that it asks about, and matches."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from typing import NamedTuple

import numpy as np

from context_mode.context.prompt.injected import Remembered
from context_mode.memory.finding import best_of, later_than, matches, preferences
from context_mode.memory.index import MemoryIndex
from context_mode.memory.packing import HEADING_TOKENS, MemoryPacking
from context_mode.memory.quoting import LEAD_IN, merged, written
from context_mode.memory.records import LASTING, Sort, day_of
from context_mode.memory.wordings import days_named, details_in, wording
from context_mode.text.search.query import Query
from context_mode.text.search.vectors import Floats
from context_mode.text.tokens import Tokenizer

LEAST_ROOM = 400
CLOSELY_READ = 3
MOST_OUTLINES = 20
# A longer question says what it is about.
VAGUE_WORDS, VAGUE_CHARACTERS = 6, 200

_ABOUT_THE_PAST = ("last_time", "all_times", "about_me")


@dataclass(frozen=True)
class MemoryQuestion:
    query: Query
    now: float
    recent: Collection[str] = ()
    """The stems of the request's latest turns."""
    shown: str = ""
    """What the proxy has put in the prompt already."""
    said: Collection[str] = ()
    """The digests of the messages that the model has already."""
    vector: Floats | None = None
    topic: Query | None = None
    """What preferences must bear on, if that is more than the query."""
    topic_vector: Floats | None = None


class MemoryBlock(NamedTuple):
    sources: tuple[Remembered, ...] = ()
    block: str = ""


def select(index: MemoryIndex, question: MemoryQuestion, room: int, most: int, tokenizer: Tokenizer) -> MemoryBlock:
    """Returns the block for a question. `most` is what a question gets if it leans on the past wholly."""
    if not len(index.chunks):
        return MemoryBlock()
    room, query = min(room, most), question.query
    packing = MemoryPacking(index, room - tokenizer.count(LEAD_IN) - HEADING_TOKENS, question.said, question.shown)

    def offer(rows: Iterable[int], signal: str, limit: int = 0, closely: int = 0) -> None:
        packing.fill(dict.fromkeys(rows, 0), signal, max(LEAST_ROOM, limit), closely)

    vague = query.text if len(query.text) <= VAGUE_CHARACTERS else ""
    for detail in details_in(vague) if len(query.words) <= VAGUE_WORDS else ():
        offer(islice(index.telling(detail, among_newest=1000), 3), "match", closely=1)
    offer(
        bearing := preferences(index, question.topic or query, question.topic_vector),
        "preference",
        room // 8,
        len(bearing),
    )
    if wording("about_me").search(vague):
        offer(_profile(index, index.chunks["time"] - 1e10 * index.of_sort(Sort.OTHER)), "personal", room // 2)
    subject = Query.of(wording("last_time").sub("", wording("about_me").sub("", vague))) if vague else query
    offer(_recent(index, question, vague, subject), "recent", room // (2 if len(query.words) <= 3 else 6))
    if subject:
        scores, share = matches(index, query, question.vector, question.recent)
        packing.fill(scores, "match", max(LEAST_ROOM, int(share * most)), CLOSELY_READ)
        if query.looks_back and len(query.words) <= 2:
            # A question about the person seldom has the words of its answer: "What do I drive?", "I got a Volvo."
            offer(later_than(next(iter(scores)), index, -1, 5) if scores else (), "later")
            offer(() if scores or question.recent else _profile(index, index.cosines(question.vector)), "personal")
    groups = packing.groups
    while groups:
        quotes = merged(list(chain.from_iterable(groups)))
        block = written(quotes, question.now)
        if (tokens := tokenizer.count(block)) <= room:
            return MemoryBlock(tuple(quote.source for quote in quotes), block)
        # Packing goes by an estimate.
        groups = groups[: len(groups) * room // tokens]
    return MemoryBlock()


def _recent(index: MemoryIndex, question: MemoryQuestion, text: str, subject: Query) -> list[int]:
    """Returns outlines of the conversations that a question asks about: the last, those of a day, or all."""
    is_of_us = bool(wording("we").search(text))
    days = days_named(text, question.now) if is_of_us and (subject.asks_fact or subject.looks_back) else set()
    means_last = wording("last_time").search(text) and (is_of_us or len(subject.words) <= 2)
    count = MOST_OUTLINES if days or wording("all_times").search(text) else int(bool(means_last))
    outlines = filter(None, (_outline(index, at, days) for at in reversed(range(len(index.conversations)))))
    return [row for row in chain(*zip_longest(*islice(outlines, count))) if row is not None]


def _profile(index: MemoryIndex, scores: Floats) -> list[int]:
    """Returns the chunks in which the person speaks of themselves."""
    is_of_themselves = (index.of_sort(*Sort) & (index.chunks["personal"] > 0)) | index.of_sort(*LASTING)
    return best_of(index, is_of_themselves, scores, 60)


def _outline(index: MemoryIndex, conversation: int, days: Collection[str]) -> list[int]:
    """Returns a conversation's chunks, or those of these days: its last exchange, then the person's turns backwards."""
    rows, is_aside = [], False
    for row in np.flatnonzero(index.chunks["conversation"] == conversation).tolist():
        message = index.message(row)
        if message.role == "user":
            # An earlier question of this very kind is not where they left off.
            is_short = len(message.text) <= VAGUE_CHARACTERS // 3
            is_aside = is_short and any(wording(kind).search(message.text) for kind in _ABOUT_THE_PAST)
        is_edge = index.chunks["part"][row] in (0, len(message.chunks) - 1)
        if is_edge and not is_aside and (not days or (message.was_witnessed and day_of(message.time) in days)):
            rows.append(row)
    questions = [row for row in reversed(rows) if index.chunks["by_user"][row]]
    return list(dict.fromkeys([*questions[:1], *rows[-2:], *questions[:12], *rows[:-9:-1]]))
