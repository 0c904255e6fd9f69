"""Reads the client keys, and decides who may call what."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from hashlib import sha256
from hmac import compare_digest
from itertools import chain
from pathlib import Path
from typing import Annotated

from pydantic import Field
from starlette.requests import Request

from context_mode.context.settings import Settings, Texts
from context_mode.engine.policies import Policies
from context_mode.errors import ConfigError, RequestError, StoreError
from context_mode.formats import CHAT, FORMATS
from context_mode.formats.events import as_object, decode_json
from context_mode.formats.format import Format
from context_mode.formats.message import digest_of
from context_mode.formats.responses.replies import ids_given, ids_streamed
from context_mode.server.config import ServerConfig, is_loopback
from context_mode.sessions.credentials import WHOLE_TENANT, credential_id
from context_mode.sessions.keys import DEFAULT_TENANT
from context_mode.sessions.scoped_store import ScopedStore
from context_mode.storage.store import Put, Store
from context_mode.upstream.caller import Caller, bearer_token
from context_mode.upstream.reply import Reply
from context_mode.upstream.routes import Pasted
from context_mode.yaml_files import read_yaml, validated

FROM_ENVIRONMENT = "os.environ/"
SHORTEST_KEY = 16
# As long as OpenAI promises to keep a response.
HELD_SECONDS = 30 * 86400


class ClientKey(Settings):
    key: str = Field(repr=False)
    tenant: Annotated[str, Field(min_length=1, max_length=128)]
    models: Texts = ()
    policies: Texts = ()


class _KeyFile(Settings):
    keys: Annotated[tuple[ClientKey, ...], Field(min_length=1)]


def fingerprint(key: str) -> bytes:
    """Returns the hash by which a key is looked up, so that the time taken says nothing about it."""
    return sha256(key.encode(errors="replace")).digest()


@dataclass(frozen=True)
class Callers:
    """Says who may call the proxy. With no `keys`, anybody who reaches it may."""

    keys: Mapping[bytes, ClientKey]
    ignored: Sequence[str]
    """The settings of the routes file that have no effect."""

    @classmethod
    def of(cls, path: Path | None, pasted: Pasted, policies: Policies, environ: Mapping[str, str]) -> "Callers":
        """Reads the client keys, which replace LiteLLM's sign-in. Without a file, its master key is the only key."""
        if path:
            replaced = [*pasted.sign_ins, *filter(None, [pasted.master_key_name])]
            return cls(read_client_keys(path, policies, environ), [*pasted.ignored, *replaced])
        if pasted.sign_ins:
            raise pasted.refusal(pasted.sign_ins, "Give the proxy client keys of its own with --keys FILE")
        if not pasted.master_key_name:
            return cls({}, pasted.ignored)
        key = _checked(pasted.master_key, f"{pasted.path}: {pasted.master_key_name}", environ)
        return cls({fingerprint(key): ClientKey(key="", tenant=DEFAULT_TENANT)}, pasted.ignored)


def read_client_keys(path: Path, policies: Policies, environ: Mapping[str, str]) -> dict[bytes, ClientKey]:
    keys: dict[bytes, ClientKey] = {}
    for number, entry in enumerate(validated(_KeyFile, read_yaml(path, holds_secrets=True), path).keys):
        where = f"{path}: keys.{number}"
        key = _checked(entry.key, f"{where}.key", environ)
        if fingerprint(key) in keys:
            raise ConfigError(f"{where}.key: an earlier entry has the same key; give each its own")
        allowed = tuple(name.strip().lower() for name in entry.policies)
        if unknown := [name for name in allowed if name not in policies.by_name]:
            known = ", ".join(policies.by_name)
            raise ConfigError(f"{where}.policies: there is no policy {unknown[0]!r}; the policies are {known}")
        keys[fingerprint(key)] = entry.model_copy(update={"key": "", "policies": allowed})
    return keys


