"""Reads `--redis-url`, and keeps a client pointed at the primary through any failover.

Making a client opens no socket, but refuses an unknown option.
"""

import asyncio
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import unquote, urlsplit

from redis import exceptions
from redis.asyncio import BlockingConnectionPool, Connection, Redis, RedisCluster
from redis.asyncio.connection import AbstractConnection, parse_url
from redis.asyncio.retry import Retry
from redis.asyncio.sentinel import MasterNotFoundError, SentinelConnectionPool, SentinelManagedConnection
from redis.backoff import NoBackoff

Address = tuple[str, int]

FAILURES = (exceptions.RedisError, exceptions.RedisClusterException, OSError)
# The one retry replaces a connection that a restart or a failover has spoilt. Time-outs are the breaker's business.
PATIENCE: dict[str, Any] = {"retry": Retry(NoBackoff(), 1), "socket_timeout": None, "socket_connect_timeout": None}
POOL: dict[str, Any] = {"max_connections": 64, "timeout": None, **PATIENCE}
SENTINEL_POLL_SECONDS = 1.0
SLOWER_SENTINELS_SECONDS = 0.05


class RedisClients:
    """Holds the client of one server, of a Cluster, or of a server behind Sentinels."""

    def __init__(self, url: str) -> None:
        """Raises `ValueError` or `TypeError` for a bad URL. Their messages may quote its passwords."""
        self.kind, self._addresses, self._service, self._options = _read_url(url)
        self.passwords = [str(value) for name, value in self._options.items() if name.endswith("password")]
        places = ", ".join(f"{host}:{port}" for host, port in self._addresses) or self._options.get("path")
        self.name = f"Redis {self._service!r} of the Sentinels at {places}" if self._service else f"Redis at {places}"
        self._sentinels: list[Redis] = []
        self._following: asyncio.Task[None] | None = None
        if self._service:
            own = {name: value for name, value in self._options.items() if name.startswith(("ssl_", "connection_"))}
            own |= {name: self._options.pop(f"sentinel_{name}", None) for name in ("username", "password")}
            self._sentinels = [Redis(host=host, port=port, **_without_pool(own)) for host, port in self._addresses]
        self.client = self._new_client()

    async def reconnect(self) -> None:
        """Drops the idle connections after a silence, since each may lead to a machine that is gone."""
        if self.kind != "cluster":
            await self.client.connection_pool.disconnect(inuse_connections=False)
            return
        # redis-py would wait for ever on a node that is silent, so each new client asks another for the layout.
        asked, *others = dict.fromkeys([*self._addresses, *((n.host, n.port) for n in self.client.get_nodes())])
        self._addresses = [*others, asked]
        earlier, self.client = self.client, self._new_client()
        await _close(earlier)

    async def discover_master(self, service: str) -> Address:
        """Asks all Sentinels for the primary. redis-py asks one at a time, and believes one that is out of date."""
        self._following = self._following or asyncio.create_task(self._follow_sentinels())
        asking = [asyncio.create_task(_primary_known_to(sentinel, service)) for sentinel in self._sentinels]
        try:
            while True:
                done, silent = await asyncio.wait(asking, timeout=SLOWER_SENTINELS_SECONDS)
                answers = {task.result() for task in done}
                if found := [answer for answer in answers if not isinstance(answer, str)]:
                    return max(found)[1]
                if not silent:
                    raise MasterNotFoundError(" ".join(map(str, answers)))
        finally:
            for task in asking:
                task.cancel()

    async def aclose(self) -> None:
        if self._following:
            self._following.cancel()
        await asyncio.gather(*map(_close, [self.client, *self._sentinels]))

    async def _follow_sentinels(self) -> None:
        """Keeps asking for the primary, since one that was replaced takes writes for some seconds and loses them."""
        while True:
            await asyncio.sleep(SENTINEL_POLL_SECONDS)
            with suppress(*FAILURES):
                await asyncio.wait_for(self.client.connection_pool.get_master_address(), SENTINEL_POLL_SECONDS)

    def _new_client(self) -> Any:
        if self.kind == "cluster":
            return RedisCluster(*self._addresses[0], **_without_pool({"max_connections": 10_000} | self._options))
        bases = [SentinelManagedConnection] if self._service else []
        connection = type("Connection", (*bases, _LeavesReplica, self._options.get("connection_class", Connection)), {})
        options = POOL | self._options | {"connection_class": connection}
        new_pool: Any = partial(_SentinelPool, self._service, self) if self._service else BlockingConnectionPool
        pool = new_pool(**options)
        connection(**pool.connection_kwargs)  # Refuses an unknown option now, and not at the first request.
        return Redis.from_pool(pool)


