"""Holds in this process's memory what must not reach a disk: all that is written with a time to live of 0."""

from collections.abc import Sequence

from cachetools import TTLCache

from context_mode.storage.store import Change, DropFields, Put, PutFields, Rank, with_lifetimes

SECONDS = 3600
MOST_KEYS = 50_000


class Scratch:
    """It has values, maps and rankings, but no counters. A key lasts for an hour after its last change."""

    def __init__(self) -> None:
        self.values: TTLCache[str, bytes] = TTLCache(MOST_KEYS, SECONDS)
        self.maps: TTLCache[str, dict[str, bytes]] = TTLCache(MOST_KEYS, SECONDS)
        self.is_used = False

    def apply(self, changes: Sequence[Change]) -> None:
        self.is_used = True
        for change, _ in with_lifetimes(changes, 0):
            fields = self.maps.get(change.key, {})
            match change:
                case Put(key, value, if_absent):
                    self.values[key] = self.values.get(key, value) if if_absent else value
                case PutFields(key, added):
                    self.maps[key] = {**fields, **added}
                case DropFields(key, names):
                    self.maps[key] = {name: value for name, value in fields.items() if name not in names}
                case Rank(key, member):
                    self.maps[key] = {member: b"", **fields}
                case _ if change.key in self.values:
                    self.values[change.key] = self.values[change.key]

    def forget(self, changes: Sequence[Change]) -> None:
        """Drops the keys that these changes are about to write to the store, which they would otherwise hide."""
        for change, _ in with_lifetimes(changes, None):
            self.values.pop(change.key, None)
            self.maps.pop(change.key, None)
