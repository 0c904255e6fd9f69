"""Keeps a person's memory in the store: one map that lists their conversations, and one map for each conversation.

Every request reads the list, and nothing that it does not name is quoted, so a removal holds on every replica at once.
The list also counts each conversation's writes, and each write notes the fields that it changed under its number. So a
replica reads only what is new. If two writers took the same number, a later one is missing, and it reads everything.
"""

import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple, Protocol

from context_mode.errors import DamagedRecordError
from context_mode.formats.message import digest_of
from context_mode.memory.records import ConversationInfo, PastConversation
from context_mode.storage.codec import decode, encode
from context_mode.storage.store import AddToFields, Change, Drop, DropFields, Put, PutFields, Rank, Store, Timed, Unrank

# These names are part of the stored format. A conversation's id has no space in it.
_REMOVED, _WRITES, _PERSON = " removed ", " writes", " person"
_PEOPLE = "person:{all}:people"
MOST_PEOPLE_READ = 10_000
MOST_WRITES_FOLLOWED = 100


class Destination(NamedTuple):
    """Whose memory a write goes to."""

    tenant: str
    person: str
    owner: str
    apply: Callable[[Sequence[Change], float | None], Awaitable[object]]
    """Writes to the store, unless the session or the person has been deleted meanwhile."""


class AskingCredential(Protocol):
    """What a request came under. Stored text goes only to the credential that it came under."""

    @property
    def id(self) -> str: ...

    async def readable(self, stamps: set[str | None], /) -> set[str | None]: ...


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


class MemoryStore:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def listing(self, owner: str) -> ConversationList:
        return _listing(await self._store.fields(_list_key(owner)))

    async def listing_for(self, owner: str, id: str, digests: Collection[str]) -> ConversationList:
        """Reads only what concerns one conversation and these messages, however many others there are."""
        names = [_PERSON, id, id + _WRITES, *(_REMOVED + digest for digest in digests)]
        fields = await self._store.fields(_list_key(owner), names)
        return _listing(fields) if _PERSON in fields else await self.listing(owner)

    async def changed(self, owner: str, id: str, info: ConversationInfo, since: int | None) -> dict[str, bytes] | None:
        """Returns the fields that were written after revision `since`, or None if they cannot be told."""
        if since is None or not 0 < info.revision - since <= MOST_WRITES_FOLLOWED:
            return None
        notes = [f"write {number + 1}" for number in range(since, info.revision)]
        found = await self._store.fields(_conversation_key(owner, id), notes)
        if len(found) < len(notes):
            return None
        names = b" ".join(found.values()).decode(errors="replace").split()
        return await self._store.fields(_conversation_key(owner, id), names) if names else {}

    async def whole(self, owner: str, id: str) -> dict[str, bytes]:
        return await self._store.fields(_conversation_key(owner, id))

    async def append(
        self, to: Destination, listing: ConversationList, new: PastConversation, fields: dict[str, bytes]
    ) -> None:
        """Writes `fields` and the conversation's entry at once."""
        owner, info, key, now = to.owner, new.info, _conversation_key(to.owner, new.id), time.time()
        ids = {new.id, *(id for id, other in listing.conversations.items() if other.session == info.session)}
        pointer = Put(_pointer_key(info.session), " ".join([owner, *ids]).encode())
        own = [Drop(key) if info.private else _noted(owner, new, fields), pointer]
        expires = max(listing.expires, info.expires)
        entry = {
            new.id: encode(info),
            _PERSON: f"{expires} {digest_of(to.tenant)} {to.person}".encode(errors="replace"),
        }
        # To drop nothing would still make SQLite scrub its file.
        changes: list[Change] = [DropFields(_list_key(owner), listing.lapsed)] if listing.lapsed else []
        changes += [Timed(change, info.expires - now) for change in own]
        changes += [PutFields(_list_key(owner), entry), AddToFields(_list_key(owner), {new.id + _WRITES: 1})]
        await to.apply([*changes, Timed(Rank(_PEOPLE, owner, expires, floor=now), None)], expires - now)

    async def amend(
        self, owner: str, listing: ConversationList, old: PastConversation, fields: Mapping[str, bytes]
    ) -> None:
        """Changes marks or vectors, or empties messages. A conversation that was deleted meanwhile stays so."""
        # Only what is dropped is scrubbed from SQLite's file.
        emptied = [name for name in fields if name[-1].isdigit()]
        changes: list[Change] = [DropFields(_conversation_key(owner, old.id), emptied)] if emptied else []
        count = Timed(AddToFields(_list_key(owner), {old.id + _WRITES: 1}), listing.expires - time.time())
        await self._store.apply([*changes, _noted(owner, old, fields), count], old.info.expires - time.time())
        if not await self._store.fields(_list_key(owner), [old.id]):
            await self.drop(owner, {old.id})

    async def keep_out(self, owner: str, listing: ConversationList, digest: str) -> None:
        await self._store.apply([PutFields(_list_key(owner), {_REMOVED + digest: b""})], listing.expires - time.time())

    async def drop(self, owner: str, ids: Collection[str] | None) -> None:
        """Erases these conversations, or all. The words go first, so that after a failure it can be asked for again."""
        listed = await self._store.fields(_list_key(owner))
        dropped = [name for name in listed if " " not in name] if ids is None else ids
        infos = filter(None, (_info(listed.get(id, b""), b"0") for id in dropped))
        sessions = {*dropped, *(each for info in infos for each in (info.session, *info.sessions))}
        changes: list[Change] = [Drop(_conversation_key(owner, id)) for id in dropped]
        is_last = all(" " in name or name in dropped for name in listed)
        own = [
            name for name in listed if ids is None or name.partition(" ")[0] in dropped or (is_last and name == _PERSON)
        ]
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
    return PutFields(_conversation_key(owner, conversation.id), {**fields, **note})


def _list_key(owner: str) -> str:
    return f"person:{{{owner}}}:memory"


def _conversation_key(owner: str, id: str) -> str:
    return f"{_list_key(owner)}:{id}"


def _pointer_key(session: str) -> str:
    return f"session:{{{session}}}:memory"
