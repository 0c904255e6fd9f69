"""What all admin routes share: the check of the key, the limits on a body, and the common parameters."""

import json
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass, fields
from functools import wraps
from typing import Annotated, Any

from fastapi import Depends, Path, Query, Request, Response
from fastapi.routing import APIRoute
from pydantic import AfterValidator

from context_mode.admin.admin import Admin
from context_mode.jobs.computing import compute
from context_mode.server.bodies import parse_json, read_bytes
from context_mode.sessions.keys import DEFAULT_TENANT

# Answers hold conversation text, which no cache should keep and no browser should read as a page.
HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


class AdminRoute(APIRoute):
    """A route that needs the admin key. Its function takes typed parameters and returns a dataclass."""

    def __init__(self, path: str, endpoint: Callable[..., Awaitable[object]], **options: Any) -> None:
        @wraps(endpoint)
        async def answer(**arguments: Any) -> Response:
            text = await compute(_as_json, await endpoint(**arguments))
            return Response(text, headers=HEADERS, media_type="application/json")

        super().__init__(path, answer, **options)

    def authorise(self, request: Request) -> None:
        request.app.state.access.require_admin(request)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            self.authorise(request)
            read = _ReadRequest(request, await read_bytes(request))
            if self.body_field:
                await read.parse()
            await request.app.state.admin.catch_up()
            return await handle(read)

        return guarded


class _ReadRequest(Request):
    """A request whose body has been read within the proxy's limits."""

    def __init__(self, request: Request, data: bytes) -> None:
        super().__init__(request.scope)
        self._body = data

    async def parse(self) -> None:
        """Parses the body as JSON whatever its declared type, since `curl -d` calls it a form."""
        self._json = await compute(parse_json, self._body)
        self.scope["headers"] = [header for header in self.scope["headers"] if header[0] != b"content-type"]


def _as_json(answer: object) -> str:
    # Pydantic cannot write the half surrogate pairs that clients send in their messages.
    return json.dumps(answer, default=_fields_of, separators=(",", ":"))


def _fields_of(answer: Any) -> dict[str, Any]:
    return {field.name: getattr(answer, field.name) for field in fields(answer)}


async def _admin(request: Request) -> Any:
    return request.app.state.admin


async def _raw_body(request: Request) -> bytes:
    return await request.body()


def raw_body(media_type: str, schema: dict[str, Any]) -> dict[str, Any]:
    """Describes the body of a route that takes `RawBody`, for its `openapi_extra`."""
    return {"requestBody": {"required": True, "content": {media_type: {"schema": schema}}}}


Actions = Annotated[Admin, Depends(_admin)]
RawBody = Annotated[bytes, Depends(_raw_body)]
Name = Annotated[str, Path(min_length=1)]
TenantName = Annotated[
    str,
    AfterValidator(lambda name: name or DEFAULT_TENANT),
    Query(description="The tenant, where the proxy has client keys."),
]


@dataclass(frozen=True)
class TextBody:
    text: str
