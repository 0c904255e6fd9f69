"""What an engine opens and must close: the way to the models, the stores, and the queues of background work."""

import asyncio
import logging
import os

from context_mode.engine.config import Config
from context_mode.engine.metrics import Metrics
from context_mode.errors import ConfigError, StoreError
from context_mode.jobs.background import Background
from context_mode.migrations import migrate
from context_mode.migrations.passages import move_passages
from context_mode.storage import open_store
from context_mode.storage.store import UnusableStoreError
from context_mode.storage.vectors import VectorStore
from context_mode.upstream.gateway import Gateway
from context_mode.upstream.route_file import load_routes
from context_mode.upstream.tokenizers import tokenizer_for

MOST_RECORDINGS = 1000
MOST_MODEL_JOBS = 200
MOST_SAVES = 32
CLOSING_SECONDS = 5

log = logging.getLogger(__name__)


class Resources:
    """Making them touches no network."""

    def __init__(self, config: Config) -> None:
        self.routes = load_routes(config.routes, config.upstream, os.environ)
        self.gateway = Gateway(self.routes, config.timeout, min(config.timeout, config.stall_timeout))
        try:
            config.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise ConfigError(f"{config.data_dir} cannot be made: {error.strerror}. Set --data-dir.") from error
        self.store = open_store(config.data_dir, config.redis_url)
        self.vectors = VectorStore(config.data_dir, config.chroma_url, caches_chunks=config.caches_vectors)
        self._is_migrated = self._passages_moved = False
        self.metrics = Metrics()
        self.recordings = Background(MOST_RECORDINGS, self.metrics.background_lost.inc)
        self.model_jobs = Background(MOST_MODEL_JOBS, self.metrics.background_lost.inc)
        self.vector_saves = Background(MOST_SAVES, self.metrics.background_lost.inc)

    async def start(self) -> None:
        """A store that is down does not stop the start. One of another kind, or in a newer format, does."""
        await asyncio.gather(self.gateway.start(), asyncio.to_thread(tokenizer_for, ""))
        try:
            await self.store.ping()
            await self.migrate()
        except UnusableStoreError:
            await self.aclose()
            raise
        except StoreError as error:
            log.warning("starting without a store", extra={"fields": {"reason": str(error)}})

    async def migrate(self) -> None:
        """Brings what an earlier release stored up to date."""
        await self.migrate_store()
        if not self._passages_moved:
            await move_passages(self.store, self.vectors.passages)
            self._passages_moved = True

    async def migrate_store(self) -> None:
        """Does the part of that which needs no Chroma."""
        if not self._is_migrated:
            await migrate(self.store, self.vectors)
            self._is_migrated = True

    async def aclose(self) -> None:
        await self.recordings.aclose(CLOSING_SECONDS)
        await self.model_jobs.aclose(0)
        await self.vector_saves.aclose(CLOSING_SECONDS)
        await asyncio.gather(self.gateway.aclose(), self.store.aclose(), self.vectors.aclose())
