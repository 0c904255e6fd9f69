"""Caches each person's memory in this process. The cache is checked against the store's list whenever it is used."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from weakref import WeakValueDictionary

from cachetools import TTLCache

from context_mode.context.prompt.injected import Remembered
from context_mode.jobs.computing import compute
from context_mode.memory.forgetting import without_removed
from context_mode.memory.index import MemoryIndex
from context_mode.memory.quoting import Quote
from context_mode.memory.records import ConversationInfo, PastConversation
from context_mode.memory.rules import LongTermRules
from context_mode.memory.store import AskingCredential, ConversationList, MemoryStore

# About eight people with a million tokens each.
CACHED_BYTES = 400_000_000
# An index is about twice as large as the conversations under it.
WITH_INDEX = 3
IDLE_SECONDS = 1800
# Of a person with more than this, the newest conversations are searched.
MOST_TOKENS = 4_000_000
READ_TOGETHER = 16
INLINE_FIELDS = 200


class Locks(WeakValueDictionary[str, asyncio.Lock]):
    def of(self, owner: str) -> asyncio.Lock:
        return self.setdefault(owner, asyncio.Lock())


@dataclass(frozen=True, eq=False)
class PersonMemory:
    owner: str
    embedder: str
    listing: ConversationList = field(default_factory=ConversationList)
    removed_rules: tuple[str, ...] = ()
    conversations: Mapping[str, PastConversation] = field(default_factory=dict)
    """The one that was added to last comes last."""
    _last_index: list[MemoryIndex] = field(default_factory=lambda: [MemoryIndex()])

    def index(self, conversations: Sequence[PastConversation] | None = None) -> MemoryIndex:
        """Returns the index of these conversations, or of all. It is built on the one that was asked for last."""
        wanted = list(self.conversations.values()) if conversations is None else conversations
        self._last_index[0] = index = self._last_index[0].revised(wanted)
        return index

    def quotes(self, sources: Sequence[Remembered]) -> list[Quote]:
        """Returns those of the passages that may still be recalled."""
        by_handle = {each.handle: each.messages for each in self.conversations.values()}
        found = ((source, by_handle.get(source.conversation, [])[source.number :][:1]) for source in sources)
        quotes = (Quote(source, message) for source, at_its_place in found for message in at_its_place)
        return [quote for quote in quotes if quote.message.digest == quote.source.digest and quote.message.is_recalled]


class People:
    def __init__(self, store: MemoryStore, rules: LongTermRules) -> None:
        self._store = store
        self._rules = rules
        self.cache: TTLCache[tuple[str, str], PersonMemory] = TTLCache(
            CACHED_BYTES, IDLE_SECONDS, time.monotonic, _size
        )
        self._reading = Locks()

    async def of(self, owner: str, embedder: str, credential: AskingCredential | None = None) -> PersonMemory:
        """Returns what the credential may read, or all of it. Only what has changed in the store is read."""
        async with self._reading.of(owner):
            listing, rules = await asyncio.gather(self._store.listing(owner), self._rules.removed(owner))
            person = self.cache.get((owner, embedder))
            if not person or (person.listing.removed, person.removed_rules) != (listing.removed, rules):
                person = PersonMemory(owner, embedder, removed_rules=rules)
            if listing != person.listing:
                person = replace(person, listing=listing)
                person = replace(person, conversations=await self._conversations(person))
            self.cache[owner, embedder] = person
        stamps = {each.info.credential for each in person.conversations.values()}
        if not credential or (readable := await credential.readable(stamps)) == stamps:
            return person
        own = {id: each for id, each in person.conversations.items() if each.info.credential in readable}
        return replace(person, conversations=own)

    async def conversation(self, person: PersonMemory, id: str) -> PastConversation:
        """Reads a listed conversation, or only what is new in it if it is cached."""
        info, old = person.listing.conversations[id], person.conversations.get(id)
        if old and old.info == info:
            return old
        since = old.info.revision if old and (old.info.created, old.info.private) == (info.created, False) else None
        fields = None if info.private else await self._store.changed(person.owner, id, info, since)
        start = PastConversation(id, info, old.messages if old and fields is not None else [])
        if fields is None:
            fields = {} if info.private else await self._store.whole(person.owner, id)

        def read() -> PastConversation:
            conversation = start.with_fields(fields, person.embedder)
            return without_removed(conversation, person.listing.removed, person.removed_rules)

        return await compute(read) if len(fields) > INLINE_FIELDS else read()

    async def _conversations(self, person: PersonMemory) -> dict[str, PastConversation]:
        listed, cached = person.listing.conversations, dict(person.conversations)
        ids = _newest(listed)
        changed = [id for id in ids if id not in cached or cached[id].info != listed[id]]
        for at in range(0, len(changed), READ_TOGETHER):
            read = await asyncio.gather(*(self.conversation(person, id) for id in changed[at : at + READ_TOGETHER]))
            cached |= {conversation.id: conversation for conversation in read}
        return {id: cached[id] for id in ids}


def _newest(listed: Mapping[str, ConversationInfo]) -> list[str]:
    newer_tokens = accumulate((listed[id].tokens for id in reversed(list(listed))), initial=0)
    return list(listed)[-sum(tokens < MOST_TOKENS for tokens in newer_tokens) :]


def _size(person: PersonMemory) -> int:
    return min(1000 + WITH_INDEX * sum(each.nbytes for each in person.conversations.values()), CACHED_BYTES)
