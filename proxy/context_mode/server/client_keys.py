"""The file of client keys. Each key has a tenant, and the models and policies that it may use."""

from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from typing import Annotated

from pydantic import Field

from context_mode.context.errors import ConfigError
from context_mode.context.settings import Settings, Texts
from context_mode.engine.policies import Policies
from context_mode.engine.yaml_files import read_yaml, validated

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
    """Keys are looked up by hash, so that the time taken says nothing about them."""
    return sha256(key.encode(errors="replace")).digest()


def read_client_keys(path: Path, policies: Policies, environ: Mapping[str, str]) -> dict[bytes, ClientKey]:
    keys: dict[bytes, ClientKey] = {}
    for number, entry in enumerate(validated(_KeyFile, read_yaml(path), path).keys):
        where, key = f"{path}: keys.{number}", entry.key.strip()
        if key.startswith(FROM_ENVIRONMENT):
            variable = key.removeprefix(FROM_ENVIRONMENT)
            if not (key := environ.get(variable, "").strip()):
                raise ConfigError(f"{where}.key: the environment variable {variable} is not set; set it")
        if len(key) < SHORTEST_KEY or not (key.isascii() and key.isprintable()):
            raise ConfigError(
                f"{where}.key: must be at least {SHORTEST_KEY} ASCII characters; try `openssl rand -hex 24`"
            )
        if fingerprint(key) in keys:
            raise ConfigError(f"{where}.key: an earlier entry has the same key; give each its own")
        allowed = tuple(name.strip().lower() for name in entry.policies)
        if unknown := [name for name in allowed if name not in policies.by_name]:
            known = ", ".join(policies.by_name)
            raise ConfigError(f"{where}.policies: there is no policy {unknown[0]!r}; the policies are {known}")
        keys[fingerprint(key)] = entry.model_copy(update={"key": "", "policies": allowed})
    return keys
