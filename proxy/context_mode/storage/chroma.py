"""A client for Chroma's HTTP API. It connects at first use, and again after the server is restarted or emptied.

Chroma's own client takes a second to import, and has no time-out.
"""

import asyncio
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import aiohttp
from pydantic_core import from_json, to_json
from yarl import URL

from context_mode.errors import ConfigError, StoreError
from context_mode.storage.breaker import Breaker, Patience
from context_mode.storage.chroma_server import ChromaFolder

SERVER_PATIENCE = Patience(timeout=1.0)
EMBEDDED_PATIENCE = Patience(timeout=3.0, probe_every=2.0, strikes=3)
EXTRA_SECONDS_TO_WRITE = 9.0
EXTRA_SECONDS_TO_START = 30.0
DEFAULT_TENANT, DATABASE = "default_tenant", "default_database"
BAD_URL = "--chroma-url is not a Chroma server's URL. Write http://HOST:PORT or https://[USER:PASSWORD@]HOST[:PORT]."


class _MissingError(StoreError):
    """The server or the collection is no longer where it was."""


class Chroma:
    """Talks to the server at a URL, or to the embedded one of a folder. Any failure is a `StoreError`."""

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
