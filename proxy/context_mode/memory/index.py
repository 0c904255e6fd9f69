"""Makes a person's conversations ready to search. The same ones give the same index, however it was reached."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, takewhile
from operator import is_

import numpy as np
from numpy.typing import NDArray
from propcache.api import cached_property

from context_mode.context.prompt.injected import Remembered
from context_mode.context.recall.packing import Hit
from context_mode.memory.quoting import Quote
from context_mode.memory.records import MemoryMessage, PastConversation, Sort, unpacked
from context_mode.memory.wordings import details_in, wording
from context_mode.text.languages import Cue, has_cue, topic_words
from context_mode.text.pauses import pausing
from context_mode.text.search.dialogue import Dialogue, Floats, Mask, best_first
from context_mode.text.search.postings import Scores, WordIndex

# So many positions lie between two conversations, so that the end of one is no neighbour of the next.
APART = 10
# How near a later statement must be, in words and meaning together. "I eat meat again" is news to "I'm vegetarian".
NEAR_NEWS, NEAR_REMARK = 0.12, 0.8
NEWS_TOKENS, SUBJECT_WORDS = 40, 16

_SORTS = {"": 0} | {str(sort): number for number, sort in enumerate(Sort, 1)}
_NUMBERS = [(name, np.intp) for name in ("position", "start", "stop", "conversation", "tokens", "personal", "sort")]
_ROW = np.dtype([*_NUMBERS, ("time", np.float64), ("by_user", np.bool_)])


@dataclass(frozen=True, eq=False)
class MemoryIndex:
    """It has a row for each chunk of the messages that are not hidden."""

    conversations: Sequence[PastConversation] = ()
    places: Sequence[tuple[int, int]] = ()
    """For each position, the numbers of the conversation and of the message in it."""
    words: WordIndex = field(default_factory=WordIndex)
    chunks: NDArray[np.void] = field(default_factory=lambda: np.empty(0, _ROW))
    vectors: Floats = field(default_factory=lambda: unpacked([], 0))

    def revised(self, conversations: Sequence[PastConversation]) -> "MemoryIndex":
        """Returns the index of other conversations. Those that both lists open with are not read again."""
        same = sum(takewhile(bool, map(is_, self.conversations, conversations)))
        if same == len(self.conversations) == len(conversations):
            return self
        places, rows, added = [place for place in self.places if place[0] < same], list[object](), []
        for at, conversation in enumerate(conversations[same:], same):
            for position, message in enumerate(pausing(conversation.messages), len(places)):
                if message.is_recalled:
                    added.append(message)
                    rows += _rows(position, at, message)
            places += [(at, number) for number in range(len(conversation.messages) + APART)]
        kept = int(self.chunks["conversation"].searchsorted(same))
        words = self.words.first(kept).extended([(message.postings, len(message.chunks)) for message in added])
        new = unpacked(added, self.vectors.shape[1] if kept else 0)
        old = (
            self.vectors[:kept] if self.vectors.shape[1] == new.shape[1] else np.zeros((kept, new.shape[1]), new.dtype)
        )
        chunks = np.concatenate([self.chunks[:kept], np.array(rows, _ROW)])
        return MemoryIndex(conversations, places, words, chunks, np.concatenate([old, new]))

    @cached_property
    def dialogue(self) -> Dialogue:
        columns = (self.chunks[name].copy() for name in ("position", "by_user", "tokens", "personal"))
        return Dialogue(self.words, self.vectors, *columns)

    def at(self, position: int) -> MemoryMessage:
        conversation, number = self.places[position]
        return self.conversations[conversation].messages[number]

    def hit(self, row: int, score: float = 0, signal: str = "") -> Hit:
        position, start, stop, *_ = self.chunks[row].item()
        return Hit(position, start, stop, round(score, 3), signal)

    def message(self, row: int) -> MemoryMessage:
        return self.at(self.hit(row).position)

    def text(self, row: int) -> str:
        return self.message(row).text[slice(*self.hit(row)[1:3])]

    def quote(self, hit: Hit) -> Quote:
        (at, number), message = self.places[hit.position], self.at(hit.position)
        source = Remembered(self.conversations[at].handle, number, message.digest, *hit[1:4], hit.signal or "frame")
        return Quote(source, message)

    def of_sort(self, *sorts: Sort) -> Mask:
        return np.take([sort in sorts for sort in _SORTS], self.chunks["sort"])

    def best(self, among: Mask, scores: Scores | Floats, count: int) -> list[int]:
        """Returns the rows that score highest. Words that were said many times count once, as they were last said."""
        best: dict[str, int] = {}
        for row in takewhile(lambda _: len(best) < count, best_first(among, scores).tolist()):
            best.setdefault(self.text(row), row)
        return list(best.values())

    def telling(self, detail: str, among_newest: int | None = 1000) -> Iterator[int]:
        """Yields the rows in which the person tells a detail such as `home`, newest first."""
        newest = best_first(self.of_sort(*Sort), self.chunks["time"])[:among_newest].tolist()
        return (row for row in pausing(newest) if wording("details", detail, "told").search(self.text(row)))

    def later_than(self, row: int, near_news: float = NEAR_NEWS, count: int = 2) -> list[int]:
        """Returns the later statements that may end this one. That is a guess, so both are quoted."""
        times, after = self.chunks["time"], self.dialogue.messages - self.dialogue.messages[row]
        is_later = self.of_sort(*Sort) & ((times > times[row]) | ((times == times[row]) & (after > 0)))
        if not self.chunks["sort"][row] or not is_later.any():
            return []
        nearness = self.words.match(dict.fromkeys(topic_words(self.text(row))[:SUBJECT_WORDS], 1.0)).coverage
        nearness[is_later] += np.einsum("ij,j->i", self.vectors[is_later], self.vectors[row])
        # "Actually, make it 12" names no subject, and comes straight after what it corrects.
        for each in np.flatnonzero(is_later & (after > 0) & (after <= 2)).tolist():
            nearness[each] += has_cue(self.text(each), Cue.CHANGE)
        is_news = ~self.of_sort(Sort.PERSONAL, Sort.OTHER) & (self.dialogue.tokens <= NEWS_TOKENS)
        nearness -= np.where(is_news, near_news, NEAR_REMARK)
        for detail in details_in(self.text(row), "told") if self.chunks["personal"][row] else ():
            nearness[list(islice(self.telling(detail), 1))] += 2
        return self.best(is_later & (nearness >= 0), nearness, count)


def _rows(position: int, conversation: int, message: MemoryMessage) -> Iterator[tuple[object, ...]]:
    for start, stop, tokens, personal, sort in message.chunks:
        noted = (_SORTS[old[2]] for old in message.statements if start <= old[0] < stop)
        number = _SORTS[sort] or min(noted, default=0)
        yield position, start, stop, conversation, tokens, personal, number, message.time, message.role == "user"
