"""How a server is set up, beyond its engine."""

from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path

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

    @property
    def url(self) -> str:
        """Where a program on this machine reaches it."""
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
