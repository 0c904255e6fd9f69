"""The route for traffic, cost and advice."""

from typing import Annotated

from fastapi import APIRouter, Query

from context_mode.admin.stats_types import Stats
from context_mode.server.admin.routing import Actions, AdminRoute

router = APIRouter(route_class=AdminRoute, tags=["stats"])


@router.get("/stats")
async def show_stats(
    admin: Actions,
    days: Annotated[int, Query(ge=1, le=400)] = 30,
    sessions: Annotated[int, Query(ge=1, le=10_000)] = 500,
) -> Stats:
    return await admin.statistics.gather(days, sessions)
