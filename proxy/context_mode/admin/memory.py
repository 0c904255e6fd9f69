"""Lists the people who are remembered, and searches, removes, unhides and imports their messages."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate, chain

from context_mode.admin.admin import Admin, Limit, Name
from context_mode.admin.memory_types import ConversationImport, Imported, MemoryPage, MemoryRow, PersonList, PersonRow
from context_mode.admin.session_types import Deleted
from context_mode.context.policy import Policy
from context_mode.errors import EmbedderError, NotFoundError, RequestError
from context_mode.jobs import compute
from context_mode.memory.placing import Destination
from context_mode.memory.reading import message_of
from context_mode.memory.records import (
    OR_EARLIER,
    ConversationInfo,
    HidingMark,
    MemoryMessage,
    PastConversation,
    day_of,
)
from context_mode.memory.store import PersonMemory
from context_mode.sessions.keys import owner_of, session_id
from context_mode.sessions.scoped_store import ScopedStore
from context_mode.text.search.dialogue import Floats
from context_mode.text.search.query import Query

MEMORY_POLICY = "memory"
SESSIONS_READ = 500


async def list_people(admin: Admin, tenant: str, limit: Limit = 100) -> PersonList:
    """Lists the people of whom something is remembered, those who spoke last first."""
    store, names = admin.engine.memory.store, dict[str, str]()
    async for owner in store.owners(tenant):
        names[owner] = ""
        if len(names) > limit:
            break
    # Version 0.1 kept no list, so those who have not spoken since are known only by their sessions.
    async for _, _, latest in admin.sessions(most=SESSIONS_READ):
        if latest and latest.person and latest.tenant == tenant:
            names[owner_of(tenant, latest.person)] = latest.person
    rows = []
    for owner, name in names.items():
        if infos := list((listing := await store.listing(owner)).remembered.values()):
            rows.append(PersonRow(listing.person or name, len(infos), infos[-1].time))
    return PersonList(sorted(rows, key=lambda row: -row.time)[:limit], is_cut=len(rows) > limit)


async def search_memories(admin: Admin, tenant: str, user: Name, q: str = "", limit: Limit = 20) -> MemoryPage:
    """Finds the messages that hold `q`, then those that it would recall as a question. Without it, the newest."""
    person, policy = await person_memory(admin, tenant, user)
    query, vector, embedder = Query.of(q), None, admin.engine.memory.embedder(policy)
    if query and person.conversations and embedder.reads(query.text):
        with suppress(EmbedderError):
            [vector] = await embedder.embed([query.text])

    def first(rows: Iterator[MemoryRow]) -> list[MemoryRow]:
        once: dict[str, MemoryRow] = {}
        while len(once) < limit and (row := next(rows, None)):
            once.setdefault(row.id, row)
        return list(once.values())

    found = await compute(first, chain(_holding(person, q.strip(), hidden=False), _matching(person, query, vector)))
    hidden = await compute(first, _holding(person, q.strip(), hidden=True))
    infos = person.listing.remembered.values()
    return MemoryPage(len(infos), sum(info.tokens for info in infos), found, hidden)


async def remove_memory(admin: Admin, tenant: str, user: Name, id: str) -> Deleted:
    """Erases a message from all of the person's conversations."""
    _, policy = await person_memory(admin, tenant, user)
    async with admin.engine.memory.writer(owner_of(tenant, user), policy) as writer:
        await writer.remove(_with_id(writer.person, user, id)[0])
    admin.engine.memory.clear()
    return Deleted(id)


async def unhide_memory(admin: Admin, tenant: str, user: Name, id: str) -> MemoryRow:
    """Undoes a message's mark, so that it can be recalled again."""
    _, policy = await person_memory(admin, tenant, user)
    async with admin.engine.memory.writer(owner_of(tenant, user), policy) as writer:
        if not (hidden := [message for message in _with_id(writer.person, user, id) if message.is_hidden]):
            raise RequestError(f"The message {id[:200]!r} is not hidden.", code="not_hidden", status=409)
        await writer.mark(dict.fromkeys(hidden, HidingMark.UNDONE))
    return memory_row(writer.person.conversations[id.rpartition(":")[0]], replace(hidden[0], mark=""))


