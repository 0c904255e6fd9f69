"""Searches one collection. Words and vectors name candidates, and `relevance` keeps those that bear on the query."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby

import numpy as np
from cachetools import LRUCache

from context_mode.context.passages import Passage
from context_mode.embeddings.embedders import Embedder, Matrix
from context_mode.errors import StoreError
from context_mode.fallbacks import Fallback, Fallbacks
from context_mode.jobs.computing import compute
from context_mode.knowledge.catalogue import Catalogue, Collection, DocumentsLostError
from context_mode.knowledge.index import INDEX_BYTES, CollectionIndex
from context_mode.storage.vectors import PassageVectors
from context_mode.text.search.matching import Scores, match
from context_mode.text.search.query import Query
from context_mode.text.search.relevance import SHARE_OF_BEST, UNRELATED, by_meaning, by_words, relevance
from context_mode.text.search.tables import passages_named

CANDIDATES = 24
FEW_ENOUGH_TO_READ = 100


class DocumentSearch:
    def __init__(self, catalogue: Catalogue, vectors: PassageVectors) -> None:
        self._catalogue = catalogue
        self._vectors = vectors
        self._indexes: LRUCache[str, CollectionIndex] = LRUCache(INDEX_BYTES, CollectionIndex.weight)
        self._reading: dict[Collection, asyncio.Task[CollectionIndex]] = {}
        self._unrelated: LRUCache[str, Matrix] = LRUCache(32)
        # A tool loop asks the same question on every round.
        self._answers: LRUCache[tuple[object, ...], list[Passage]] = LRUCache(512)

    async def find(
        self, collection: Collection, query: Query, limit: int, embedder: Embedder | None, fallbacks: Fallbacks
    ) -> list[Passage]:
        """Returns the best passages. If there is no embedder, or it or Chroma fails, words alone decide."""
        key = (collection, query.text, *query.words.items(), limit, embedder is None)
        if key in self._answers:
            return self._answers[key]
        taken = Fallbacks()
        with suppress(DocumentsLostError):
            found = await self._find(collection, query, limit, embedder, taken)
            if not taken:
                self._answers[key] = found
            fallbacks |= taken
            return found
        # A document may have been replaced or removed since the catalogue was read.
        revised = await self._catalogue.collections(collection.tenant, [collection.name])
        return await self._find(revised[0], query, limit, embedder, fallbacks) if revised else []

    async def _find(
        self, collection: Collection, query: Query, limit: int, embedder: Embedder | None, fallbacks: Fallbacks
    ) -> list[Passage]:
        index = await self._current(collection)
        words, named = await compute(lambda: (by_words(match(query, index.words)), passages_named(query, index.words)))
        numbers, meaning = sorted({*index.best(words, max(CANDIDATES, limit)), *named}), None
        if embedder and embedder.reads(query.text):
            with fallbacks.on_failure(Fallback.VECTORS_UNAVAILABLE):
                numbers, meaning = await self._by_meaning(collection, index, query, embedder, numbers)
        scores = relevance(query, words[numbers], meaning, embedder.trust if embedder else 0, np.isin(numbers, named))
        least = SHARE_OF_BEST * scores.max(initial=0)
        kept = [
            (*index.place(n), score) for n, score in zip(numbers, scores.tolist(), strict=True) if score >= least > 0
        ]
        found: list[Passage] = []
        for document, group in groupby(sorted(kept, key=lambda row: (row[0].name, row[1])), lambda row: row[0]):
            scored = {position: score for _, position, score in group}
            texts = await self._catalogue.texts(collection.id, document, list(scored))
            found += [
                Passage(collection.name, document.name, *pair) for pair in zip(texts, scored.values(), strict=True)
            ]
        return best_passages(found, limit)

    async def _by_meaning(
        self,
        collection: Collection,
        index: CollectionIndex,
        query: Query,
        embedder: Embedder,
        numbers: list[int],
    ) -> tuple[list[int], Scores | None]:
        """Adds the nearest passages to the candidates, and scores them all by meaning."""
        vector = (await embedder.embed([query.text]))[0]
        if index.words.size <= FEW_ENOUGH_TO_READ:
            numbers = list(range(index.words.size))
        else:
            nearest = await self._vectors.nearest(embedder.name, collection.id, vector, max(CANDIDATES, len(numbers)))
            numbers = sorted({*numbers, *index.numbers(nearest)})
        ids = [id for document, at in map(index.place, numbers) for id in document.passage_ids([at])]
        stored = await self._vectors.load(embedder.name, ids)
        if len(stored) < len(ids):
            raise StoreError(f"Chroma lacks vectors of {collection.name!r}.")
        if (unrelated := self._unrelated.get(embedder.name)) is None:
            unrelated = self._unrelated[embedder.name] = await embedder.embed(UNRELATED)
        return numbers, by_meaning(vector, np.stack([stored[id] for id in ids]), unrelated) if ids else None

    async def _current(self, collection: Collection) -> CollectionIndex:
        known = self._indexes.get(collection.id) or CollectionIndex()
        if known.revision == collection.revision:
            return known
        if collection not in self._reading:
            self._reading[collection] = asyncio.create_task(self._read(collection, known))
            self._reading[collection].add_done_callback(lambda _: self._reading.pop(collection))
        # Requests share the work, and one that gives up does not waste it.
        return await asyncio.shield(self._reading[collection])

    async def _read(self, collection: Collection, known: CollectionIndex) -> CollectionIndex:
        documents = await self._catalogue.documents(collection.id)
        new = [document.edition for document in documents if document.edition not in known.starts]
        postings = await self._catalogue.postings(collection.id, new)
        index = self._indexes[collection.id] = await compute(known.revised, collection.revision, documents, postings)
        return index


def best_passages(passages: Sequence[Passage], limit: int) -> list[Passage]:
    """Ranks passages, and keeps each text once. Those far weaker than the best are left out."""
    distinct: dict[str, Passage] = {}
    for passage in sorted(passages, key=lambda passage: -passage.score):
        distinct.setdefault(passage.text, passage)
    best = list(distinct.values())[:limit]
    return [passage for passage in best if passage.score >= SHARE_OF_BEST * best[0].score]
