"""Builds the Starlette application: its routes, its health checks, its errors and the reloading of policies."""

import asyncio
import gc
import logging
import os
from collections.abc import AsyncIterator, Awaitable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import cache
from pathlib import Path

from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from context_mode.engine.engine import Engine
from context_mode.engine.policies import Policies
from context_mode.errors import ConfigError, ContextModeError, RequestError, StoreError
from context_mode.fallbacks import log_bug
from context_mode.formats.events import encode_json
from context_mode.server.access import Access, Callers, format_of
from context_mode.server.config import ServerConfig, ensure_admin_key, is_loopback
from context_mode.server.headers import RESPONSE_HEADERS
from context_mode.server.inspector import inspector_routes
from context_mode.server.model_routes import BASE_URLS, model_routes

log = logging.getLogger(__name__)

# A mounted volume sends no events, and the usual polling watchers miss a second edit within one second.
POLL_SECONDS = 0.5


def create_app(config: ServerConfig) -> Starlette:
    engine = Engine(config.engine)
    access, building = _access(config, engine), asyncio.Lock()

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        async with engine, AsyncExitStack() as running:
            if config.engine.policies:
                running.callback(asyncio.create_task(_reload_on_change(engine, config.engine.policies)).cancel)
            # What start-up made lives for ever, and would slow every full collection.
            gc.freeze()
            yield

    @cache
    def admin_api() -> ASGIApp:
        """Builds the admin API when it is first called, so that a proxy that only serves models never loads FastAPI."""
        from context_mode.server.admin_api import create_api

        return create_api(engine, access, app.state)

    async def admin(scope: Scope, receive: Receive, send: Send) -> None:
        # The inspector's first page makes several calls at once, and one build must serve them all.
        async with building:
            api = admin_api() if admin_api.cache_info().currsize else await asyncio.to_thread(admin_api)
        await api(scope, receive, send)

    cors = Middleware(
        CORSMiddleware,
        allow_origins=config.allowed_origins,
        allow_methods=["*"],
        allow_headers=["*"],
        expose_headers=RESPONSE_HEADERS,
    )
    app = Starlette(
        routes=[*model_routes(engine, access), *_health_routes(engine), Mount("/context", admin), *inspector_routes()],
        middleware=[cors] if config.allowed_origins else [],
        exception_handlers=dict.fromkeys((ContextModeError, HTTPException, ClientDisconnect, Exception), _refusal),
        lifespan=lifespan,
    )
    app.state.engine_config = config.engine
    return app


def _access(config: ServerConfig, engine: Engine) -> Access:
    routes = engine.resources.routes
    callers = Callers.of(config.keys, routes.pasted, engine.policies, os.environ)
    for name in callers.ignored:
        log.warning("ignored in the routes file", extra={"fields": {"setting": name}})
    if routes.holds_keys and not callers.keys and not is_loopback(config.host):
        raise ConfigError(
            f"Refusing to listen on {config.host}: the proxy holds provider keys, and anyone who reaches it could "
            "spend them. Give it client keys with --keys FILE, or listen on 127.0.0.1."
        )
    return Access(config, ensure_admin_key(config.engine.data_dir), callers.keys, routes.holds_keys)


async def _refusal(request: Request, cause: Exception) -> Response:
    """Answers with an error in the shape of the format that was called."""
    if isinstance(cause, ContextModeError):
        error = cause
    elif isinstance(cause, ClientDisconnect):
        error = RequestError("The client left before it had sent the whole body.")
    elif isinstance(cause, HTTPException):
        problem = f"There is no {request.method} {request.url.path[:200]}. {BASE_URLS}"
        error = RequestError(problem, code="unknown_route", status=cause.status_code)
    else:
        log_bug(cause)
        error = ContextModeError("The proxy failed. This is a bug in context-mode; the server's log says where.")
    log.info("refused", extra={"fields": {"status": error.status, "code": error.code}})
    # After a bug or half a body the connection is closed, so the client must not plan to use it again.
    headers = {"connection": "close"} if error.status in (408, 500) else None
    body = format_of(request).replies.error_body(error)
    return Response(encode_json(body), error.status, headers, media_type="application/json")


def _health_routes(engine: Engine) -> list[Route]:
    """Returns the routes for monitoring. They need no key, and show no text and no address."""

    async def ready(_: Request) -> Response:
        """Reports the stores' state. The status stays 200, or all replicas would leave the pool at once."""
        resources = engine.resources
        store, vectors = await asyncio.gather(_state(resources.store.ping()), _state(resources.vectors.ping()))
        # A read-only replica or a full store still answers a ping.
        if store == "ok" and await _state(resources.store.try_writing()) != "ok":
            store = "read_only"
        status = "ok" if store == vectors == "ok" else "degraded"
        return JSONResponse({"status": status, "store": store, "vectors": vectors})

    async def metrics(_: Request) -> Response:
        return Response(engine.resources.metrics.exposition(), media_type=CONTENT_TYPE_LATEST)

    return [Route("/healthz", JSONResponse({"status": "ok"})), Route("/readyz", ready), Route("/metrics", metrics)]


async def _state(ping: Awaitable[None]) -> str:
    with suppress(StoreError):
        await ping
        return "ok"
    return "unavailable"


async def _reload_on_change(engine: Engine, folder: Path) -> None:
    """Reloads the policies when their folder changes. A bad edit keeps the old ones, and the log says why."""
    loaded = seen = await asyncio.to_thread(_file_versions, folder)
    while True:
        await asyncio.sleep(POLL_SECONDS)
        before, seen = seen, await asyncio.to_thread(_file_versions, folder)
        # A file that is still changing may be half written.
        if seen == before != loaded:
            loaded = seen
            try:
                engine.policies = await asyncio.to_thread(Policies.load, folder)
                log.info("policies reloaded", extra={"fields": {"names": ",".join(engine.policies.by_name)}})
            except ConfigError as error:
                log.error("policies not reloaded; the old ones stay", extra={"fields": {"reason": str(error)}})


def _file_versions(folder: Path) -> dict[Path, tuple[int, int]]:
    with suppress(OSError):
        return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in folder.iterdir() if path.is_file()}
    return {}
