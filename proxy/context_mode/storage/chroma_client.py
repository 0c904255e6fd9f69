"""A blocking connection to Chroma, embedded or remote. It is made at first use, and heals after a restart or a wipe.

chromadb takes a second to import, so it is imported here, late, and never on the event loop.
"""

from __future__ import annotations

import re
import threading
from base64 import b64encode
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import unquote, urlsplit

from context_mode.errors import ConfigError, StoreError
from context_mode.storage.format import FORMAT_VERSION, check_format

if TYPE_CHECKING:
    from chromadb import Collection

# The first five are our own. The rest are methods of a Chroma collection, and each may safely run twice.
Verb = Literal["load", "names", "wipe", "tidy", "drop", "get", "query", "add", "upsert", "update", "delete"]
WRITES = ("add", "upsert", "update", "delete")
PASSAGES = "passages"

PREFIX = f"context-mode-v{FORMAT_VERSION}-"
# Frees a thread whose server vanished. Callers stop waiting much sooner.
SOCKET_SECONDS = 30.0
BAD_URL = "--chroma-url is not a Chroma server's URL. Write http://HOST:PORT or https://[USER:PASSWORD@]HOST[:PORT]."

_VERSIONED = re.compile(r"context-mode-v(\d{1,9})-")


class ChromaClient:
    def __init__(self, name: str, settings: dict[str, Any]) -> None:
        self.name = name
        self._settings = settings
        self._connecting = threading.Lock()
        self._client: Any = None
        self._collections: dict[str, Collection] = {}

    @classmethod
    def remote(cls, url: str) -> ChromaClient:
        try:
            parts = urlsplit(url.strip())
            port = parts.port or {"http": 80, "https": 443}[parts.scheme]
        except (ValueError, KeyError):
            raise ConfigError(BAD_URL) from None
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.query or "@" in parts.path:
            raise ConfigError(BAD_URL)
        address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}".removesuffix("/api/v2")
        login = b64encode(unquote(f"{parts.username}:{parts.password or ''}").encode()).decode()
        settings = {
            "chroma_api_impl": "chromadb.api.fastapi.FastAPI",
            "chroma_server_host": address,
            "chroma_server_http_port": port,
            "chroma_server_headers": {"Authorization": f"Basic {login}"} if parts.username else None,
        }
        return cls(f"Chroma at {address}", settings)

    def perform(self, verb: Verb, collection: str = "", **arguments: Any) -> Any:
        from chromadb.errors import NotFoundError

        try:
            try:
                return self._perform(verb, collection, arguments)
            except NotFoundError:
                self._collections = {}  # The server was emptied.
                return self._perform(verb, collection, arguments)
        except StoreError:
            raise
        except Exception as error:
            # The boundary: chromadb raises bare Exception and ValueError as well as httpx's errors and its own.
            raise StoreError(f"{self.name} failed: {str(error)[:200] or type(error).__name__}") from error

    def wipe(self) -> None:
        """Clears what was deleted from the disk, or else leaves it to `tidy`. A server's disk is out of our reach."""

    def tidy(self) -> bool:
        """One step of giving back the room that deleted records take. True if there may be more to do."""
        return False

    def close(self) -> None:
        client, self._client, self._collections = self._client, None, {}
        if client:
            client.close()

    def _perform(self, verb: Verb, collection: str, arguments: dict[str, Any]) -> Any:
        match verb:
            case "load":
                return None  # The import was the work.
            case "names":
                return self._checked_names(self._connected())
            case "wipe":
                return self.wipe()
            case "tidy":
                return self.tidy()
            case "drop":
                self._collection(collection)  # So that there is one, should this run twice.
                self._collections.pop(collection, None)
                return self._connected().delete_collection(PREFIX + collection)
            case _:
                return getattr(self._collection(collection), verb)(**arguments)

    def _collection(self, name: str) -> Collection:
        if (found := self._collections.get(name)) is None:
            client = self._connected()
            with self._connecting:
                # Cosine space would rescale the vectors. For unit vectors, L2 gives the same order.
                found = self._collections[name] = client.get_or_create_collection(
                    PREFIX + name, embedding_function=None, configuration={"hnsw": {"space": "l2"}}
                )
        return found

    def _connected(self) -> Any:
        with self._connecting:
            if self._client is None:
                client = self._connect()
                try:
                    self._prepare(client)
                except BaseException:
                    client.close()
                    raise
                self._client = client
            return self._client

    def _connect(self) -> Any:
        from chromadb.api import ServerAPI
        from chromadb.api.client import Client
        from chromadb.config import Settings, System

        private: dict[str, Any] = {"_env_file": None, "anonymized_telemetry": False}
        system = System(Settings(**self._settings, **private))
        # chromadb has no setting for this, and waits for ever by default.
        if session := getattr(system.instance(ServerAPI), "_session", None):  # type: ignore[type-abstract]
            session.timeout = SOCKET_SECONDS
        system.start()
        return Client.from_system(system)

    def _prepare(self, client: Any) -> None:
        self._checked_names(client)

    def _checked_names(self, client: Any) -> list[str]:
        names = sorted(collection.name for collection in client.list_collections())
        check_format(max((int(found[1]) for name in names if (found := _VERSIONED.match(name))), default=0), self.name)
        return [name.removeprefix(PREFIX) for name in names if name.startswith(PREFIX)]
