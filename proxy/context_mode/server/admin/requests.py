"""The routes that show, preview and rate requests."""

from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Request
from pydantic import Field

from context_mode.admin.request_types import FALLBACK_WORDS, Preview, Rating, RequestDetail, RequestList
from context_mode.errors import RequestError
from context_mode.formats import CHAT, FORMATS, MESSAGES, RESPONSES
from context_mode.formats.format import Format
from context_mode.formats.request import Request as ModelRequest
from context_mode.jobs.computing import compute
from context_mode.server.access import Client
from context_mode.server.admin.routing import Actions, AdminRoute, RawBody, TenantName
from context_mode.server.admin.sessions import SessionId
from context_mode.server.headers import options_of
from context_mode.sessions.keys import DEFAULT_TENANT
from context_mode.upstream.caller import Caller

router = APIRouter(route_class=AdminRoute, tags=["requests"])


class _RatingRoute(AdminRoute):
    """A route that an app may also call with its own key."""

    def authorise(self, request: Request) -> None:
        access = request.app.state.access
        request.state.tenant = None if access.is_admin(request) else access.client(request).tenant


rating_router = APIRouter(route_class=_RatingRoute, tags=["requests"])


@dataclass(frozen=True)
class RatingBody:
    rating: Annotated[int, Field(strict=True, ge=1, le=5)]


@dataclass(frozen=True)
class FallbackList:
    fallbacks: dict[str, str]


@router.get("/sessions/{id}/requests")
async def list_requests(admin: Actions, session: SessionId, q: str = "") -> RequestList:
    """Lists a session's requests. With `q`, it lists those that first brought a message with all of its words."""
    return await admin.requests.of(session, q)


@router.get("/requests/{id}")
async def show_request(admin: Actions, id: str, q: str = "") -> RequestDetail:
    """Shows what the client sent and what the model got. With `q`, it says whether the model saw those words."""
    return await admin.requests.detail(id, q)


@router.post("/preview")
async def preview_request(
    admin: Actions,
    request: Request,
    body: dict[str, Any],
    data: RawBody,
    format: str = "",
    tenant: TenantName = DEFAULT_TENANT,
) -> Preview:
    """Shows what the model would get for a body that has not been sent. It takes the `X-Context-*` headers."""
    chosen = _format_of(format, request, body)
    caller = Caller.of(request.headers, forward_key=False, format=chosen)
    read = await compute(ModelRequest.read, body, data, chosen)
    return await admin.requests.preview(read, options_of(request.headers, Client(caller, tenant)))


@router.get("/fallbacks")
async def explain_fallbacks() -> FallbackList:
    return FallbackList(FALLBACK_WORDS)


@rating_router.post("/requests/{id}/rating")
async def rate_request(admin: Actions, request: Request, id: str, body: RatingBody) -> Rating:
    """Rates an answer from 1 (bad) to 5 (good). An app may call this with its own key."""
    return await admin.requests.rate(id, body.rating, request.state.tenant)


def _format_of(name: str, request: Request, body: dict[str, Any]) -> Format:
    if name:
        if name not in FORMATS:
            raise RequestError(f"format must be one of {', '.join(FORMATS)}.", param="format")
        return FORMATS[name]
    if RESPONSES.history_key in body and CHAT.history_key not in body:
        return RESPONSES
    return MESSAGES if "system" in body or "anthropic-version" in request.headers else CHAT
