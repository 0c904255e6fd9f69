"""Chunks and passages in Chroma: one collection for each embedder and purpose.

Chroma keeps what was deleted in its files, so of a conversation it is given only vectors, under digests.
A session's time is kept in one lease, not on each chunk, so renewing a long conversation is one small write.
"""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from hashlib import blake2b
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from context_mode.errors import StoreError
from context_mode.storage.breaker import Breaker, Patience
from context_mode.storage.chroma_client import PASSAGES, ChromaClient, Verb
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
PAUSE_SECONDS = 0.01
CHUNKS, LEASES = "vectors", "leases"
NAMED_CHUNKS, NAMED_LEASES = "chunks", "sessions"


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
        named = {_digest(id): id for id in ids}
        rows = await self._load(_name(CHUNKS, embedder), list(named), ["embeddings"])
        return {named[digest]: np.asarray(vector, np.float32) for digest, vector in rows}

    async def save_chunks(self, embedder: str, chunks: Sequence[StoredChunk], ttl: float) -> None:
        # Leases first, so that no chunk is ever without one.
        for sessions in _batches(sorted({chunk.session for chunk in chunks}), WRITE_BATCH):
            await self._write("upsert", LEASES, **_leases(dict.fromkeys(sessions, time.time() + ttl)))
        for batch in _batches(list({chunk.id: chunk for chunk in chunks}.values()), WRITE_BATCH):
            await self._write("upsert", _name(CHUNKS, embedder), **_chunks(batch))

    async def touch_session(self, session: str, ttl: float) -> None:
        await self._write("update", LEASES, ids=[_digest(session)], metadatas=[{"expires": time.time() + ttl}])

    async def forget_session(self, session: str) -> None:
        names = await self._read("names")
        await self._forget(names, NAMED_CHUNKS, NAMED_LEASES, [_valid(session)])
        await self._forget(names, CHUNKS, LEASES, [_digest(session)])

    async def expire(self) -> None:
        await self._upgrade()
        due = {"expires": {"$lte": time.time()}}
        while sessions := (await self._read("get", LEASES, where=due, limit=32, include=[]))["ids"]:
            await self._forget(await self._read("names"), CHUNKS, LEASES, sessions)
        await _in_steps(partial(self._writer.run, partial(self._client.perform, "tidy")))

    async def wipe(self) -> None:
        await self._writer.run(partial(self._client.perform, "wipe"))

    async def save_passages(self, embedder: str, edition: Edition, passages: Sequence[StoredPassage]) -> None:
        source = {"shelf": edition.shelf, "document": edition.document, "edition": edition.id, "saved": time.time()}
        for batch in _batches(passages, WRITE_BATCH):
            await self._write("upsert", _name(PASSAGES, embedder), **_passages(batch), metadatas=[source] * len(batch))

    async def load_passages(self, embedder: str, ids: Sequence[str]) -> list[StoredPassage]:
        rows = await self._load(_name(PASSAGES, embedder), ids, ["documents", "embeddings"])
        return [StoredPassage(id, text, np.asarray(vector, np.float32)) for id, text, vector in rows if text]

    async def nearest_passages(self, embedder: str, shelf: str, vector: Vector, limit: int) -> list[str]:
        query = partial(self._read, "query", _name(PASSAGES, embedder), query_embeddings=vector)
        # Chroma's filter takes time in line with what it matches, so a large shelf is quicker picked out by hand.
        found = await query(n_results=OVERFETCH * limit, include=["metadatas"])
        sources = dict(zip(found["ids"][0], found["metadatas"][0], strict=True))
        ids = [id for id, source in sources.items() if source and source["shelf"] == shelf]
        if len(ids) < limit:
            ids = (await query(n_results=limit, where={"shelf": shelf}, include=[]))["ids"][0]
        return ids[:limit]

    async def drop_edition(self, embedder: str, edition: str) -> None:
        await self._delete(_name(PASSAGES, embedder), {"edition": edition})

    async def drop_document(self, embedder: str, shelf: str, document: str, *, saved_before: float) -> None:
        conditions = [{"document": document}, {"shelf": shelf}, {"saved": {"$lt": saved_before}}]
        await self._delete(_name(PASSAGES, embedder), {"$and": conditions})

    async def ping(self) -> None:
        await self._read("names")

    async def aclose(self) -> None:
        self._breaker.close()
        self._readers.stop()
        with suppress(StoreError, TimeoutError):
            # After the last write, however long that takes: until then no other process may have the folder.
            await asyncio.wait_for(asyncio.shield(self._writer.run(self._client.close)), CLOSE_SECONDS)
        self._writer.stop()

    async def _forget(self, names: Sequence[str], purpose: str, leases: str, sessions: list[str]) -> None:
        for name in names:
            if name.startswith(f"{purpose}-"):
                await self._delete(name, {"session": {"$in": sessions}})
        if leases in names and (held := (await self._write("get", leases, ids=sessions, include=[]))["ids"]):
            await self._write("delete", leases, ids=held)

    async def _upgrade(self) -> None:
        """An older release stored chunks with their text and their session's name. Only their vectors are kept."""
        names = await self._read("names")
        for name in names:
            if name.startswith(f"{NAMED_CHUNKS}-"):
                await _in_steps(partial(self._upgrade_some, name))
                await self._write("drop", name)
        if NAMED_LEASES in await self._read("names"):
            await self._write("drop", NAMED_LEASES)

    async def _upgrade_some(self, name: str) -> bool:
        found = await self._read("get", name, limit=WRITE_BATCH, include=["embeddings", "metadatas"])
        rows = zip(found["ids"], found["embeddings"], found["metadatas"], strict=True)
        if chunks := [StoredChunk(id, vector, source["session"]) for id, vector, source in rows]:
            sessions = dict.fromkeys((chunk.session for chunk in chunks), 0.0)
            leases = await self._load(NAMED_LEASES, list(sessions), ["metadatas"])
            await self._write("add", LEASES, **_leases(sessions | {id: lease["expires"] for id, lease in leases}))
            await self._write("upsert", CHUNKS + name.removeprefix(NAMED_CHUNKS), **_chunks(chunks))
            await self._write("delete", name, ids=found["ids"])
        return bool(chunks)

    async def _load(self, name: str, ids: Sequence[str], columns: list[str]) -> list[tuple[Any, ...]]:
        rows: list[tuple[Any, ...]] = []
        for batch in _batches(list(dict.fromkeys(ids)), READ_BATCH):
            found = await self._read("get", name, ids=batch, include=columns)
            rows += zip(found["ids"], *(found[column] for column in columns), strict=True)
        return rows

    async def _delete(self, name: str, where: dict[str, Any]) -> None:
        # The writer looks them up, so that it sees every save that was made before.
        while ids := (await self._write("get", name, where=where, limit=5000, include=[]))["ids"]:
            for batch in _batches(ids, WRITE_BATCH):
                await self._write("delete", name, ids=batch)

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


