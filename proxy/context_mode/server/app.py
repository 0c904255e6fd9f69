"""The Starlette application. Every error of its own has the shape of the format that was called."""

import asyncio
import gc
import logging
import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from importlib import import_module

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Mount
from starlette.types import ASGIApp, Receive, Scope, Send

from context_mode.engine.engine import Engine
from context_mode.errors import ConfigError, ContextModeError, RequestError
from context_mode.fallbacks import log_bug
from context_mode.formats.events import encode_json
from context_mode.server.access import Access, format_of
from context_mode.server.client_keys import Callers
from context_mode.server.config import ServerConfig, ensure_admin_key, is_loopback
from context_mode.server.headers import RESPONSE_HEADERS
from context_mode.server.health import health_routes
from context_mode.server.inspector.routes import inspector_routes
from context_mode.server.model_routes import BASE_URLS, ModelRoutes
from context_mode.server.reloading import reload_on_change

log = logging.getLogger(__name__)


def create_app(config: ServerConfig) -> Starlette:
    engine = Engine(config.engine)
    access = _access(config, engine)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        async with engine, AsyncExitStack() as running:
            if config.engine.policies:
                running.callback(asyncio.create_task(reload_on_change(engine, config.engine.policies)).cancel)
            # What start-up made lives for ever, and would slow every full collection.
            gc.freeze()
            yield

    cors = Middleware(
        CORSMiddleware,
        allow_origins=config.allowed_origins,
        allow_methods=["*"],
        allow_headers=["*"],
        expose_headers=RESPONSE_HEADERS,
    )
    app = Starlette(
        routes=[
            *ModelRoutes(engine, access).routes,
            *health_routes(engine),
            Mount("/context", _lazy_admin_api(engine, access)),
            *inspector_routes(),
        ],
        middleware=[cors] if config.allowed_origins else [],
        exception_handlers=dict.fromkeys((ContextModeError, HTTPException, ClientDisconnect, Exception), _refusal),
        lifespan=lifespan,
    )
    app.state.engine_config = config.engine
    return app


def _lazy_admin_api(engine: Engine, access: Access) -> ASGIApp:
    """Builds the admin API when it is first called, so that a proxy that only serves models never loads FastAPI."""
    api = None

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        nonlocal api
        if api is None:
            module = await asyncio.to_thread(import_module, "context_mode.server.admin_api")
            api = api or module.create_api(engine, access, scope["app"].state)
        await api(scope, receive, send)

    return serve


def _access(config: ServerConfig, engine: Engine) -> Access:
    routes = engine.resources.routes
    callers = Callers.of(config.keys, routes.pasted, engine.policies, os.environ)
    for name in callers.ignored:
        log.warning("ignored in the routes file", extra={"fields": {"setting": name}})
    if not callers.keys:
        require_keys_beyond_loopback(config, routes.holds_keys)
    admin_key = ensure_admin_key(config.engine.data_dir)
    return Access(admin_key, callers.keys, config.allowed_origins, routes.holds_keys, config.one_tenant)


def require_keys_beyond_loopback(config: ServerConfig, holds_keys: bool) -> None:
    if holds_keys and not config.keys and not is_loopback(config.host):
        raise ConfigError(
            f"Refusing to listen on {config.host}: the proxy holds provider keys, and anyone who reaches it could "
            "spend them. Give it client keys with --keys FILE, or listen on 127.0.0.1."
        )


async def _refusal(request: Request, cause: Exception) -> Response:
    error = _as_error(request, cause)
    log.info("refused", extra={"fields": {"status": error.status, "code": error.code}})
    # After a bug or half a body the connection is closed, so the client must not plan to use it again.
    headers = {"connection": "close"} if error.status in (408, 500) else None
    body = format_of(request).replies.error_body(error)
    return Response(encode_json(body), error.status, headers, media_type="application/json")


def _as_error(request: Request, cause: Exception) -> ContextModeError:
    match cause:
        case ContextModeError():
            return cause
        case ClientDisconnect():
            return RequestError("The client left before it had sent the whole body.")
        case HTTPException():
            problem = f"There is no {request.method} {request.url.path[:200]}. {BASE_URLS}"
            return RequestError(problem, code="unknown_route", status=cause.status_code)
    log_bug(cause)
    return ContextModeError("The proxy failed. This is a bug in context-mode; the server's log says where.")
