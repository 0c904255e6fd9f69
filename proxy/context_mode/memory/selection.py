"""Chooses the passages that a question brings. Each comes with its frame and what may have ended it, or not at all.

A passage's frame is what says how it was meant: the rest of the person's turn, the opening of its conversation, and
any turn before it that set up a role-play or a translation.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice, zip_longest
from typing import NamedTuple

import numpy as np

from context_mode.context.past import Remembered
from context_mode.memory.finding import best_of, later_than, matches, preferences
from context_mode.memory.index import MemoryIndex
from context_mode.memory.quoting import LEAD_IN, Quote, merged, written
from context_mode.memory.records import Sort, day_of
from context_mode.memory.wordings import days_named, details_named, wording
from context_mode.text.search.chunks import chunks
from context_mode.text.search.query import Query
from context_mode.text.search.vectors import Floats
from context_mode.text.sentences import Span, sentences
from context_mode.text.tokens import Tokenizer
from context_mode.text.words import width

# A turn of the person's is quoted whole up to this many bytes. Of a longer one, a passage comes with both its ends.
WHOLE_WIDTH = 1200
FRAME_WIDTH = 160
# This many of the best passages also get the turn before them, and a search for later news.
CLOSELY_READ = 8
LEAST_ROOM = 400
LABEL_TOKENS, HEADING_TOKENS = 4, 16
# A longer question says what it is about.
VAGUE_WORDS = 6
# Anything shorter may be in the prompt by chance.
SHORTEST_REPEAT = 12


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


class Offer(NamedTuple):
    chunk: int
    signal: str
    score: float = 0


def select(index: MemoryIndex, question: MemoryQuestion, room: int, most: int, tokenizer: Tokenizer) -> MemoryBlock:
    """`most` is what a question gets if it leans on the past wholly."""
    if not len(index.chunks):
        return MemoryBlock()
    room, query = min(room, most), question.query
    has_subject = bool(Query.of(wording("last_time").sub("", wording("about_me").sub("", query.text))))
    scores, share = matches(index, query, question.vector, question.recent) if has_subject else ({}, 0)
    bearing = preferences(index, question.topic or query, question.topic_vector)
    details = details_named(query.text) if query.asks and len(query.words) <= VAGUE_WORDS else []
    telling = [row for detail in details for row in index.telling(detail)[:3]]
    packing = _Packing(index, question, room - tokenizer.count(LEAD_IN) - HEADING_TOKENS)
    packing.fill((Offer(row, "match") for row in telling), LEAST_ROOM)
    packing.fill((Offer(row, "preference") for row in bearing), max(LEAST_ROOM, room // 8))
    packing.fill(_overview(index, question), max(LEAST_ROOM, room // 2), closely=0)
    packing.fill((Offer(row, "match", score) for row, score in scores.items()), max(LEAST_ROOM, int(share * most)))
    if query.looks_back and query.asks_fact and len(query.words) <= 2 and has_subject:
        # A question about the person seldom has the words of its newest answer: "What do I drive?", "I got a Volvo."
        news = (
            later_than(next(iter(scores)), index, -1, 5) if scores else _profile(index, index.cosines(question.vector))
        )
        packing.fill((Offer(row, "later") for row in news if scores or not question.recent), LEAST_ROOM, closely=0)
    groups = packing.groups
    while groups:
        quotes = merged(list(chain.from_iterable(groups)))
        block = written(quotes, question.now)
        if (tokens := tokenizer.count(block)) <= room:
            return MemoryBlock(tuple(quote.source for quote in quotes), block)
        # Packing goes by an estimate.
        groups = groups[: len(groups) * room // tokens]
    return MemoryBlock()


def _overview(index: MemoryIndex, question: MemoryQuestion) -> Iterator[Offer]:
    """Yields what a question needs that names no subject, but a day, the last conversation or the person."""
    text = question.query.text
    if len(question.query.words) > 2 * VAGUE_WORDS:
        return
    if wording("about_me").search(text):
        newest = _profile(index, index.chunks["time"] - 1e10 * index.of_sort(Sort.OTHER))
        yield from (Offer(row, "personal") for row in newest)
    days = days_named(text, question.now) if wording("we").search(text) else set()
    if days and not (question.query.asks_fact or question.query.looks_back):
        days = set()
    if days or wording("last_time").search(text):
        outlines = filter(None, (_outline(index, at, days) for at in reversed(range(len(index.conversations)))))
        rows = chain(*zip_longest(*islice(outlines, 20))) if days else chain(*islice(outlines, 1))
        yield from (Offer(row, "recent") for row in rows if row is not None)


def _profile(index: MemoryIndex, scores: Floats) -> list[int]:
    is_of_themselves = (index.of_sort(*Sort) & (index.chunks["personal"] > 0)) | index.of_sort(*list(Sort)[:3])
    return best_of(index, is_of_themselves, scores, 60)


def _outline(index: MemoryIndex, conversation: int, days: Collection[str]) -> list[int]:
    """Returns a conversation's chunks, or those of these days: its last exchange, then the person's turns backwards."""
    rows, is_aside = [], False
    for row in np.flatnonzero(index.chunks["conversation"] == conversation).tolist():
        message = index.message(row)
        if message.role == "user":
            # An earlier question of this very kind is not where they left off.
            is_aside = len(message.text) < FRAME_WIDTH and bool(wording("last_time").search(message.text))
            is_aside |= len(message.text) < FRAME_WIDTH // 4 and bool(wording("about_me").search(message.text))
        is_edge = index.chunks["part"][row] in (0, len(message.chunks) - 1)
        if is_edge and not is_aside and (not days or (message.was_witnessed and day_of(message.time) in days)):
            rows.append(row)
    questions = [row for row in reversed(rows) if index.chunks["by_user"][row]]
    return list(dict.fromkeys([*questions[:1], *rows[-2:], *questions[:12], *rows[:-9:-1]]))


@dataclass
class _Packing:
    index: MemoryIndex
    question: MemoryQuestion
    room: int
    groups: list[list[Quote]] = field(default_factory=list)
    _paid: set[object] = field(default_factory=set)
    _taken: dict[str, float] = field(default_factory=dict)
    """When each text that was chosen was said."""

    def fill(self, offers: Iterable[Offer], limit: int, closely: int = CLOSELY_READ) -> None:
        """Takes each offer that still fits, using at most `limit` of the room unless the first needs more."""
        floor, index = max(self.room - limit, 0), self.index
        for rank, offer in enumerate(offers):
            if self.room - floor < HEADING_TOKENS:
                return
            quotes = list(self._framed(offer, rank < closely))
            first = quotes[0]
            is_shown = len(first.text) >= SHORTEST_REPEAT and first.text in self.question.shown
            # Words that were said again may have been taken back in between, so the later time is news.
            is_repeat = self._taken.get(first.text, -1) >= first.message.time
            if is_shown or is_repeat or first.message.digest in self.question.said:
                continue
            later = later_than(offer.chunk, index) if rank < closely else []
            for row in dict.fromkeys([*later, *(last for each in later for last in later_than(each, index)[:1])]):
                if index.message(row).digest not in self.question.said:
                    quotes += self._framed(Offer(row, "later", offer.score), closely=False)
            costs: dict[object, int] = {
                (each.source.conversation, each.message.date): HEADING_TOKENS for each in quotes
            }
            costs |= {(*each.order, each.source.stop): LABEL_TOKENS + _tokens(each) for each in quotes}
            if (cost := sum(size for key, size in costs.items() if key not in self._paid)) <= self.room - floor * (
                rank > 0
            ):
                self.room -= cost
                self._paid.update(costs)
                self._taken[first.text] = first.message.time
                self.groups.append(quotes)

    def _framed(self, offer: Offer, closely: bool) -> Iterator[Quote]:
        """Yields the passage, and then its frame."""
        at, number, part, *_ = self.index.chunks[offer.chunk].item()
        conversation = self.index.conversations[at]
        messages = conversation.messages

        def quote(number: int, span: Span, signal: str = "frame") -> Quote:
            message = messages[number]
            return Quote(
                Remembered(conversation.handle, number, message.digest, *span, round(offer.score, 3), signal), message
            )

        message = messages[number]
        if message.role == "user" and width(message.text) <= WHOLE_WIDTH:
            yield quote(number, Span(0, len(message.text)), offer.signal)
        else:
            yield quote(number, Span(*message.chunks[part][:2]), offer.signal)
            if message.role == "user":
                *_, last = sentences(message.text[(tail := len(message.text) - FRAME_WIDTH) :])
                yield quote(number, _opening(message.text))
                yield quote(number, Span(tail + last.start, len(message.text)))
        turns = [each for each in conversation.turns if each < number]
        settings = [(each, span) for each, span in conversation.turns.items() if span and each <= number]
        for earlier in dict.fromkeys([*turns[:1], *(turns[-1:] if closely else ())]):
            yield quote(earlier, _opening(messages[earlier].text))
        yield from (quote(earlier, span) for earlier, span in settings[-2:])


def _opening(text: str) -> Span:
    return next(chunks(text[: 2 * FRAME_WIDTH], FRAME_WIDTH), Span(0, 0))


def _tokens(quote: Quote) -> int:
    """Estimates by the message's own tokens for each character."""
    first = quote.message.chunks[0]
    return 1 + (quote.source.stop - quote.source.start) * first.tokens // (first.stop - first.start)
