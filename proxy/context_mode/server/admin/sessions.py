"""The routes that list, show, edit and delete sessions."""

from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query

from context_mode.admin.session_types import (
    ConflictList,
    Deleted,
    EditList,
    PinRow,
    SessionDetail,
    SessionPage,
    Summary,
)
from context_mode.server.admin.routing import Actions, AdminRoute, TextBody
from context_mode.sessions.records import Conflict

router = APIRouter(route_class=AdminRoute, tags=["sessions"])


async def _session_id(admin: Actions, id: str, tenant: str | None = None) -> str:
    return await admin.sessions.resolve(id, tenant)


SessionId = Annotated[str, Depends(_session_id)]


@dataclass(frozen=True)
class CorrectionBody:
    text: str
    edited_from: str | None = None


@dataclass(frozen=True)
class SettlementBody:
    stands: Literal["pin", "new"]


@router.get("/sessions")
async def list_sessions(
    admin: Actions,
    q: str = "",
    user: str = "",
    tenant: str | None = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
) -> SessionPage:
    """Lists sessions, the last used first. With `q`, it lists those that hold all of its words."""
    return await admin.sessions.page(limit, offset, tenant, user, q)


@router.get("/sessions/{id}")
async def show_session(admin: Actions, session: SessionId) -> SessionDetail:
    """Shows a session, which may be given by its id or by its name."""
    return await admin.sessions.detail(session)


@router.delete("/sessions/{id}")
async def delete_session(admin: Actions, id: str) -> Deleted:
    """Deletes a session. It takes only an id, because a name that is sent twice could lead to somebody else's."""
    return await admin.deletion.session(id)


@router.post("/sessions/{id}/pins")
async def add_pin(admin: Actions, session: SessionId, body: TextBody) -> PinRow:
    return await admin.edits.pin(session, body.text)


@router.delete("/sessions/{id}/pins/{pin}")
async def remove_pin(admin: Actions, session: SessionId, pin: str) -> Deleted:
    return await admin.edits.unpin(session, pin)


@router.put("/sessions/{id}/summary")
async def correct_summary(admin: Actions, session: SessionId, body: CorrectionBody) -> Summary:
    """Corrects the summary. With `edited_from`, only the changes from that text are applied."""
    return await admin.edits.correct(session, body.text, body.edited_from)


@router.delete("/sessions/{id}/summary")
async def withdraw_correction(admin: Actions, session: SessionId) -> Summary:
    return await admin.edits.withdraw_correction(session)


@router.post("/sessions/{id}/edits/adopt")
async def adopt_edits(admin: Actions, session: SessionId) -> EditList:
    """Applies the edits that were made on a branch that the user has left."""
    return await admin.edits.adopt(session)


@router.get("/sessions/{id}/conflicts")
async def list_conflicts(admin: Actions, session: SessionId) -> ConflictList:
    return ConflictList((await admin.sessions.detail(session)).conflicts)


@router.post("/conflicts/{id}")
async def settle_conflict(admin: Actions, id: str, body: SettlementBody) -> Conflict:
    """Pins the side that stands, and unpins the other."""
    return await admin.edits.settle(id, body.stands)
