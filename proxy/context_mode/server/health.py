"""Serves `/healthz`, `/readyz` and `/metrics`. They need no key, and show no text and no address."""

import asyncio
from collections.abc import Awaitable

from prometheus_client import CONTENT_TYPE_LATEST
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from context_mode.engine.engine import Engine
from context_mode.errors import StoreError


def health_routes(engine: Engine) -> list[Route]:
    async def alive(_: Request) -> Response:
        return JSONResponse({"status": "ok"})

    async def ready(_: Request) -> Response:
        """Reports the stores' state. The status stays 200, or all replicas would leave the pool at once."""
        store, vectors = await asyncio.gather(_store_state(engine), _state(engine.resources.vectors.ping()))
        status = "ok" if store == vectors == "ok" else "degraded"
        return JSONResponse({"status": status, "store": store, "vectors": vectors})

    async def metrics(_: Request) -> Response:
        return Response(engine.resources.metrics.exposition(), media_type=CONTENT_TYPE_LATEST)

    return [Route("/healthz", alive), Route("/readyz", ready), Route("/metrics", metrics)]


async def _store_state(engine: Engine) -> str:
    """Pings the store and tries a write, because a read-only replica or a full store still answers a ping."""
    store = engine.resources.store
    if (state := await _state(store.ping())) != "ok":
        return state
    return "ok" if await _state(store.try_writing()) == "ok" else "read_only"


async def _state(ping: Awaitable[None]) -> str:
    try:
        await ping
    except StoreError:
        return "unavailable"
    return "ok"
