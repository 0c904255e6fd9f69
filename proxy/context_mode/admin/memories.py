"""What an operator does with memory: lists people, searches, removes and shows messages again, and imports."""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import replace
from itertools import accumulate, chain
from typing import NamedTuple

from context_mode.admin.archive import Archive
from context_mode.admin.memory_types import (
    ConversationImport,
    Imported,
    ImportedMessage,
    MemoryPage,
    MemoryRow,
    PersonList,
    PersonRow,
)
from context_mode.admin.session_types import Deleted
from context_mode.admin.sessions import tips_in
from context_mode.context.policy import Policy
from context_mode.context.prompt.injected import Remembered
from context_mode.engine.engine import Engine
from context_mode.errors import EmbedderError, NotFoundError, RequestError
from context_mode.jobs.computing import compute
from context_mode.memory.people import PersonMemory
from context_mode.memory.quoting import Quote
from context_mode.memory.reading import message_of
from context_mode.memory.records import (
    OR_EARLIER,
    ConversationInfo,
    HidingMark,
    MemoryMessage,
    PastConversation,
    day_of,
)
from context_mode.memory.store import Destination
from context_mode.sessions.keys import ALL_SESSIONS, owner_of
from context_mode.sessions.records import View
from context_mode.sessions.scoped_store import ScopedStore
from context_mode.sessions.session import session_id
from context_mode.sessions.texts import load_texts
from context_mode.text.search.dialogue import rank
from context_mode.text.search.query import Query
from context_mode.text.search.vectors import Floats

MEMORY_POLICY = "memory"
SESSIONS_READ = 500


class Shown(NamedTuple):
    """What a request was shown of memory, as far as it may still be recalled."""

    quotes: Mapping[int, Sequence[Quote]]
    """By the position of their question."""
    rows: list[MemoryRow]
    removed: int


class Memories:
    def __init__(self, engine: Engine, archive: Archive) -> None:
        self._engine = engine
        self._archive = archive
        self._memory = engine.memory

    async def people(self, tenant: str, limit: int) -> PersonList:
        """Lists the people of whom something is remembered, those who spoke last first."""
        names: dict[str, str] = {}
        async for owner in self._memory.store.owners(tenant):
            names[owner] = ""
            if len(names) > limit:
                break
        # Version 0.1 kept no list, so those who have not spoken since are known only by their sessions.
        async with aclosing(tips_in(self._archive.store, ALL_SESSIONS)) as tips:
            async for place, _, latest in tips:
                if place >= SESSIONS_READ:
                    break
                if latest and latest.person and latest.tenant == tenant:
                    names[owner_of(tenant, latest.person)] = latest.person
        rows = []
        for owner, name in names.items():
            if infos := list((listing := await self._memory.store.listing(owner)).remembered.values()):
                rows.append(PersonRow(listing.person or name, len(infos), infos[-1].time))
        return PersonList(sorted(rows, key=lambda row: -row.time)[:limit], is_cut=len(rows) > limit)

    async def search(self, tenant: str, user: str, text: str, limit: int) -> MemoryPage:
        """Finds the messages that hold the text, then those that a question would find. With no text, the newest."""
        person, policy = await self._person(tenant, user)
        query, vector, embedder = Query.of(text), None, self._memory.embedder(policy)
        if query and person.conversations and embedder.reads(query.text):
            with suppress(EmbedderError):
                [vector] = await embedder.embed([query.text])

        def rows(found: Iterator[tuple[PastConversation, Quote]]) -> list[MemoryRow]:
            once: dict[tuple[str, str], MemoryRow] = {}
            for conversation, quote in found:
                once.setdefault((conversation.id, quote.message.digest), _row(conversation, quote, whole=True))
                if len(once) == limit:
                    break
            return list(once.values())

        found = await compute(rows, chain(_holding(person, text.strip(), False), _matching(person, query, vector)))
        hidden = await compute(rows, _holding(person, text.strip(), True))
        infos = person.listing.remembered.values()
        return MemoryPage(len(infos), sum(info.tokens for info in infos), found, hidden)

    async def shown(self, tenant: str, user: str, sources: Mapping[int, Sequence[Remembered]]) -> Shown:
        if not sources:
            return Shown({}, [], 0)
        person, _ = await self._person(tenant, user)
        quotes = {position: person.quotes(its_sources) for position, its_sources in sources.items()}
        by_handle = {conversation.handle: conversation for conversation in person.conversations.values()}
        rows = [_row(by_handle[quote.source.conversation], quote) for quote in chain(*quotes.values())]
        return Shown(quotes, rows, sum(map(len, sources.values())) - len(rows))

    async def shown_in(self, session: str, view: View) -> Shown:
        if not view.remembered:
            return Shown({}, [], 0)
        latest = await self._archive.latest(session)
        [recorded] = (await load_texts(self._archive.store, session, [view.remembered])).values()
        sources = {position: [Remembered(*source) for source in its_sources] for position, its_sources in recorded}
        return await self.shown(latest.tenant, latest.person, sources)

    async def remove(self, tenant: str, user: str, id: str) -> Deleted:
        """Erases a message from all of the person's conversations."""
        async with self._memory.writer(owner_of(tenant, user), (await self._person(tenant, user))[1]) as writer:
            await writer.remove(_with_id(writer.person, user, id)[0])
        self._memory.clear()
        return Deleted(id)

    async def unhide(self, tenant: str, user: str, id: str) -> MemoryRow:
        """Undoes a message's mark, so that it can be recalled again."""
        async with self._memory.writer(owner_of(tenant, user), (await self._person(tenant, user))[1]) as writer:
            if not (hidden := [message for message in _with_id(writer.person, user, id) if message.is_hidden]):
                raise RequestError(f"The message {id[:200]!r} is not hidden.", code="not_hidden", status=409)
            await writer.mark(dict.fromkeys(hidden, HidingMark.UNDONE))
        quote = Quote(Remembered("", 0, "", 0, 0, 0, ""), replace(hidden[0], mark=""))
        return _row(writer.person.conversations[id.rpartition(":")[0]], quote, whole=True)

    async def add(self, tenant: str, user: str, given: ConversationImport, policy_name: str | None) -> Imported:
        """Imports one conversation. It is the whole tenant's, and is remembered for the policy's retention from now."""
        name, policy = self._engine.policies.choose(policy_name or MEMORY_POLICY, "")
        if not policy.memory.across_conversations:
            raise RequestError(f"The policy {name!r} keeps no memory. Name one that does.", param="policy")
        now, owner, retention = time.time(), owner_of(tenant, user), policy.memory.retention
        messages = await compute(_dated, given.messages, now)
        id = session_id(tenant, user, f"{given.product}-{given.id}".replace(" ", "-").lower())
        info = ConversationInfo(messages[-1].time if messages else now, now + retention, name, id, named=True)
        info = replace(info, product=given.product, created=now)
        apply = ScopedStore(self._archive.store, owner, id, retention, listed=False).apply
        async with self._memory.writer(owner, policy, loads=False) as writer:
            added = await writer.add_imported(
                Destination(tenant, user, owner, apply), PastConversation(id, info, messages)
            )
        return Imported(id, len(messages), added)

    async def _person(self, tenant: str, user: str) -> tuple[PersonMemory, Policy]:
        """Returns their memory as the policy of their newest conversation sees it."""
        owner = owner_of(tenant, user)
        listing = await self._memory.store.listing(owner)
        newest = max(listing.conversations.values(), key=lambda info: info.expires, default=None)
        policy = self._archive.policy(newest.policy if newest else MEMORY_POLICY)
        return await self._memory.people.of(owner, self._memory.embedder(policy).name), policy


