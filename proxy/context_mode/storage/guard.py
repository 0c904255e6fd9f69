"""A store behind a breaker: no call waits long, and a large call is given time in line with its size."""

import logging
import secrets
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Protocol

from context_mode.errors import StoreError
from context_mode.storage.breaker import Breaker, Patience, Result
from context_mode.storage.store import Change, Put, PutFields, Store, Timed, Unless

SECONDS_PER_KEY = 1 / 5000
SECONDS_PER_BYTE = 1 / 5_000_000
SCAN_SECONDS = 600
TRIAL_KEY = "trial-write"
TRIAL_SECONDS = 0.001
LARGEST_TRIAL = 1_000_000
WARNING_SECONDS = 60

log = logging.getLogger(__name__)


class Glancing(Protocol):
    """A store that can often answer a small read with no waiting at all. None means that it cannot now."""

    def get_at_once(self, keys: Sequence[str]) -> list[bytes | None] | None: ...

    def fields_at_once(self, key: str, names: Sequence[str] | None) -> dict[str, bytes] | None: ...

    def top_at_once(self, key: str, limit: int, offset: int) -> list[str] | None: ...


class Remote(Protocol):
    """A store on other machines, which may change places."""

    async def reconnect(self) -> None: ...

    def on_each_primary(self, key: str) -> list[str]: ...


class GuardedStore:
    """Only silence opens the circuit. A full disk fails each write at once, and reads go on."""

    def __init__(
        self,
        store: Store,
        name: str,
        patience: Patience,
        glancing: Glancing | None = None,
        remote: Remote | None = None,
    ) -> None:
        self._glancing = glancing
        self._remote = remote
        self._store = store
        self._breaker = Breaker(name, patience, remote.reconnect if remote else store.ping)
        self._refused_bytes = 0
        self._quiet_until = 0.0

    async def get(self, keys: Sequence[str]) -> list[bytes | None]:
        if not keys:
            return []
        if self._glancing and (found := self._glancing.get_at_once(keys)) is not None:
            return found
        return await self._breaker.call(lambda: self._store.get(keys), extra_time=len(keys) * SECONDS_PER_KEY)

    async def put_if_absent(self, key: str, value: bytes, ttl: float) -> bytes:
        return await self._write(lambda: self._store.put_if_absent(key, value, ttl), 0, len(value))

    async def fields(self, key: str, names: Sequence[str] | None = None) -> dict[str, bytes]:
        if self._glancing and (found := self._glancing.fields_at_once(key, names)) is not None:
            return found
        return await self._breaker.call(lambda: self._store.fields(key, names))

    async def top(self, key: str, limit: int, offset: int = 0) -> list[str]:
        if self._glancing and (found := self._glancing.top_at_once(key, limit, offset)) is not None:
            return found
        return await self._breaker.call(lambda: self._store.top(key, limit, offset))

    async def scan(self, prefix: str) -> dict[str, float | None]:
        return await self._breaker.call(lambda: self._store.scan(prefix), extra_time=SCAN_SECONDS)

    async def apply(self, changes: Sequence[Change], ttl: float | None, unless: Unless | None = None) -> bool:
        write = partial(self._store.apply, changes, ttl, unless)
        return await self._write(write, len(changes), sum(map(_size, changes))) if changes else True

    async def ping(self) -> None:
        await self._breaker.call(self._store.ping)

    async def try_writing(self) -> None:
        """As much as was last refused, since a disk that is full may still have room for a few bytes."""
        filler = secrets.token_bytes(min(self._refused_bytes, LARGEST_TRIAL))
        keys = self._remote.on_each_primary(TRIAL_KEY) if self._remote else [TRIAL_KEY]
        trial = [Put(key, filler) for key in keys]
        await self._write(lambda: self._store.apply(trial, TRIAL_SECONDS), len(trial), len(filler))
        self._refused_bytes = 0

    async def aclose(self) -> None:
        self._breaker.close()
        await self._store.aclose()

    async def _write(self, write: Callable[[], Awaitable[Result]], keys: int, size: int) -> Result:
        try:
            return await self._breaker.call(write, extra_time=keys * SECONDS_PER_KEY + size * SECONDS_PER_BYTE)
        except StoreError as error:
            self._refused_bytes = max(self._refused_bytes, size)
            # The breaker has said why it is open.
            if not self._breaker.is_open and time.monotonic() >= self._quiet_until:
                self._quiet_until = time.monotonic() + WARNING_SECONDS
                log.warning("the store takes no writes", extra={"fields": {"reason": str(error)}})
            raise


def _size(change: Change) -> int:
    change = change.change if isinstance(change, Timed) else change
    if isinstance(change, PutFields):
        return sum(map(len, change.fields.values()))
    return len(change.value) if isinstance(change, Put) else 0
