"""Holds what the steps of a request share: the way to the models, the stores, and the queues of background work."""

import asyncio
import logging
import os

from context_mode.embeddings.embedders import Embedders
from context_mode.engine.config import Config
from context_mode.engine.metrics import Metrics
from context_mode.errors import ConfigError, StoreError
from context_mode.jobs.background import Background, InFlight
from context_mode.knowledge.documents import Documents
from context_mode.memory.memory import Memory
from context_mode.migrations import Migrations
from context_mode.sessions.checkpoints import Checkpoints
from context_mode.storage import open_store
from context_mode.storage.store import UnusableStoreError
from context_mode.storage.vectors import VectorStore
from context_mode.upstream.gateway import Gateway
from context_mode.upstream.route_file import load_routes
from context_mode.upstream.tokenizers import tokenizer_for

CLOSING_SECONDS = 5

log = logging.getLogger(__name__)


class Resources:
    """Opens and closes them. Making it touches no network."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.routes = load_routes(config.routes, config.upstream, os.environ)
        self.gateway = Gateway(self.routes, config.timeout, min(config.timeout, config.stall_timeout))
        try:
            config.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise ConfigError(f"{config.data_dir} cannot be made: {error.strerror}. Set --data-dir.") from error
        self.store = open_store(config.data_dir, config.redis_url)
        self.vectors = VectorStore(config.data_dir, config.chroma_url, caches_chunks=config.caches_vectors)
        self.migrations = Migrations(self.store, self.vectors.passages)
        self.metrics = Metrics()
        self.in_flight = InFlight()
        self.recordings = Background(1000, self.metrics.background_lost.inc)
        self.model_jobs = Background(200, self.metrics.background_lost.inc)
        self.vector_saves = Background(32, self.metrics.background_lost.inc)
        self.checkpoints = Checkpoints(self.store)
        self.embedders = Embedders(self.gateway.embed, models=config.data_dir / "models")
        self.documents = Documents(self.store, self.vectors.passages, self.embedders)
        self.memory = Memory(self.store, self.embedders, self.model_jobs, config.calls_models)

    async def start(self) -> None:
        """Connects and migrates. A store that is down does not stop the start, but one that is unusable does."""
        await asyncio.gather(self.gateway.start(), asyncio.to_thread(tokenizer_for, ""))
        try:
            await self.store.ping()
            await self.migrations.run()
        except UnusableStoreError:
            await self.aclose()
            raise
        except StoreError as error:
            log.warning("starting without a store", extra={"fields": {"reason": str(error)}})

    async def aclose(self) -> None:
        await self.recordings.aclose(CLOSING_SECONDS)
        await self.model_jobs.aclose(0)
        await self.vector_saves.aclose(CLOSING_SECONDS)
        await asyncio.gather(self.gateway.aclose(), self.store.aclose(), self.vectors.aclose())
