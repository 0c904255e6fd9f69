"""Keeps a person's memory in the store, and caches it. One map lists their conversations, and each has its own map.

Every request reads the list, and nothing that it does not name is quoted, so a removal holds on every replica at once.
The list also counts each conversation's writes, and each write notes the fields that it changed under its number. So a
replica reads only what is new. If two writers took the same number, a later one is missing, and it reads everything.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple
from weakref import WeakValueDictionary

from cachetools import TTLCache

from context_mode.context.prompt.injected import Remembered
from context_mode.errors import DamagedRecordError
from context_mode.formats.message import digest_of
from context_mode.jobs import compute
from context_mode.memory.forgetting import without_removed
from context_mode.memory.index import MemoryIndex
from context_mode.memory.placing import AskingCredential, Destination
from context_mode.memory.quoting import Quote
from context_mode.memory.records import ConversationInfo, MemoryMessage, PastConversation
from context_mode.memory.rules import LongTermRules
from context_mode.storage.store import (
    AddToFields,
    Change,
    Drop,
    DropFields,
    Put,
    PutFields,
    Rank,
    Store,
    Timed,
    Unrank,
    decode,
    encode,
)

# These names are part of the stored format. A conversation's id has no space in it.
_REMOVED, _WRITES, _PERSON, _PEOPLE = " removed ", " writes", " person", "person:{all}:people"
MOST_PEOPLE_READ = 10_000
MOST_WRITES_FOLLOWED, READ_TOGETHER = 100, 16
# The cache holds about eight people with a million tokens each.
CACHED_BYTES, IDLE_SECONDS = 400_000_000, 1800
# Of a person with more than this, the newest conversations are searched.
MOST_TOKENS = 4_000_000
INLINE_FIELDS = 200

Locks = WeakValueDictionary[str, asyncio.Lock]


class ConversationList(NamedTuple):
    conversations: Mapping[str, ConversationInfo] = {}
    """The one that was added to last comes last."""
    removed: frozenset[str] = frozenset()
    """The digests of the messages that an operator has removed. They stay out of every conversation."""
    lapsed: Sequence[str] = ()
    """The fields of conversations that have expired or are damaged."""
    person: str = ""
    expires: float = 0

    @property
    def remembered(self) -> dict[str, ConversationInfo]:
        return {id: info for id, info in self.conversations.items() if not info.private}


@dataclass(frozen=True, eq=False)
class PersonMemory:
    owner: str
    embedder: str
    listing: ConversationList = field(default_factory=ConversationList)
    removed_rules: tuple[str, ...] = ()
    conversations: Mapping[str, PastConversation] = field(default_factory=dict)
    _last_index: list[MemoryIndex] = field(default_factory=lambda: [MemoryIndex()])

    @property
    def messages(self) -> list[MemoryMessage]:
        return [message for conversation in self.conversations.values() for message in conversation.messages]

    def index(self, conversations: Sequence[PastConversation] = ()) -> MemoryIndex:
        """Returns the index of these conversations, or of all. It is built on the one that was asked for last."""
        self._last_index[0] = index = self._last_index[0].revised(conversations or list(self.conversations.values()))
        return index

    def quotes(self, sources: Sequence[Remembered]) -> list[Quote]:
        """Returns those of the excerpts that may still be recalled."""
        held = {each.handle: each.messages for each in self.conversations.values()}
        found = (Quote(at, message) for at in sources for message in held.get(at.conversation, [])[at.number :][:1])
        return [quote for quote in found if quote.message.digest == quote.source.digest and quote.message.is_recalled]


class MemoryStore:
    def __init__(self, store: Store, rules: LongTermRules) -> None:
        self._store, self._rules, self._reading = store, rules, Locks()
        self.cache: TTLCache[object, PersonMemory] = TTLCache(CACHED_BYTES, IDLE_SECONDS, time.monotonic, _size)

    async def listing(self, owner: str, id: str = "", digests: Collection[str] = ()) -> ConversationList:
        """Reads a person's list. With `id`, it reads only what concerns that conversation and these messages."""
        names = [_PERSON, id, id + _WRITES, *(_REMOVED + digest for digest in digests)] if id else None
        fields = await self._store.fields(_list_key(owner), names)
        # Version 0.1 did not note when the whole list expires.
        return await self.listing(owner) if id and _PERSON not in fields else _listing(fields)

    async def person(self, owner: str, embedder: str, credential: AskingCredential | None = None) -> PersonMemory:
        """Returns what the credential may read, or all of it. Only what has changed in the store is read."""
        async with self._reading.setdefault(owner, asyncio.Lock()):
            listing, rules = await asyncio.gather(self.listing(owner), self._rules.removed(owner))
            person = self.cache.get((owner, embedder))
            if not person or (person.listing.removed, person.removed_rules) != (listing.removed, rules):
                person = PersonMemory(owner, embedder, removed_rules=rules)
            if listing != person.listing:
                person = await self._revised(replace(person, listing=listing))
            self.cache[owner, embedder] = person
        stamps = {each.info.credential for each in person.conversations.values()}
        readable = await credential.readable(stamps) if credential else stamps
        own = {id: each for id, each in person.conversations.items() if each.info.credential in readable}
        return replace(person, conversations=own)

    async def conversation(self, person: PersonMemory, id: str) -> PastConversation:
        """Reads a listed conversation, or only what is new in it if it is cached."""
        info, old, key = person.listing.conversations[id], person.conversations.get(id), _key(person.owner, id)
        if old and old.info == info:
            return old
        known, names = PastConversation(id, info), None
        if info.private:
            return known
        if old and old.info.created == info.created and 0 < info.revision - old.info.revision <= MOST_WRITES_FOLLOWED:
            notes = [f"write {number + 1}" for number in range(old.info.revision, info.revision)]
            if len(found := await self._store.fields(key, notes)) == len(notes):
                known, names = replace(old, info=info), b" ".join(found.values()).decode(errors="replace").split()
        fields = {} if names == [] else await self._store.fields(key, names)

        def read() -> PastConversation:
            whole = known.with_fields(fields, person.embedder)
            return without_removed(whole, person.listing.removed, person.removed_rules)

        return await compute(read) if len(fields) > INLINE_FIELDS else read()

    async def append(
        self, to: Destination, listing: ConversationList, new: PastConversation, fields: dict[str, bytes]
    ) -> None:
        """Writes `fields` and the conversation's entry at once."""
        owner, info, key, now = to.owner, new.info, _key(to.owner, new.id), time.time()
        ids = {new.id, *(id for id, other in listing.conversations.items() if other.session == info.session)}
        pointer = Put(_pointer_key(info.session), " ".join([owner, *ids]).encode())
        own = [Drop(key) if info.private else _noted(owner, new, fields), pointer]
        expires = max(listing.expires, info.expires)
        about = f"{expires} {digest_of(to.tenant)} {to.person}".encode(errors="replace")
        # To drop nothing would still make SQLite scrub its file.
        changes: list[Change] = [DropFields(_list_key(owner), listing.lapsed)] if listing.lapsed else []
        changes += [Timed(change, info.expires - now) for change in own]
        changes += [PutFields(_list_key(owner), {new.id: encode(info), _PERSON: about})]
        changes += [AddToFields(_list_key(owner), {new.id + _WRITES: 1})]
        await to.apply([*changes, Timed(Rank(_PEOPLE, owner, expires, floor=now), None)], expires - now)

    async def amend(self, person: PersonMemory, changed: Mapping[MemoryMessage, MemoryMessage]) -> None:
        """Writes messages over their stored forms. A conversation that was deleted meanwhile stays so."""
        owner = person.owner
        for old in (each for each in person.conversations.values() if not changed.keys().isdisjoint(each.messages)):
            each = (changed[message].fields(person.embedder, message) for message in old.messages if message in changed)
            fields = {name: data for part in each for name, data in part.items()}
            # Only what is dropped is scrubbed from SQLite's file.
            emptied = [name for name in fields if name[-1].isdigit()]
            changes: list[Change] = [DropFields(_key(owner, old.id), emptied)] if emptied else []
            count = Timed(AddToFields(_list_key(owner), {old.id + _WRITES: 1}), person.listing.expires - time.time())
            await self._store.apply([*changes, _noted(owner, old, fields), count], old.info.expires - time.time())
            if not await self._store.fields(_list_key(owner), [old.id]):
                await self.drop(owner, {old.id})

    async def keep_out(self, person: PersonMemory, digest: str) -> None:
        change = PutFields(_list_key(person.owner), {_REMOVED + digest: b""})
        await self._store.apply([change], person.listing.expires - time.time())

    async def drop(self, owner: str, ids: Collection[str] | None) -> None:
        """Erases these conversations, or all. The words go first, so that after a failure it can be asked for again."""
        listed = await self._store.fields(_list_key(owner))
        dropped = [name for name in listed if " " not in name] if ids is None else ids
        infos = filter(None, (_info(listed.get(id, b""), b"0") for id in dropped))
        sessions = {*dropped, *(each for info in infos for each in (info.session, *info.sessions))}
        changes: list[Change] = [Drop(_key(owner, id)) for id in dropped]
        is_last = all(" " in name or name in dropped for name in listed)
        own = [name for name in listed if ids is None or name.split(" ")[0] in dropped or (is_last and name == _PERSON)]
        changes += [DropFields(_list_key(owner), own)] if own else []
        changes += [*(Drop(_pointer_key(session)) for session in sessions), *[Unrank(_PEOPLE, owner)] * is_last]
        if changes:
            await self._store.apply(changes, None)

    async def conversations_of(self, owner: str, session: str) -> tuple[str, ConversationList, set[str]]:
        """Returns a session's owner, their list, and the session's conversations, which outlive its other records."""
        [pointer] = await self._store.get([_pointer_key(session)])
        noted_owner, *noted = (pointer or b"").decode(errors="replace").split(" ")
        listing = await self.listing(noted_owner or owner) if noted_owner or owner else ConversationList()
        ids = {id for id, info in listing.conversations.items() if session in (info.session, *info.sessions)}
        return noted_owner or owner, listing, {*ids, *noted, session}

    async def owners(self, tenant: str) -> AsyncIterator[str]:
        """Yields the tenant's people, about in the order in which they last spoke."""
        for owner in await self._store.top(_PEOPLE, MOST_PEOPLE_READ):
            about = (await self._store.fields(_list_key(owner), [_PERSON])).get(_PERSON, b"")
            if about.split(b" ")[1:2] == [digest_of(tenant).encode()]:
                yield owner

    async def _revised(self, person: PersonMemory) -> PersonMemory:
        """Reads those of the newest listed conversations that have changed."""
        listed, held = person.listing.conversations, dict(person.conversations)
        newer = accumulate((info.tokens for info in reversed([*listed.values()])), initial=0)
        ids = list(listed)[-sum(tokens < MOST_TOKENS for tokens in newer) :]
        changed = [id for id in ids if id not in held or held[id].info != listed[id]]
        for batch in (changed[at : at + READ_TOGETHER] for at in range(0, len(changed), READ_TOGETHER)):
            held |= zip(batch, await asyncio.gather(*(self.conversation(person, id) for id in batch)), strict=True)
        return replace(person, conversations={id: held[id] for id in ids})


