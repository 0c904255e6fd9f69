"""Chunks and passages in Chroma: one collection for each embedder and purpose.

A session's time is kept in one lease, not on each chunk, so renewing a long conversation is one small write.
"""

import asyncio
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from hashlib import blake2b
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from context_mode.context.errors import StoreError
from context_mode.storage.breaker import Breaker, Patience
from context_mode.storage.chroma_client import ChromaClient, Verb
from context_mode.storage.chroma_process import ChromaProcess
from context_mode.storage.format import encode
from context_mode.storage.vectors import Edition, StoredChunk, StoredPassage, Vector, Vectors
from context_mode.storage.worker import Worker

Item = TypeVar("Item")

SERVER_PATIENCE = Patience(timeout=1.0)
EMBEDDED_PATIENCE = Patience(timeout=3.0)
EXTRA_SECONDS_TO_WRITE = 9.0
EXTRA_SECONDS_TO_LOAD = 30.0
CLOSE_SECONDS = 3.0
# Reads wait while Chroma writes, so writes are kept short.
WRITE_BATCH = 64
READ_BATCH = 500
OVERFETCH = 6
LEASES = "sessions"


def open_vectors(data_dir: Path, chroma_url: str | None) -> Vectors:
    if chroma_url:
        return ChromaVectors(ChromaClient.remote(chroma_url), SERVER_PATIENCE)
    return ChromaVectors(ChromaProcess(data_dir / "chroma"), EMBEDDED_PATIENCE)


