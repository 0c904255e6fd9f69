"""Keeps a client pointed at the primary, through any failover: one server, a Cluster, or a server behind Sentinels.

Making one opens no socket, but refuses an unknown option.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from typing import Any

from redis.asyncio import BlockingConnectionPool, Connection, Redis, RedisCluster
from redis.asyncio.connection import AbstractConnection
from redis.asyncio.retry import Retry
from redis.asyncio.sentinel import MasterNotFoundError, SentinelConnectionPool, SentinelManagedConnection
from redis.backoff import NoBackoff
from redis.exceptions import (
    AuthenticationError,
    ConnectionError,
    RedisClusterException,
    RedisError,
    ResponseError,
)

from context_mode.storage.redis_url import Address, RedisUrl

FAILURES = (RedisError, RedisClusterException, OSError)
# The one retry replaces a connection that a restart or a failover has spoilt. Time-outs are the breaker's business.
PATIENCE: dict[str, Any] = {"retry": Retry(NoBackoff(), 1), "socket_timeout": None, "socket_connect_timeout": None}
POOL: dict[str, Any] = {"max_connections": 64, "timeout": None, **PATIENCE}
FROM_A_REPLICA = ("read only replica", "Link with MASTER is down")
SENTINEL_POLL_SECONDS = 1.0
SLOWER_SENTINELS_SECONDS = 0.05
CLOSE_SECONDS = 1.0


class Server:
    """One address, which a failover may give to another machine."""

    def __init__(self, url: RedisUrl) -> None:
        self._url = url
        self.client = self._new_client()

    async def reconnect(self) -> None:
        """Drops the idle connections after a silence, since each may lead to a machine that is gone."""
        await self.client.connection_pool.disconnect(inuse_connections=False)

    async def reach_primaries(self) -> None:
        """Checks that every primary answers. With one server, any command has shown that."""

    def on_each_primary(self, key: bytes) -> Sequence[str]:
        """Returns, for each primary, an ending that gives `key` to it."""
        return [""]

    async def aclose(self) -> None:
        await _close(self.client)

    def _new_client(self) -> Any:
        options = POOL | self._url.options
        for host, port in self._url.addresses:
            options |= {"host": host, "port": port}
        options["connection_class"] = _leaving_replicas(options.get("connection_class", Connection))
        return _client_of(BlockingConnectionPool(**options))


class Cluster(Server):
    """A Redis Cluster. redis-py follows a node that redirects it, but would wait for ever on one that is silent."""

    def __init__(self, url: RedisUrl) -> None:
        self._nodes = list(url.addresses)
        super().__init__(url)

    async def reconnect(self) -> None:
        """Makes a new client. Each attempt asks another node for the layout."""
        known = [(node.host, node.port) for node in self.client.get_nodes()]
        asked, *others = dict.fromkeys([*self._nodes, *known])
        self._nodes = [*others, asked]
        earlier, self.client = self.client, self._new_client()
        await _close(earlier)

    async def reach_primaries(self) -> None:
        await self.client.ping(target_nodes=RedisCluster.PRIMARIES)

    def on_each_primary(self, key: bytes) -> Sequence[str]:
        slots = self.client.nodes_manager.slots_cache
        wanted, endings = len({nodes[0].name for nodes in slots.values()}), dict[str, str]()
        for number in count():
            if len(endings) == wanted:
                break
            if nodes := slots.get(self.client.keyslot(key + b"%d" % number)):
                endings[nodes[0].name] = str(number)
        return list(endings.values())

    def _new_client(self) -> Any:
        options = {"max_connections": 10_000} | PATIENCE | self._url.options
        return RedisCluster(*self._nodes[0], **_with_ssl_flag(options))


class Sentinels(Server):
    """A server behind Sentinels. The URL's login is its own, and theirs is `sentinel_username`, `sentinel_password`."""

    def __init__(self, url: RedisUrl) -> None:
        super().__init__(url)
        options = {name: value for name, value in url.options.items() if name.startswith(("ssl_", "connection_"))}
        options |= {name: url.options.get(f"sentinel_{name}") for name in ("username", "password")}
        self._sentinels = [
            Redis(host=host, port=port, **PATIENCE, **_with_ssl_flag(options)) for host, port in url.addresses
        ]
        self._following: asyncio.Task[None] | None = None

    async def discover_master(self, service: str) -> Address:
        """Asks all Sentinels for the primary. redis-py asks one at a time, so one that hangs would hide the others."""
        if self._following is None:
            self._following = asyncio.create_task(self._follow())
        asking = [asyncio.create_task(_primary_known_to(sentinel, service)) for sentinel in self._sentinels]
        try:
            for answer in asyncio.as_completed(asking):
                if not isinstance(await answer, str):
                    break
            await asyncio.wait(asking, timeout=SLOWER_SENTINELS_SECONDS)
            answers = [task.result() for task in asking if task.done()]
        finally:
            for task in asking:
                task.cancel()
        if found := [answer for answer in answers if not isinstance(answer, str)]:
            return max(found)[1]  # A Sentinel that missed a failover has an older epoch.
        raise MasterNotFoundError(" ".join(dict.fromkeys(map(str, answers))))

    async def aclose(self) -> None:
        if self._following:
            self._following.cancel()
        await asyncio.gather(super().aclose(), *map(_close, self._sentinels))

    async def _follow(self) -> None:
        """Keeps asking for the primary, since one that was replaced takes writes for some seconds and loses them."""
        while True:
            await asyncio.sleep(SENTINEL_POLL_SECONDS)
            with suppress(*FAILURES):
                async with asyncio.timeout(SENTINEL_POLL_SECONDS):
                    await self.client.connection_pool.get_master_address()

    def _new_client(self) -> Any:
        own = ("sentinel_username", "sentinel_password")
        options = POOL | {name: value for name, value in self._url.options.items() if name not in own}
        plain = _leaving_replicas(options.get("connection_class", Connection))
        options["connection_class"] = type(plain.__name__, (SentinelManagedConnection, plain), {})
        return _client_of(_SentinelPool(self._url.service, self, **options))  # type: ignore[no-untyped-call]


