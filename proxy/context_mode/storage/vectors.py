"""Keeps vectors in Chroma, in one collection for each embedder and purpose. They come back bit for bit.

Chroma leaves what was deleted in its files, so it is given no text and no names: only vectors, under digests.
"""

import re
import time
from base64 import b64encode
from collections.abc import Mapping, Sequence
from hashlib import blake2b
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from context_mode.storage.chroma import Chroma
from context_mode.storage.store import to_bytes

Vector = NDArray[np.float32]

CHUNKS, PASSAGES = "context-mode-v2-chunks-", "context-mode-v2-passages-"
# Reads wait while Chroma writes, and the event loop while a reply is parsed, so both are kept short.
BATCH = 64
OVERFETCH = 6
SHORTEST_CACHE_SECONDS = 3600


class ChunkVectors:
    """Caches the vectors of conversations' chunks, so that another process need not embed them again."""

    def __init__(self, chroma: Chroma, *, enabled: bool) -> None:
        self.chroma = chroma
        self._enabled = enabled

    async def load(self, embedder: str, ids: Sequence[str]) -> dict[str, Vector]:
        """Returns those that exist."""
        named = {digest(id): id for id in ids if self._enabled}
        found = await _load(self.chroma, collection_name(CHUNKS, embedder), list(named))
        return {named[id]: vector for id, vector in found.items()}

    async def save(self, embedder: str, session: str, vectors: Mapping[str, Vector], ttl: float) -> None:
        metadata = {"session": digest(session), "expires": time.time() + ttl}
        by_digest = {digest(id): vector for id, vector in vectors.items() if self._enabled and ttl > 0}
        await _save(self.chroma, collection_name(CHUNKS, embedder), by_digest, metadata)

    async def forget(self, session: str) -> None:
        """Deletes a session's vectors. To take them off the disk too, an embedded Chroma is emptied."""
        if await _delete(self.chroma, CHUNKS, {"session": digest(session)}):
            await self.chroma.erase()

    async def expire(self, longest_ttl: float) -> None:
        """Deletes the vectors that are past their time. To bound its size, an embedded Chroma is emptied as often."""
        if self.chroma.folder and self.chroma.folder.age > max(longest_ttl, SHORTEST_CACHE_SECONDS):
            await self.chroma.erase()
        if self._enabled:
            await _delete(self.chroma, CHUNKS, {"expires": {"$lte": time.time()}})


class PassageVectors:
    """Keeps the vectors of documents' passages. An `owner` stands for one tenant's collection of documents."""

    def __init__(self, chroma: Chroma) -> None:
        self.chroma = chroma

    async def load(self, embedder: str, ids: Sequence[str]) -> dict[str, Vector]:
        """Returns those that exist."""
        return await _load(self.chroma, collection_name(PASSAGES, embedder), ids)

    async def save(self, embedder: str, owner: str, edition: str, vectors: Mapping[str, Vector]) -> None:
        metadata = {"owner": owner, "edition": edition, "embedder": digest(embedder)}
        await _save(self.chroma, collection_name(PASSAGES, embedder), vectors, metadata)

    async def nearest(self, embedder: str, owner: str, vector: Vector, limit: int) -> list[str]:
        """Returns the ids of the owner's passages that are nearest to `vector`."""
        name, query = collection_name(PASSAGES, embedder), [vector.tolist()]
        # Chroma's filter takes time in line with what it matches, so a large owner is quicker picked out by hand.
        found = await self.chroma.call(
            name, "query", query_embeddings=query, n_results=OVERFETCH * limit, include=["metadatas"]
        )
        pairs = zip(found["ids"][0], found["metadatas"][0], strict=True)
        ids = [id for id, metadata in pairs if metadata and metadata["owner"] == owner]
        if len(ids) < limit:
            where = {"owner": owner}
            found = await self.chroma.call(
                name, "query", query_embeddings=query, n_results=limit, where=where, include=[]
            )
            ids = found["ids"][0]
        return ids[:limit]

    async def drop_edition(self, edition: str) -> None:
        await _delete(self.chroma, PASSAGES, {"edition": edition})

    async def drop_other_embedders(self, owner: str, embedder: str) -> None:
        await _delete(self.chroma, PASSAGES, {"$and": [{"owner": owner}, {"embedder": {"$ne": digest(embedder)}}]})


class VectorStore:
    """Opens both kinds. An embedded Chroma starts only when it is first needed."""

    def __init__(self, data_dir: Path, chroma_url: str | None, *, caches_chunks: bool = True) -> None:
        server = Chroma(chroma_url) if chroma_url else None
        self.chunks = ChunkVectors(server or Chroma(data_dir / "chunk-vectors"), enabled=caches_chunks or bool(server))
        self.passages = PassageVectors(server or Chroma(data_dir / "passage-vectors"))

    async def ping(self) -> None:
        for chroma in {self.chunks.chroma, self.passages.chroma}:
            await chroma.collections("")

    async def aclose(self) -> None:
        for chroma in {self.chunks.chroma, self.passages.chroma}:
            await chroma.aclose()


def collection_name(prefix: str, embedder: str) -> str:
    """Makes a name that is readable, and distinct even for embedders that differ in characters that Chroma refuses."""
    readable = re.sub(r"[^A-Za-z0-9]+", "-", embedder)[:60]
    return f"{prefix}{readable}-{blake2b(to_bytes(embedder), digest_size=6).hexdigest()}"


def digest(name: str) -> str:
    return blake2b(to_bytes(name), digest_size=16).hexdigest()


async def _load(chroma: Chroma, collection: str, ids: Sequence[str]) -> dict[str, Vector]:
    vectors: dict[str, Vector] = {}
    for at in range(0, 0 if chroma.is_unused else len(ids), BATCH):
        found = await chroma.call(collection, "get", ids=ids[at : at + BATCH], include=["embeddings"])
        vectors.update(zip(found["ids"], np.array(found["embeddings"], np.float32), strict=True))
    return vectors


async def _save(chroma: Chroma, collection: str, vectors: Mapping[str, Vector], metadata: Mapping[str, Any]) -> None:
    ids = list(vectors)
    for batch in (ids[at : at + BATCH] for at in range(0, len(ids), BATCH)):
        packed = [b64encode(vectors[id].astype("<f4").tobytes()).decode() for id in batch]
        await chroma.call(collection, "upsert", ids=batch, embeddings=packed, metadatas=[metadata] * len(batch))


async def _delete(chroma: Chroma, prefix: str, where: Mapping[str, Any]) -> bool:
    """Deletes from the collections of every embedder, and says whether anything matched."""
    matched = False
    for collection in await chroma.collections(prefix):
        while ids := (await chroma.call(collection, "get", where=where, limit=8 * BATCH, include=[]))["ids"]:
            await chroma.call(collection, "delete", ids=ids)
            matched = True
    return matched
