"""Fills a block's room with passages. Each comes with its frame and what may have ended it, or not at all.

A passage's frame is what says how it was meant: the rest of the person's turn, the opening of its conversation, and
any turn before it that set up a role-play or a translation.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from context_mode.context.prompt.injected import Remembered
from context_mode.memory.finding import later_than
from context_mode.memory.index import MemoryIndex
from context_mode.memory.quoting import Quote
from context_mode.memory.records import MemoryMessage
from context_mode.text.search.chunks import chunks
from context_mode.text.sentences import Span, sentences
from context_mode.text.words import width

# A turn of the person's is quoted whole up to this many bytes. Of a longer one, a passage comes with both its ends.
WHOLE_WIDTH = 1200
FRAME_WIDTH = 160
LABEL_TOKENS, HEADING_TOKENS = 4, 16
# Anything shorter may be in the prompt by chance.
SHORTEST_REPEAT = 12


@dataclass
class MemoryPacking:
    index: MemoryIndex
    room: int
    said: Collection[str]
    """The digests of the messages that the model has already."""
    shown: str
    """What the proxy has put in the prompt already."""
    groups: list[list[Quote]] = field(default_factory=list)
    _paid: set[object] = field(default_factory=set)
    _taken: dict[str, float] = field(default_factory=dict)
    """When each text that was chosen was said."""

    def fill(self, scores: Mapping[int, float], signal: str, limit: int, closely: int = 0) -> None:
        """Takes each chunk that still fits, using at most `limit` of the room unless the first needs more.

        The first `closely` of them also get the turn before them, and a search for later news.
        """
        floor = max(self.room - limit, 0)
        for rank, (row, score) in enumerate(scores.items()):
            free = self.room - floor if rank else self.room
            if self.index.chunks["tokens"][row] > free or not self._is_new(row):
                continue
            quotes = list(self._framed(row, signal, score, rank < closely))
            later = later_than(row, self.index) if rank < closely else []
            for each in dict.fromkeys([*later, *(later_than(max(later), self.index)[:1] if later else ())]):
                quotes += self._framed(each, "later", score) if self._is_new(each) else ()
            costs: dict[object, int] = {quote.heading: HEADING_TOKENS for quote in quotes}
            costs |= {(*quote.order, quote.source.stop): LABEL_TOKENS + _tokens(quote) for quote in quotes}
            if (cost := sum(size for key, size in costs.items() if key not in self._paid)) <= free:
                self.room -= cost
                self._paid.update(costs)
                self._taken[self.index.text(row)] = quotes[0].message.time
                self.groups.append(quotes)

    def _is_new(self, row: int) -> bool:
        """Words that were said again may have been taken back in between, so the later time is news."""
        text, message = self.index.text(row), self.index.message(row)
        is_shown = message.digest in self.said or (len(text) >= SHORTEST_REPEAT and text in self.shown)
        return not is_shown and self._taken.get(text, -1) < message.time

    def _framed(self, row: int, signal: str, score: float, with_turn_before: bool = False) -> Iterator[Quote]:
        """Yields the passage, and then its frame."""
        at, number, part, *_ = self.index.chunks[row].item()
        conversation = self.index.conversations[at]
        messages = conversation.messages
        passage, *ends = _spans(messages[number], part)
        turns = [each for each in range(number + 1) if messages[each].role == "user" and messages[each].is_recalled]
        before = [each for each in turns if each < number]
        frame = [(number, span) for span in ends]
        frame += [(each, _opening(messages[each].text)) for each in {*before[:1], *before[-1:] * with_turn_before}]
        frame += [(each, span) for each in turns if (span := messages[each].sets_up)][-2:]
        for place, (each, span) in enumerate([(number, passage), *frame]):
            chosen = round(score, 3), "frame" if place else signal
            yield Quote(Remembered(conversation.handle, each, messages[each].digest, *span, *chosen), messages[each])


def _spans(message: MemoryMessage, part: int) -> list[Span]:
    text, chunk = message.text, Span(*message.chunks[part][:2])
    if message.role != "user":
        return [chunk]
    if width(text) <= WHOLE_WIDTH:
        return [Span(0, len(text))]
    *_, last = sentences(text[-FRAME_WIDTH:])
    return [chunk, _opening(text), Span(len(text) - FRAME_WIDTH + last.start, len(text))]


def _opening(text: str) -> Span:
    return next(chunks(text[: 2 * FRAME_WIDTH], FRAME_WIDTH))


def _tokens(quote: Quote) -> int:
    """Estimates by the message's own tokens for each character."""
    first = quote.message.chunks[0]
    return 1 + (quote.source.stop - quote.source.start) * first.tokens // (first.stop - first.start)