SERVERS = {"server": Server, "cluster": Cluster, "sentinel": Sentinels}


class _SentinelPool(SentinelConnectionPool, BlockingConnectionPool):  # type: ignore[misc]
    """Makes a burst wait for a connection, where redis-py's pool for Sentinel would refuse it."""


class _LeavesReplica(AbstractConnection):
    """Closes a connection to a demoted primary, so that a new one goes to where the address leads now."""

    async def read_response(self, *arguments: Any, **options: Any) -> Any:
        try:
            return await super().read_response(*arguments, **options)
        except ResponseError as error:
            if not any(words in str(error) for words in FROM_A_REPLICA):
                raise
            await self.disconnect()
            raise ConnectionError("It is a read-only replica, and the proxy needs the primary.") from None


def _leaving_replicas(kind: type) -> type:
    return type(kind.__name__, (_LeavesReplica, kind), {})


def _client_of(pool: BlockingConnectionPool) -> Redis:
    pool.connection_class(**pool.connection_kwargs)  # Refuses an unknown option now, and not at the first request.
    return Redis.from_pool(pool)


def _with_ssl_flag(options: dict[str, Any]) -> dict[str, Any]:
    rest = {name: value for name, value in options.items() if name != "connection_class"}
    return rest | {"ssl": "connection_class" in options}


async def _primary_known_to(sentinel: Any, service: str) -> tuple[int, Address] | str:
    """Returns the epoch and the address of the primary, or why there is none."""
    try:
        state = (await sentinel.sentinel_masters()).get(service)
    except AuthenticationError:
        return (
            "A Sentinel refused the login. Give its own as ?sentinel_password=, and &sentinel_username= if it has one."
        )
    except FAILURES as error:
        return "That is no Sentinel. Write redis:// for one server." if "unknown command" in str(error) else str(error)
    if state is None:
        return "A Sentinel watches no primary of that name."
    return int(state["config-epoch"]), (state["ip"], int(state["port"]))


async def _close(client: Any) -> None:
    with suppress(*FAILURES):
        await asyncio.wait_for(client.aclose(), CLOSE_SECONDS)
