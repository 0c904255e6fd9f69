"""Defines what the engine needs from Redis or SQLite: values, maps and rankings, all of which expire.

A key holds one of the three. A part of a key in braces picks its Redis Cluster slot.
"""

import logging
import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple, TypeVar

from cachetools import TTLCache
from pydantic import TypeAdapter, ValidationError

from context_mode.errors import DamagedRecordError, StoreError

Record = TypeVar("Record")

FORMAT_VERSION = 2
# What a field takes on disk beside its value: its key, its name and their index.
BYTES_PER_FIELD = 200
LARGEST_TRIAL_BYTES = 1_000_000
WARNING_SECONDS = 60

# Names come from clients, so they may hold lone surrogates.
to_bytes = partial(str.encode, errors="surrogatepass")
to_name = partial(bytes.decode, errors="surrogatepass")

log = logging.getLogger(__name__)


class UnusableStoreError(StoreError):
    """The store is of the wrong kind or in a newer format, so this failure will not pass by itself."""


class Put(NamedTuple):
    key: str
    value: bytes
    if_absent: bool = False


class PutFields(NamedTuple):
    key: str
    fields: Mapping[str, bytes]
    if_absent: bool = False
    """Each field that exists is left as it is."""


class AddToFields(NamedTuple):
    """Adds to counters in a map. They read back as text that `float` takes."""

    key: str
    amounts: Mapping[str, float]


class DropFields(NamedTuple):
    key: str
    fields: Sequence[str]


class Rank(NamedTuple):
    """Sets a member's score, and drops the members that score below `floor`."""

    key: str
    member: str
    score: float
    floor: float = 0


class Unrank(NamedTuple):
    key: str
    member: str


class Touch(NamedTuple):
    key: str


class Drop(NamedTuple):
    key: str


KeyChange = Put | PutFields | AddToFields | DropFields | Rank | Unrank | Touch | Drop


class Timed(NamedTuple):
    """A change whose key lives `ttl` seconds, whatever the others of the same write do. None is for ever."""

    change: KeyChange
    ttl: float | None


Change = KeyChange | Timed


class Unless(NamedTuple):
    """Stops a write if one of `keys` holds a time, as decimal text, that is not before `since`."""

    keys: Sequence[str] = ()
    since: float = 0

    def is_met_by(self, values: Sequence[bytes | None]) -> bool:
        return any(value and float(value) >= self.since for value in values)


