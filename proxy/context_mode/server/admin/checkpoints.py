"""The routes that take, export, import and restore checkpoints."""

from fastapi import APIRouter

from context_mode.admin.session_types import CheckpointDetail, Restored
from context_mode.server.admin.routing import Actions, AdminRoute, RawBody, TenantName, raw_body
from context_mode.server.admin.sessions import SessionId
from context_mode.sessions.keys import DEFAULT_TENANT

router = APIRouter(route_class=AdminRoute, tags=["checkpoints"])
EXPORTED_FILE = raw_body("application/json", {"$ref": "#/components/schemas/CheckpointDetail"})


@router.post("/sessions/{id}/checkpoints")
async def take_checkpoint(admin: Actions, session: SessionId) -> CheckpointDetail:
    return await admin.checkpoints.take(session)


@router.post("/checkpoints/import", openapi_extra=EXPORTED_FILE)
async def import_checkpoint(
    admin: Actions, data: RawBody, user: str | None = None, tenant: TenantName = DEFAULT_TENANT
) -> CheckpointDetail:
    """Imports an exported checkpoint into a session of its own. `user` replaces the person in the file."""
    return await admin.checkpoints.import_file(data, tenant, user)


@router.get("/checkpoints/{id}")
async def export_checkpoint(admin: Actions, id: str) -> CheckpointDetail:
    return await admin.checkpoints.detail(id)


@router.get("/checkpoints/{id}/restore")
async def plan_restore(admin: Actions, id: str) -> Restored:
    """Says what a restore would do, and changes nothing."""
    return await admin.edits.plan_restore(id)


@router.post("/checkpoints/{id}/restore")
async def restore_checkpoint(admin: Actions, id: str) -> Restored:
    return await admin.edits.restore(id)
