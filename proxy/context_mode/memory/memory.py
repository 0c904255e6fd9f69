"""The parts of memory across conversations, wired together."""

from context_mode.embeddings.embedders import Embedders
from context_mode.jobs.background import Background
from context_mode.memory.arrivals import Arrivals
from context_mode.memory.people import People
from context_mode.memory.reader import MemoryReader
from context_mode.memory.stored import StoredMemory
from context_mode.memory.visit import Visits
from context_mode.memory.writer import Writer
from context_mode.storage.store import Store


class Memory:
    def __init__(self, store: Store, embedders: Embedders, jobs: Background, remote: bool) -> None:
        self.stored = StoredMemory(store)
        self.people = People(self.stored)
        self.visits = Visits(self.people, embedders, remote)
        self.arrivals = Arrivals(self.visits)
        self.writer = Writer(store, self.people, self.visits, self.arrivals, embedders)
        self.reader = MemoryReader(self.visits, self.arrivals, self.writer, embedders, jobs)
