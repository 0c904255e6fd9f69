"""Writes a request's log line and metrics. They need no store, so they are never lost."""

import logging
import time

from context_mode.context.policy import Mode
from context_mode.engine.metrics import Metrics
from context_mode.engine.turn import UNMANAGED, Prepared, Turn
from context_mode.fallbacks import Fallback
from context_mode.formats.request import Request

log = logging.getLogger(__name__)


class Reporter:
    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics

    def report(self, turn: Turn, prepared: Prepared, status: int, added_seconds: float) -> None:
        metrics = self._metrics
        metrics.requests.labels(turn.mode.value, prepared.route, status).inc()
        metrics.formats.labels(turn.request.format.name).inc()
        metrics.added_seconds.observe(added_seconds)
        metrics.tokens.labels("before").inc(prepared.tokens_before)
        metrics.tokens.labels("after").inc(prepared.layers.total)
        if recalled := prepared.brought.recalled:
            metrics.recall_scores.observe(max(span.score for span in recalled))
        for name in turn.fallbacks:
            metrics.fallbacks.labels(name.value).inc()
        fields = {
            "id": turn.id,
            "status": status,
            "format": turn.request.format.name,
            "mode": turn.mode.value,
            "route": prepared.route,
            "tokens_before": prepared.tokens_before,
            "tokens_after": prepared.layers.total,
            "fallbacks": ",".join(turn.fallbacks.names),
            "added_ms": round(1000 * added_seconds, 1),
            "total_ms": round(1000 * (time.time() - turn.time), 1),
        }
        log.info("request", extra={"fields": fields})

    def report_cached(self, tokens: int) -> None:
        self._metrics.tokens.labels("cached").inc(tokens)

    def report_forwarded(
        self, request: Request, status: int, unmanaged: Fallback | None = None, mode: Mode = Mode.OFF
    ) -> None:
        route = UNMANAGED if unmanaged else Mode.FULL.value
        self._metrics.requests.labels(mode.value, route, status).inc()
        self._metrics.formats.labels(request.format.name).inc()
        fields = {"status": status, "format": request.format.name, "mode": mode.value, "route": route}
        if unmanaged:
            self._metrics.fallbacks.labels(unmanaged.value).inc()
            fields["fallbacks"] = unmanaged.value
        log.info("request", extra={"fields": fields})

    def report_unsent(self, turn: Turn) -> None:
        log.info("request not sent", extra={"fields": {"id": turn.id, "mode": turn.mode.value}})
