"""Chooses what goes upstream of a client's request beside its body.

With its own key, a caller's end-to-end headers go along, as through any reverse proxy. Any of them might steer a
gateway, so with the operator's key only those go that are known to be labels or part of the protocol.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any, Self

from context_mode.errors import RequestError, UpstreamError
from context_mode.formats import CHAT
from context_mode.formats.format import Format
from context_mode.formats.messages import SUBSCRIPTION_PREFIX
from context_mode.upstream.routes import Route

# The first kind that matches a header's name decides where it goes. Each is a field of `Caller`.
_KINDS = re.compile(
    # These are about the connection, the bytes of the body, the page that called, or the proxy itself.
    r"(?P<dropped>connection|keep-alive|te|trailer|transfer-encoding|upgrade|expect|host|via|accept|accept-encoding"
    r"|(?:content|proxy|sec|x-context)-.*|(?:repr-)?digest|cookie|origin|referer)"
    r"|(?P<idempotency>(?:x-)?idempotency-key)"
    r"|(?P<account>openai-(?:organization|project)|helicone-(?:auth|target-url)|x-litellm-api-key"
    r"|x-portkey-(?:api-key|virtual-key|provider|config))"
    r"|(?P<credentials>authorization|(?:x-)?api-key|chatgpt-account-id|anthropic-(?:workspace|organization)-id)"
    r"|(?P<labels>user-agent|openai-beta|http-referer|x-title|traceparent|tracestate|x-b3-.*"
    r"|x-(?:client-request|request|correlation|session|litellm-session|litellm-trace|portkey-trace)-id"
    r"|helicone-(?:property-.*|session-.*|user-id))"
    r"|(?P<protocol>x-app|originator|version|session[-_]id|thread-id|conversation_id|x-session-affinity"
    r"|(?:anthropic|x-anthropic|x-claude|x-codex|x-openai|x-oai|x-stainless)-.*)"
    r"|(?P<others>.*)"
)
_LONGEST_VALUE = 8192
_HOP = "1.1 context-mode"
_MOST_HOPS = 4

Headers = tuple[tuple[str, str], ...]


@dataclass(frozen=True, slots=True)
class Caller:
    """Holds a client's key and headers, sorted by where they may go. `Caller()` stands for no client at all."""

    key: str | None = field(default=None, repr=False)
    account: Headers = field(default=(), repr=False)
    """These name its account with the provider or with a gateway, and go with its embeddings too."""
    credentials: Headers = field(default=(), repr=False)
    """Its key and account as its own format writes them."""
    labels: Headers = ()
    protocol: Headers = ()
    others: Headers = field(default=(), repr=False)
    idempotency: Headers = ()
    format: Format = CHAT
    hops: int = 0
    query: str = field(default="", repr=False)
    body: bytes | None = field(default=None, repr=False)
    """The one body that its idempotency key may go with unchanged."""

    @classmethod
    def of(cls, headers: Mapping[str, str], forward_key: bool = True, format: Format = CHAT, query: str = "") -> Self:
        given = {name.lower(): value for name, value in headers.items()}
        hop_by_hop = given.get("connection", "").lower().replace(",", " ").split()
        left_out = ("dropped",) if forward_key else ("dropped", "account", "credentials", "others")
        kinds: dict[str, Any] = {}
        for name, value in given.items():
            kind = (match := _KINDS.fullmatch(name)) and match.lastgroup
            if kind and kind not in left_out and name not in hop_by_hop and _is_plain(value):
                kinds[kind] = (*kinds.get(kind, ()), (name, value))
        key = (bearer_token(given) or given.get("api-key") or given.get("x-api-key") or "") if forward_key else ""
        if not _is_plain(key := key.strip()):
            problem = f"The API key must be printable ASCII, {_LONGEST_VALUE} characters at most. Copy it again."
            raise RequestError(problem, code="invalid_api_key", status=401)
        return cls(key or None, **kinds, format=format, hops=given.get("via", "").count(_HOP), query=query)

    def pays_for(self, route: Route) -> bool:
        """Tells whether its key is the one in use."""
        is_providers = bool(route.caller_key_prefix and self.key and self.key.startswith(route.caller_key_prefix))
        return route.caller_vendor in ("", self.format.vendor) and (route.takes_caller_key or is_providers)

    def owns_account(self, route: Route) -> bool:
        """Tells whether the upstream knows it by a key of its own. A server that needs none is the operator's."""
        return self.pays_for(route) and bool(self.key or self.account)

    def key_for(self, route: Route) -> str | None:
        return self.key if self.pays_for(route) else route.key

    def allows_own_calls(self, route: Route) -> bool:
        """Tells whether the proxy may call the route itself. A Claude subscription refuses that, or bills it extra."""
        return not (self.key_for(route) or "").startswith(SUBSCRIPTION_PREFIX)

    def is_subscriber(self, route: Route) -> bool:
        is_chatgpt = self.pays_for(route) and "chatgpt-account-id" in dict(self.credentials)
        return is_chatgpt or not self.allows_own_calls(route)

    def query_for(self, route: Route, format: Format) -> str:
        """Returns the query to send. It can steer a gateway too, so with the operator's key only a version goes."""
        given = self.query.split("&") if format is self.format else []
        return "&".join(each for each in given if self.pays_for(route) or each.startswith(("beta=", "api-version=")))

    def headers_for(self, route: Route, format: Format = CHAT, body: bytes | None = None) -> dict[str, str]:
        if self.hops >= _MOST_HOPS:
            problem = "The upstream leads back to this proxy. Point --upstream or api_base at the model's server."
            raise UpstreamError(problem, code="upstream_loop", status=508)
        headers = {**format.required_headers, "via": ", ".join([_HOP] * (self.hops + 1)), **dict(self.labels)}
        if format is self.format:
            headers.update(self.protocol)
        if self.pays_for(route):
            headers.update((*self.others, *self.account, *(self.credentials if format is self.format else ())))
        if (key := self.key_for(route)) and "authorization" not in headers:
            usual = format.key_headers(key, route.provider)
            headers |= {} if usual.keys() & headers.keys() else usual
        for name, value in self.idempotency if body is not None else ():
            # A server would answer another body under the same key from its record of the first, or refuse it.
            derived = blake2b(value.encode() + b"\0" + (body or b""), digest_size=16)
            headers[name] = value if body == self.body else derived.hexdigest()
        return headers | dict(route.headers)


def bearer_token(headers: Mapping[str, str]) -> str:
    scheme, _, token = headers.get("authorization", "").strip().partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def _is_plain(value: str) -> bool:
    return len(value) <= _LONGEST_VALUE and value.isascii() and value.isprintable()
