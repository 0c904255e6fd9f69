"""Makes a person's conversations ready to search. The same ones give the same index, however it was reached."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from operator import is_

import numpy as np
from numpy.typing import NDArray
from propcache.api import cached_property

from context_mode.memory.records import MemoryMessage, PastConversation, Sort, unpacked
from context_mode.memory.wordings import wording
from context_mode.text.pauses import pausing
from context_mode.text.search.dialogue import Dialogue
from context_mode.text.search.postings import WordIndex
from context_mode.text.search.vectors import Floats, Vectors

# Between the message numbers of two conversations, so that the end of one is no neighbour of the next.
APART = 10

_SORTS = {"": 0} | {str(sort): number for number, sort in enumerate(Sort, 1)}
_NUMBERS = [(name, np.intp) for name in ("conversation", "number", "part", "tokens", "personal")]
_ROW = np.dtype([*_NUMBERS, ("time", np.float64), ("by_user", np.bool_), ("sort", np.int8)])


@dataclass(frozen=True, eq=False)
class MemoryIndex:
    """It has a row for each chunk of the messages that are not hidden."""

    conversations: Sequence[PastConversation] = ()
    words: WordIndex = field(default_factory=WordIndex)
    chunks: NDArray[np.void] = field(default_factory=lambda: np.empty(0, _ROW))
    vectors: Floats = field(default_factory=lambda: unpacked(b"", 0))
    """Zero for a chunk that has none yet, which is then found by its words alone."""

    def revised(self, conversations: Sequence[PastConversation]) -> "MemoryIndex":
        """Returns the index of other conversations. Those that both lists open with are not read again."""
        same = sum(takewhile(bool, map(is_, self.conversations, conversations)))
        if same == len(self.conversations) == len(conversations):
            return self
        kept = self.chunks["conversation"] < same
        words = self.words if kept.all() else self.words.only(kept)
        added = [
            (conversation, number, message)
            for conversation in range(same, len(conversations))
            for number, message in enumerate(conversations[conversation].messages)
            if message.is_recalled
        ]
        rows = [row for each in pausing(added) for row in _rows(*each)]
        return MemoryIndex(
            conversations,
            words.extended([(message.postings, len(message.chunks)) for *_, message in added]),
            np.concatenate([self.chunks[: words.size], np.array(rows, _ROW)]),
            _stacked(self.vectors[: words.size], unpacked(_chunk_vectors([each[2] for each in added]), len(rows))),
        )

    @cached_property
    def dialogue(self) -> Dialogue:
        firsts = np.cumsum([0, *(len(conversation.messages) + APART for conversation in self.conversations)])
        messages = firsts[self.chunks["conversation"]] + self.chunks["number"]
        columns = (self.chunks[name].copy() for name in ("by_user", "tokens", "personal"))
        return Dialogue(self.words, Vectors.of(self.vectors), messages, *columns)

    def cosines(self, vector: Floats | None) -> Floats:
        """Returns each chunk's likeness to a vector of the policy's embedder, or zeros if that cannot be judged."""
        both = self.dialogue.vectors.cosines(vector) if self.dialogue.vectors else None
        return both[1] if both else np.zeros(len(self.chunks), np.float32)

    def message(self, row: int) -> MemoryMessage:
        return self.conversations[int(self.chunks["conversation"][row])].messages[int(self.chunks["number"][row])]

    def text(self, row: int) -> str:
        start, stop, *_ = self.message(row).chunks[int(self.chunks["part"][row])]
        return self.message(row).text[start:stop]

    def of_sort(self, *sorts: Sort) -> NDArray[np.bool_]:
        return np.take([sort in sorts for sort in _SORTS], self.chunks["sort"].astype(np.intp))

    def telling(self, detail: str, among_newest: int | None = None) -> Iterator[int]:
        """Yields the rows in which the person tells a detail such as `home`, newest first."""
        rows, told = np.flatnonzero(self.of_sort(*Sort)), wording("details", detail, "told")
        newest = rows[np.argsort(self.chunks["time"][rows], kind="stable")][::-1][:among_newest]
        return (row for row in pausing(newest.tolist()) if told.search(self.text(row)))


def _rows(conversation: int, number: int, message: MemoryMessage) -> Iterator[tuple[object, ...]]:
    for part, (start, stop, tokens, personal, sort) in enumerate(message.chunks):
        noted = (old[2] for old in message.statements if start <= old[0] < stop)
        sort = sort or min(noted, key=_SORTS.__getitem__, default="")
        yield conversation, number, part, tokens, personal, message.time, message.role == "user", _SORTS[sort]


def _chunk_vectors(messages: Sequence[MemoryMessage]) -> bytes:
    width = next((len(each.vectors) // len(each.chunks) for each in messages if each.vectors and each.chunks), 0)
    return b"".join([each.vectors.ljust(size, b"\0")[:size] for each in messages if (size := width * len(each.chunks))])


def _stacked(first: Floats, second: Floats) -> Floats:
    """Rows that have no width, for want of any vector among them, become zero."""
    width = max(first.shape[1], second.shape[1])
    parts = (rows if rows.shape[1] == width else np.zeros((len(rows), width), np.float32) for rows in (first, second))
    return np.concatenate(list(parts))
