"""Keeps the Prometheus metrics, and logs a line for each request. No label holds what a client chooses freely."""

import logging
import os
import time
from collections.abc import Sequence
from functools import partial

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest, multiprocess

from context_mode.engine.turn import Prepared, Turn
from context_mode.formats.request import Request

SHARED_FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"

log = logging.getLogger(__name__)


class Metrics:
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

    def report(
        self, request: Request, mode: str, route: str, status: int, fallbacks: Sequence[str] = (), **figures: object
    ) -> None:
        """Counts and logs a request that has ended."""
        self.requests.labels(mode, route, status).inc()
        self.formats.labels(request.format.name).inc()
        for name in fallbacks:
            self.fallbacks.labels(name).inc()
        fields = {"status": status, "format": request.format.name, "mode": mode, "route": route}
        log.info("request", extra={"fields": fields | {"fallbacks": ",".join(fallbacks)} | figures})

    def report_turn(self, turn: Turn, prepared: Prepared, status: int, added_seconds: float) -> None:
        before, after = prepared.tokens_before, prepared.layers.total
        self.added_seconds.observe(added_seconds)
        self.tokens.labels("before").inc(before)
        self.tokens.labels("after").inc(after)
        if recalled := prepared.brought.recalled:
            self.recall_scores.observe(max(span.score for span in recalled))
        times = {"added_ms": round(1000 * added_seconds, 1), "total_ms": round(1000 * (time.time() - turn.time), 1)}
        figures = {"id": turn.id, "tokens_before": before, "tokens_after": after, **times}
        self.report(turn.request, turn.mode.value, prepared.route, status, turn.fallbacks.names, **figures)

    def exposition(self) -> bytes:
        """Returns the metrics as Prometheus reads them. With several workers, they are the sums of all."""
        if SHARED_FOLDER_VARIABLE not in os.environ:
            return generate_latest(self._registry)
        multiprocess.MultiProcessCollector(registry := CollectorRegistry())  # type: ignore[no-untyped-call]
        return generate_latest(registry)
