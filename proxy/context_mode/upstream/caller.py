"""The part of a client's headers that may go upstream. Its key and account go only where its key is the one in use."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from context_mode.context.errors import RequestError, UpstreamError
from context_mode.upstream.route import Route

_ACCOUNT = ("openai-organization", "openai-project")
_HARMLESS = ("user-agent", "openai-beta", "x-client-request-id", "traceparent", "tracestate", "http-referer", "x-title")
_LONGEST_VALUE = 8192
_HOP = "1.1 context-mode"
_MOST_HOPS = 4

Headers = tuple[tuple[str, str], ...]


@dataclass(frozen=True, slots=True)
class Caller:
    """`Caller()` is nobody."""

    key: str | None = field(default=None, repr=False)
    account: Headers = field(default=(), repr=False)
    headers: Headers = ()
    hops: int = 0

    @classmethod
    def of(cls, headers: Mapping[str, str], forward_key: bool = True) -> "Caller":
        given = {name.lower(): value for name, value in headers.items()}
        hops = given.get("via", "").count(_HOP)
        if not forward_key:
            return cls(None, (), _picked(given, _HARMLESS), hops)
        scheme, _, token = given.get("authorization", "").strip().partition(" ")
        key = (token if scheme.lower() == "bearer" else given.get("api-key") or given.get("x-api-key") or "").strip()
        if not _is_plain(key):
            problem = f"The API key must be printable ASCII, {_LONGEST_VALUE} characters at most. Copy it again."
            raise RequestError(problem, code="invalid_api_key", status=401)
        return cls(key or None, _picked(given, _ACCOUNT), _picked(given, _HARMLESS), hops)

    def key_for(self, route: Route) -> str | None:
        return self.key if route.takes_caller_key else route.key

    def headers_for(self, route: Route) -> dict[str, str]:
        if self.hops >= _MOST_HOPS:
            problem = "The upstream leads back to this proxy. Point --upstream or api_base at the model's server."
            raise UpstreamError(problem, code="upstream_loop", status=508)
        headers = dict(self.headers + self.account if route.takes_caller_key else self.headers)
        headers["via"] = ", ".join([_HOP] * (self.hops + 1))
        if key := self.key_for(route):
            headers["authorization"] = f"Bearer {key}"
        return headers | dict(route.headers)


def _picked(given: Mapping[str, str], names: tuple[str, ...]) -> Headers:
    return tuple((name, given[name]) for name in names if name in given and _is_plain(given[name]))


def _is_plain(value: str) -> bool:
    return len(value) <= _LONGEST_VALUE and value.isascii() and value.isprintable()
