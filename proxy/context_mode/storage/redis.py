"""Keeps the store in Redis, behind a circuit breaker. No error message holds a password or stored text."""

import math
import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any

import msgpack
from redis.exceptions import ClusterCrossSlotError, ClusterDownError, RedisError

from context_mode.errors import ConfigError, StoreError
from context_mode.storage import store
from context_mode.storage.breaker import Breaker, Patience
from context_mode.storage.redis_clients import FAILURES, RedisClients
from context_mode.storage.store import FORMAT_VERSION, KeyChange, Timed, Unless, check_format, to_bytes, to_name

Command = tuple[object, ...]

FORMAT_KEY = "context-mode:format"
PREFIX = "context-mode:v1:"
# A large call is given time in line with its size.
KEYS_A_SECOND, BYTES_A_SECOND, SCAN_SECONDS = 5000, 1_000_000, 600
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
SENTINEL_FORM = "redis+sentinel://[[USER]:PASSWORD@]HOST[:PORT][,HOST[:PORT]...]/NAME[/DB]"
BAD_URL = (
    "--redis-url is not a Redis URL. Write redis://[[USER]:PASSWORD@]HOST[:PORT][/DB], redis+cluster:// for a Cluster, "
    f"or {SENTINEL_FORM} for Sentinel. Write rediss for TLS. Percent-encode any of / ? # @ in the password."
)


class RedisStore(store.Store):
    def __init__(self, url: str) -> None:
        super().__init__()
        try:
            self._clients = RedisClients(url)
        except (ValueError, TypeError, *FAILURES):
            raise ConfigError(BAD_URL) from None
        self._is_cluster = self._clients.kind == "cluster"
        self._is_format_checked = False
        self._breaker = Breaker(self._clients.name, Patience(timeout=0.5), self._probe)
        if self._is_cluster:
            self.trial_keys = [f"trial-write:{number}" for number in range(200)]

    async def scan(self, prefix: str) -> dict[str, float | None]:
        async def listed(client: Any) -> dict[str, float | None]:
            pattern = re.sub(rb"[][*?\\]", rb"\\\g<0>", _namespaced(prefix)) + b"*"
            keys = [key async for key in client.scan_iter(match=pattern, count=1000)]
            left = zip(keys, await _pipelined(client, [("PTTL", key) for key in keys]), strict=True)
            return {to_name(key).removeprefix(PREFIX): ms / 1000 if ms >= 0 else None for key, ms in left if ms != GONE}

        return dict(await self._call(listed, SCAN_SECONDS))

    async def ping(self) -> None:
        self._is_format_checked = False
        await super().ping()

    async def aclose(self) -> None:
        self._breaker.close()
        await self._clients.aclose()

    async def _get(self, keys: Sequence[str]) -> list[bytes | None]:
        return list(await self._call(lambda client: self._values(client, keys), len(keys) / KEYS_A_SECOND))

    async def _fields(self, key: str, names: Sequence[str] | None) -> dict[str, bytes]:
        if names is None:
            found = await self._call(lambda client: client.hgetall(_namespaced(key)))
            return {to_name(name): value for name, value in found.items()}
        values = await self._call(lambda client: client.hmget(_namespaced(key), list(map(to_bytes, names))))
        return {name: value for name, value in zip(names, values, strict=True) if value is not None}

    async def _top(self, key: str, limit: int, offset: int) -> list[str]:
        members = await self._call(lambda client: client.zrevrange(_namespaced(key), offset, offset + limit - 1))
        return list(map(to_name, members))

    async def _write(self, changes: Sequence[Timed], unless: Unless, size: int) -> bool:
        async def at_once(client: Any) -> Any:
            packed = msgpack.packb([command for each in changes for command in _commands(*each)], use_bin_type=False)
            keys = list(map(_namespaced, unless.keys))
            return await client.eval(WRITE_SCRIPT, len(keys), *keys, unless.since, packed)

        async def across_slots(client: Any) -> bool:
            # A Cluster has no atomic write across slots, so `unless` is checked just before.
            if unless.keys and unless.is_met_by(await self._values(client, unless.keys)):
                return False
            # One node can fail alone. What lasts says where the rest is, so it must be there first.
            for _, batch in groupby(changes, lambda each: each.ttl is None):
                await _pipelined(client, [command for each in batch for command in _commands(*each)])
            return True

        return bool(await self._call(across_slots if self._is_cluster else at_once, size / BYTES_A_SECOND))

    async def _values(self, client: Any, keys: Sequence[str]) -> Any:
        return await (client.mget_nonatomic if self._is_cluster else client.mget)(list(map(_namespaced, keys)))

    async def _call(self, operation: Callable[[Any], Awaitable[Any]], extra_time: float = 0) -> Any:
        return await self._breaker.call(lambda: self._unguarded(operation), extra_time=extra_time)

    async def _probe(self) -> None:
        self._is_format_checked = False
        with suppress(*FAILURES):
            await self._clients.reconnect()
        await self._unguarded(lambda client: self._values(client, self.trial_keys))

    async def _unguarded(self, operation: Callable[[Any], Awaitable[Any]]) -> Any:
        try:
            if not self._is_format_checked:
                await self._check_format(self._clients.client)
            return await operation(self._clients.client)
        except (*FAILURES, UnicodeDecodeError) as error:
            self._is_format_checked = False  # It may come back empty, or as another server.
            # A failed pipeline quotes its command, and so the stored text.
            cause = str(error).rpartition("caused error: ")[2]
            for password in sorted(self._clients.passwords, key=len, reverse=True):
                cause = cause.replace(password, "***")
            raise StoreError(f"{self._clients.name} failed: {cause}") from None

    async def _check_format(self, client: Any) -> None:
        try:
            # Reading keys of two slots tells a Cluster from one server without `INFO`.
            stored = await client.get(FORMAT_KEY) if self._is_cluster else (await client.mget(FORMAT_KEY, PREFIX))[0]
        except FAILURES as error:
            if advice := self._wrong_kind(error):
                raise store.UnusableStoreError(f"{self._clients.name} {advice}") from None
            raise
        check_format(found := int(stored) if stored and stored.isdigit() else 0, self._clients.name)
        if found < FORMAT_VERSION:
            with suppress(RedisError):  # A server that is full can still be read.
                await client.set(FORMAT_KEY, FORMAT_VERSION, nx=stored is None)
        self._is_format_checked = True

    def _wrong_kind(self, error: Exception) -> str:
        words = f"{error} {error.__cause__}".lower()
        if self._is_cluster:
            is_single = "cluster mode is not enabled" in words or "cluster support disabled" in words
            return "is not a Cluster. Take +cluster out of --redis-url." if is_single else ""
        if type(error) in (ClusterCrossSlotError, ClusterDownError) or "not allowed in cluster mode" in words:
            return "is a node of a Cluster. Begin --redis-url with redis+cluster:// (or rediss), and name no database."
        if "unknown command" in words and "mget" in words:
            return f"holds no data, so it may be a Sentinel. For those, write --redis-url as {SENTINEL_FORM}."
        return ""