def _with_id(person: PersonMemory, user: str, id: str) -> list[MemoryMessage]:
    conversation, _, digest = id.rpartition(":")
    messages = person.conversations[conversation].messages if conversation in person.conversations else []
    if found := [message for message in messages if message.digest == digest and message.text]:
        return found
    raise NotFoundError(f"{user[:200]!r} has no memory with the id {id[:200]!r}.", code="no_memory")


def _row(conversation: PastConversation, quote: Quote, *, whole: bool = False) -> MemoryRow:
    source, message = quote
    return MemoryRow(
        id=f"{conversation.id}:{message.digest}",
        session=conversation.info.session,
        product=conversation.info.product,
        role=message.role,
        date=message.date,
        text=message.text if whole else quote.text,
        match=(source.start, source.stop) if whole and source.signal else None,
        score=source.score,
        signal=source.signal,
        hidden=message.mark if message.is_hidden else "",
    )


def _holding(person: PersonMemory, text: str, hidden: bool) -> Iterator[tuple[PastConversation, Quote]]:
    """Yields the messages that hold the text, newest first."""
    wanted = re.compile(re.escape(text), re.IGNORECASE)
    for conversation in reversed(list(person.conversations.values())):
        for message in reversed(conversation.messages):
            if message.text and message.is_hidden == hidden and (found := wanted.search(message.text)):
                yield conversation, Quote(Remembered("", 0, "", *found.span(), 0, text and "text"), message)


def _matching(person: PersonMemory, query: Query, vector: Floats | None) -> Iterator[tuple[PastConversation, Quote]]:
    if query and len((index := person.index()).chunks):
        ranking = rank(index.dialogue, replace(query, looks_back=True), vector)
        for row in ranking.order.tolist():
            chunk = index.message(row).chunks[index.chunks["part"][row]]
            source = Remembered("", 0, "", chunk.start, chunk.stop, round(ranking.scores.item(row), 3), "match")
            yield index.conversations[index.chunks["conversation"][row]], Quote(source, index.message(row))


def _dated(given: Sequence[ImportedMessage], now: float) -> list[MemoryMessage]:
    """Times never run backwards, or past now. A message without one is no newer than the next that has one."""
    limits = accumulate((message.time or now for message in reversed(given)), min, initial=now)
    messages = []
    for message, latest in zip(given, list(limits)[:0:-1], strict=True):
        date = day_of(message.time) if message.time and message.time <= now else day_of(latest) + OR_EARLIER
        messages.append(replace(message_of(message.role, message.text), time=latest, date=date))
    return [message for message in messages if message.text]
