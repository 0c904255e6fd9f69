"""A store behind a breaker: no call waits long, and a large call is given time in line with its size."""

from collections.abc import Sequence
from typing import Protocol

from context_mode.storage.breaker import Breaker, Patience
from context_mode.storage.store import Change, Put, PutFields, Store

SECONDS_PER_KEY = 1 / 5000
SECONDS_PER_BYTE = 1 / 5_000_000


class Glancing(Protocol):
    """A store that can often answer a small read with no waiting at all. None means that it cannot now."""

    def get_at_once(self, keys: Sequence[str]) -> list[bytes | None] | None: ...

    def fields_at_once(self, key: str, names: Sequence[str] | None) -> dict[str, bytes] | None: ...


class GuardedStore:
    """Only silence opens the circuit. A full disk fails each write at once, and reads go on."""

    def __init__(self, store: Store, name: str, patience: Patience, glancing: Glancing | None = None) -> None:
        self._glancing = glancing
        self._store = store
        self._breaker = Breaker(name, patience, store.ping)

    async def get(self, keys: Sequence[str]) -> list[bytes | None]:
        if not keys:
            return []
        if self._glancing and (found := self._glancing.get_at_once(keys)) is not None:
            return found
        return await self._breaker.call(lambda: self._store.get(keys), extra_time=len(keys) * SECONDS_PER_KEY)

    async def put_if_absent(self, key: str, value: bytes, ttl: float) -> bytes:
        extra_time = len(value) * SECONDS_PER_BYTE
        return await self._breaker.call(lambda: self._store.put_if_absent(key, value, ttl), extra_time=extra_time)

    async def fields(self, key: str, names: Sequence[str] | None = None) -> dict[str, bytes]:
        if self._glancing and (found := self._glancing.fields_at_once(key, names)) is not None:
            return found
        return await self._breaker.call(lambda: self._store.fields(key, names))

    async def top(self, key: str, limit: int, offset: int = 0) -> list[str]:
        return await self._breaker.call(lambda: self._store.top(key, limit, offset))

    async def apply(self, changes: Sequence[Change], ttl: float | None) -> None:
        if changes:
            extra_time = len(changes) * SECONDS_PER_KEY + sum(map(_size, changes)) * SECONDS_PER_BYTE
            await self._breaker.call(lambda: self._store.apply(changes, ttl), extra_time=extra_time)

    async def ping(self) -> None:
        await self._breaker.call(self._store.ping)

    async def aclose(self) -> None:
        self._breaker.close()
        await self._store.aclose()


def _size(change: Change) -> int:
    if isinstance(change, PutFields):
        return sum(map(len, change.fields.values()))
    return len(change.value) if isinstance(change, Put) else 0
