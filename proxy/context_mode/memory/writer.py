"""Adds to a person's memory: each exchange after its answer, and whole conversations from an export."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate, pairwise, takewhile
from typing import NamedTuple

from context_mode.context.memory.conversations import Conversation, Entry, Place, marks_after, place_of, run_of, tip_of
from context_mode.context.memory.items import Item, dates_of, packed
from context_mode.context.memory.quoting import passages_in
from context_mode.context.memory.said import Said, without_echo
from context_mode.context.policy import Policy
from context_mode.embeddings.embedders import LOCAL, Embedder, Embedders
from context_mode.engine.turn import Exchange
from context_mode.errors import EmbedderError
from context_mode.jobs.computing import compute, compute_if_slow
from context_mode.memory.arrivals import Arrivals
from context_mode.memory.people import Locks, People, Person
from context_mode.memory.stored import StoredMemory
from context_mode.memory.visit import Visit, Visits
from context_mode.sessions.scoped_store import ScopedStore
from context_mode.storage.store import Store
from context_mode.upstream.tokenizers import tokenizer_for

INLINE_CHARACTERS = 2000


class Dated(NamedTuple):
    said: Said
    time: float
    date: str


class Writer:
    def __init__(self, store: Store, people: People, visits: Visits, arrivals: Arrivals, embedders: Embedders) -> None:
        self._stored = StoredMemory(store)
        self._people = people
        self._visits = visits
        self._arrivals = arrivals
        self._local = embedders.named(LOCAL)
        self._writing = Locks()

    async def follow_up(self, exchange: Exchange) -> None:
        turn = exchange.turn
        owner = self._visits.owner_in(turn)
        if not owner or turn.session.side or (exchange.status != 200 and turn.options.remembers):
            return
        async with self._writing.of(owner):
            if visit := await self._visits.of(turn, exchange.answer):
                await self._add_exchange(exchange, visit)
        self._arrivals.filed(turn)

    async def add_imported(
        self, store: ScopedStore, owner: str, id: str, entry: Entry, dated: Sequence[Dated], policy: Policy
    ) -> int:
        """Returns how many of its messages are new. An older export of it takes nothing away."""
        embedder = self._visits.embedder(policy)
        async with self._writing.of(owner):
            person = await self._people.of(owner, embedder.name)
            held = await self._people.conversation(person, id) or Conversation(id, entry)
            same = run_of((item.digest for item in held.items), [each.said.digest for each in dated])
            if same < len(dated):
                await self._write(store, person, held, entry, same, dated[same:], policy, embedder)
        return len(dated) - same

    async def add_vectors(self, owner: str, held: Conversation, embedder: Embedder) -> None:
        """For items that were stored while the embedder was down, or under another embedder."""
        items = [held.items[at] for at in held.unembedded]
        made = await _vectors(embedder, [item.texts_of(item.chunks) for item in items])
        embedded = dict(zip(held.unembedded, zip(items, made, strict=True), strict=True))
        await self._stored.write_vectors(owner, held.id, embedder.name, embedded)
        vectors = tuple(embedded[at][1] if at in embedded else old for at, old in enumerate(held.vectors))
        self._people.replace(owner, embedder.name, held, replace(held, vectors=vectors))

    async def _add_exchange(self, exchange: Exchange, visit: Visit) -> None:
        turn, said = exchange.turn, visit.said
        entry = Entry(
            time=turn.time,
            expires=turn.time + turn.policy.memory.retention,
            policy=turn.policy_name,
            session=turn.session.id,
            named=bool(turn.options.session),
            private=visit.is_private,
        )
        held = visit.own or Conversation(visit.id, entry)
        entry = replace(entry, marks=marks_after(held.entry.marks, said))
        _, kept, known = Place(0, 0, len(said)) if visit.is_private else place_of(said, held.items, turn.time)
        if turn.time < held.entry.time and kept < len(held.items) and not visit.is_private:
            # A later request has ended first, so this is the branch that was abandoned.
            return
        new = said[known:]
        if new and new[-1].role == "assistant":
            recalled = [passage for blocks in exchange.prepared.past.added for passage in passages_in(blocks.text)]
            new[-1] = new[-1]._replace(text=without_echo(new[-1].text, recalled))
        dates = dates_of(new, turn.time, held.items[kept - 1] if kept else None)
        dated = [Dated(each, turn.time, date) for each, date in zip(new, dates, strict=True)]
        await self._write(turn.store, visit.person, held, entry, kept, dated, turn.policy, visit.embedder)

    async def _write(
        self,
        store: ScopedStore,
        person: Person,
        held: Conversation,
        entry: Entry,
        kept: int,
        new: Sequence[Dated],
        policy: Policy,
        embedder: Embedder,
    ) -> None:
        """Puts `new` after the first `kept` items."""
        added, vectors = ([], []) if held.items or held.removed else _copied(person, entry.policy, new)
        fresh = await self._items(held, kept, new[len(added) :], policy)
        fresh_vectors = [b""] * len(fresh)
        with suppress(EmbedderError):
            fresh_vectors = await _vectors(embedder, [item.texts_of(item.chunks) for item in fresh])
        added += fresh
        vectors += fresh_vectors
        items = [*held.items[:kept], *added]
        tokens = sum(chunk.tokens for item in items for chunk in item.chunks)
        entry = replace(entry, count=len(items), tokens=tokens, tip=tip_of(items))
        numbered = dict(enumerate(zip(added, vectors, strict=True), kept))
        await self._stored.write(store, person.owner, held.id, entry, person.listing, embedder.name, numbered)

    async def _items(self, held: Conversation, kept: int, new: Sequence[Dated], policy: Policy) -> list[Item]:
        """A message that follows an edit and is itself unchanged keeps its date, and stays removed if it was."""
        known = {item.digest: item for item in held.items[kept:]}

        def read() -> list[Item]:
            tokenizer = tokenizer_for("")
            items = (known.get(each.said.digest) or Item.of(*each, policy.pins, tokenizer) for each in new)
            return [item.emptied() if item.digest in held.removed else item for item in items]

        is_small = sum(len(each.said.text) for each in new) <= INLINE_CHARACTERS
        items = await (compute_if_slow if is_small else compute)(read)
        vectors = await _vectors(self._local, [item.texts_of(item.statements) for item in items])
        return [replace(item, statement_vectors=rows) for item, rows in zip(items, vectors, strict=True)]


def _copied(person: Person, policy_name: str, new: Sequence[Dated]) -> tuple[list[Item], list[bytes]]:
    """As much of its opening as another conversation has, with the vectors. A history sent again is read once."""

    def is_copy(each: Dated, item: Item, vectors: bytes) -> bool:
        return bool(vectors) and each.said == (item.role, item.text, item.speaker, item.digest)

    def shared_with(other: Conversation) -> int:
        return sum(takewhile(bool, map(is_copy, new, other.items, other.vectors)))

    others = (other for other in person.conversations.values() if other.entry.policy == policy_name)
    if (twin := max(others, key=shared_with, default=None)) is None:
        return [], []
    pairs = zip(new[: shared_with(twin)], twin.items, strict=False)
    items = [replace(item, time=each.time, date=each.date) for each, item in pairs]
    return items, list(twin.vectors[: len(items)])


async def _vectors(embedder: Embedder, texts: Sequence[Sequence[str]]) -> list[bytes]:
    """Packed, for each group of texts."""
    if not any(texts):
        return [b""] * len(texts)
    matrix = await embedder.embed([text for group in texts for text in group])
    return [packed(matrix[start:stop]) for start, stop in pairwise(accumulate(map(len, texts), initial=0))]