async def import_conversation(
    admin: Admin, tenant: str, user: Name, given: ConversationImport, policy: str | None = None
) -> Imported:
    """Imports one conversation. It is the whole tenant's, and is remembered for the policy's retention from now."""
    name, chosen = admin.engine.policies.choose(policy or MEMORY_POLICY, "")
    if not chosen.memory.across_conversations:
        raise RequestError(f"The policy {name!r} keeps no memory. Name one that does.", param="policy")
    now, owner, retention = time.time(), owner_of(tenant, user), chosen.memory.retention
    messages = await compute(_dated, given, now)
    id = session_id(tenant, user, f"{given.product}-{given.id}".replace(" ", "-").lower())
    info = ConversationInfo(messages[-1].time if messages else now, now + retention, name, id, named=True)
    info = replace(info, product=given.product, created=now)
    apply = ScopedStore(admin.store, owner, id, retention, listed=False).apply
    async with admin.engine.memory.writer(owner, chosen, loads=False) as writer:
        added = await writer.add_imported(Destination(tenant, user, owner, apply), PastConversation(id, info, messages))
    return Imported(id, len(messages), added)


async def person_memory(admin: Admin, tenant: str, user: str) -> tuple[PersonMemory, Policy]:
    """Returns a person's memory, and the policy of their newest conversation, by which it is read."""
    memory, owner = admin.engine.memory, owner_of(tenant, user)
    listing = await memory.store.listing(owner)
    newest = max(listing.conversations.values(), key=lambda info: info.expires, default=None)
    policy = admin.policy(newest.policy if newest else MEMORY_POLICY)
    return await memory.store.person(owner, memory.embedder(policy).name), policy


def _with_id(person: PersonMemory, user: str, id: str) -> list[MemoryMessage]:
    conversation, _, digest = id.rpartition(":")
    messages = person.conversations[conversation].messages if conversation in person.conversations else []
    if found := [message for message in messages if message.digest == digest and message.text]:
        return found
    raise NotFoundError(f"{user[:200]!r} has no memory with the id {id[:200]!r}.", code="no_memory")


def memory_row(conversation: PastConversation, message: MemoryMessage) -> MemoryRow:
    info, hidden = conversation.info, message.mark if message.is_hidden else ""
    id = f"{conversation.id}:{message.digest}"
    return MemoryRow(id, info.session, info.product, message.role, message.date, message.text, hidden)


def _holding(person: PersonMemory, text: str, *, hidden: bool) -> Iterator[MemoryRow]:
    """Yields the messages that hold the text, newest first."""
    wanted = re.compile(re.escape(text), re.IGNORECASE)
    for conversation in reversed(list(person.conversations.values())):
        for message in reversed(conversation.messages):
            if message.text and message.is_hidden == hidden and (found := wanted.search(message.text)):
                row = memory_row(conversation, message)
                yield replace(row, match=found.span(), signal="text") if text else row


def _matching(person: PersonMemory, query: Query, vector: Floats | None) -> Iterator[MemoryRow]:
    """Yields the messages that a question would recall, best first."""
    ranking = (index := person.index()).dialogue.rank(replace(query, looks_back=True), vector)
    for at in ranking.order.tolist():
        hit = index.hit(at, ranking.scores.item(at))
        row = memory_row(index.conversations[index.chunks["conversation"][at]], index.message(at))
        yield replace(row, match=(hit.start, hit.stop), score=hit.score, signal="match")


def _dated(given: ConversationImport, now: float) -> list[MemoryMessage]:
    """Dates the messages so that time never runs backwards or past now. An undated one takes the next one's time."""
    limits = list(accumulate((min(message.time or now, now) for message in reversed(given.messages)), min))
    messages = []
    for message, latest in zip(given.messages, reversed(limits), strict=True):
        date = day_of(message.time) if message.time and message.time <= now else day_of(latest) + OR_EARLIER
        messages.append(replace(message_of(message.role, message.text), time=latest, date=date))
    return [message for message in messages if message.text]