def _checked(given: str, where: str, environ: Mapping[str, str]) -> str:
    key = given.strip()
    if key.startswith(FROM_ENVIRONMENT):
        variable = key.removeprefix(FROM_ENVIRONMENT)
        if not (key := environ.get(variable, "").strip()):
            raise ConfigError(f"{where}: the environment variable {variable} is not set; set it")
    if len(key) < SHORTEST_KEY or not (key.isascii() and key.isprintable()):
        raise ConfigError(f"{where}: must be at least {SHORTEST_KEY} ASCII characters; try `openssl rand -hex 24`")
    return key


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
    config: ServerConfig
    admin_key: str
    client_keys: Mapping[bytes, ClientKey]
    spends_own_keys: bool

    def client(self, request: Request) -> Client:
        """Returns who is calling. With no client keys there is one tenant, and the caller's own key goes upstream."""
        self._refuse_foreign_pages(request)
        headers = request.headers
        caller = Caller.of(headers, not self.client_keys, format_of(request), request.scope["query_string"].decode())
        if not self.client_keys:
            shared = self.config.one_tenant
            keys = [value for name, value in caller.account if name.endswith(("-key", "-auth"))]
            return Client(caller, credential=WHOLE_TENANT if shared else credential_id(caller.key, *keys))
        for key in bearer_token(headers), headers.get("x-api-key", "").strip():
            if entry := self.client_keys.get(fingerprint(key)):
                return Client(caller, entry.tenant, entry.models, entry.policies)
        problem = "This proxy needs one of its client keys, sent as `Authorization: Bearer <key>` or in `x-api-key`."
        raise RequestError(problem, code="invalid_api_key", status=401)

    def policies_by_tenant(self) -> dict[str, tuple[str, ...]]:
        """Returns the policies that each tenant's keys allow, or none if one of its keys may use them all."""
        allowed: dict[str, list[tuple[str, ...]]] = {} if self.client_keys else {DEFAULT_TENANT: [()]}
        for key in sorted(self.client_keys.values(), key=lambda key: key.tenant):
            allowed.setdefault(key.tenant, []).append(key.policies)
        return {name: tuple(sorted({*chain(*of_keys)})) if all(of_keys) else () for name, of_keys in allowed.items()}

    def admit(self, request: Request, also_apps: bool) -> str | None:
        """Admits a caller to the admin API. Returns None for an operator, or the tenant of an app with its own key."""
        if compare_digest(fingerprint(bearer_token(request.headers)), fingerprint(self.admin_key)):
            return None
        if also_apps:
            return self.client(request).tenant
        problem = "This needs the admin key, sent as `Authorization: Bearer <key>`."
        advice = "It is CONTEXT_MODE_ADMIN_KEY, or else the file admin.key in the server's data folder."
        raise RequestError(f"{problem} {advice}", code="invalid_admin_key", status=401)

    def _refuse_foreign_pages(self, request: Request) -> None:
        origin = request.headers.get("origin")
        from_a_page = origin is not None or request.headers.get("sec-fetch-site", "none") != "none"
        if from_a_page and not {origin, "*"} & set(self.config.allowed_origins):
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


@dataclass(frozen=True)
class TenantResponseIds:
    """Keeps tenants apart in the provider account that they share: each may cite only the ids that it was given."""

    store: Store
    tenant: str
    writer: ScopedStore | None = None
    """The store of the session that the ids are given in, so that they go when it or its person is deleted."""

    async def require(self, ids: Sequence[str]) -> None:
        found = await self.store.get(list(map(self._key, ids))) if ids else []
        if foreign := [cited for cited, mark in zip(ids, found, strict=True) if mark is None]:
            problem = f"{foreign[0][:100]!r} was not given to this key's tenant through this proxy in the last 30 days."
            raise RequestError(f"{problem} Send the history itself.", code="history_forbidden", status=403)

    async def watched(self, reply: Reply) -> Reply:
        """Returns the reply. Each id in it is noted before the client can see it."""
        if reply.stream is not None:
            return replace(reply, stream=self._watched(reply.stream))
        try:
            await self._note(ids_given(as_object(decode_json(reply.body))) if reply.status == 200 else [])
        except BaseException:
            await reply.aclose()
            raise
        return reply

    async def _watched(self, stream: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        async for events in stream:
            await self._note(ids_streamed(events))
            yield events

    async def _note(self, ids: Sequence[str]) -> None:
        # They are only hashes, and must last as long as the provider's responses do.
        store = self.writer if self.writer and self.writer.retention else self.store
        if ids:
            with suppress(StoreError):
                await store.apply([Put(self._key(id), b"1") for id in ids], HELD_SECONDS)

    def _key(self, given: str) -> str:
        return f"held:{{{digest_of(self.tenant)}}}:{digest_of(given)}"
