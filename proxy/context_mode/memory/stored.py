"""A person's memory in the store: one map that lists their conversations, and one map for each conversation.

The list is the truth. Every request reads it, and nothing that it does not name is ever quoted. So a removal holds on
every replica at once, whatever they have cached. These names are part of the stored format.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

from context_mode.context.memory.conversations import Entry
from context_mode.context.memory.items import Item
from context_mode.errors import DamagedRecordError
from context_mode.formats.message import digest_of
from context_mode.jobs.computing import compute_if_slow
from context_mode.sessions.scoped_store import ScopedStore
from context_mode.storage.codec import decode, encode
from context_mode.storage.store import Change, Drop, DropFields, Put, PutFields, Store
from context_mode.text.pauses import pausing

Embedded = tuple[Item, bytes]
"""An item, with the vectors of its chunks."""

READ_AT_ONCE = 200
SEAL_LENGTH = 8
_REMOVED = " removed "
_SESSION = "session "


@dataclass(frozen=True)
class Listing:
    entries: Mapping[str, Entry]
    removed: Mapping[str, frozenset[str]]
    """Each removal has a field of its own, so that a writer who has not seen it cannot undo it."""
    lapsed: Sequence[str]
    """The fields of conversations that have expired or are damaged."""

    @property
    def expires(self) -> float:
        return max((entry.expires for entry in self.entries.values()), default=0)


class StoredMemory:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def listing(self, owner: str) -> Listing:
        fields = await self._store.fields(_list_key(owner))
        now = time.time()
        read = {name: _entry(data) for name, data in fields.items() if data}
        entries = {id: entry for id, entry in read.items() if entry and entry.expires > now}
        removed = defaultdict(set)
        for name in fields.keys() - read.keys():
            id, _, digest = name.partition(_REMOVED)
            removed[id].add(digest)
        lapsed = [name for name in fields if name not in entries and name.partition(_REMOVED)[0] not in entries]
        return Listing(entries, {id: frozenset(digests) for id, digests in removed.items()}, lapsed)

    async def read(self, owner: str, id: str, numbers: range) -> dict[str, bytes]:
        """What `decoded` takes."""
        fields: dict[str, bytes] = {}
        for at in range(0, len(numbers), READ_AT_ONCE):
            fields |= await self._store.fields(conversation_key(owner, id), _names(numbers[at : at + READ_AT_ONCE]))
        return fields

    async def write(
        self,
        writer: ScopedStore,
        owner: str,
        id: str,
        entry: Entry,
        listing: Listing,
        embedder: str,
        added: Mapping[int, Embedded],
    ) -> None:
        """`added` are its last items. They go first, so that whoever sees the entry finds them."""
        key = conversation_key(owner, id)
        earlier = listing.entries.get(id)
        before = earlier.count if earlier else 0
        fields = await compute_if_slow(lambda: {str(at): encode(item) for at, (item, _) in pausing(added.items())})
        changes: list[Change] = [
            DropFields(key, _names(range(entry.count, before))),
            PutFields(key, fields | _vector_fields(embedder, added) | {_SESSION + entry.session: b""}),
            Put(_pointer_key(entry.session), f"{owner} {id}".encode()),
        ]
        await writer.apply(_needed(changes), entry.expires - time.time())
        lapsed = [name for name in listing.lapsed if name != id]
        changes = [DropFields(_list_key(owner), lapsed), PutFields(_list_key(owner), {id: encode(entry)})]
        await writer.apply(_needed(changes), max(listing.expires, entry.expires) - time.time())

    async def write_vectors(self, owner: str, id: str, embedder: str, items: Mapping[int, Embedded]) -> None:
        """The conversation may be deleted meanwhile, so the list is looked at afterwards too."""
        if entry := (await self.listing(owner)).entries.get(id):
            fields = _vector_fields(embedder, items)
            await self._store.apply([PutFields(conversation_key(owner, id), fields)], entry.expires - time.time())
        if not await self._store.fields(_list_key(owner), [id]):
            await self._store.apply([Drop(conversation_key(owner, id))], None)

    async def remove_items(
        self, fence: ScopedStore, owner: str, id: str, listing: Listing, items: Mapping[int, Item]
    ) -> None:
        """Their places stay, or the next request of their conversation would bring them back."""
        key = conversation_key(owner, id)
        emptied = {str(number): encode(item.emptied()) for number, item in items.items()}
        changes: list[Change] = [DropFields(key, _names(items)), PutFields(key, emptied)]
        await fence.apply(changes, listing.entries[id].expires - time.time())
        marks = {f"{id}{_REMOVED}{item.digest}": b"" for item in items.values()}
        await fence.apply([PutFields(_list_key(owner), marks)], listing.expires - time.time())

    async def drop(self, owner: str, id: str) -> bool:
        """Whether anything was remembered of it.

        The words go first and the ways to find them last, so that after a failure it can be asked for again.
        """
        key = conversation_key(owner, id)
        fields = await self._store.fields(key)
        sessions = {id, *(name.removeprefix(_SESSION) for name in fields if name.startswith(_SESSION))}
        listed = await self._store.fields(_list_key(owner))
        own = [name for name in listed if name.partition(_REMOVED)[0] == id]
        entry = _entry(listed.get(id, b""))
        sessions |= {entry.session} if entry else set()
        pointers = (Drop(_pointer_key(session)) for session in sorted(sessions))
        await self._store.apply(_needed([Drop(key), DropFields(_list_key(owner), own), *pointers]), None)
        return bool(entry and not entry.private and entry.expires > time.time())

    async def drop_all(self, owner: str) -> int:
        ids = {name.partition(_REMOVED)[0] for name in await self._store.fields(_list_key(owner))}
        return sum([await self.drop(owner, id) for id in ids])

    async def outlives(self, owner: str, id: str, session: str) -> bool:
        """Whether it still holds anything of this session. One that has expired leaves the list."""
        if await self._store.fields(conversation_key(owner, id), [_SESSION + session]):
            return True
        if id in (await self.listing(owner)).lapsed:
            await self.drop(owner, id)
        return False

    async def conversation_of(self, session: str) -> tuple[str, str] | None:
        """Its owner and its id. A session is remembered for longer than it is kept."""
        [pointer] = await self._store.get([_pointer_key(session)])
        owner, _, id = (pointer or b"").decode(errors="replace").partition(" ")
        return (owner, id) if id else None


def decoded(fields: Mapping[str, bytes], numbers: range, embedder: str) -> tuple[list[Item], list[bytes]]:
    """Items and their vectors. One that is missing or damaged is empty, and the next request that holds it mends it."""
    items, vectors = [], []
    for number in numbers:
        try:
            item = decode(Item, fields.get(str(number), b""))
        except DamagedRecordError:
            item = Item("", "", 0)
        sealed = fields.get(f"{number}v", b"")
        items.append(item)
        vectors.append(sealed[SEAL_LENGTH:] if sealed.startswith(_seal(item, embedder)) else b"")
    return items, vectors


@lru_cache(maxsize=50_000)
def _entry(data: bytes) -> Entry | None:
    with suppress(DamagedRecordError):
        return decode(Entry, data)
    return None


def _vector_fields(embedder: str, items: Mapping[int, Embedded]) -> dict[str, bytes]:
    return {f"{number}v": _seal(item, embedder) + vectors for number, (item, vectors) in items.items()}


def _seal(item: Item, embedder: str) -> bytes:
    """Vectors count only for the item and the embedder that they were made of."""
    return digest_of(item.digest, embedder)[:SEAL_LENGTH].encode()


def _needed(changes: Iterable[Change]) -> list[Change]:
    """To drop nothing would still make SQLite scrub its file."""
    return [change for change in changes if not isinstance(change, DropFields) or change.fields]


def _names(numbers: Iterable[int]) -> list[str]:
    return [name for number in numbers for name in (str(number), f"{number}v")]


def _list_key(owner: str) -> str:
    return f"person:{{{owner}}}:memory"


def conversation_key(owner: str, id: str) -> str:
    return f"{_list_key(owner)}:{id}"


def _pointer_key(session: str) -> str:
    return f"session:{{{session}}}:memory"
