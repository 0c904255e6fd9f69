"""The store that replicas share: one Redis server or a Cluster. No message of ours holds the URL's password."""

import asyncio
import math
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any
from urllib.parse import unquote, urlsplit

from redis.asyncio import BlockingConnectionPool, Redis, RedisCluster
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import RedisClusterException, RedisError

from context_mode.context.errors import ConfigError, StoreError
from context_mode.storage.format import FORMAT_VERSION, check_format, decode, encode
from context_mode.storage.store import AddToFields, Change, Drop, DropFields, Put, PutFields, Rank, Touch, Unrank

Command = tuple[str | bytes | float, ...]

FORMAT_KEY = "context-mode:format"
PREFIX = f"context-mode:v{FORMAT_VERSION}:"
SCHEMES = ("redis", "rediss", "redis+cluster", "rediss+cluster", "unix")
CONNECTIONS = 64
FAILURES = (RedisError, RedisClusterException, OSError)
BAD_URL = (
    "--redis-url is not a Redis URL. Write redis://[[USER]:PASSWORD@]HOST[:PORT][/DB], with rediss:// for TLS, "
    "or redis+cluster:// or rediss+cluster:// for a Cluster. Percent-encode any of / ? # @ in the password."
)


class RedisStore:
    def __init__(self, url: str) -> None:
        try:
            self.name, self._client = _connect_lazily(url)
        except (ValueError, TypeError, *FAILURES):
            raise ConfigError(BAD_URL) from None
        self._password = unquote(urlsplit(url).password or "")
        self._format_checked = False

    async def get(self, keys: Sequence[str]) -> list[bytes | None]:
        if not keys:
            return []
        names = [_namespaced(key) for key in keys]
        async with self._connected() as client:
            read = client.mget_nonatomic if isinstance(client, RedisCluster) else client.mget
            return list(await read(names))

    async def put_if_absent(self, key: str, value: bytes, ttl: float) -> bytes:
        name = _namespaced(key)
        _, standing = await self._send([("SET", name, value, "NX", "PX", _milliseconds(ttl)), ("GET", name)])
        return value if standing is None else bytes(standing)

    async def fields(self, key: str, names: Sequence[str] | None = None) -> dict[str, bytes]:
        async with self._connected() as client:
            if names is None:
                return {decode(name): value for name, value in (await client.hgetall(_namespaced(key))).items()}
            values = await client.hmget(_namespaced(key), [encode(name) for name in names]) if names else []
            return {name: value for name, value in zip(names, values, strict=True) if value is not None}

    async def top(self, key: str, limit: int, offset: int = 0) -> list[str]:
        if limit <= 0:
            return []
        async with self._connected() as client:
            return [decode(member) for member in await client.zrevrange(_namespaced(key), offset, offset + limit - 1)]

    async def apply(self, changes: Sequence[Change], ttl: float | None) -> None:
        await self._send([command for change in changes for command in _commands(change, ttl)])

    async def ping(self) -> None:
        self._format_checked = False
        async with self._connected() as client:
            if isinstance(client, RedisCluster):
                await client.ping(target_nodes=RedisCluster.PRIMARIES)

    async def aclose(self) -> None:
        with suppress(*FAILURES):
            await asyncio.wait_for(self._client.aclose(), 1)

    async def _send(self, commands: Sequence[Command]) -> list[Any]:
        async with self._connected() as client:
            # A Cluster has no transaction across slots. It still keeps the order of one key's commands.
            pipeline = client.pipeline(transaction=not isinstance(client, RedisCluster))
            for command in commands:
                pipeline.execute_command(*command)
            return list(await pipeline.execute())

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[Any]:
        try:
            if not self._format_checked:
                await self._check_format()
            yield self._client
        except (*FAILURES, UnicodeDecodeError) as error:
            self._format_checked = False  # It may come back empty, or as another server.
            raise StoreError(f"{self.name} failed: {self._cause(error)}") from None

    async def _check_format(self) -> None:
        found = await self._client.get(FORMAT_KEY)
        if found and found.isdigit():
            check_format(int(found), self.name)
        else:
            with suppress(RedisError):  # A server that is full can still be read.
                await self._client.set(FORMAT_KEY, FORMAT_VERSION, nx=found is None)
        self._format_checked = True

    def _cause(self, error: Exception) -> str:
        # A failed pipeline quotes its command, and so the stored text.
        cause = str(error).rpartition("caused error: ")[2]
        return cause.replace(self._password, "***") if self._password else cause


def _connect_lazily(url: str) -> tuple[str, Any]:
    parts = urlsplit(url.strip())
    is_socket = parts.scheme == "unix"
    if parts.scheme not in SCHEMES or not (is_socket or (parts.hostname and parts.path.strip("/0123456789") == "")):
        raise ValueError
    if "@" in parts.query + parts.fragment:
        raise ValueError  # Part of the password would be taken for the host.
    name = f"Redis at {parts.path}" if is_socket else f"Redis at {parts.hostname}:{parts.port or 6379}"
    plain_url = parts.scheme.removesuffix("+cluster") + url.strip()[len(parts.scheme) :]
    # The one retry replaces a connection that a restart has broken. Time-outs are the breaker's business.
    options: dict[str, Any] = {"retry": Retry(NoBackoff(), 1), "socket_timeout": None, "socket_connect_timeout": None}
    if parts.scheme.endswith("+cluster"):
        return name, RedisCluster.from_url(plain_url, max_connections=10_000, **options)
    pool = BlockingConnectionPool.from_url(plain_url, max_connections=CONNECTIONS, timeout=None, **options)
    # This opens no socket, but refuses an unknown option now and not at the first request.
    pool.connection_class(**pool.connection_kwargs)
    return name, Redis.from_pool(pool)


def _commands(change: Change, ttl: float | None) -> Iterator[Command]:
    key = _namespaced(change.key)
    match change:
        case Put(value=value):
            yield ("SET", key, value) if ttl is None else ("SET", key, value, "PX", _milliseconds(ttl))
        case PutFields(fields=values) if values:
            yield ("HSET", key, *(part for name, value in values.items() for part in (encode(name), value)))
        case AddToFields(amounts=amounts):
            yield from (("HINCRBYFLOAT", key, encode(name), amount) for name, amount in amounts.items())
        case DropFields(fields=names) if names:
            yield ("HDEL", key, *map(encode, names))
        case Rank(member=member, score=score, floor=floor):
            yield ("ZADD", key, score, encode(member))
            yield ("ZREMRANGEBYSCORE", key, "-inf", f"({floor}")
        case Unrank(member=member):
            yield ("ZREM", key, encode(member))
        case Drop():
            yield ("DEL", key)
    if isinstance(change, PutFields | AddToFields | Rank | Touch):
        yield ("PERSIST", key) if ttl is None else ("PEXPIRE", key, _milliseconds(ttl))


def _namespaced(key: str) -> bytes:
    return encode(PREFIX + key)


def _milliseconds(ttl: float) -> int:
    return max(1, math.ceil(ttl * 1000))
