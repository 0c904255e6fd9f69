"""The part of a client's request that may go upstream beside its body.

Its key and account go only where its key is the one in use, and the headers of its format only to that format's path.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from context_mode.errors import RequestError, UpstreamError
from context_mode.upstream.route import Route

_CREDENTIALS = frozenset({"authorization", "x-api-key", "api-key"})
_ACCOUNT = frozenset({"openai-organization", "openai-project"})
_FORMAT_ACCOUNT = frozenset({"chatgpt-account-id", "anthropic-workspace-id", "anthropic-organization-id"})
_HARMLESS = frozenset(
    {"user-agent", "openai-beta", "x-client-request-id", "traceparent", "tracestate", "http-referer", "x-title"}
)
_PROTOCOL = frozenset(
    {"x-app", "originator", "version", "idempotency-key", "session-id", "session_id", "thread-id", "conversation_id"}
    | {"x-session-id", "x-session-affinity", "x-litellm-session-id"}
)
_PROTOCOL_PREFIXES = ("anthropic-", "x-anthropic-", "x-claude-", "x-codex-", "x-openai-", "x-oai-", "x-stainless-")
_ANTHROPIC_VERSION = "2023-06-01"
_ANTHROPIC_TOKEN_PREFIX = "sk-ant-oat"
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
    format_name: str = "chat"
    credentials: Headers = field(default=(), repr=False)
    """Its key and account under the names that it gave them. Like the next two, only for Messages and Responses."""
    protocol: Headers = ()
    query: str = field(default="", repr=False)

    @classmethod
    def of(
        cls,
        headers: Mapping[str, str],
        forward_key: bool = True,
        format_name: str = "chat",
        query: str = "",
        passed: frozenset[str] = frozenset(),
    ) -> "Caller":
        """`passed` names further headers that belong to the caller's account, such as a gateway's own key."""
        given = {name.lower(): value for name, value in headers.items()}
        own = given if forward_key else {}
        return cls(
            key=_key_in(own),
            account=_picked(own, (_ACCOUNT | passed).__contains__),
            headers=_picked(given, _HARMLESS.__contains__),
            hops=given.get("via", "").count(_HOP),
            format_name=format_name,
            credentials=_picked(own, (_CREDENTIALS | _FORMAT_ACCOUNT).__contains__),
            protocol=_picked(given, _is_protocol),
            query=query,
        )

    def pays_for(self, route: Route) -> bool:
        """Whether its key is the one in use."""
        if route.caller_formats and self.format_name not in route.caller_formats:
            return False
        prefix = route.caller_key_prefix
        return route.takes_caller_key or bool(prefix and self.key and self.key.startswith(prefix))

    def key_for(self, route: Route) -> str | None:
        return self.key if self.pays_for(route) else route.key

    def headers_for(self, route: Route, format_name: str = "chat") -> dict[str, str]:
        if self.hops >= _MOST_HOPS:
            problem = "The upstream leads back to this proxy. Point --upstream or api_base at the model's server."
            raise UpstreamError(problem, code="upstream_loop", status=508)
        pays = self.pays_for(route)
        as_given = format_name == self.format_name != "chat"
        headers = {"anthropic-version": _ANTHROPIC_VERSION} if format_name == "messages" else {}
        headers["via"] = ", ".join([_HOP] * (self.hops + 1))
        headers.update(self.headers)
        headers.update(self.protocol if as_given else ())
        headers.update(self.account if pays else ())
        if pays and as_given:
            headers.update(self.credentials)
        elif key := self.key_for(route):
            headers |= _key_headers(key, route, format_name)
        return headers | dict(route.headers)


def bearer_token(headers: Mapping[str, str]) -> str:
    scheme, _, token = headers.get("authorization", "").strip().partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def _key_in(headers: Mapping[str, str]) -> str | None:
    key = (bearer_token(headers) or headers.get("api-key") or headers.get("x-api-key") or "").strip()
    if not _is_plain(key):
        problem = f"The API key must be printable ASCII, {_LONGEST_VALUE} characters at most. Copy it again."
        raise RequestError(problem, code="invalid_api_key", status=401)
    return key or None


def _key_headers(key: str, route: Route, format_name: str) -> dict[str, str]:
    bearer = {"authorization": f"Bearer {key}"}
    if format_name != "messages" or key.startswith(_ANTHROPIC_TOKEN_PREFIX):
        return bearer
    # Of the other servers that speak Messages, some read the one header and some the other.
    return {"x-api-key": key} | ({} if route.provider == "anthropic" else bearer)


def _is_protocol(name: str) -> bool:
    return name in _PROTOCOL or (name.startswith(_PROTOCOL_PREFIXES) and name not in _FORMAT_ACCOUNT)


def _picked(given: Mapping[str, str], is_wanted: Callable[[str], bool]) -> Headers:
    return tuple((name, value) for name, value in given.items() if is_wanted(name) and _is_plain(value))


def _is_plain(value: str) -> bool:
    return len(value) <= _LONGEST_VALUE and value.isascii() and value.isprintable()
