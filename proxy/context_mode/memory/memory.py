"""The parts of memory across conversations, wired together."""

from context_mode.embeddings.embedders import Embedders
from context_mode.jobs.background import Background
from context_mode.memory.arrivals import Arrivals
from context_mode.memory.people import People
from context_mode.memory.reader import MemoryReader
from context_mode.memory.stored import StoredMemory
from context_mode.memory.visit import Visits
from context_mode.memory.writer import Writer
from context_mode.sessions.keys import owner_key
from context_mode.sessions.records import Sighting
from context_mode.storage.codec import decode
from context_mode.storage.store import Drop, DropFields, Store


class Memory:
    def __init__(self, store: Store, embedders: Embedders, jobs: Background, remote: bool) -> None:
        self._store = store
        self.stored = StoredMemory(store)
        self.people = People(self.stored)
        self.visits = Visits(self.people, embedders, remote)
        self.arrivals = Arrivals(self.visits)
        self.writer = Writer(store, self.people, self.visits, self.arrivals, embedders)
        self.reader = MemoryReader(self.visits, self.arrivals, self.writer, embedders, jobs)

    async def delete_session(self, owner: str, session: str) -> int:
        """Removes what is remembered of a session. Returns the number of conversations. `owner` may be unknown."""
        owner, id = await self.stored.conversation_of(session) or (owner, session)
        await self._drop_sightings(owner, session)
        return int(bool(owner) and await self.stored.drop(owner, id))

    async def delete_person(self, owner: str) -> tuple[int, int]:
        """Removes all that is remembered of a person. Returns the numbers of conversations and of rules."""
        rules = (await self._store.fields(owner_key("rules", owner))).values()
        conversations = await self.stored.drop_all(owner)
        await self._store.apply([Drop(owner_key(kind, owner)) for kind in ("rules", "sightings")], None)
        return conversations, sum(b'"removed":true' not in rule for rule in rules)

    async def session_expired(self, owner: str, session: str) -> bool:
        """Prunes what an expired session left in shared maps. Returns True while something of it is remembered."""
        await self._drop_sightings(owner, session)
        owner, id = await self.stored.conversation_of(session) or (owner, session)
        return bool(owner) and await self.stored.outlives(owner, id, session)

    async def _drop_sightings(self, owner: str, session: str) -> None:
        stored = await self._store.fields(key := owner_key("sightings", owner))
        if own := [name for name, data in stored.items() if decode(Sighting, data).session == session]:
            await self._store.apply([DropFields(key, own)], None)

    def clear(self) -> None:
        self.people.clear()
