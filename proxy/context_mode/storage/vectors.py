"""Keeps vectors in Chroma, in one collection for each embedder and purpose. They come back bit for bit.

Chroma leaves what was deleted in its files, so it is given no text and no names: only vectors, under digests. It is
reached through its HTTP API, since its own client takes a second to import and has no time-out.
"""

import asyncio
import re
import time
from base64 import b64encode
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from hashlib import blake2b
from pathlib import Path
from typing import Any

import aiohttp
import numpy as np
from numpy.typing import NDArray
from pydantic_core import from_json, to_json
from yarl import URL

from context_mode.errors import ConfigError, StoreError
from context_mode.storage.breaker import Breaker, Patience
from context_mode.storage.chroma_server import ChromaFolder
from context_mode.storage.store import to_bytes

Vector = NDArray[np.float32]

SERVER_PATIENCE = Patience(timeout=1.0)
EMBEDDED_PATIENCE = Patience(timeout=3.0, probe_every=2.0, strikes=3)
EXTRA_SECONDS_TO_WRITE, EXTRA_SECONDS_TO_START = 9.0, 30.0
DEFAULT_TENANT, DATABASE = "default_tenant", "default_database"
BAD_URL = "--chroma-url is not a Chroma server's URL. Write http://HOST:PORT or https://[USER:PASSWORD@]HOST[:PORT]."
CHUNKS, PASSAGES = "context-mode-v2-chunks-", "context-mode-v2-passages-"
# Reads wait while Chroma writes, and the event loop while a reply is parsed, so both are kept short.
BATCH = 64
OVERFETCH = 6
SHORTEST_CACHE_SECONDS = 3600


class _MissingError(StoreError):
    """The server or the collection is no longer where it was."""


class Chroma:
    """Talks to the server at a URL, or to a folder's own. It connects at first use, and again after a restart."""

    def __init__(self, place: str | Path, *, tenant: str | None = None) -> None:
        self.folder = ChromaFolder(place) if isinstance(place, Path) else None
        self._server = URL() if isinstance(place, Path) else _server_url(place)
        self._tenant = tenant
        self._name = f"Chroma in {place}" if self.folder else f"Chroma at {self._server.with_user(None)}"
        self._http: aiohttp.ClientSession | None = None
        self._connecting = asyncio.Lock()
        self._collections_url: URL | None = None
        self._ids: dict[str, str] = {}
        patience = EMBEDDED_PATIENCE if self.folder else SERVER_PATIENCE
        self._breaker = Breaker(self._name, patience, partial(self._send, "GET"))

    @property
    def is_unused(self) -> bool:
        """Whether it is an embedded one that holds nothing, so that no server need be started to read it."""
        return self.folder is not None and not (self._collections_url or self.folder.contents())

    async def collections(self, prefix: str) -> list[str]:
        """Lists the names that start with `prefix`."""
        found = [] if self.is_unused else await self._guarded("GET")
        return [collection["name"] for collection in found if collection["name"].startswith(prefix)]

    async def call(self, collection: str, verb: str, **body: Any) -> Any:
        """Runs `get`, `query`, `upsert` or `delete` on a collection, which is made if it does not exist."""
        return await self._guarded("POST", collection, verb, body)

    async def drop(self, collection: str) -> None:
        await self._guarded("DELETE", collection)

    async def erase(self) -> None:
        """Removes an embedded Chroma's files. Nothing else clears what was deleted from them, or gives back room."""
        if self.folder and not self.is_unused:
            async with self._connecting:
                self._collections_url, self._ids = None, {}
                await self.folder.erase()

    async def aclose(self) -> None:
        self._breaker.close()
        if self._http:
            await self._http.close()
        if self.folder:
            await self.folder.stop()

    async def _guarded(self, method: str, collection: str = "", verb: str = "", body: Any = None) -> Any:
        send = partial(self._send, method, collection, verb, body)
        extra_time = EXTRA_SECONDS_TO_WRITE if verb in ("upsert", "delete") else 0
        with suppress(_MissingError):
            if self._collections_url:
                return await self._breaker.call(send, extra_time=extra_time)
        return await self._breaker.call(send, extra_time=EXTRA_SECONDS_TO_START if self.folder else extra_time)

    async def _send(self, method: str, collection: str = "", verb: str = "", body: Any = None) -> Any:
        async with self._connecting:
            url = self._collections_url = self._collections_url or await self._connect()
        try:
            if not verb:
                return await self._request(method, url / collection if collection else url)
            if not (id := self._ids.get(collection)):
                # The default space, L2, stores vectors unchanged, and ranks unit vectors as cosine does.
                made = await self._request("POST", url, {"name": collection, "get_or_create": True})
                id = self._ids[collection] = made["id"]
            return await self._request(method, url / id / verb, body)
        except _MissingError:
            self._collections_url, self._ids = None, {}
            raise

    async def _connect(self) -> URL:
        if not self.folder:
            return self._server / "api/v2/tenants" / DEFAULT_TENANT / "databases" / DATABASE / "collections"
        while True:
            try:
                address = self.folder.address()
            except OSError as error:
                raise StoreError(f"{self._name} did not start: {error}.") from error
            with suppress(_MissingError):
                if address and address[0]:
                    tenants, tenant = URL(address[0]) / "api/v2/tenants", self._tenant or address[1]
                    await self._request("POST", tenants, {"name": tenant})
                    await self._request("POST", tenants / tenant / "databases", {"name": DATABASE})
                    return tenants / tenant / "databases" / DATABASE / "collections"
            await asyncio.sleep(0.05)

    async def _request(self, method: str, url: URL, body: Any = None) -> Any:
        self._http = self._http or aiohttp.ClientSession(trust_env=not self.folder)
        payload = aiohttp.BytesPayload(to_json(body), content_type="application/json") if body else None
        try:
            async with self._http.request(method, url, data=payload) as response:
                content = await response.read()
            # What was to be made may exist already, and what was to be dropped may be gone.
            if response.ok or response.status == (404 if method == "DELETE" else 409):
                return from_json(content)
        except (aiohttp.ClientError, RuntimeError, ValueError) as error:
            raise _MissingError(f"{self._name} failed: {type(error).__name__}.") from error
        failure = _MissingError if response.status == 404 else StoreError
        raise failure(f"{self._name} answered {response.status}: {content[:200].decode(errors='replace')}")


