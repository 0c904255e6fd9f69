"""The store that replicas share. No message of ours holds a password or stored text."""

import math
import re
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import groupby
from typing import Any

import msgpack
from redis.asyncio import RedisCluster
from redis.exceptions import ClusterCrossSlotError, ClusterDownError, RedisError

from context_mode.errors import ConfigError, StoreError
from context_mode.storage.format import FORMAT_VERSION, UnusableStoreError, check_format, decode, encode
from context_mode.storage.redis_servers import FAILURES, SERVERS
from context_mode.storage.redis_url import BAD_URL, SENTINEL_FORM, RedisUrl
from context_mode.storage.store import (
    AddToFields,
    Backend,
    Change,
    Drop,
    DropFields,
    KeyChange,
    Put,
    PutFields,
    Rank,
    Touch,
    Unless,
    Unrank,
    with_lifetimes,
)

Command = tuple[object, ...]

FORMAT_KEY = "context-mode:format"
PREFIX = "context-mode:v1:"
GONE = -2
# Lua passes at most 8,000 arguments to a call.
ARGUMENTS_AT_ONCE = 4000
WRITE_SCRIPT = """
for _, key in ipairs(KEYS) do
  if (tonumber(redis.call('GET', key)) or 0) >= tonumber(ARGV[1]) then return 0 end
end
for _, command in ipairs(cmsgpack.unpack(ARGV[2])) do redis.call(unpack(command)) end
return 1
"""


class RedisStore(Backend):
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

    async def apply(self, changes: Sequence[Change], ttl: float | None, unless: Unless | None = None) -> bool:
        timed, unless = with_lifetimes(changes, ttl), unless or Unless((), 0)
        if self._url.kind == "cluster":
            return await self._apply_across_slots(timed, unless)
        packed = msgpack.packb([command for each in timed for command in _commands(*each)], use_bin_type=False)
        keys = [_namespaced(key) for key in unless.keys]
        async with self._connected() as client:
            return bool(await client.eval(WRITE_SCRIPT, len(keys), *keys, unless.since, packed))

    async def _apply_across_slots(self, timed: Sequence[tuple[KeyChange, float | None]], unless: Unless) -> bool:
        """Writes to a Cluster. That has no atomic write across slots, so `unless` is checked just before."""
        if unless.is_met_by(await self.get(unless.keys)):
            return False
        # One node can fail alone. What lasts says where the rest is, so it must be there first.
        for _, batch in groupby(timed, lambda each: each[1] is None):
            await self._send([command for each in batch for command in _commands(*each)])
        return True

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
        async with self._connected() as client:
            pipeline = client.pipeline(transaction=False)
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
        stored = await self._stored_format()
        found = int(stored) if stored and stored.isdigit() else 0
        check_format(found, self.name)
        if found < FORMAT_VERSION:
            with suppress(RedisError):  # A server that is full can still be read.
                await self._server.client.set(FORMAT_KEY, FORMAT_VERSION, nx=stored is None)
        self._format_checked = True

    async def _stored_format(self) -> Any:
        """Reads the format's version. Reading keys of two slots tells a Cluster from one server without `INFO`."""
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
        case Put(value=value, if_absent=if_absent):
            lifetime = () if ttl is None else ("PX", _milliseconds(ttl))
            yield ("SET", key, value, *lifetime, *["NX"] * if_absent)
        case PutFields(fields=values, if_absent=True):
            yield from (("HSETNX", key, encode(name), value) for name, value in values.items())
        case PutFields(fields=values):
            parts = [part for name, value in values.items() for part in (encode(name), value)]
            yield from (("HSET", key, *batch) for batch in _batches(parts))
        case AddToFields(amounts=amounts):
            yield from (("HINCRBYFLOAT", key, encode(name), str(amount + 0)) for name, amount in amounts.items())
        case DropFields(fields=names):
            yield from (("HDEL", key, *batch) for batch in _batches([encode(name) for name in names]))
        case Rank(member=member, score=score, floor=floor):
            yield ("ZADD", key, str(score), encode(member))
            yield ("ZREMRANGEBYSCORE", key, "-inf", f"({floor}")
        case Unrank(member=member):
            yield ("ZREM", key, encode(member))
        case Drop():
            yield ("DEL", key)
    if isinstance(change, PutFields | AddToFields | Rank | Touch):
        yield ("PERSIST", key) if ttl is None else ("PEXPIRE", key, _milliseconds(ttl))


def _batches(arguments: Sequence[bytes]) -> Iterator[Sequence[bytes]]:
    return (arguments[at : at + ARGUMENTS_AT_ONCE] for at in range(0, len(arguments), ARGUMENTS_AT_ONCE))


def _namespaced(key: str) -> bytes:
    return encode(PREFIX + key)


def _milliseconds(ttl: float) -> str:
    return str(max(1, math.ceil(ttl * 1000)))