async def _in_steps(step: Callable[[], Awaitable[bool]]) -> None:
    """Until it says that there is no more to do. Requests have their turn in between."""
    more = True
    while more:
        more = await step()
        await asyncio.sleep(PAUSE_SECONDS)


def _name(purpose: str, embedder: str) -> str:
    """Readable, and distinct even for embedders whose names differ only in characters that Chroma refuses."""
    readable = re.sub(r"[^A-Za-z0-9]+", "-", embedder)[:60]
    return f"{purpose}-{readable}-{blake2b(encode(embedder), digest_size=6).hexdigest()}"


def _passages(passages: Sequence[StoredPassage]) -> dict[str, Any]:
    return {
        "ids": [passage.id for passage in passages],
        "documents": [_valid(passage.text).replace("\0", " ") for passage in passages],
        "embeddings": [passage.vector for passage in passages],
    }


def _chunks(chunks: Sequence[StoredChunk]) -> dict[str, Any]:
    return {
        "ids": [_digest(chunk.id) for chunk in chunks],
        "embeddings": [chunk.vector for chunk in chunks],
        "metadatas": [{"session": _digest(chunk.session)} for chunk in chunks],
    }


def _leases(expiries: Mapping[str, float]) -> dict[str, Any]:
    return {
        "ids": list(map(_digest, expiries)),
        "embeddings": list(map(_scatter, expiries)),
        "metadatas": [{"expires": expires} for expires in expiries.values()],
    }


def _digest(name: str) -> str:
    return blake2b(encode(name), digest_size=16).hexdigest()


def _scatter(session: str) -> list[float]:
    """Every record needs a vector, and Chroma's index slows down when they are all the same."""
    return [byte / 255 for byte in blake2b(encode(session), digest_size=4).digest()]


def _valid(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def _batches(items: Sequence[Item], size: int) -> Iterator[list[Item]]:
    return (list(items[at : at + size]) for at in range(0, len(items), size))
