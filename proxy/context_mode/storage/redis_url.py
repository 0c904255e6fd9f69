"""Reads `--redis-url`. No message holds any of its passwords."""

from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import unquote, urlsplit

from redis.asyncio.connection import parse_url

Address = tuple[str, int]
Kind = Literal["server", "cluster", "sentinel"]

KINDS: dict[str, Kind] = {
    "redis": "server",
    "rediss": "server",
    "unix": "server",
    "redis+cluster": "cluster",
    "rediss+cluster": "cluster",
    "redis+sentinel": "sentinel",
    "rediss+sentinel": "sentinel",
}
REDIS_PORT, SENTINEL_PORT = 6379, 26379
SENTINEL_FORM = "redis+sentinel://[[USER]:PASSWORD@]HOST[:PORT][,HOST[:PORT]...]/NAME[/DB]"
BAD_URL = (
    "--redis-url is not a Redis URL. Write redis://[[USER]:PASSWORD@]HOST[:PORT][/DB], redis+cluster:// for a Cluster, "
    f"or {SENTINEL_FORM} for Sentinel. Write rediss for TLS. Percent-encode any of / ? # @ in the password."
)


@dataclass(frozen=True, repr=False)
class RedisUrl:
    kind: Kind
    addresses: tuple[Address, ...]
    """Empty for a Unix socket."""
    service: str
    """The name under which Sentinels know the primary."""
    options: dict[str, Any]
    """What redis-py makes of the rest."""

    @classmethod
    def parse(cls, url: str) -> "RedisUrl":
        """Reads a URL, or raises a `ValueError` whose message may quote the URL."""
        scheme, _, rest = url.strip().partition("://")
        scheme = scheme.lower()
        if scheme not in KINDS:
            raise ValueError
        if scheme == "unix":
            return cls("server", (), "", dict(parse_url(f"unix://{rest}")))
        kind = KINDS[scheme]
        # `urlsplit` takes no list of IPv6 addresses, so the hosts are set apart first.
        authority = rest[: min((rest.index(mark) for mark in "/?#" if mark in rest), default=len(rest))]
        login, at, hosts = authority.rpartition("@")
        parts = urlsplit(f"//host{rest.removeprefix(authority)}")
        if "@" in parts.geturl():
            raise ValueError  # Part of the password would be taken for the host.
        path = parts.path.strip("/")
        service, _, database = path.partition("/") if kind == "sentinel" else ("", "", path)
        addresses = tuple(_address(host, kind) for host in hosts.split(","))
        if database.strip("0123456789") or (not service if kind == "sentinel" else len(addresses) > 1):
            raise ValueError
        options = dict(parse_url(f"{scheme.partition('+')[0]}://{login}{at}host/{database}?{parts.query}"))
        del options["host"]
        return cls(kind, addresses, unquote(service), options)

    @property
    def name(self) -> str:
        places = ", ".join(f"{host}:{port}" for host, port in self.addresses) or self.options.get("path")
        return f"Redis {self.service!r} of the Sentinels at {places}" if self.service else f"Redis at {places}"

    def without_passwords(self, text: str) -> str:
        passwords = [str(value) for name, value in self.options.items() if name.endswith("password")]
        for password in sorted(passwords, key=len, reverse=True):
            text = text.replace(password, "***")
        return text


def _address(host: str, kind: Kind) -> Address:
    parts = urlsplit(f"//{host}")
    if not parts.hostname:
        raise ValueError
    return unquote(parts.hostname), parts.port or (SENTINEL_PORT if kind == "sentinel" else REDIS_PORT)