class _SentinelPool(SentinelConnectionPool, BlockingConnectionPool):  # type: ignore[misc]
    """Makes a burst wait for a connection, where redis-py's pool for Sentinel would refuse it."""


class _LeavesReplica(AbstractConnection):
    """Closes a connection to a demoted primary, so that a new one goes to where the address leads now."""

    async def read_response(self, *arguments: Any, **options: Any) -> Any:
        try:
            return await super().read_response(*arguments, **options)
        except exceptions.ResponseError as error:
            if "read only replica" not in str(error) and "Link with MASTER is down" not in str(error):
                raise
            await self.disconnect()
            raise exceptions.ConnectionError("It is a read-only replica, and the proxy needs the primary.") from None


def _read_url(url: str) -> tuple[str, list[Address], str, dict[str, Any]]:
    """Returns the kind after `+`, the addresses, the Sentinels' name for the primary, and redis-py's options."""
    scheme, _, rest = url.strip().partition("://")
    scheme, _, kind = scheme.lower().partition("+")
    if (scheme, kind) == ("unix", ""):
        return "", [], "", dict(parse_url(f"unix://{rest}"))
    # `urlsplit` takes no list of IPv6 addresses, so the hosts are set apart first.
    authority = rest[: min((rest.index(mark) for mark in "/?#" if mark in rest), default=len(rest))]
    login, at, hosts = authority.rpartition("@")
    parts, places = urlsplit(f"//host{rest.removeprefix(authority)}"), [urlsplit(f"//{h}") for h in hosts.split(",")]
    path = parts.path.strip("/")
    service, _, database = path.partition("/") if kind == "sentinel" else ("", "", path)
    # With an "@" further on, part of the password would be taken for the host.
    if "@" in parts.geturl() or database.strip("0123456789") or not all(place.hostname for place in places):
        raise ValueError
    if not (service if kind == "sentinel" else len(places) == 1 and kind in ("", "cluster")):
        raise ValueError
    addresses = [(unquote(place.hostname or ""), place.port or (26379 if service else 6379)) for place in places]
    options = dict(parse_url(f"{scheme}://{login}{at}host/{database}?{parts.query}"))
    del options["host"]
    if not kind:
        options["host"], options["port"] = addresses[0]
    return kind, addresses, unquote(service), options


def _without_pool(options: dict[str, Any]) -> dict[str, Any]:
    """Returns the options for a client that makes its own connections, and so is asked for TLS by a flag."""
    rest = {name: value for name, value in options.items() if name != "connection_class"}
    return PATIENCE | rest | {"ssl": "connection_class" in options}


async def _primary_known_to(sentinel: Any, service: str) -> tuple[int, Address] | str:
    """Returns the primary's epoch, which each failover raises, and its address; or else why there is none."""
    try:
        state = (await sentinel.sentinel_masters())[service]
    except KeyError:
        return "A Sentinel watches no primary of that name."
    except exceptions.AuthenticationError:
        return "A Sentinel refused the login. Give its own as ?sentinel_password=, with any &sentinel_username=."
    except FAILURES as error:
        return "That is no Sentinel. Write redis:// for one server." if "unknown command" in str(error) else str(error)
    return int(state["config-epoch"]), (state["ip"], int(state["port"]))


async def _close(client: Any) -> None:
    with suppress(*FAILURES):
        await asyncio.wait_for(client.aclose(), 1)
