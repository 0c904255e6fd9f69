"""All of a person's conversations, ready to search. The same ones give the same index, however it was reached."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from operator import is_
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from propcache.api import cached_property

from context_mode.context.memory.conversations import Conversation
from context_mode.context.memory.items import Chunk, Item, Sort, Statement, unpacked
from context_mode.context.memory.quoting import Quote
from context_mode.context.past import Remembered
from context_mode.text.pauses import pausing
from context_mode.text.search.dialogue import Dialogue
from context_mode.text.search.postings import Numbers, WordIndex
from context_mode.text.search.vectors import Floats, Vectors

# Between the message numbers of two conversations, so that the end of one is no neighbour of the next.
APART = 10

_PLACE = [("conversation", np.int32), ("number", np.int32), ("part", np.int32)]
_CHUNK = np.dtype([*_PLACE, ("tokens", np.int32), ("by_user", np.bool_), ("personal", np.int8)])
_STATEMENT = np.dtype([*_PLACE, ("chunk", np.int32), ("time", np.float64), ("sort", np.int8), ("is_news", np.bool_)])
_SORTS = {sort: number for number, sort in enumerate(Sort)}


class Stated(NamedTuple):
    item: Item
    statement: Statement

    @property
    def text(self) -> str:
        return self.item.text[self.statement.start : self.statement.stop]


@dataclass(frozen=True, eq=False)
class Index:
    conversations: Sequence[Conversation] = ()
    """The one that was added to last comes last."""
    words: WordIndex = field(default_factory=WordIndex)
    chunks: NDArray[np.void] = field(default_factory=lambda: np.empty(0, _CHUNK))
    statements: NDArray[np.void] = field(default_factory=lambda: np.empty(0, _STATEMENT))
    """In the order of their chunks, as are the next two."""
    stated: Sequence[Stated] = ()
    statement_vectors: Floats = field(default_factory=lambda: unpacked(b"", 0))
    chunk_vectors: Floats = field(default_factory=lambda: unpacked(b"", 0))
    """Zero for a chunk that has none yet, which is then found by its words alone."""

    def revised(self, conversations: Sequence[Conversation]) -> "Index":
        """The index of other conversations. Those that both lists open with are not read again."""
        same = sum(takewhile(bool, map(is_, self.conversations, conversations)))
        if same == len(self.conversations) == len(conversations):
            return self
        kept = self.chunks["conversation"] < same
        words = self.words if kept.all() else self.words.only(kept)
        kept_statements = int((self.statements["conversation"] < same).sum())
        added = [
            (conversation, number, item)
            for conversation in range(same, len(conversations))
            for number, item in enumerate(conversations[conversation].items)
        ]
        chunks = [
            (conversation, number, part, chunk.tokens, item.role == "user", chunk.personal)
            for conversation, number, item in pausing(added)
            for part, chunk in enumerate(item.chunks)
        ]
        statements = np.array(list(_statement_rows(added, words.size)), _STATEMENT)
        stated = [Stated(item, statement) for _, _, item in added for statement in item.statements]
        statement_vectors = unpacked(b"".join([item.statement_vectors for _, _, item in added]), len(stated))
        return Index(
            conversations,
            words.extended([(item.postings, len(item.chunks)) for _, _, item in added]),
            np.concatenate([self.chunks[: words.size], np.array(chunks, _CHUNK)]),
            np.concatenate([self.statements[:kept_statements], statements]),
            [*self.stated[:kept_statements], *stated],
            _stacked(self.statement_vectors[:kept_statements], statement_vectors),
            _stacked(self.chunk_vectors[: words.size], unpacked(_packed(conversations[same:]), len(chunks))),
        )

    @cached_property
    def dialogue(self) -> Dialogue:
        firsts = np.cumsum([0, *(len(conversation.items) + APART for conversation in self.conversations)])
        messages = firsts[self.chunks["conversation"]] + self.chunks["number"]
        by_user, tokens = self.chunks["by_user"].copy(), self.chunks["tokens"].astype(np.intp)
        personal = self.chunks["personal"].astype(np.intp)
        return Dialogue(self.words, Vectors.of(self.chunk_vectors), messages, by_user, tokens, personal)

    def of_sort(self, *sorts: Sort) -> NDArray[np.bool_]:
        return np.isin(self.statements["sort"], [_SORTS[sort] for sort in sorts])

    def statements_of(self, chunk: int) -> range:
        return range(*self._statement_chunks.searchsorted((chunk, chunk + 1)).tolist())

    def statements_after(self, row: int) -> range:
        """Those of the person's next message in the same conversation."""
        messages = self._statement_messages
        return range(*messages.searchsorted((messages[row] + 1, messages[row] + 3)).tolist())

    def quote_chunk(self, row: int, score: float, signal: str) -> tuple[Quote, int]:
        """With its size."""
        conversation, number, part, *_ = self.chunks[row].item()
        chunk = self.conversations[conversation].items[number].chunks[part]
        return self._quote(conversation, number, chunk, score, signal)

    def quote_statement(self, row: int, score: float, signal: str) -> tuple[Quote, int]:
        conversation, number, *_ = self.statements[row].item()
        return self._quote(conversation, number, self.stated[row].statement.quoted, score, signal)

    def _quote(self, conversation: int, number: int, part: Chunk, score: float, signal: str) -> tuple[Quote, int]:
        held = self.conversations[conversation]
        item = held.items[number]
        source = Remembered(held.handle, number, item.digest, part.start, part.stop, round(score, 3), signal)
        return Quote(source, item), part.tokens

    @cached_property
    def _statement_chunks(self) -> Numbers:
        return self.statements["chunk"].astype(np.intp)

    @cached_property
    def _statement_messages(self) -> Numbers:
        return self.dialogue.messages[self._statement_chunks]


def _packed(conversations: Sequence[Conversation]) -> bytes:
    pairs = [pair for held in conversations for pair in zip(held.items, held.vectors, strict=True)]
    width = next((len(vectors) // len(item.chunks) for item, vectors in pairs if vectors and item.chunks), 0)
    return b"".join(
        [vectors.ljust(size, b"\0")[:size] for item, vectors in pairs if (size := width * len(item.chunks))]
    )


def _stacked(first: Floats, second: Floats) -> Floats:
    """Rows that have no width, for want of any vector among them, become zero."""
    width = max(first.shape[1], second.shape[1])
    parts = (rows if rows.shape[1] == width else np.zeros((len(rows), width), np.float32) for rows in (first, second))
    return np.concatenate(list(parts))


def _statement_rows(added: Sequence[tuple[int, int, Item]], first_chunk: int) -> Iterator[tuple[float, ...]]:
    for conversation, number, item in pausing(added):
        for part, statement in enumerate(item.statements):
            chunk = sum(chunk.start <= statement.start for chunk in item.chunks[1:])
            yield conversation, number, part, first_chunk + chunk, item.time, _SORTS[statement.sort], statement.is_news
        first_chunk += len(item.chunks)
