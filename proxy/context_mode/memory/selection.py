"""Chooses what a question brings: preferences that bear on it, the day or person that it asks about, and matches."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from typing import NamedTuple

import numpy as np

from context_mode.context.past import Remembered
from context_mode.memory.finding import best_of, later_than, matches, preferences
from context_mode.memory.index import MemoryIndex
from context_mode.memory.packing import HEADING_TOKENS, MemoryPacking
from context_mode.memory.quoting import LEAD_IN, merged, written
from context_mode.memory.records import LASTING, Sort, day_of
from context_mode.memory.wordings import days_named, details_named, wording
from context_mode.text.search.query import Query
from context_mode.text.search.vectors import Floats
from context_mode.text.tokens import Tokenizer

LEAST_ROOM = 400
CLOSELY_READ = 3
# A longer question says what it is about.
VAGUE_WORDS, VAGUE_CHARACTERS = 6, 200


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
    """`most` is what a question gets if it leans on the past wholly."""
    if not len(index.chunks):
        return MemoryBlock()
    room, query = min(room, most), question.query
    packing = MemoryPacking(index, room - tokenizer.count(LEAD_IN) - HEADING_TOKENS, question.said, question.shown)

    def offer(rows: Iterable[int], signal: str, limit: int = 0, closely: int = 0) -> None:
        packing.fill(dict.fromkeys(rows, 0), signal, max(LEAST_ROOM, limit), closely)

    vague = query.text if len(query.text) <= VAGUE_CHARACTERS else ""
    for detail in details_named(vague) if query.asks and len(query.words) <= VAGUE_WORDS else ():
        offer(islice(index.telling(detail, among_newest=1000), 3), "match", closely=1)
    offer(
        bearing := preferences(index, question.topic or query, question.topic_vector),
        "preference",
        room // 8,
        len(bearing),
    )
    if wording("about_me").search(vague):
        offer(_profile(index, index.chunks["time"] - 1e10 * index.of_sort(Sort.OTHER)), "personal", room // 2)
    is_about_talk = (query.asks_fact or query.looks_back) and wording("we").search(vague)
    if (days := days_named(vague, question.now) if is_about_talk else set()) or wording("last_time").search(vague):
        outlines = filter(None, (_outline(index, at, days) for at in reversed(range(len(index.conversations)))))
        rows = chain(*zip_longest(*islice(outlines, 20 if days else 1)))
        offer((row for row in rows if row is not None), "recent", room // (2 if len(query.words) <= 3 else 6))
    if query and (not vague or Query.of(wording("last_time").sub("", wording("about_me").sub("", vague)))):
        scores, share = matches(index, query, question.vector, question.recent)
        packing.fill(scores, "match", max(LEAST_ROOM, int(share * most)), CLOSELY_READ)
        if query.looks_back and query.asks_fact and len(query.words) <= 2:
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
            is_aside = len(message.text) < VAGUE_CHARACTERS and bool(wording("last_time").search(message.text))
            is_aside |= len(message.text) < VAGUE_CHARACTERS // 4 and bool(wording("about_me").search(message.text))
        is_edge = index.chunks["part"][row] in (0, len(message.chunks) - 1)
        if is_edge and not is_aside and (not days or (message.was_witnessed and day_of(message.time) in days)):
            rows.append(row)
    questions = [row for row in reversed(rows) if index.chunks["by_user"][row]]
    return list(dict.fromkeys([*questions[:1], *rows[-2:], *questions[:12], *rows[:-9:-1]]))
