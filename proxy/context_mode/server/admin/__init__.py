"""The admin API under `/context`: one module of routes for each area. The actions are in `context_mode.admin`."""

import asyncio
from importlib import import_module

from starlette.types import ASGIApp, Receive, Scope, Send

from context_mode.engine.engine import Engine
from context_mode.server.access import Access


class LazyAdminApi:
    """Builds the admin API when it is first called, so that a proxy that only serves models never loads FastAPI."""

    def __init__(self, engine: Engine, access: Access) -> None:
        self._engine = engine
        self._access = access
        self._api: ASGIApp | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._api is None:
            module = await asyncio.to_thread(import_module, "context_mode.server.admin.app")
            self._api = self._api or module.create_api(self._engine, self._access, scope["app"].state)
        await self._api(scope, receive, send)
