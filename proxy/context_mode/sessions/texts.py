"""Stores each of a session's texts once under its digest, so that storage grows in line with what is new.

A long text that comes again with small changes, such as system text with a clock in it, belongs to a *series*. It is
compressed against the series' *base*, an earlier text of it, and so takes little more room than its changes.

The *chain* records every history that the client sent. Each step leads from a prefix hash to the one before it, and to
the text of the message between. Many messages that come at once take one step, which names a text that lists them.
"""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from context_mode.context.transcript import Transcript
from context_mode.errors import DamagedRecordError
from context_mode.formats.entries import entry_of
from context_mode.formats.message import SYSTEM_ROLES, Json, digest_of
from context_mode.jobs import compute_if_slow
from context_mode.sessions.finder import Session
from context_mode.sessions.keys import Part, session_key
from context_mode.sessions.scoped_store import ScopedStore
from context_mode.storage.store import Change, PutFields, Store
from context_mode.text.pauses import pausing

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

DIGEST_LENGTH = 32
SHORTEST_COMPRESSED = 1024
# A compressed text is this, the digest of its base, and a zstd frame. No JSON starts with it.
COMPRESSED = b"~"
BASE, SERIES = "base:", "series:"
STEP_LENGTH = 2 * DIGEST_LENGTH
LISTED, SHORTEST_LIST = b"*", 8
RECENT = 8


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

    async def changes(self, store: Store | ScopedStore, session: str) -> list[Change]:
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


async def history_changes(
    store: ScopedStore, session: Session, transcript: Transcript, texts: Texts
) -> tuple[int, list[Change]]:
    """Returns how many of these messages the session holds, and the changes that store the rest and `texts`."""
    prefixes, start = transcript.prefixes, 0
    for candidates in (prefixes[-RECENT:], prefixes[1:-RECENT]) if session.latest else ():
        if found := await store.fields(session_key(session.id, Part.CHAIN), candidates):
            start = next(length for length in reversed(range(len(prefixes))) if prefixes[length] in found)
            break
    chain = await compute_if_slow(chain_change, session.id, transcript, start, texts)
    return start, [*await texts.changes(store, session.id), chain]


def chain_change(session: str, transcript: Transcript, start: int, texts: Texts) -> PutFields:
    """Returns the change that records the messages from `start` on, and adds their texts to `texts`."""
    prefixes, messages, steps = transcript.prefixes, transcript.messages, {}
    digests = {
        at: texts.add_message(transcript.raw[at], "note" * (messages[at].role in SYSTEM_ROLES or messages[at].lasting))
        for at in pausing(range(start, len(transcript)))
    }
    if (stop := transcript.answered_length) - start >= SHORTEST_LIST:
        listed = "".join(messages[at].digest + digests.pop(at) for at in range(start, stop))
        steps[prefixes[stop]] = (prefixes[start] + texts.add(listed, "messages")).encode() + LISTED
    steps |= {prefixes[at + 1]: (prefixes[at] + digest).encode() for at, digest in digests.items()}
    return PutFields(session_key(session, Part.CHAIN), steps)


async def load_history(store: Store, session: str, length: int, prefix: str) -> tuple[list[str], list[Json]]:
    """Returns the prefix hashes that lead to `prefix`, and its `length` messages as the client sent them."""
    chain, prefixes, digests = await store.fields(session_key(session, Part.CHAIN)), [prefix], []
    for _ in range(length):
        if (step := chain.get(prefixes[-1], b"")).endswith(LISTED):
            listing = _split(step)[1]
            chain |= _listed_steps(step, (await load_texts(store, session, [listing])).get(listing))
        if len(step := chain.get(prefixes[-1], b"")) != STEP_LENGTH:
            raise DamagedRecordError("Some of this session's messages were not recorded.")
        prefixes.append(_split(step)[0])
        digests.append(_split(step)[1])
    texts = await load_texts(store, session, digests)
    return prefixes[::-1], [texts[digest] for digest in reversed(digests)]


def all_steps(chain: Mapping[str, bytes], texts: Mapping[str, bytes]) -> dict[str, tuple[str, str]]:
    """Returns, for every message's prefix hash, the one before it and its text's digest. It passes over damage."""
    steps = dict(chain)
    for step in pausing(step for step in chain.values() if step.endswith(LISTED)):
        with suppress(DamagedRecordError):
            steps |= _listed_steps(step, text_in(texts, _split(step)[1]))
    return {prefix: _split(step) for prefix, step in steps.items()}


def _split(step: bytes) -> tuple[str, str]:
    """Returns the prefix hash that a step leads back to, and the digest of its text."""
    text = step.decode(errors="replace")
    return text[:DIGEST_LENGTH], text[DIGEST_LENGTH:STEP_LENGTH]


def _listed_steps(step: bytes, listing: object) -> Iterator[tuple[str, bytes]]:
    """Yields the steps of a listing. For each message, that has its own digest and then that of its stored text."""
    prefix, listed = _split(step)[0], str(listing)
    for at in range(0, len(listed), STEP_LENGTH):
        single = prefix + listed[at + DIGEST_LENGTH : at + STEP_LENGTH]
        prefix = digest_of(prefix, listed[at : at + DIGEST_LENGTH])
        yield prefix, single.encode()
