"""What the engine needs from Redis or SQLite: values, maps and rankings, all of which expire.

A key holds one of the three. A part of a key in braces picks its Redis Cluster slot. Any failure is a `StoreError`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True, slots=True)
class Put:
    key: str
    value: bytes
    if_absent: bool = False


@dataclass(frozen=True, slots=True)
class PutFields:
    key: str
    fields: Mapping[str, bytes]
    if_absent: bool = False
    """Each field that exists is left as it is."""


@dataclass(frozen=True, slots=True)
class AddToFields:
    """Adds to counters in a map. They read back as decimal text."""

    key: str
    amounts: Mapping[str, float]


@dataclass(frozen=True, slots=True)
class DropFields:
    key: str
    fields: Sequence[str]


@dataclass(frozen=True, slots=True)
class Rank:
    """Sets a member's score, and drops the members that score below `floor`."""

    key: str
    member: str
    score: float
    floor: float = 0


@dataclass(frozen=True, slots=True)
class Unrank:
    key: str
    member: str


@dataclass(frozen=True, slots=True)
class Touch:
    key: str


@dataclass(frozen=True, slots=True)
class Drop:
    key: str


KeyChange = Put | PutFields | AddToFields | DropFields | Rank | Unrank | Touch | Drop


@dataclass(frozen=True, slots=True)
class Timed:
    """A change whose key lives `ttl` seconds, whatever the others of the same write do. None is for ever."""

    change: KeyChange
    ttl: float | None


Change = KeyChange | Timed


@dataclass(frozen=True, slots=True)
class Unless:
    """Stops a write if one of `keys` holds a time, as decimal text, that is not before `since`."""

    keys: Sequence[str]
    since: float

    def is_met_by(self, values: Sequence[bytes | None]) -> bool:
        return any(value and float(value) >= self.since for value in values)


def with_lifetimes(changes: Sequence[Change], ttl: float | None) -> list[tuple[KeyChange, float | None]]:
    return [(each.change, each.ttl) if isinstance(each, Timed) else (each, ttl) for each in changes]


class Store(Protocol):
    async def get(self, keys: Sequence[str]) -> list[bytes | None]: ...

    async def put_if_absent(self, key: str, value: bytes, ttl: float) -> bytes:
        """Returns the value that stands afterwards: this one, or the earlier winner's."""
        await self.apply([Put(key, value, if_absent=True)], ttl)
        return (await self.get([key]))[0] or value

    async def fields(self, key: str, names: Sequence[str] | None = None) -> dict[str, bytes]:
        """Returns the named fields that exist, or all of them."""
        ...

    async def top(self, key: str, limit: int, offset: int = 0) -> list[str]:
        """Returns a ranking's members, highest score first."""
        ...

    async def scan(self, prefix: str) -> dict[str, float | None]:
        """Lists the keys that start with `prefix`, with the seconds that each has left. It is slow: for migrations."""
        ...

    async def apply(self, changes: Sequence[Change], ttl: float | None, unless: Unless | None = None) -> bool:
        """Makes the changes in order, in one write. Returns False if `unless` stopped it.

        Each key that is put, ranked or touched then lives `ttl` seconds; None is for ever. With 0, the changes
        stay in this process's memory; see `scratch`.
        """
        ...

    async def ping(self) -> None: ...

    async def aclose(self) -> None: ...


class Backend(Store, Protocol):
    """Redis or SQLite itself."""

    name: str

    async def reconnect(self) -> None:
        await self.ping()

    def on_each_primary(self, key: str) -> list[str]:
        """Returns a key like this one for each server that takes writes."""
        return [key]
