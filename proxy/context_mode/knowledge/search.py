"""Searches one collection. Words and vectors each name candidates; only those of listed editions can be returned."""

import asyncio
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np
from cachetools import LRUCache
from propcache.api import cached_property

from context_mode.context.passages import Passage
from context_mode.embeddings.embedders import Embedder, Matrix
from context_mode.jobs.computing import compute
from context_mode.knowledge.catalogue import Catalogue, DocumentInfo, Shelf
from context_mode.knowledge.editions import DocumentsLostError, Editions, passage_id
from context_mode.storage.vectors import Vectors
from context_mode.text.search.matching import Scores, match
from context_mode.text.search.postings import WordIndex
from context_mode.text.search.query import Query
from context_mode.text.search.relevance import UNRELATED, by_meaning, by_words, relevance

CANDIDATES = 24
FEW_ENOUGH_TO_READ = 100
INDEX_BYTES = 256 << 20
DOCUMENT_BYTES = 600


@dataclass(frozen=True, eq=False)
class Contents:
    """A collection at one revision. Passages are numbered through its documents, in the order that they were read."""

    revision: str | None = None
    documents: Sequence[DocumentInfo] = ()
    index: WordIndex = field(default_factory=WordIndex)

    @cached_property
    def starts(self) -> Mapping[str, int]:
        """The number of each edition's first passage."""
        firsts = accumulate((document.passages for document in self.documents), initial=0)
        return dict(zip((document.edition for document in self.documents), firsts, strict=False))

    def place(self, number: int) -> tuple[DocumentInfo, int]:
        """A passage's document, and its position there."""
        document = self.documents[bisect_right(self.documents, number, key=lambda each: self.starts[each.edition]) - 1]
        return document, number - self.starts[document.edition]

    def numbers(self, ids: Sequence[str]) -> list[int]:
        parts = (id.partition(":") for id in ids)
        return [self.starts[edition] + int(at) for edition, _, at in parts if edition in self.starts]

    def best(self, scores: Scores, limit: int) -> list[int]:
        """Ties go by the document's name, so that replicas agree whatever order they read the documents in."""
        ranks = np.argsort(np.argsort([document.name for document in self.documents]))
        found = np.flatnonzero(scores)
        by_name = np.repeat(ranks, [document.passages for document in self.documents])[found]
        numbers: list[int] = found[np.lexsort((by_name, -scores[found]))[:limit]].tolist()
        return numbers

    def revised(self, revision: str, documents: Sequence[DocumentInfo], postings: Mapping[str, bytes]) -> "Contents":
        """`postings` are those of the editions that are new."""
        editions = {document.edition for document in documents}
        stays = [document.edition in editions for document in self.documents]
        index = self.index
        if not all(stays):
            index = index.only(np.repeat(stays, [document.passages for document in self.documents]))
        new = [document for document in documents if document.edition not in self.starts]
        index = index.extended([(postings.get(document.edition, b""), document.passages) for document in new])
        return Contents(revision, [*(each for each in self.documents if each.edition in editions), *new], index)

    def weight(self) -> int:
        # Capped, so that a collection larger than the cache has it to itself and is not read again for each request.
        return min(self.index.postings.nbytes + DOCUMENT_BYTES * (len(self.documents) + 1), INDEX_BYTES)


class Search:
    def __init__(self, catalogue: Catalogue, vectors: Vectors, editions: Editions) -> None:
        self._catalogue = catalogue
        self._vectors = vectors
        self._editions = editions
        self._contents: LRUCache[tuple[str, str], Contents] = LRUCache(INDEX_BYTES, Contents.weight)
        self._reading: dict[Shelf, asyncio.Task[Contents]] = {}
        self._unrelated: LRUCache[str, Matrix] = LRUCache(32)

    async def find(self, shelf: Shelf, query: Query, limit: int, embedder: Embedder | None) -> list[Passage]:
        """The relevant passages, in the order of their documents. With no embedder, words alone decide."""
        contents = await self._current(shelf)
        words = await compute(lambda: by_words(match(query, contents.index)))
        wanted = max(CANDIDATES, limit)
        numbers = set(contents.best(words, wanted))
        vector = None
        if embedder and embedder.reads(query.text):
            vector = (await embedder.embed([query.text]))[0]
            numbers.update(await self._nearest(shelf, contents, vector, wanted))
        places = sorted(((*contents.place(n), n) for n in numbers), key=lambda place: (place[0].name, place[1]))
        ids = [passage_id(document.edition, at) for document, at, _ in places]
        stored = await self._editions.load(shelf.embedder, ids)
        if ids and not stored:
            raise DocumentsLostError(f"Chroma has lost the documents of {shelf.collection!r}. Add them again.")
        found = [(place[0], place[2], stored[id]) for place, id in zip(places, ids, strict=True) if id in stored]
        meaning = None
        if embedder and vector is not None and found:
            rows = np.stack([passage.vector for _, _, passage in found])
            meaning = by_meaning(vector, rows, await self._unrelated_to(embedder))
        scores = relevance(query, words[[number for _, number, _ in found]], meaning, embedder.trust if embedder else 0)
        return [
            Passage(shelf.collection, document.name, passage.text, score)
            for (document, _, passage), score in zip(found, scores.round(4).tolist(), strict=True)
            if score
        ]

    async def _nearest(self, shelf: Shelf, contents: Contents, vector: Matrix, limit: int) -> Sequence[int]:
        if contents.index.size <= FEW_ENOUGH_TO_READ:
            return range(contents.index.size)
        return contents.numbers(await self._vectors.nearest_passages(shelf.embedder, shelf.id, vector, limit))

    async def _unrelated_to(self, embedder: Embedder) -> Matrix:
        if (rows := self._unrelated.get(embedder.name)) is None:
            rows = self._unrelated[embedder.name] = await embedder.embed(UNRELATED)
        return rows

    async def _current(self, shelf: Shelf) -> Contents:
        known = self._contents.get((shelf.id, shelf.embedder)) or Contents()
        if known.revision == shelf.revision:
            return known
        if shelf not in self._reading:
            self._reading[shelf] = asyncio.create_task(self._read(shelf, known))
            self._reading[shelf].add_done_callback(lambda _: self._reading.pop(shelf))
        # Requests share the work, and one that gives up does not waste it.
        return await asyncio.shield(self._reading[shelf])

    async def _read(self, shelf: Shelf, known: Contents) -> Contents:
        documents = await self._catalogue.documents(shelf)
        new = [document.edition for document in documents if document.edition not in known.starts]
        postings = await self._catalogue.postings(shelf, new)
        contents = await compute(known.revised, shelf.revision, documents, postings)
        self._contents[shelf.id, shelf.embedder] = contents
        return contents
