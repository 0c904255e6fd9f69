"""Recall indexes, and the vectors under them. An index is built once for a cut, and a chunk is embedded once."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from cachetools import LRUCache, TTLCache

from context_mode.context.recall.index import RecallIndex, embedded_texts
from context_mode.context.transcript import Transcript
from context_mode.embeddings import Embedder, Matrix
from context_mode.engine.turn import Turn
from context_mode.errors import StoreError
from context_mode.fallbacks import Fallback
from context_mode.formats.message import digest_of
from context_mode.jobs.background import Background
from context_mode.jobs.computing import compute
from context_mode.storage.vectors import ChunkVectors

INDEX_BYTES = 160_000_000
# About 24,000 chunks. The rest are read back from Chroma.
REMEMBERED_VECTOR_BYTES = 32_000_000
# After an embedder fails, a history goes without vectors for this long before it is tried again.
RETRY_SECONDS = 5


class Indexes:
    def __init__(self, vectors: ChunkVectors, saving: Background) -> None:
        self._vectors = vectors
        self._saving = saving
        self._save_failed = False
        self._indexes: LRUCache[object, RecallIndex] = LRUCache(INDEX_BYTES, lambda index: index.nbytes + 1000)
        self._without_vectors: TTLCache[object, RecallIndex] = TTLCache(16, RETRY_SECONDS)
        self._remembered: LRUCache[str, Matrix] = LRUCache(REMEMBERED_VECTOR_BYTES, lambda row: row.nbytes + 300)

    async def of(self, turn: Turn, stop: int, embedder: Embedder) -> RecallIndex:
        """The index of the messages before `stop`."""
        transcript = turn.transcript
        key = (transcript.prefixes[stop], transcript.tokenizer, embedder.name)
        if index := self._indexes.get(key):
            return index
        if index := self._without_vectors.get(key):
            turn.fallbacks.add(Fallback.EMBEDDER_FAILED)
            return index
        matrix = None
        with turn.fallbacks.on_failure():
            matrix = await self._matrix(turn, await compute(_texts, transcript, stop), embedder)
        index = await compute(RecallIndex.build, transcript, stop, matrix)
        if matrix is None:
            self._without_vectors[key] = index
        elif index.nbytes + 1000 < INDEX_BYTES:
            self._indexes[key] = index
        return index

    async def _matrix(self, turn: Turn, chunks: Sequence[tuple[str, str]], embedder: Embedder) -> Matrix:
        """From memory, else from Chroma, else from the embedder."""
        session = turn.session.id
        texts = {f"{embedder.name}:{session}:{digest}": text for digest, text in chunks}
        rows = {name: self._remembered[name] for name in texts if name in self._remembered}
        # A new session has nothing in Chroma. After a failed save it is asked all the same, so that the header tells.
        if (turn.session.latest or self._save_failed) and (missing := [name for name in texts if name not in rows]):
            with turn.fallbacks.on_failure(Fallback.VECTORS_UNAVAILABLE):
                rows |= await self._vectors.load(embedder.name, missing)
        if missing := [name for name in texts if name not in rows]:
            rows |= zip(missing, await embedder.embed([texts[name] for name in missing]), strict=True)
            if not turn.dry and turn.policy.retention:
                new = {name: rows[name] for name in missing if texts[name]}
                self._saving.start(self._save(turn, embedder.name, new))
        self._remembered.update({name: row.copy() for name, row in rows.items() if name not in self._remembered})
        if not chunks:
            return (await embedder.embed([""]))[:0]
        return np.stack([rows[f"{embedder.name}:{session}:{digest}"] for digest, _ in chunks])

    async def _save(self, turn: Turn, embedder: str, chunks: Mapping[str, Matrix]) -> None:
        save = partial(self._vectors.save, embedder, turn.session.id, chunks, turn.policy.retention)
        try:
            await save()
            # Chroma cannot check a tombstone with its write.
            if await turn.store.is_deleted():
                await self.forget(turn.session.id)
        except StoreError:
            self._save_failed = True
            raise
        self._save_failed = False

    async def forget(self, session: str) -> None:
        await self._vectors.forget(session)

    def clear(self) -> None:
        for cache in (self._indexes, self._without_vectors, self._remembered):
            cache.clear()


def _texts(transcript: Transcript, stop: int) -> list[tuple[str, str]]:
    return [(digest_of(text), text) for text in embedded_texts(transcript, stop)]
