"""Reads the file of client keys. Each key has a tenant, and the models and policies that it may use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Annotated

from pydantic import Field

from context_mode.context.settings import Settings, Texts
from context_mode.engine.policies import Policies
from context_mode.errors import ConfigError
from context_mode.sessions.keys import DEFAULT_TENANT
from context_mode.upstream.pasted import Pasted
from context_mode.yaml_files import read_yaml, validated

FROM_ENVIRONMENT = "os.environ/"
SHORTEST_KEY = 16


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
