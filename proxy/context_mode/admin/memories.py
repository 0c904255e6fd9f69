"""One person's memory: searched, added to from an export, and removed from one message at a time."""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate, chain
from typing import Annotated, Literal, NamedTuple

from pydantic import Field, TypeAdapter, ValidationError

from context_mode.admin.archive import Archive
from context_mode.admin.memory_types import Imported, MemoryPage, MemoryRow
from context_mode.admin.session_types import Deleted
from context_mode.context.memory.conversations import Entry
from context_mode.context.memory.index import Index
from context_mode.context.memory.items import day_of
from context_mode.context.memory.quoting import Quote
from context_mode.context.memory.said import Said
from context_mode.context.past import Remembered
from context_mode.context.policy import Policy
from context_mode.engine.engine import Engine
from context_mode.errors import EmbedderError, NotFoundError, RequestError
from context_mode.formats.entries import read_message
from context_mode.formats.message import Json
from context_mode.jobs.computing import compute
from context_mode.memory.people import Person
from context_mode.memory.writer import Dated
from context_mode.sessions.keys import owner_of
from context_mode.sessions.records import View
from context_mode.sessions.scoped_store import ScopedStore
from context_mode.sessions.session import session_id
from context_mode.sessions.texts import load_texts
from context_mode.text.search.dialogue import rank
from context_mode.text.search.query import Query
from context_mode.text.search.vectors import Floats

MEMORY_POLICY = "memory"
MOST_IMPORTED_MESSAGES = 50_000
Name = Annotated[str, Field(min_length=1, max_length=256)]


@dataclass(frozen=True)
class _Message:
    role: Literal["user", "assistant"]
    text: str
    time: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None


@dataclass(frozen=True)
class _Import:
    id: Name
    product: Name
    messages: Annotated[list[_Message], Field(max_length=MOST_IMPORTED_MESSAGES)]


_IMPORT = TypeAdapter(_Import)


class Shown(NamedTuple):
    """What a request was shown of memory, as far as it is still remembered."""

    quotes: Mapping[int, Sequence[Quote]]
    """By the position of their question."""
    rows: list[MemoryRow]
    removed: int


class Memories:
    def __init__(self, engine: Engine, archive: Archive) -> None:
        self._engine = engine
        self._archive = archive
        self._memory = engine.memory

    async def search(self, tenant: str, person: str, text: str, limit: int) -> MemoryPage:
        """Messages that hold the text, then those that a question would find. With no text, the newest."""
        held, policy = await self._person(tenant, person)
        query, vector = Query.of(text), None
        embedder = self._memory.visits.embedder(policy)
        if query and held.conversations and embedder.reads(query.text):
            with suppress(EmbedderError):
                [vector] = await embedder.embed([query.text])
        found = await compute(_found, held, text.strip(), query, vector, limit)
        entries = [entry for entry in held.listing.entries.values() if not entry.private]
        return MemoryPage(len(entries), sum(entry.tokens for entry in entries), _rows(held, found, whole=True))

    async def shown(self, tenant: str, person: str, sources: Mapping[int, Sequence[Remembered]]) -> Shown:
        if not sources:
            return Shown({}, [], 0)
        held, _ = await self._person(tenant, person)
        quotes = {position: held.quotes(its_sources) for position, its_sources in sources.items()}
        every = list(chain.from_iterable(quotes.values()))
        return Shown(quotes, _rows(held, every), sum(map(len, sources.values())) - len(every))

    async def shown_in(self, session: str, view: View) -> Shown:
        if not view.remembered:
            return Shown({}, [], 0)
        tip = await self._archive.tip(session)
        [recorded] = (await load_texts(self._archive.store, session, [view.remembered])).values()
        sources = {position: [Remembered(*source) for source in its_sources] for position, its_sources in recorded}
        return await self.shown(tip.tenant, tip.person, sources)

    async def remove(self, tenant: str, person: str, memory: str) -> Deleted:
        """The same words elsewhere in its conversation go with it."""
        id, _, digest = memory.rpartition(":")
        fence = ScopedStore(self._archive.store, owner_of(tenant, person), id, 0, listed=False)
        held, _ = await self._person(tenant, person)
        conversation = await self._memory.people.conversation(held, id)
        items = {
            at: item for at, item in enumerate(conversation.items if conversation else ()) if item.digest == digest
        }
        if not (digest and items) or digest in held.listing.removed.get(id, ()):
            raise NotFoundError(f"{person[:200]!r} has no memory with the id {memory[:200]!r}.", code="no_memory")
        await self._memory.stored.remove_items(fence, held.owner, id, held.listing, items)
        self._memory.people.clear()
        return Deleted(memory)

    async def bring_in(self, tenant: str, person: str, body: Json, policy_name: str | None) -> Imported:
        """One conversation. It is remembered for the policy's retention from now."""
        name, policy = self._engine.policies.choose(policy_name or MEMORY_POLICY, "")
        if not policy.memory.across_conversations:
            raise RequestError(f"The policy {name!r} keeps no memory. Name one that does.", param="policy")
        now = time.time()
        given = _checked(body)
        dated = await compute(_dated, given.messages, now)
        id = session_id(tenant, person, f"{given.product}-{given.id}".replace(" ", "-").lower())
        newest = dated[-1].time if dated else now
        entry = Entry(newest, now + policy.memory.retention, name, id, named=True, product=given.product)
        store = ScopedStore(self._archive.store, owner_of(tenant, person), id, policy.memory.retention, listed=False)
        added = await self._memory.writer.add_imported(store, owner_of(tenant, person), id, entry, dated, policy)
        return Imported(id, len(dated), added)

    async def _person(self, tenant: str, person: str) -> tuple[Person, Policy]:
        """As the policy of their newest conversation sees them."""
        owner = owner_of(tenant, person)
        entries = (await self._memory.stored.listing(owner)).entries.values()
        newest = max(entries, key=lambda entry: entry.expires, default=None)
        policy = self._archive.policy(newest.policy if newest else MEMORY_POLICY)
        return await self._memory.people.of(owner, self._memory.visits.embedder(policy).name), policy


