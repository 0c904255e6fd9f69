"""Holds a server's settings, and keeps its admin key and address in the data folder for the command line."""

import os
import secrets
from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import quote, urlencode

from context_mode.engine.config import Config
from context_mode.errors import ConfigError

VARIABLE = "CONTEXT_MODE_ADMIN_KEY"
KEY_FILE = "admin.key"
URL_FILE = "server.url"


@dataclass(frozen=True)
class ServerConfig:
    engine: Config = field(default_factory=Config)
    host: str = "127.0.0.1"
    port: int = 8787
    workers: int = 1
    keys: Path | None = None
    allowed_origins: tuple[str, ...] = ()
    json_logs: bool = False
    one_tenant: bool = False
    """Whether callers share what is stored although their provider keys differ."""

    @property
    def local_host(self) -> str:
        """The host at which a program on this machine reaches the server."""
        return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)

    @property
    def url(self) -> str:
        host = self.local_host
        return f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def inspector_link(url: str, admin_key: str, session: str | None = None) -> str:
    """Returns a link that signs its holder in. A browser sends nothing after the `#`, so the key reaches no log."""
    fields = {"key": admin_key} | ({"session": session} if session else {})
    return f"{url}/ui#{urlencode(fields, quote_via=quote)}"


def find_admin_key(data_dir: Path) -> str | None:
    path = data_dir / KEY_FILE
    return os.environ.get(VARIABLE, "").strip() or (path.read_text("utf-8-sig").strip() if path.is_file() else None)


def ensure_admin_key(data_dir: Path) -> str:
    """Returns the admin key. If there is none, it makes one in a file that only its owner can read."""
    try:
        if key := find_admin_key(data_dir):
            return key
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        (path := data_dir / KEY_FILE).touch(mode=0o600)
        path.write_text(key := secrets.token_urlsafe(24))
    except OSError as error:
        raise ConfigError(f"{error.filename}: {error.strerror}. Set --data-dir to a folder you can write.") from error
    return key
