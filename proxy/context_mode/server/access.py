"""Decides who may call what. With no client keys there is one tenant, and the caller's own key goes upstream."""

from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from hmac import compare_digest
from itertools import chain

from starlette.requests import Request

from context_mode.errors import RequestError
from context_mode.formats import CHAT, FORMATS
from context_mode.formats.format import Format
from context_mode.server.client_keys import ClientKey, fingerprint
from context_mode.server.config import is_loopback
from context_mode.sessions.credentials import WHOLE_TENANT, credential_id
from context_mode.sessions.keys import DEFAULT_TENANT
from context_mode.upstream.caller import Caller, bearer_token


@dataclass(frozen=True)
class Client:
    caller: Caller
    tenant: str = DEFAULT_TENANT
    models: tuple[str, ...] = ()
    policies: tuple[str, ...] = ()
    credential: str = WHOLE_TENANT

    def may_use(self, model: str) -> bool:
        return not self.models or any(fnmatchcase(model, pattern) for pattern in self.models)

    def require(self, model: str) -> None:
        if not self.may_use(model):
            allowed = ", ".join(self.models)
            raise RequestError(f"This key may use only the models {allowed}.", code="model_forbidden", status=403)


@dataclass(frozen=True)
class Access:
    admin_key: str
    client_keys: Mapping[bytes, ClientKey]
    allowed_origins: tuple[str, ...]
    spends_own_keys: bool
    one_tenant: bool = False
    """Whether callers share what is stored although their provider keys differ."""

    def client(self, request: Request) -> Client:
        self._refuse_foreign_pages(request)
        headers = request.headers
        query = request.scope["query_string"].decode()
        caller = Caller.of(headers, not self.client_keys, format_of(request), query)
        if not self.client_keys:
            keys = [value for name, value in caller.account if name.endswith(("-key", "-auth"))]
            return Client(caller, credential=WHOLE_TENANT if self.one_tenant else credential_id(caller.key, *keys))
        for key in bearer_token(headers), headers.get("x-api-key", "").strip():
            if entry := self.client_keys.get(fingerprint(key)):
                return Client(caller, entry.tenant, entry.models, entry.policies)
        problem = (
            "This proxy needs one of its own client keys, sent as `Authorization: Bearer <key>` or in `x-api-key`."
        )
        raise RequestError(problem, code="invalid_api_key", status=401)

    def policies_by_tenant(self) -> dict[str, tuple[str, ...]]:
        """Returns the policies that each tenant's keys allow, or none if one of its keys may use them all."""
        allowed: dict[str, list[tuple[str, ...]]] = {} if self.client_keys else {DEFAULT_TENANT: [()]}
        for key in sorted(self.client_keys.values(), key=lambda key: key.tenant):
            allowed.setdefault(key.tenant, []).append(key.policies)
        return {name: tuple(sorted({*chain(*of_keys)})) if all(of_keys) else () for name, of_keys in allowed.items()}

    def is_admin(self, request: Request) -> bool:
        return compare_digest(fingerprint(bearer_token(request.headers)), fingerprint(self.admin_key))

    def require_admin(self, request: Request) -> None:
        if not self.is_admin(request):
            raise RequestError(
                "This needs the admin key, sent as `Authorization: Bearer <key>`. "
                "It is CONTEXT_MODE_ADMIN_KEY, or else the file admin.key in the server's data folder.",
                code="invalid_admin_key",
                status=401,
            )

    def _refuse_foreign_pages(self, request: Request) -> None:
        origin = request.headers.get("origin")
        from_a_page = origin is not None or request.headers.get("sec-fetch-site", "none") != "none"
        if from_a_page and origin not in self.allowed_origins and "*" not in self.allowed_origins:
            problem = "A web page may call this proxy only if it was started with --allow-origin for that page."
            raise RequestError(problem, code="origin_forbidden", status=403)
        # A page can point its own host name at this machine, and then read from it without sending an origin.
        if self.spends_own_keys and not self.client_keys and not is_loopback(request.url.hostname or ""):
            problem = "This proxy holds provider keys, so it answers only as localhost. Give it client keys (--keys)."
            raise RequestError(problem, code="host_forbidden", status=403)


def format_of(request: Request) -> Format:
    """Returns the format whose API is being called. On a shared path, such as /v1/models, the headers tell."""
    root = request.scope["path"].removeprefix("/v1/").partition("/")[0]
    by_path = (each for each in FORMATS.values() if root in (each.path.partition("/")[0], *each.other_paths))
    by_header = (each for each in FORMATS.values() if each.telltale_header in request.headers)
    return next(chain(by_path, by_header), CHAT)
