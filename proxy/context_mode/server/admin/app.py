"""The FastAPI application that joins the areas' routes and serves their OpenAPI description."""

from dataclasses import dataclass
from importlib.metadata import version
from typing import NoReturn

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from starlette.datastructures import State
from starlette.exceptions import HTTPException

from context_mode.admin.admin import Admin
from context_mode.admin.knowledge import Tenant
from context_mode.engine.engine import Engine
from context_mode.errors import RequestError
from context_mode.server.access import Access
from context_mode.server.admin import checkpoints, knowledge, memory, people, requests, sessions, stats
from context_mode.sessions.keys import DEFAULT_TENANT

# The router for people comes last, because a person's name may hold a slash and so matches any longer path.
ROUTERS = (
    sessions.router,
    requests.router,
    requests.rating_router,
    checkpoints.router,
    stats.router,
    knowledge.router,
    memory.router,
    people.router,
)


@dataclass(frozen=True)
class ErrorDetail:
    message: str
    type: str
    param: str | None
    code: str


@dataclass(frozen=True)
class ErrorAnswer:
    error: ErrorDetail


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
        # This only describes the key. `AdminRoute` checks it, before any body is read.
        dependencies=[Depends(HTTPBearer(scheme_name="AdminKey", auto_error=False))],
        responses={"default": {"model": ErrorAnswer, "description": "A refusal that names its cause."}},
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys((RequestValidationError, HTTPException, Exception), _pass_up),
    )
    api.state = state
    state.access, state.admin = access, Admin(engine, _tenants(access))
    for router in ROUTERS:
        api.include_router(router)
    return api


async def _pass_up(_: Request, error: Exception) -> NoReturn:
    """Leaves every error to the proxy's own handler, so that all errors have one shape."""
    if not isinstance(error, RequestValidationError):
        raise error
    mistake = error.errors()[0]
    if not (name := ".".join(map(str, mistake["loc"][1:]))):
        raise RequestError("The body must be a JSON object.")
    raise RequestError(f'"{name}" in the {mistake["loc"][0]}: {mistake["msg"]}.', param=name)


def _tenants(access: Access) -> list[Tenant]:
    """Lists the tenants with the policies that their keys allow. A key that names no policies may use them all."""
    allowed: dict[str, list[tuple[str, ...]]] = {}
    for key in access.client_keys.values():
        allowed.setdefault(key.tenant, []).append(key.policies)
    tenants = [
        Tenant(name, tuple(sorted(set().union(*of_keys))) if all(of_keys) else ()) for name, of_keys in allowed.items()
    ]
    return sorted(tenants) or [Tenant(DEFAULT_TENANT)]