class ChromaVectors:
    def __init__(self, client: ChromaClient | ChromaProcess, patience: Patience) -> None:
        self._client = client
        self._loaded = False
        self._readers = Worker(client.name, threads=4, backlog=256)
        self._writer = Worker(client.name, backlog=256)
        self._breaker = Breaker(client.name, patience, lambda: self._readers.run(lambda: client.perform("names")))

    async def load_chunks(self, embedder: str, ids: Sequence[str]) -> dict[str, Vector]:
        rows = await self._load(_name("chunks", embedder), ids, ["embeddings"])
        return {id: np.asarray(vector, np.float32) for id, vector in rows}

    async def save_chunks(self, embedder: str, chunks: Sequence[StoredChunk], ttl: float) -> None:
        # Leases first, so that no chunk is ever without one.
        for sessions in _batches(sorted({_valid(chunk.session) for chunk in chunks}), WRITE_BATCH):
            places = [_scatter(session) for session in sessions]
            leases = [{"expires": time.time() + ttl}] * len(sessions)
            await self._write("upsert", LEASES, ids=sessions, embeddings=places, metadatas=leases)
        for batch in _batches(list({chunk.id: chunk for chunk in chunks}.values()), WRITE_BATCH):
            owners = [{"tenant": _valid(chunk.tenant), "session": _valid(chunk.session)} for chunk in batch]
            await self._write("upsert", _name("chunks", embedder), **_columns(batch), metadatas=owners)

    async def touch_session(self, session: str, ttl: float) -> None:
        await self._write("update", LEASES, ids=[_valid(session)], metadatas=[{"expires": time.time() + ttl}])

    async def forget_session(self, session: str) -> None:
        if await self._forget([_valid(session)]):
            await self._writer.run(partial(self._client.perform, "wipe", newly_forgotten=True))

    async def expire(self) -> None:
        due = {"expires": {"$lte": time.time()}}
        while sessions := (await self._read("get", LEASES, where=due, limit=32, include=[]))["ids"]:
            await self._forget(sessions)
        await self._writer.run(partial(self._client.perform, "wipe", newly_forgotten=False))

    async def save_passages(self, embedder: str, edition: Edition, passages: Sequence[StoredPassage]) -> None:
        source = {"shelf": edition.shelf, "document": edition.document, "edition": edition.id, "saved": time.time()}
        for batch in _batches(passages, WRITE_BATCH):
            await self._write("upsert", _name("passages", embedder), **_columns(batch), metadatas=[source] * len(batch))

    async def load_passages(self, embedder: str, ids: Sequence[str]) -> list[StoredPassage]:
        rows = await self._load(_name("passages", embedder), ids, ["documents", "embeddings"])
        return [StoredPassage(id, text, np.asarray(vector, np.float32)) for id, text, vector in rows if text]

    async def nearest_passages(self, embedder: str, shelf: str, vector: Vector, limit: int) -> list[str]:
        query = partial(self._read, "query", _name("passages", embedder), query_embeddings=vector)
        # Chroma's filter takes time in line with what it matches, so a large shelf is quicker picked out by hand.
        found = await query(n_results=OVERFETCH * limit, include=["metadatas"])
        sources = dict(zip(found["ids"][0], found["metadatas"][0], strict=True))
        ids = [id for id, source in sources.items() if source and source["shelf"] == shelf]
        if len(ids) < limit:
            ids = (await query(n_results=limit, where={"shelf": shelf}, include=[]))["ids"][0]
        return ids[:limit]

    async def drop_edition(self, embedder: str, edition: str) -> None:
        await self._delete(_name("passages", embedder), {"edition": edition})

    async def drop_document(self, embedder: str, shelf: str, document: str, *, saved_before: float) -> None:
        conditions = [{"document": document}, {"shelf": shelf}, {"saved": {"$lt": saved_before}}]
        await self._delete(_name("passages", embedder), {"$and": conditions})

    async def ping(self) -> None:
        await self._read("names")

    async def aclose(self) -> None:
        self._breaker.close()
        self._readers.stop()
        with suppress(StoreError, TimeoutError):
            # After the last write, however long that takes: until then no other process may have the folder.
            await asyncio.wait_for(asyncio.shield(self._writer.run(self._client.close)), CLOSE_SECONDS)
        self._writer.stop()

    async def _forget(self, sessions: list[str]) -> int:
        names = [name for name in await self._read("names") if name.startswith("chunks-")]
        counts = [await self._delete(name, {"session": {"$in": sessions}}) for name in names]
        await self._write("delete", LEASES, ids=sessions)
        return sum(counts)

    async def _load(self, name: str, ids: Sequence[str], columns: list[str]) -> list[tuple[Any, ...]]:
        rows: list[tuple[Any, ...]] = []
        for batch in _batches(list(dict.fromkeys(ids)), READ_BATCH):
            found = await self._read("get", name, ids=batch, include=columns)
            rows += zip(found["ids"], *(found[column] for column in columns), strict=True)
        return rows

    async def _delete(self, name: str, where: dict[str, Any]) -> int:
        count = 0
        # The writer looks them up, so that it sees every save that was made before.
        while ids := (await self._write("get", name, where=where, limit=5000, include=[]))["ids"]:
            for batch in _batches(ids, WRITE_BATCH):
                await self._write("delete", name, ids=batch)
            count += len(ids)
        return count

    async def _read(self, verb: Verb, name: str = "", **arguments: Any) -> Any:
        return await self._call(self._readers, partial(self._client.perform, verb, name, **arguments), 0)

    async def _write(self, verb: Verb, name: str, **arguments: Any) -> Any:
        job = partial(self._client.perform, verb, name, **arguments)
        return await self._call(self._writer, job, EXTRA_SECONDS_TO_WRITE)

    async def _call(self, worker: Worker, job: partial[Any], extra_time: float) -> Any:
        if not self._loaded:
            # Importing chromadb is slow, and no sign of a hang.
            load = partial(self._client.perform, "load")
            await self._breaker.call(partial(worker.run, load), extra_time=EXTRA_SECONDS_TO_LOAD)
            self._loaded = True
        return await self._breaker.call(partial(worker.run, job), extra_time=extra_time)


def _name(purpose: str, embedder: str) -> str:
    """Readable, and distinct even for embedders whose names differ only in characters that Chroma refuses."""
    readable = re.sub(r"[^A-Za-z0-9]+", "-", embedder)[:60]
    return f"{purpose}-{readable}-{blake2b(encode(embedder), digest_size=6).hexdigest()}"


def _columns(records: Sequence[StoredChunk] | Sequence[StoredPassage]) -> dict[str, Any]:
    return {
        "ids": [record.id for record in records],
        "documents": [_valid(record.text).replace("\0", " ") for record in records],
        "embeddings": [record.vector for record in records],
    }


def _scatter(session: str) -> list[float]:
    """Every record needs a vector, and Chroma's index slows down when they are all the same."""
    return [byte / 255 for byte in blake2b(session.encode(), digest_size=4).digest()]


def _valid(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def _batches(items: Sequence[Item], size: int) -> Iterator[list[Item]]:
    return (list(items[at : at + size]) for at in range(0, len(items), size))