def _listing(fields: Mapping[str, bytes]) -> ConversationList:
    now = time.time()
    read = {id: _info(data, fields.get(id + _WRITES, b"0")) for id, data in fields.items() if " " not in id}
    live = {id: info for id, info in read.items() if info and info.expires > now}
    expires, _, person = fields.get(_PERSON, b"0  ").decode(errors="replace").split(" ", 2)
    return ConversationList(
        dict(sorted(live.items(), key=lambda entry: (entry[1].time, entry[0]))),
        frozenset(name.rpartition(" ")[2] for name in fields if _REMOVED in name),
        [name for name in fields if (id := name.partition(" ")[0]) and id not in live],
        person,
        max([float(expires), *(info.expires for info in live.values())]),
    )


@lru_cache(maxsize=50_000)
def _info(data: bytes, writes: bytes) -> ConversationInfo | None:
    with suppress(DamagedRecordError):
        info = decode(ConversationInfo, data)
        # What an operator imported is the whole tenant's.
        return replace(info, revision=int(float(writes)), credential="" if info.product else info.credential)
    return None


def _noted(owner: str, conversation: PastConversation, fields: Mapping[str, bytes]) -> PutFields:
    note = {f"write {conversation.info.revision + 1}": " ".join(fields).encode()}
    return PutFields(_key(owner, conversation.id), {**fields, **note})


def _list_key(owner: str) -> str:
    return f"person:{{{owner}}}:memory"


def _key(owner: str, id: str) -> str:
    return f"{_list_key(owner)}:{id}"


def _pointer_key(session: str) -> str:
    return f"session:{{{session}}}:memory"


def _size(person: PersonMemory) -> int:
    # An index is about twice as large as the conversations under it.
    return min(1000 + 3 * sum(each.nbytes for each in person.conversations.values()), CACHED_BYTES)
