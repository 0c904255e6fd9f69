"""The store that replicas share. No message of ours holds a password or stored text."""

import math
import re
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import groupby
from typing import Any

from redis.asyncio import RedisCluster
from redis.exceptions import ClusterCrossSlotError, ClusterDownError, RedisError

from context_mode.errors import ConfigError, StoreError
from context_mode.storage.format import FORMAT_VERSION, UnusableStoreError, check_format, decode, encode
from context_mode.storage.redis_servers import FAILURES, SERVERS
from context_mode.storage.redis_url import BAD_URL, SENTINEL_FORM, RedisUrl
from context_mode.storage.store import (
    AddToFields,
    Change,
    Drop,
    DropFields,
    KeyChange,
    Put,
    PutFields,
    Rank,
    Touch,
    Unrank,
    with_lifetimes,
)

Command = tuple[str | bytes | float, ...]

FORMAT_KEY = "context-mode:format"
PREFIX = f"context-mode:v{FORMAT_VERSION}:"
GONE = -2
REMOVALS = ("DEL", "HDEL", "ZREM")


class RedisStore:
    def __init__(self, url: str) -> None:
        try:
            self._url = RedisUrl.parse(url)
            self._server = SERVERS[self._url.kind](self._url)
        except (ValueError, TypeError, *FAILURES):
            raise ConfigError(BAD_URL) from None
        self.name = self._url.name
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

    async def scan(self, prefix: str) -> dict[str, float | None]:
        pattern = re.sub(rb"[][*?\\]", rb"\\\g<0>", _namespaced(prefix)) + b"*"
        async with self._connected() as client:
            keys = [key async for key in client.scan_iter(match=pattern, count=1000)]
        left = zip(keys, await self._send([("PTTL", key) for key in keys]), strict=True)
        return {decode(key).removeprefix(PREFIX): ms / 1000 if ms >= 0 else None for key, ms in left if ms != GONE}

    async def apply(self, changes: Sequence[Change], ttl: float | None) -> None:
        timed = with_lifetimes(changes, ttl)
        # One node of a Cluster can fail alone. What lasts says where the rest is, so it must be there first.
        for _, batch in groupby(timed, lambda each: self._url.kind == "cluster" and each[1] is None):
            await self._send([command for each in batch for command in _commands(*each)])

    async def ping(self) -> None:
        self._format_checked = False
        async with self._connected():
            await self._server.reach_primaries()

    async def reconnect(self) -> None:
        with suppress(*FAILURES):
            await self._server.reconnect()
        await self.ping()

    def on_each_primary(self, key: str) -> list[str]:
        return [key + ending for ending in self._server.on_each_primary(_namespaced(key))]

    async def aclose(self) -> None:
        await self._server.aclose()

    async def _send(self, commands: Sequence[Command]) -> list[Any]:
        # A Cluster has no transaction across slots. It still keeps the order of one key's commands.
        # A server that is full takes removals, but not in a transaction.
        is_atomic = self._url.kind != "cluster" and any(command[0] not in REMOVALS for command in commands)
        async with self._connected() as client:
            pipeline = client.pipeline(transaction=is_atomic)
            for command in commands:
                pipeline.execute_command(*command)
            return list(await pipeline.execute())

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[Any]:
        try:
            if not self._format_checked:
                await self._check_format()
            yield self._server.client
        except (*FAILURES, UnicodeDecodeError) as error:
            self._format_checked = False  # It may come back empty, or as another server.
            raise StoreError(f"{self.name} failed: {self._cause(error)}") from None

    async def _check_format(self) -> None:
        found = await self._stored_format()
        if found and found.isdigit():
            check_format(int(found), self.name)
        else:
            with suppress(RedisError):  # A server that is full can still be read.
                await self._server.client.set(FORMAT_KEY, FORMAT_VERSION, nx=found is None)
        self._format_checked = True

    async def _stored_format(self) -> Any:
        """Keys of two slots are read, which tells a Cluster from one server without a right to `INFO`."""
        client = self._server.client
        try:
            if self._url.kind == "cluster":
                return await client.get(FORMAT_KEY)
            return (await client.mget(FORMAT_KEY, PREFIX))[0]
        except FAILURES as error:
            if advice := _wrong_kind(self._url, error):
                raise UnusableStoreError(f"{self.name} {advice}") from None
            raise

    def _cause(self, error: Exception) -> str:
        # A failed pipeline quotes its command, and so the stored text.
        return self._url.without_passwords(str(error).rpartition("caused error: ")[2])


def _wrong_kind(url: RedisUrl, error: Exception) -> str:
    words = f"{error} {error.__cause__}".lower()
    if url.kind == "cluster":
        is_single = "cluster mode is not enabled" in words or "cluster support disabled" in words
        return "is not a Cluster. Take +cluster out of --redis-url." if is_single else ""
    if type(error) in (ClusterCrossSlotError, ClusterDownError) or "not allowed in cluster mode" in words:
        return "is a node of a Cluster. Begin --redis-url with redis+cluster:// (rediss for TLS), and name no database."
    if "unknown command" in words and "mget" in words:
        return f"holds no data, so it may be a Sentinel. For those, write --redis-url as {SENTINEL_FORM}."
    return ""


def _commands(change: KeyChange, ttl: float | None) -> Iterator[Command]:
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