def _rows(person: Person, quotes: Sequence[Quote], *, whole: bool = False) -> list[MemoryRow]:
    conversations = person.by_handle()
    return [
        MemoryRow(
            id=f"{conversations[source.conversation].id}:{item.digest}",
            session=conversations[source.conversation].entry.session,
            product=conversations[source.conversation].entry.product,
            role=item.role,
            date=item.date,
            text=item.text if whole else item.text[source.start : source.stop],
            match=(source.start, source.stop) if whole and source.signal else None,
            score=source.score,
            signal=source.signal,
        )
        for source, item in quotes
    ]


def _found(person: Person, text: str, query: Query, vector: Floats | None, limit: int) -> list[Quote]:
    """Each message once."""
    found: dict[tuple[str, str], Quote] = {}
    for quote in chain(_holding(person, text), _matching(person, query, vector)):
        found.setdefault((quote.source.conversation, quote.item.digest), quote)
        if len(found) == limit:
            break
    return list(found.values())


def _holding(person: Person, text: str) -> Iterator[Quote]:
    """Newest first."""
    wanted = re.compile(re.escape(text), re.IGNORECASE)
    for conversation in reversed(list(person.conversations.values())):
        for number, item in reversed(list(enumerate(conversation.items))):
            if item.text and (place := wanted.search(item.text)):
                source = Remembered(conversation.handle, number, item.digest, *place.span(), 0, text and "text")
                yield Quote(source, item)


def _matching(person: Person, query: Query, vector: Floats | None) -> Iterator[Quote]:
    index = person.index.revised([each for each in person.conversations.values() if each.items]) if query else Index()
    if len(index.chunks):
        ranking = rank(index.dialogue, replace(query, looks_back=True), vector)
        for row in ranking.order.tolist():
            yield index.quote_chunk(row, ranking.scores.item(row), "match")[0]


def _checked(body: Json) -> _Import:
    try:
        return _IMPORT.validate_python(body)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise RequestError(f"{place}: {first['msg']}.", param=place) from None


def _dated(messages: Sequence[_Message], now: float) -> list[Dated]:
    """Times never run backwards, or past now. A message without one is no newer than the next that has one."""
    limits = accumulate((message.time or now for message in reversed(messages)), min, initial=now)
    dated = []
    for message, latest in zip(messages, list(limits)[:0:-1], strict=True):
        said = Said.by(read_message({"role": message.role, "content": message.text}))
        is_known = message.time is not None and message.time <= now
        date = day_of(message.time or now) if is_known else f"{day_of(latest)} or earlier"
        dated += [Dated(said, latest, date)] if said.text else []
    return dated