def _server_url(text: str) -> URL:
    with suppress(ValueError):
        url = URL(text.strip())
        if url.scheme in ("http", "https") and url.host and not url.query and "@" not in url.path:
            return url.with_path(url.path.rstrip("/").removesuffix("/api/v2"))
    raise ConfigError(BAD_URL)


@dataclass(frozen=True)
class _Vectors:
    """The collections of one purpose, whose names start with `prefix`."""

    chroma: Chroma
    prefix: str
    is_enabled: bool = True

    async def load(self, embedder: str, ids: Sequence[str]) -> dict[str, Vector]:
        """Returns those that exist."""
        name, vectors = collection_name(self.prefix, embedder), dict[str, Vector]()
        for at in range(0, len(ids), BATCH) if self.is_enabled and not self.chroma.is_unused else ():
            found = await self.chroma.call(name, "get", ids=ids[at : at + BATCH], include=["embeddings"])
            vectors.update(zip(found["ids"], np.array(found["embeddings"], np.float32), strict=True))
        return vectors

    async def _save(self, embedder: str, vectors: Mapping[str, Vector], metadata: Mapping[str, Any]) -> None:
        name, ids = collection_name(self.prefix, embedder), list(vectors) if self.is_enabled else []
        for batch in (ids[at : at + BATCH] for at in range(0, len(ids), BATCH)):
            packed = [b64encode(vectors[id].astype("<f4").tobytes()).decode() for id in batch]
            await self.chroma.call(name, "upsert", ids=batch, embeddings=packed, metadatas=[metadata] * len(batch))

    async def _delete(self, where: Mapping[str, Any]) -> bool:
        """Deletes from the collections of every embedder, and says whether anything matched."""
        matched = False
        for name in await self.chroma.collections(self.prefix):
            while ids := (await self.chroma.call(name, "get", where=where, limit=8 * BATCH, include=[]))["ids"]:
                await self.chroma.call(name, "delete", ids=ids)
                matched = True
        return matched


class ChunkVectors(_Vectors):
    """Caches the vectors of conversations' chunks, so that another process need not embed them again."""

    async def save(self, embedder: str, session: str, vectors: Mapping[str, Vector], ttl: float) -> None:
        """Saves vectors under their ids, which must be digests."""
        await self._save(embedder, vectors, {"session": digest(session), "expires": time.time() + ttl})

    async def forget(self, session: str) -> None:
        """Deletes a session's vectors. To take them off the disk too, an embedded Chroma is emptied."""
        if await self._delete({"session": digest(session)}):
            await self.chroma.erase()

    async def expire(self, longest_ttl: float) -> None:
        """Deletes the vectors that are past their time. To bound its size, an embedded Chroma is emptied as often."""
        if self.chroma.folder and self.chroma.folder.age > max(longest_ttl, SHORTEST_CACHE_SECONDS):
            await self.chroma.erase()
        if self.is_enabled:
            await self._delete({"expires": {"$lte": time.time()}})


class PassageVectors(_Vectors):
    """Keeps the vectors of documents' passages. An `owner` stands for one tenant's collection of documents."""

    async def save(self, embedder: str, owner: str, edition: str, vectors: Mapping[str, Vector]) -> None:
        await self._save(embedder, vectors, {"owner": owner, "edition": edition, "embedder": digest(embedder)})

    async def nearest(self, embedder: str, owner: str, vector: Vector, limit: int) -> list[str]:
        """Returns the ids of the owner's passages that are nearest to `vector`."""
        name = collection_name(self.prefix, embedder)
        query = partial(self.chroma.call, name, "query", query_embeddings=[vector.tolist()])
        # Chroma's filter takes time in line with what it matches, so a large owner is quicker picked out by hand.
        found = await query(n_results=OVERFETCH * limit, include=["metadatas"])
        pairs = zip(found["ids"][0], found["metadatas"][0], strict=True)
        if len(ids := [id for id, metadata in pairs if metadata and metadata["owner"] == owner]) < limit:
            ids = (await query(n_results=limit, where={"owner": owner}, include=[]))["ids"][0]
        return ids[:limit]

    async def drop_edition(self, edition: str) -> None:
        await self._delete({"edition": edition})

    async def drop_other_embedders(self, owner: str, embedder: str) -> None:
        await self._delete({"$and": [{"owner": owner}, {"embedder": {"$ne": digest(embedder)}}]})


class VectorStore:
    """Opens both kinds. An embedded Chroma starts only when it is first needed."""

    def __init__(self, data_dir: Path, chroma_url: str | None, *, caches_chunks: bool = True) -> None:
        server = Chroma(chroma_url) if chroma_url else None
        self.chunks = ChunkVectors(server or Chroma(data_dir / "chunk-vectors"), CHUNKS, caches_chunks or bool(server))
        self.passages = PassageVectors(server or Chroma(data_dir / "passage-vectors"), PASSAGES)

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