async def _pipelined(client: Any, commands: Sequence[Command]) -> list[Any]:
    pipeline = client.pipeline(transaction=False)
    for command in commands:
        pipeline.execute_command(*command)
    return list(await pipeline.execute())


def _commands(change: KeyChange, ttl: float | None) -> Iterator[Command]:
    key, milliseconds = _namespaced(change.key), None if ttl is None else str(max(1, math.ceil(ttl * 1000)))
    match change:
        case store.Put(_, value, if_absent):
            yield ("SET", key, value, *(("PX", milliseconds) if milliseconds else ()), *["NX"] * if_absent)
        case store.PutFields(_, values, if_absent=True):
            yield from (("HSETNX", key, to_bytes(name), value) for name, value in values.items())
        case store.PutFields(_, values):
            yield from _batched("HSET", key, [part for name in values for part in (to_bytes(name), values[name])])
        case store.AddToFields(_, amounts):
            yield from (("HINCRBYFLOAT", key, to_bytes(name), str(amount + 0)) for name, amount in amounts.items())
        case store.DropFields(_, names):
            yield from _batched("HDEL", key, list(map(to_bytes, names)))
        case store.Rank(_, member, score, floor):
            yield ("ZADD", key, str(score), to_bytes(member))
            yield ("ZREMRANGEBYSCORE", key, "-inf", f"({floor}")
        case store.Unrank(_, member):
            yield ("ZREM", key, to_bytes(member))
        case store.Drop():
            yield ("DEL", key)
    if isinstance(change, (store.PutFields, store.AddToFields, store.Rank, store.Touch)):
        yield ("PEXPIRE", key, milliseconds) if milliseconds else ("PERSIST", key)


def _batched(verb: str, key: bytes, arguments: Sequence[bytes]) -> Iterator[Command]:
    return ((verb, key, *arguments[at : at + ARGUMENTS_AT_ONCE]) for at in range(0, len(arguments), ARGUMENTS_AT_ONCE))


def _namespaced(key: str) -> bytes:
    return to_bytes(PREFIX + key)