class Store(ABC):
    """Reads and writes Redis or SQLite. What must not reach a disk is held for an hour in this process's memory."""

    trial_keys: Sequence[str] = ("trial-write",)
    """Keys of which each server that takes writes has at least one."""

    def __init__(self) -> None:
        # A value is held as a map with the one name "", and a ranking as a map of its members.
        self._in_memory: TTLCache[str, dict[str, bytes]] = TTLCache(100_000, 3600)
        self._refused_bytes = 0
        self._quiet_until = 0.0

    async def get(self, keys: Sequence[str]) -> list[bytes | None]:
        found = await self._get(keys) if keys else []
        if not self._in_memory:
            return found
        return [self._in_memory.get(key, {}).get("", value) for key, value in zip(keys, found, strict=True)]

    async def fields(self, key: str, names: Sequence[str] | None = None) -> dict[str, bytes]:
        """Returns the named fields that exist, or all of them."""
        found = await self._fields(key, names) if names or names is None else {}
        held = self._in_memory.get(key, {})
        return found | {name: value for name, value in held.items() if names is None or name in names}

    async def top(self, key: str, limit: int, offset: int = 0) -> list[str]:
        """Returns a ranking's members, highest score first."""
        return [*self._in_memory.get(key, ()), *await self._top(key, limit, offset)][:limit] if limit > 0 else []

    async def apply(self, changes: Sequence[Change], ttl: float | None, unless: Unless | None = None) -> bool:
        """Makes the changes in order, in one write. Returns False if `unless` stopped it.

        Each key that is put, ranked or touched then lives `ttl` seconds. None is for ever, and 0 keeps it in memory.
        """
        timed = with_lifetimes(changes, ttl)
        if ttl == 0 or self._in_memory:
            for change, _ in timed:
                # A key that is written to the store must not stay hidden behind an earlier one in memory.
                held = self._in_memory.pop(change.key, {})
                if ttl == 0:
                    self._in_memory[change.key] = _changed(held, change)
        if ttl == 0 or not timed:
            return True
        size = sum(_size(change) for change, _ in timed)
        try:
            return await self._write(timed, unless or Unless(), size)
        except StoreError as error:
            self._refused_bytes = max(self._refused_bytes, min(size, LARGEST_TRIAL_BYTES))
            if time.monotonic() >= self._quiet_until:
                self._quiet_until = time.monotonic() + WARNING_SECONDS
                log.warning("the store takes no writes", extra={"fields": {"reason": str(error)}})
            raise

    async def put_if_absent(self, key: str, value: bytes, ttl: float | None) -> bytes:
        """Returns the value that stands afterwards: this one, or the earlier winner's."""
        await self.apply([Put(key, value, if_absent=True)], ttl)
        return (await self.get([key]))[0] or value

    async def ping(self) -> None:
        await self._get(self.trial_keys)

    async def try_writing(self) -> None:
        """Writes as much as was last refused, since a disk that is full may still have room for a few bytes."""
        filler = secrets.token_bytes(self._refused_bytes // len(self.trial_keys))
        await self.apply([Put(key, filler) for key in self.trial_keys], 0.001)
        self._refused_bytes = 0

    @abstractmethod
    async def scan(self, prefix: str) -> dict[str, float | None]:
        """Lists the keys that start with `prefix`, with the seconds that each has left. It is slow: for migrations."""

    @abstractmethod
    async def aclose(self) -> None: ...

    @abstractmethod
    async def _get(self, keys: Sequence[str]) -> list[bytes | None]: ...

    @abstractmethod
    async def _fields(self, key: str, names: Sequence[str] | None) -> dict[str, bytes]: ...

    @abstractmethod
    async def _top(self, key: str, limit: int, offset: int) -> list[str]: ...

    @abstractmethod
    async def _write(self, changes: Sequence[Timed], unless: Unless, size: int) -> bool: ...


def with_lifetimes(changes: Sequence[Change], ttl: float | None) -> list[Timed]:
    return [each if isinstance(each, Timed) else Timed(each, ttl) for each in changes]


def check_format(found: int, place: str) -> None:
    """Refuses data in a format that is newer than this release's, before any of it is read or changed."""
    if found > FORMAT_VERSION:
        problem = f"{place} holds data in format {found}, and this release reads only up to format {FORMAT_VERSION}."
        advice = "Upgrade context-mode, or give this release a store of its own."
        raise UnusableStoreError(f"{problem} {advice}", code="newer_format")


def _changed(held: dict[str, bytes], change: KeyChange) -> dict[str, bytes]:
    """Applies a change to what is held in memory, which has no counters."""
    match change:
        case Put(_, value, if_absent) if not (if_absent and held):
            return {"": value}
        case PutFields(_, added):
            return {**held, **added}
        case DropFields(_, names):
            return {name: value for name, value in held.items() if name not in names}
        case Rank(_, member):
            return {member: b"", **held}
    return held


def _size(change: KeyChange) -> int:
    if isinstance(change, PutFields):
        return sum(map(len, change.fields.values())) + BYTES_PER_FIELD * len(change.fields)
    return BYTES_PER_FIELD + (len(change.value) if isinstance(change, Put) else 0)


def encode(record: object) -> bytes:
    """Returns a record as JSON."""
    return _adapter(record.__class__).dump_json(record)  # type: ignore[arg-type]


def decode(kind: type[Record], data: bytes) -> Record:
    """Reads a record. One that does not read as its type is reported, never trusted."""
    try:
        return _adapter(kind).validate_json(data)  # type: ignore[arg-type, no-any-return]
    except ValidationError:
        raise DamagedRecordError(f"A stored {kind.__name__} is damaged.") from None


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
