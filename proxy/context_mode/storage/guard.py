"""The store as the engine uses it: no call waits long, and a large call is given time in line with its size."""

import logging
import secrets
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from context_mode.errors import StoreError
from context_mode.storage.breaker import Breaker, Patience, Result
from context_mode.storage.scratch import Scratch
from context_mode.storage.sqlite import SqliteStore
from context_mode.storage.store import Backend, Change, Put, PutFields, Store, Timed, Unless

SECONDS_PER_KEY = 1 / 5000
SECONDS_PER_BYTE = 1 / 5_000_000
SMALL_BYTES = 32_000
# What a field takes on disk beside its value: its key, its name and their index.
BYTES_PER_FIELD = 200
SCAN_SECONDS = 600
TRIAL_KEY = "trial-write"
TRIAL_SECONDS = 0.001
LARGEST_TRIAL = 1_000_000
WARNING_SECONDS = 60

log = logging.getLogger(__name__)


class GuardedStore(Store):
    """A store behind a circuit breaker, which only silence opens. A full disk fails each write, and reads go on."""

    def __init__(self, store: Backend, patience: Patience) -> None:
        self._store = store
        # SQLite can answer most small calls at once, with no thread and no time-out.
        self._local = store if isinstance(store, SqliteStore) else None
        self._scratch = Scratch()
        self._breaker = Breaker(store.name, patience, store.reconnect)
        self._refused_bytes = 0
        self._quiet_until = 0.0

    async def get(self, keys: Sequence[str]) -> list[bytes | None]:
        if not keys:
            return []
        if (found := self._local.get_at_once(keys) if self._local else None) is None:
            found = await self._breaker.call(partial(self._store.get, keys), extra_time=len(keys) * SECONDS_PER_KEY)
        return list(map(self._scratch.values.get, keys, found)) if self._scratch.is_used else found

    async def fields(self, key: str, names: Sequence[str] | None = None) -> dict[str, bytes]:
        if (found := self._local.fields_at_once(key, names) if self._local else None) is None:
            found = await self._breaker.call(partial(self._store.fields, key, names))
        held = self._scratch.maps.get(key, {}) if self._scratch.is_used else {}
        return found | {name: value for name, value in held.items() if names is None or name in names}

    async def top(self, key: str, limit: int, offset: int = 0) -> list[str]:
        if (found := self._local.top_at_once(key, limit, offset) if self._local else None) is None:
            found = await self._breaker.call(partial(self._store.top, key, limit, offset))
        return [*self._scratch.maps.get(key, ()), *found][:limit] if self._scratch.is_used else found

    async def scan(self, prefix: str) -> dict[str, float | None]:
        return await self._breaker.call(partial(self._store.scan, prefix), extra_time=SCAN_SECONDS)

    async def apply(self, changes: Sequence[Change], ttl: float | None, unless: Unless | None = None) -> bool:
        if not changes:
            return True
        if ttl == 0:
            self._scratch.apply(changes)
            return True
        if self._scratch.is_used:
            self._scratch.forget(changes)
        size = sum(map(_size, changes))
        if self._local and size < SMALL_BYTES and (done := self._local.apply_at_once(changes, ttl, unless)) is not None:
            return done
        return await self._write(partial(self._store.apply, changes, ttl, unless), len(changes), size)

    async def ping(self) -> None:
        await self._breaker.call(self._store.ping)

    async def try_writing(self) -> None:
        """Writes as much as was last refused, since a disk that is full may still have room for a few bytes."""
        filler = secrets.token_bytes(min(self._refused_bytes, LARGEST_TRIAL))
        trial = [Put(key, filler) for key in self._store.on_each_primary(TRIAL_KEY)]
        await self._write(partial(self._store.apply, trial, TRIAL_SECONDS), len(trial), len(filler))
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
        return sum(map(len, change.fields.values())) + BYTES_PER_FIELD * len(change.fields)
    return len(change.value) if isinstance(change, Put) else 0
