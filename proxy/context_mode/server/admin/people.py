"""The routes that delete everything of one person's, and hand stored text to a rotated key."""

from fastapi import APIRouter

from context_mode.admin.session_types import Deleted, HandOver
from context_mode.server.admin.routing import Actions, AdminRoute, Name, TenantName
from context_mode.sessions.credentials import hand_over, id_of
from context_mode.sessions.keys import DEFAULT_TENANT

router = APIRouter(route_class=AdminRoute, tags=["people"])


@router.delete("/users/{user:path}")
async def delete_person(admin: Actions, user: Name, tenant: TenantName = DEFAULT_TENANT) -> Deleted:
    return await admin.deletion.person(tenant, user)


@router.post("/credentials/hand-over")
async def hand_over_credential(admin: Actions, body: HandOver) -> HandOver:
    ids = HandOver(id_of(body.old), id_of(body.new))
    await hand_over(admin.store, ids.old, ids.new)
    return ids
