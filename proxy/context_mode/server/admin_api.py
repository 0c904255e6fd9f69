"""Serves the operator's actions under `/context`, with their OpenAPI description."""

import json
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import fields
from functools import wraps
from importlib.metadata import version
from inspect import signature
from typing import Any, Literal, NoReturn

from fastapi import Body, Depends, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from starlette.datastructures import State
from starlette.exceptions import HTTPException

from context_mode.admin import Schema, checkpoints, edits, knowledge, memory, requests, sessions, stats
from context_mode.admin.admin import Admin
from context_mode.engine.engine import Engine
from context_mode.engine.options import Options
from context_mode.errors import RequestError
from context_mode.formats import CHAT, FORMATS, MESSAGES, RESPONSES
from context_mode.formats.request import Request as ModelRequest
from context_mode.jobs import compute
from context_mode.server.access import Access, Client
from context_mode.server.bodies import parse_json, read_bytes
from context_mode.server.headers import options_of
from context_mode.sessions.keys import DEFAULT_TENANT
from context_mode.upstream.caller import Caller

Action = Callable[..., Awaitable[object]]

ROUTES: dict[str, Action] = {
    "GET /sessions": sessions.list_sessions,
    "GET /sessions/{id}": sessions.show_session,
    "DELETE /sessions/{id}": sessions.delete_session,
    "GET /sessions/{id}/conflicts": sessions.list_conflicts,
    "POST /sessions/{id}/pins": edits.add_pin,
    "DELETE /sessions/{id}/pins/{pin}": edits.remove_pin,
    "PUT /sessions/{id}/summary": edits.correct_summary,
    "DELETE /sessions/{id}/summary": edits.withdraw_correction,
    "POST /sessions/{id}/edits/adopt": edits.adopt_edits,
    "POST /conflicts/{id}": edits.settle_conflict,
    "POST /sessions/{id}/checkpoints": checkpoints.take_checkpoint,
    "POST /checkpoints/import": checkpoints.import_checkpoint,
    "GET /checkpoints/{id}": checkpoints.export_checkpoint,
    "GET /checkpoints/{id}/restore": edits.plan_restore,
    "POST /checkpoints/{id}/restore": edits.restore_checkpoint,
    "GET /sessions/{id}/requests": requests.list_requests,
    "GET /requests/{id}": requests.show_request,
    "POST /requests/{id}/rating": requests.rate_request,
    "POST /preview": requests.preview_request,
    "GET /fallbacks": requests.explain_fallbacks,
    "GET /stats": stats.show_stats,
    "GET /tenants": knowledge.list_tenants,
    "GET /knowledge": knowledge.list_collections,
    "POST /knowledge/question": knowledge.try_question,
    "GET /knowledge/{collection}/documents": knowledge.list_documents,
    "POST /knowledge/{collection}/documents": knowledge.add_document,
    "PUT /knowledge/{collection}/documents/{name:path}": knowledge.upload_document,
    "GET /knowledge/{collection}/documents/{name:path}": knowledge.read_document,
    "DELETE /knowledge/{collection}/documents/{name:path}": knowledge.remove_document,
    "POST /knowledge/{collection}/reembed": knowledge.reembed,
    "GET /users": memory.list_people,
    "GET /users/{user:path}/memories": memory.search_memories,
    "POST /users/{user:path}/memories": memory.import_conversation,
    "DELETE /users/{user:path}/memories/{id}": memory.remove_memory,
    "POST /users/{user:path}/memories/{id}/unhide": memory.unhide_memory,
    "GET /users/{user:path}/rules": knowledge.list_rules,
    "POST /users/{user:path}/rules": knowledge.add_rule,
    "DELETE /users/{user:path}/rules/{id}": knowledge.remove_rule,
    # It follows the other routes of a person, because a name may hold a slash and so matches any longer path.
    "DELETE /users/{user:path}": sessions.delete_person,
    "POST /credentials/hand-over": sessions.hand_over_credential,
}
# Answers hold conversation text, which no cache should keep and no browser should read as a page.
HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
# FastAPI cannot describe the body of an action that reads a file itself.
FILE_BODIES: dict[Action, dict[str, Any]] = {
    checkpoints.import_checkpoint: {"application/json": {"schema": {"$ref": "#/components/schemas/CheckpointDetail"}}},
    knowledge.upload_document: {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
}


class ErrorDetail(Schema):
    message: str
    type: str
    param: str | None
    code: str


def create_api(engine: Engine, access: Access, state: State) -> FastAPI:
    api = FastAPI(
        title="context-mode admin API",
        description="Times are Unix seconds, and costs are US dollars.",
        version=version("context-mode-proxy"),
        # These pages would load their scripts from another site.
        docs_url=None,
        redoc_url=None,
        # FastAPI's spans would hold people's names and the words that were searched for.
        telemetry={"tracing": False, "metrics": False, "logs": False, "operation_spans": False},
        strict_content_type=False,
        # This only describes the key. `_AdminRoute` checks it, before any body is read.
        dependencies=[Depends(HTTPBearer(scheme_name="AdminKey", auto_error=False))],
        responses={"default": {"model": dict[Literal["error"], ErrorDetail], "description": "A refusal."}},
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys((RequestValidationError, HTTPException, Exception), _pass_up),
    )
    api.state, api.router.route_class = state, _AdminRoute
    state.access, state.admin = access, Admin(engine, access.policies_by_tenant())
    for route, action in ROUTES.items():
        (method, path), area = route.split(), action.__module__.rpartition(".")[2]
        body = {"requestBody": {"required": True, "content": FILE_BODIES[action]}} if action in FILE_BODIES else None
        api.add_api_route(path, _endpoint(action, state.admin), methods=[method], tags=[area], openapi_extra=body)
    return api


def _endpoint(action: Action, admin: Admin) -> Action:
    """Returns the action as FastAPI needs it: it says where each parameter comes from, and answers in JSON."""
    sources = {
        "session": Depends(_session),
        "tenant": Depends(_tenant),
        "only_tenant": Query("", alias="tenant"),
        "callers_tenant": Depends(_callers_tenant),
        "file": Depends(_file),
        "unsent": Depends(_unsent),
        "edited_from": Body(None),
        "text": Body(embed=True),
        "stands": Body(embed=True),
        "rating": Body(embed=True, strict=True, ge=1, le=5),
    }

    @wraps(action)
    async def endpoint(**arguments: Any) -> Response:
        answer = await action(admin, **arguments)
        # Pydantic cannot write the half surrogate pairs that clients send in their messages.
        text = await compute(lambda: json.dumps(answer, default=_fields_of, separators=(",", ":")))
        return Response(text, headers=HEADERS, media_type="application/json")

    # Any other parameter is read from the path or the query, or from the body if it is a dataclass.
    _, *declared = signature(action).parameters.values()
    sourced = [each.replace(kind=each.KEYWORD_ONLY, default=sources.get(each.name, each.default)) for each in declared]
    endpoint.__signature__ = signature(action).replace(parameters=sourced)  # type: ignore[attr-defined]
    return endpoint


def _fields_of(answer: Any) -> dict[str, Any]:
    return {field.name: getattr(answer, field.name) for field in fields(answer)}


async def _session(request: Request, id: str, tenant: str = "") -> str:
    return await sessions.session_named(request.app.state.admin, id, tenant)


async def _tenant(tenant: str = DEFAULT_TENANT) -> str:
    return tenant or DEFAULT_TENANT


async def _callers_tenant(request: Request) -> Any:
    return request.state.tenant


async def _file(request: Request) -> bytes:
    return await request.body()


async def _unsent(
    request: Request, body: dict[str, Any], format: str = "", tenant: str = Depends(_tenant)
) -> tuple[ModelRequest, Options]:
    """Reads a request to a model that is only to be previewed. Without `format`, its fields tell."""
    if format and format not in FORMATS:
        raise RequestError(f"format must be one of {', '.join(FORMATS)}.", param="format")
    is_responses = RESPONSES.history_key in body and CHAT.history_key not in body
    is_messages = "system" in body or "anthropic-version" in request.headers
    chosen = FORMATS.get(format, RESPONSES if is_responses else MESSAGES if is_messages else CHAT)
    client = Client(Caller.of(request.headers, forward_key=False, format=chosen), tenant)
    return await compute(ModelRequest.read, body, await request.body(), chosen), options_of(request.headers, client)


class _AdminRoute(APIRoute):
    """A route that checks the key first, and then reads its body within the proxy's limits."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            is_rating = self.name == requests.rate_request.__name__
            request.state.tenant = request.app.state.access.admit(request, also_apps=is_rating)
            data = await read_bytes(request)
            # A body is JSON whatever its declared type, since `curl -d` calls it a form.
            request.scope["headers"] = [header for header in request.scope["headers"] if header[0] != b"content-type"]
            request = Request(request.scope)
            request._body = data
            if self.body_field:
                request._json = await compute(parse_json, data)
                if not isinstance(request._json, dict):
                    raise RequestError("The body must be a JSON object.")
            # A request that has been answered may not be recorded yet.
            await request.app.state.admin.engine.resources.recordings.wait_for_all()
            return await handle(request)

        return guarded


async def _pass_up(_: Request, error: Exception) -> NoReturn:
    """Leaves every error to the proxy's own handler, so that all errors have one shape."""
    if not isinstance(error, RequestValidationError):
        raise error
    mistake = error.errors()[0]
    name = ".".join(map(str, mistake["loc"][1:]))
    raise RequestError(f'"{name}" in the {mistake["loc"][0]}: {mistake["msg"]}.', param=name)
