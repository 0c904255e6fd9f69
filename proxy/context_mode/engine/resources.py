"""Holds what the steps of a request share: the way to the models, the stores, the background work and the metrics."""

import asyncio
import logging
import os
import time
from collections.abc import Sequence
from functools import partial

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest, multiprocess

from context_mode.context.policy import Mode
from context_mode.embeddings.embedders import Embedders
from context_mode.engine.config import Config
from context_mode.engine.journal import Journal
from context_mode.engine.models.known import KnownModels
from context_mode.engine.models.summary_calls import SummaryCalls
from context_mode.engine.turn import Prepared, Target, Turn
from context_mode.errors import ConfigError, StoreError
from context_mode.formats.message import Json
from context_mode.formats.request import Request
from context_mode.jobs import Background, InFlight
from context_mode.knowledge.documents import Documents
from context_mode.memory.memory import Memory
from context_mode.migrations import migrate_store
from context_mode.migrations.passages import move_passages
from context_mode.sessions.checkpoints import Checkpoints
from context_mode.storage import open_store
from context_mode.storage.store import UnusableStoreError
from context_mode.storage.vectors import VectorStore
from context_mode.upstream.gateway import Gateway
from context_mode.upstream.route_file import load_routes
from context_mode.upstream.tokenizers import tokenizer_for

SHARED_FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
CLOSING_SECONDS = 5

log = logging.getLogger(__name__)


class Resources:
    """Opens and closes what the steps share. Nothing touches the network before `start`."""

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
        self._is_migrated = self._are_passages_moved = False
        self._migrating = asyncio.Lock()
        self.metrics = Metrics()
        self.in_flight = InFlight()
        self.recordings = Background(1000, self.metrics.background_lost.inc)
        self.model_jobs = Background(200, self.metrics.background_lost.inc)
        self.vector_saves = Background(32, self.metrics.background_lost.inc)
        self.models = KnownModels(self.store, self.gateway, config.window)
        self.journal = Journal(self.store, config.on_count)
        self.summary_calls = SummaryCalls(self.gateway, self.models, self.journal, self.recordings)
        self.checkpoints = Checkpoints(self.store)
        self.embedders = Embedders(self.gateway.embed, models=config.data_dir / "models")
        self.documents = Documents(self.store, self.vectors.passages, self.embedders)
        self.memory = Memory(self.store, self.embedders, self.model_jobs, config.calls_models)

    async def start(self) -> None:
        """Connects and migrates. A store that is down does not stop the start, but one that is unusable does."""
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
        await self.migrate_store()
        if not self._are_passages_moved:
            await move_passages(self.store, self.vectors.passages)
            self._are_passages_moved = True

    async def migrate_store(self) -> None:
        """Runs the migrations that need no Chroma. Requests that come together wait for one run."""
        async with self._migrating:
            if not self._is_migrated:
                await migrate_store(self.store)
                self._is_migrated = True

    def summarises(self, turn: Turn, target: Target, mode: Mode) -> bool:
        """Tells whether the policy has a model write this request's summaries, and the caller's key allows that."""
        is_wanted = mode.summarises and turn.policy.summary.writer == "model"
        return is_wanted and self.summary_calls.are_allowed(turn, target)

    async def aclose(self) -> None:
        await self.recordings.aclose(CLOSING_SECONDS)
        await self.model_jobs.aclose(0)
        await self.vector_saves.aclose(CLOSING_SECONDS)
        await asyncio.gather(self.gateway.aclose(), self.store.aclose(), self.vectors.aclose())


class Metrics:
    """Keeps the Prometheus metrics, and logs each request. No label holds what a client chooses freely."""

    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        counter = partial(Counter, namespace="context_mode", registry=self._registry)
        histogram = partial(Histogram, namespace="context_mode", registry=self._registry)
        self.requests = counter("requests", "Requests to a model.", ["mode", "route", "status"])
        self.formats = counter("format_requests", "The same, by request format.", ["format"])
        self.tokens = counter("tokens", "Prompt tokens: before and after the rewrite, and cached.", ["kind"])
        self.compactions = counter("compactions", "Compactions, by who wrote the summary.", ["summary"])
        self.fallbacks = counter("fallbacks", "Fallbacks taken.", ["name"])
        self.background_lost = counter("background_lost", "Background jobs that failed or were dropped.")
        seconds, scores = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2, 10), (0.25, 0.5, 1, 2, 4, 8, 16)
        self.added_seconds = histogram("added_seconds", "Time before the upstream is called.", buckets=seconds)
        self.recall_scores = histogram("recall_score", "The best score of each recall.", buckets=scores)

    def report(self, request: Request, mode: str, route: str, status: int, fallback: str = "") -> None:
        """Counts and logs a request that was forwarded unchanged."""
        fields = self._counted(request, mode, route, status, [fallback] if fallback else [])
        log.info("request", extra={"fields": fields | ({"fallbacks": str(fallback)} if fallback else {})})

    def report_turn(self, turn: Turn, prepared: Prepared, status: int, added_seconds: float) -> None:
        before, after, fallbacks = prepared.tokens_before, prepared.layers.total, turn.fallbacks.names
        self.added_seconds.observe(added_seconds)
        self.tokens.labels("before").inc(before)
        self.tokens.labels("after").inc(after)
        if recalled := prepared.brought.recalled:
            self.recall_scores.observe(max(span.score for span in recalled))
        fields = {"id": turn.id, **self._counted(turn.request, turn.mode.value, prepared.route, status, fallbacks)}
        fields |= {"tokens_before": before, "tokens_after": after, "fallbacks": ",".join(fallbacks)}
        fields |= {"added_ms": round(1000 * added_seconds, 1), "total_ms": round(1000 * (time.time() - turn.time), 1)}
        log.info("request", extra={"fields": fields})

    def exposition(self) -> bytes:
        """Returns the metrics as Prometheus reads them. With several workers, they are the sums of all."""
        if SHARED_FOLDER_VARIABLE not in os.environ:
            return generate_latest(self._registry)
        multiprocess.MultiProcessCollector(registry := CollectorRegistry())  # type: ignore[no-untyped-call]
        return generate_latest(registry)

    def _counted(self, request: Request, mode: str, route: str, status: int, fallbacks: Sequence[str]) -> Json:
        """Counts a request, and returns the fields that every log line has."""
        self.requests.labels(mode, route, status).inc()
        self.formats.labels(request.format.name).inc()
        for name in fallbacks:
            self.fallbacks.labels(name).inc()
        return {"status": status, "format": request.format.name, "mode": mode, "route": route}
