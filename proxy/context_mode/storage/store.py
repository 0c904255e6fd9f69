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


@dataclass(frozen=True, slots=True)
class PutFields:
    key: str
    fields: Mapping[str, bytes]


@dataclass(frozen=True, slots=True)
class AddToFields:
    """Counters in a map. They read back as decimal text."""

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
class Lasting:
    """Its key lives for ever, whatever the others of the same write do."""

    change: KeyChange


Change = KeyChange | Lasting


def with_lifetimes(changes: Sequence[Change], ttl: float | None) -> list[tuple[KeyChange, float | None]]:
    return [(each.change, None) if isinstance(each, Lasting) else (each, ttl) for each in changes]


class Store(Protocol):
    async def get(self, keys: Sequence[str]) -> list[bytes | None]: ...

    async def put_if_absent(self, key: str, value: bytes, ttl: float) -> bytes:
        """The value that stands afterwards: this one, or the earlier winner's."""
        ...

    async def fields(self, key: str, names: Sequence[str] | None = None) -> dict[str, bytes]:
        """The named fields that exist, or all of them."""
        ...

    async def top(self, key: str, limit: int, offset: int = 0) -> list[str]:
        """A ranking's members, highest score first."""
        ...

    async def scan(self, prefix: str) -> dict[str, float | None]:
        """Lists the keys that start with `prefix`, with the seconds that each has left. It is slow: for migrations."""
        ...

    async def apply(self, changes: Sequence[Change], ttl: float | None) -> None:
        """In order, in one round trip. Each key put, ranked or touched then lives `ttl` seconds; None is for ever."""
        ...

    async def ping(self) -> None: ...

    async def aclose(self) -> None: ...
