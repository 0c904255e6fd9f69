"""What an admin request asks for: its path, query and body. A mistake is refused with the form that is expected."""

from dataclasses import dataclass
from typing import Any

from starlette.requests import Request

from context_mode.engine.options import DEFAULT_TENANT
from context_mode.errors import RequestError
from context_mode.jobs.computing import compute
from context_mode.server.bodies import parse_json


@dataclass(frozen=True)
class Asked:
    request: Request
    data: bytes

    def __getitem__(self, name: str) -> str:
        if not (value := self.request.path_params[name]):
            raise RequestError(f"The path names no {name}.", param=name)
        return str(value)

    def query(self, name: str) -> str | None:
        return self.request.query_params.get(name)

    @property
    def tenant(self) -> str:
        return self.query("tenant") or DEFAULT_TENANT

    def number(self, name: str, default: int, least: int, most: int) -> int:
        given = self.query(name) or str(default)
        if not (given.isdecimal() and len(given) < 20 and least <= int(given) <= most):
            raise RequestError(f"{name} must be a whole number from {least} to {most:,}.", param=name)
        return int(given)

    async def body(self) -> dict[str, Any]:
        if not isinstance(body := await compute(parse_json, self.data), dict):
            raise RequestError("The body must be a JSON object.")
        return body

    async def text(self, name: str = "text") -> str:
        return text_in(await self.body(), name)


def text_in(body: dict[str, Any], name: str) -> str:
    if not isinstance(value := body.get(name), str):
        raise RequestError(f'The body needs a string under "{name}".', param=name)
    return value
