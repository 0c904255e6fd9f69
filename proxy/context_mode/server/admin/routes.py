"""The table of admin routes."""

from starlette.routing import BaseRoute

from context_mode.engine.engine import Engine
from context_mode.server.access import Access


def admin_routes(engine: Engine, access: Access) -> list[BaseRoute]:
    return []
