"""What this process holds of each person's memory. It is checked against the store's list each time that it is used."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from cachetools import TTLCache

from context_mode.context.memory.conversations import Conversation, Entry, tip_of
from context_mode.context.memory.index import Index
from context_mode.context.memory.items import Item
from context_mode.context.memory.quoting import Quote
from context_mode.context.past import Remembered
from context_mode.jobs.computing import compute
from context_mode.memory.stored import Listing, StoredMemory, decoded

# About eight people with a million tokens each.
HELD_BYTES = 400_000_000
# An index is about twice as large as the conversations under it.
WITH_INDEX = 3
IDLE_SECONDS = 1800
# Of a person with more than this, the newest conversations are searched.
MOST_TOKENS = 4_000_000
READ_TOGETHER = 16
INLINE_ITEMS = 100


class Locks(WeakValueDictionary[str, asyncio.Lock]):
    def of(self, owner: str) -> asyncio.Lock:
        return self.setdefault(owner, asyncio.Lock())


@dataclass(eq=False)
class Person:
    owner: str
    embedder: str
    listing: Listing = field(default_factory=lambda: Listing({}, {}, ()))
    conversations: Mapping[str, Conversation] = field(default_factory=dict)
    """The one that was added to last comes last."""
    index: Index = field(default_factory=Index)
    """As it was last searched. It is only where the next index starts from."""

    def by_handle(self) -> dict[str, Conversation]:
        return {conversation.handle: conversation for conversation in self.conversations.values()}

    def quotes(self, sources: Sequence[Remembered]) -> list[Quote]:
        """Those that are still remembered."""
        found, by_handle = [], self.by_handle()
        for source in sources:
            conversation = by_handle.get(source.conversation)
            items = conversation.items[source.number : source.number + 1] if conversation else ()
            found += [Quote(source, item) for item in items if item.digest == source.digest and item.text]
        return found

    @property
    def nbytes(self) -> int:
        return 1000 + WITH_INDEX * sum(conversation.nbytes for conversation in self.conversations.values())


class People:
    def __init__(self, stored: StoredMemory) -> None:
        self._stored = stored
        self._held: TTLCache[tuple[str, str], Person] = TTLCache(HELD_BYTES, IDLE_SECONDS, time.monotonic, _weight)
        self._reading = Locks()

    async def of(self, owner: str, embedder: str) -> Person:
        """Only what has changed in the store is read."""
        async with self._reading.of(owner):
            listing = await self._stored.listing(owner)
            person = self._held.get((owner, embedder)) or Person(owner, embedder)
            if listing != person.listing:
                person = Person(owner, embedder, listing, await self._conversations(person, listing), person.index)
            if not listing.entries:
                person = Person(owner, embedder, listing)
            self._held[owner, embedder] = person
            return person

    async def conversation(self, person: Person, id: str) -> Conversation | None:
        """Also one that is too old to be searched."""
        if id in person.conversations or id not in person.listing.entries:
            return person.conversations.get(id)
        return (await self._read(person, person.listing, [id]))[id]

    def replace(self, owner: str, embedder: str, old: Conversation, new: Conversation) -> None:
        """For a change that the list does not show."""
        if (person := self._held.get((owner, embedder))) and person.conversations.get(old.id) is old:
            person.conversations = {**person.conversations, old.id: new}

    def expire(self) -> None:
        self._held.expire()

    def clear(self) -> None:
        self._held.clear()

    async def _conversations(self, person: Person, listing: Listing) -> dict[str, Conversation]:
        ids = _newest(listing.entries)
        held = person.conversations
        changed = [id for id in ids if id not in held or not _is_current(held[id], listing)]
        current = {**held, **await self._read(person, listing, changed)}
        return {id: current[id] for id in ids}

    async def _read(self, person: Person, listing: Listing, ids: Sequence[str]) -> dict[str, Conversation]:
        """A conversation that is held has most likely just grown, so first only its end is read."""
        held = {id: person.conversations[id] for id in ids if id in person.conversations}
        read = await self._read_after(person, listing, ids, held)
        rewritten = [id for id in held if tip_of(read[id].items) != listing.entries[id].tip]
        return read | await self._read_after(person, listing, rewritten, {})

    async def _read_after(
        self, person: Person, listing: Listing, ids: Sequence[str], held: Mapping[str, Conversation]
    ) -> dict[str, Conversation]:
        wanted = {id: range(len(held[id].items) if id in held else 0, listing.entries[id].count) for id in ids}
        fields: list[dict[str, bytes]] = []
        for at in range(0, len(ids), READ_TOGETHER):
            batch = ids[at : at + READ_TOGETHER]
            fields += await asyncio.gather(*(self._stored.read(person.owner, id, wanted[id]) for id in batch))

        def decode() -> dict[str, Conversation]:
            ends = (decoded(read, wanted[id], person.embedder) for id, read in zip(ids, fields, strict=True))
            return {id: _joined(id, listing, held.get(id), *end) for id, end in zip(ids, ends, strict=True)}

        return await compute(decode) if sum(map(len, wanted.values())) > INLINE_ITEMS else decode()


def _joined(
    id: str, listing: Listing, start: Conversation | None, items: list[Item], vectors: list[bytes]
) -> Conversation:
    if start:
        items = [*start.items, *items]
        vectors = [*start.vectors, *vectors]
    if removed := listing.removed.get(id, frozenset()):
        items = [item.emptied() if item.digest in removed else item for item in items]
    return Conversation(id, listing.entries[id], tuple(items), tuple(vectors), removed)


def _is_current(conversation: Conversation, listing: Listing) -> bool:
    id = conversation.id
    return conversation.entry == listing.entries[id] and conversation.removed == listing.removed.get(id, frozenset())


def _newest(entries: Mapping[str, Entry]) -> list[str]:
    """Oldest first."""
    ids = []
    tokens = 0
    for id in sorted(entries, key=lambda id: (entries[id].time, id), reverse=True):
        if tokens < MOST_TOKENS:
            ids.append(id)
        tokens += entries[id].tokens
    return ids[::-1]


def _weight(person: Person) -> int:
    return min(person.nbytes, HELD_BYTES)
