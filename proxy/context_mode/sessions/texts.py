"""A session's texts. Each is stored once under its digest, so that storage grows in line with what is new.

A long text that comes again with small changes, such as system text with a clock in it, belongs to a *series*. It is
compressed against the series' *base*, an earlier text of it, and so takes little more room than its changes.
"""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from context_mode.errors import DamagedRecordError
from context_mode.formats.entries import entry_of
from context_mode.formats.message import Json, digest_of
from context_mode.jobs.computing import compute_if_slow
from context_mode.sessions.keys import Part, session_key
from context_mode.storage.store import Change, PutFields, Store

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

DIGEST_LENGTH = 32
SHORTEST_COMPRESSED = 1024
# A compressed text is this, the digest of its base, and a zstd frame. No JSON starts with it.
COMPRESSED = b"~"
BASE, SERIES = "base:", "series:"


class Texts(dict[str, bytes]):
    """Texts that are about to be stored, as JSON by digest."""

    def __init__(self) -> None:
        self.series: dict[str, str] = {}

    def add(self, value: Any, series: str = "") -> str:
        """Returns the digest that `value` can be found under. Nothing is stored for an empty one."""
        if not value:
            return ""
        text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
        self[digest := digest_of(text)] = text.encode(errors="replace")
        if series and len(text) >= SHORTEST_COMPRESSED:
            self.series[digest] = SERIES + series
        return digest

    def add_message(self, raw: Json, series: str = "") -> str:
        return self.add(entry_of(raw).without_bulk(), series)

    def add_system(self, raw: Sequence[Json]) -> tuple[str, ...]:
        return tuple(self.add_message(each, f"system {at}") for at, each in enumerate(raw))

    async def changes(self, store: Store, session: str) -> list[Change]:
        """Returns the changes that store them. It reads the store only if one of them is in a series."""
        key = session_key(session, Part.TEXTS)
        fields = {digest: data for digest, data in self.items() if digest not in self.series}
        held = await store.fields(key, [*self.series, *set(self.series.values())]) if self.series else {}
        if new := [digest for digest in self.series if digest not in held]:
            bases = {BASE + _series_state(held.get(self.series[digest], b""))[0] for digest in new}
            held |= await store.fields(key, list(bases))
            fields |= await compute_if_slow(self.compressed, new, held)
        return [PutFields(key, fields)] if fields else []

    def compressed(self, digests: Iterable[str], held: Mapping[str, bytes]) -> dict[str, bytes]:
        """Returns the fields for these texts, given the fields of their series and bases that the session holds."""
        fields: dict[str, bytes] = {}
        for digest in digests:
            series = self.series[digest]
            base, spent = _series_state(fields.get(series) or held.get(series, b""))
            packed = fields.get(BASE + base) or held.get(BASE + base, b"")
            # A new base is due once the differences from this one have cost as much as it did.
            if spent >= len(packed) or not (earlier := _decompressed(packed)):
                base, spent, earlier = digest, 0, self[digest]
                fields[BASE + base] = zstd.compress(earlier)
            difference = zstd.compress(self[digest], zstd_dict=zstd.ZstdDict(earlier, is_raw=True).as_prefix)
            fields[digest] = COMPRESSED + base.encode() + difference
            fields[series] = f"{base} {spent + len(difference)}".encode()
        return fields


async def load_texts(store: Store, session: str, digests: Sequence[str]) -> dict[str, Any]:
    key, wanted = session_key(session, Part.TEXTS), [digest for digest in dict.fromkeys(digests) if digest]
    found = await store.fields(key, wanted) if wanted else {}
    if bases := {_base_of(data) for data in found.values() if data.startswith(COMPRESSED)}:
        found |= await store.fields(key, list(bases))
    return {digest: text_in(found, digest) for digest in wanted}


def text_in(fields: Mapping[str, bytes], digest: str) -> Any:
    """Returns the value of a text, from the stored fields that hold it and its base."""
    try:
        if (data := fields[digest]).startswith(COMPRESSED):
            base = zstd.ZstdDict(_decompressed(fields[_base_of(data)]), is_raw=True)
            data = zstd.decompress(data[1 + DIGEST_LENGTH :], zstd_dict=base.as_prefix)
        return json.loads(data)
    except (KeyError, ValueError, RecursionError, zstd.ZstdError):
        raise DamagedRecordError("Some of this session's text is missing or damaged.") from None


def _base_of(compressed: bytes) -> str:
    return BASE + compressed[1 : 1 + DIGEST_LENGTH].decode(errors="replace")


def _series_state(data: bytes) -> tuple[str, int]:
    """Returns the digest of a series' base, and the bytes that have been spent on differences from it."""
    base, _, spent = data.decode(errors="replace").partition(" ")
    return base, int(spent) if spent.isdecimal() else 0


def _decompressed(base: bytes) -> bytes:
    try:
        return zstd.decompress(base)
    except zstd.ZstdError:
        return b""
