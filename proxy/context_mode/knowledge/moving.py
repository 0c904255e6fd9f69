"""Moves a collection to another embedder, a step at a time.

The old vectors answer until every document has new ones, and then one change to the catalogue switches over. A move
that is cut short goes on from where it stopped.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from context_mode.jobs.computing import compute
from context_mode.knowledge.catalogue import Catalogue, DocumentInfo, Shelf
from context_mode.knowledge.editions import Editions, passage_id, postings_for, tidy
from context_mode.storage.vectors import Edition, Vectors

# A step takes whole documents until it has this many passages.
STEP = 500


@dataclass(frozen=True, slots=True)
class Move:
    """It is finished when `done` equals `passages`."""

    collection: str
    embedder: str
    done: int
    passages: int


class Mover:
    def __init__(self, catalogue: Catalogue, vectors: Vectors, editions: Editions) -> None:
        self._catalogue = catalogue
        self._vectors = vectors
        self._editions = editions

    async def step(self, shelf: Shelf, embedder: str) -> Move:
        documents = await self._catalogue.documents(shelf)
        total = sum(document.passages for document in documents)
        await self._aim(shelf, documents, embedder)
        waiting = await self._waiting(documents, embedder)
        done = total - sum(document.passages for document in waiting)
        goal = done + STEP
        for document in waiting:
            if done >= goal:
                return Move(shelf.collection, embedder, done, total)
            await self._copy(shelf, document, embedder)
            done += document.passages
        if await self._catalogue.shelves(shelf.tenant, [shelf.collection]) != [shelf]:
            # A document came or went meanwhile, so there is another step to take.
            return Move(shelf.collection, embedder, total - 1, total)
        moved = [replace(document, embedder=embedder) for document in documents]
        await self._catalogue.switch(replace(shelf, embedder=embedder), moved)
        for document in documents:
            if document.embedder != embedder:
                await tidy(self._vectors.drop_edition(document.embedder, document.edition))
        return Move(shelf.collection, embedder, total, total)

    async def _aim(self, shelf: Shelf, documents: Sequence[DocumentInfo], embedder: str) -> None:
        """Drops what an unfinished move to some other embedder left."""
        abandoned = await self._catalogue.destination(shelf)
        for document in documents:
            if abandoned and abandoned not in (embedder, document.embedder):
                await self._vectors.drop_edition(abandoned, document.edition)
        await self._catalogue.aim(shelf, embedder)

    async def _waiting(self, documents: Sequence[DocumentInfo], embedder: str) -> list[DocumentInfo]:
        """Passages are saved in order, so a document is there if its last one is."""
        lasts = [passage_id(document.edition, document.passages - 1) for document in documents]
        there = await self._editions.load(embedder, lasts)
        return [document for document, last in zip(documents, lasts, strict=True) if last not in there]

    async def _copy(self, shelf: Shelf, document: DocumentInfo, embedder: str) -> None:
        texts = await self._editions.texts(document)
        # An older release may have filed it under fewer keys.
        await self._catalogue.refile(shelf, document, await compute(postings_for, document.name, texts))
        await self._editions.save(embedder, Edition(shelf.id, document.name, document.edition), texts)
