"""The route that deletes everything of one person's."""

from fastapi import APIRouter

from context_mode.admin.session_types import (
    Deleted,
)
from context_mode.engine.options import DEFAULT_TENANT
from context_mode.server.admin.routing import Actions, AdminRoute, Name, TenantName

router = APIRouter(route_class=AdminRoute, tags=["people"])


@router.delete("/users/{user:path}")
async def delete_person(admin: Actions, user: Name, tenant: TenantName = DEFAULT_TENANT) -> Deleted:
    return await admin.deletion.person(tenant, user)
