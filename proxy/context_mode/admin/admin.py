"""The operator's actions, wired to one engine."""

from collections.abc import Sequence

from context_mode.admin.archive import Archive
from context_mode.admin.checkpoints import CheckpointActions
from context_mode.admin.deletion import Deletion
from context_mode.admin.edits import Edits
from context_mode.admin.knowledge import Knowledge, Tenant
from context_mode.admin.memories import Memories
from context_mode.admin.requests import Requests
from context_mode.admin.rules import Rules
from context_mode.admin.sessions import Sessions
from context_mode.admin.stats import Statistics
from context_mode.engine.engine import Engine


class Admin:
    def __init__(self, engine: Engine, tenants: Sequence[Tenant]) -> None:
        archive = Archive(engine)
        self._recording = engine.resources.recordings
        self.sessions = Sessions(archive)
        self.memories = Memories(engine, archive)
        self.requests = Requests(engine, archive, self.memories)
        self.edits = Edits(archive)
        self.checkpoints = CheckpointActions(archive, engine.checkpoints)
        self.store = engine.resources.store
        self.deletion = Deletion(engine)
        self.documents = engine.documents
        self.knowledge = Knowledge(engine, tenants)
        self.rules = Rules(engine.memory.rules)
        self.statistics = Statistics(engine, archive)

    async def catch_up(self) -> None:
        """Waits for the requests that have been answered and are not yet recorded."""
        await self._recording.settle()
