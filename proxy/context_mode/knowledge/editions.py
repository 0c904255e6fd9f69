"""The passages of each upload, with their vectors, in Chroma."""

import logging
from collections.abc import Awaitable, Sequence
from pathlib import PurePosixPath

from context_mode.embeddings.embedders import Embedders
from context_mode.errors import StoreError
from context_mode.knowledge.catalogue import DocumentInfo
from context_mode.storage.vectors import Edition, StoredPassage, Vectors
from context_mode.text.search.postings import postings_of

BATCH = 256

log = logging.getLogger(__name__)


class DocumentsLostError(StoreError):
    code = "documents_lost"


class Editions:
    def __init__(self, vectors: Vectors, embedders: Embedders) -> None:
        self._vectors = vectors
        self._embedders = embedders

    async def save(self, embedder: str, edition: Edition, texts: Sequence[str]) -> None:
        for start in range(0, len(texts), BATCH):
            vectors = await self._embedders.named(embedder).embed(texts[start : start + BATCH])
            passages = [
                StoredPassage(passage_id(edition.id, at), texts[at], vector) for at, vector in enumerate(vectors, start)
            ]
            await self._vectors.save_passages(embedder, edition, passages)

    async def load(self, embedder: str, ids: Sequence[str]) -> dict[str, StoredPassage]:
        """Those that exist."""
        found: list[StoredPassage] = []
        for start in range(0, len(ids), BATCH):
            found += await self._vectors.load_passages(embedder, ids[start : start + BATCH])
        return {passage.id: passage for passage in found}

    async def texts(self, document: DocumentInfo) -> list[str]:
        ids = [passage_id(document.edition, at) for at in range(document.passages)]
        stored = await self.load(document.embedder, ids)
        if len(stored) < len(ids):
            raise DocumentsLostError(f"Chroma has lost passages of {document.name!r}. Add it again.")
        return [stored[id].text for id in ids]


def passage_id(edition: str, position: int) -> str:
    return f"{edition}:{position}"


def postings_for(name: str, passages: Sequence[str]) -> bytes:
    """A file's name often says what its passages take for granted."""
    title = PurePosixPath(name).stem
    return postings_of(f"{title}\n{passage}" for passage in passages)


async def tidy(dropping: Awaitable[None]) -> None:
    """Passages that are not listed are never returned, so a failure here costs only space."""
    try:
        await dropping
    except StoreError as error:
        log.warning("Unused passages stay in Chroma until their document is removed: %s", error)
