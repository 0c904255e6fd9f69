"""How a server is set up, beyond its engine."""

from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import quote, urlencode

from context_mode.engine.config import Config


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
