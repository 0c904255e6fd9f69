"""Chooses what a question brings: the preferences that bear on it, then the passages that match it best.

A statement is taken together with what may have ended it, or not at all.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from context_mode.context.memory.index import Index
from context_mode.context.memory.items import Sort
from context_mode.context.memory.later import later_than
from context_mode.context.memory.matches import matches
from context_mode.context.memory.quoting import HEADING_TOKENS, LABEL_TOKENS, LEAD_IN, Quote, merged, written
from context_mode.context.memory.said import Said
from context_mode.context.memory.standing import standing
from context_mode.context.past import Remembered
from context_mode.text.search.query import Query
from context_mode.text.search.vectors import Floats
from context_mode.text.tokens import Tokenizer

# Sequels are sought for the best statements only, which keeps a large memory quick.
MOST_FOLLOWED_UP = 24
WEIGHTY_MATCHES = 3
FEW_WORDS = 3
LEAST_ROOM = 300
SMALLEST_ROOM = 16
# Anything shorter may be in the prompt by chance.
SHORTEST_REPEAT = 12


@dataclass(frozen=True)
class Question:
    query: Query
    vector: Floats | None
    """From the policy's embedder."""
    topic: Query
    topic_vector: Floats
    """From the local embedder."""
    now: float
    said: Collection[str] = ()
    """The digests of the request's own messages."""
    recent: Collection[str] = ()
    """The stems of its latest turns."""
    shown: str = ""
    """What the proxy has put in the prompt already."""


class Memories(NamedTuple):
    sources: tuple[Remembered, ...] = ()
    block: str = ""


class _Offer(NamedTuple):
    quote: Quote
    tokens: int
    statements: Sequence[int]


def topic_of(query: Query, said: Sequence[Said]) -> Query:
    """What preferences must bear on. "Something sweet", said to a question about a snack, is still about that snack."""
    newest = [each.text for each in said if each.role == "user"][-2:]
    return query if query.asks or len(query.words) > FEW_WORDS else Query.of("\n".join(newest))


def select(index: Index, question: Question, room: int, most: int, tokenizer: Tokenizer) -> Memories:
    """`most` is what a question gets if it leans on the past wholly."""
    scores, share = matches(index, question.query, question.vector, question.recent)
    matching = [_Offer(*index.quote_chunk(row, scores[row], "match"), index.statements_of(row)) for row in scores]
    bearing = standing(index, question.topic, question.topic_vector)
    preferences = [_Offer(*index.quote_statement(row, bearing[row], "preference"), [row]) for row in bearing]
    if not (preferences or matching):
        return Memories()
    stated = dict.fromkeys(row for offer in (*preferences, *matching) for row in offer.statements)
    best = (row for offer in (*preferences, *matching[:WEIGHTY_MATCHES]) for row in offer.statements)
    weighty = {row for row in best if index.stated[row].statement.sort is not Sort.OTHER}
    sequels = later_than(list(islice(stated, MOST_FOLLOWED_UP)), index, weighty)
    free = min(room, most) - tokenizer.count(LEAD_IN) - HEADING_TOKENS
    packing = _Packing(index, question, sequels, free)
    groups = list(packing.filled(preferences, max(LEAST_ROOM, free // 8)))
    groups += packing.filled(matching, max(LEAST_ROOM, int(share * most)))
    while groups:
        quotes = merged([quote for group in groups for quote in group])
        block = written(quotes, question.now)
        if (tokens := tokenizer.count(block)) <= min(room, most):
            return Memories(tuple(quote.source for quote in quotes), block)
        # Packing goes by an estimate.
        groups = groups[: len(groups) * min(room, most) // tokens]
    return Memories()


@dataclass
class _Packing:
    index: Index
    question: Question
    sequels: dict[int, list[int]]
    room: int
    _taken: dict[str, float] = field(default_factory=dict)
    """When each text that is taken was said."""
    _headings: set[tuple[str, str]] = field(default_factory=set)

    def filled(self, offers: Sequence[_Offer], limit: int) -> Iterator[list[Quote]]:
        """Takes each offer that still fits, using at most `limit` of the room."""
        floor = max(self.room - limit, 0)
        newest = {offer.quote.text: offer for offer in sorted(offers, key=lambda offer: offer.quote.order)}
        for offer in (newest[each.quote.text] for each in offers):
            if self.room - floor < SMALLEST_ROOM:
                return
            if offer.tokens > self.room - floor or not self._is_new(offer.quote):
                continue
            later = sorted({row for stated in offer.statements for row in self.sequels.get(stated, ())})
            sequels = (self.index.quote_statement(row, offer.quote.source.score, "later") for row in later)
            sizes = {offer.quote: offer.tokens} | {quote: size for quote, size in sequels if self._is_new(quote)}
            headings = {(quote.source.conversation, quote.item.date) for quote in sizes} - self._headings
            cost = sum(sizes.values()) + LABEL_TOKENS * len(sizes) + HEADING_TOKENS * len(headings)
            if cost <= self.room - floor:
                self.room -= cost
                self._headings |= headings
                self._taken |= {quote.text: quote.item.time for quote in sizes}
                yield list(sizes)

    def _is_new(self, quote: Quote) -> bool:
        """Words that were said again may have been taken back in between, so the later time is news."""
        text = quote.text
        is_shown = quote.item.digest in self.question.said or (
            len(text) >= SHORTEST_REPEAT and text in self.question.shown
        )
        return not is_shown and self._taken.get(text, -1) < quote.item.time
