"""Keeps checkpoints: records of compactions, which an operator can undo and a new conversation can start from."""

import time

from cachetools import TTLCache

from context_mode.context.compaction.edits import Carried
from context_mode.context.transcript import Transcript
from context_mode.errors import NotFoundError
from context_mode.fallbacks import Fallback, Fallbacks
from context_mode.sessions.credentials import Credential
from context_mode.sessions.keys import Identity, Part, owner_of, session_key, session_of
from context_mode.sessions.records import Checkpoint
from context_mode.sessions.scoped_store import ScopedStore
from context_mode.storage.store import DropFields, PutFields, Store, decode, encode


class Checkpoints:
    def __init__(self, store: Store) -> None:
        self._store = store
        # If the store loses a checkpoint, a conversation can go on from this copy, with the store that it came from.
        self._given: TTLCache[tuple[str, Identity], tuple[Carried, ScopedStore]] = TTLCache(256, ttl=3600)

    async def of(self, session: str) -> list[Checkpoint]:
        """Returns a session's checkpoints, oldest first."""
        stored = await self._store.fields(session_key(session, Part.CHECKPOINTS))
        return [decode(Checkpoint, stored[id]) for id in sorted(stored)]

    async def save(self, store: ScopedStore, checkpoint: Checkpoint, keep: int, in_use: str = "") -> None:
        """Stores it, and drops the oldest beyond `keep`, but for the one `in_use`. No request depends on those."""
        key = session_key(session_of(checkpoint.id), Part.CHECKPOINTS)
        surplus = [id for id in sorted({*await store.fields(key), checkpoint.id})[:-keep] if id != in_use]
        dropped = [DropFields(key, surplus)] if surplus else []
        await store.write([PutFields(key, {checkpoint.id: encode(checkpoint)}), *dropped])

    async def resume(
        self, id: str, asker: Identity, ttl: float, fallbacks: Fallbacks, transcript: Transcript
    ) -> Carried | None:
        """Returns what `X-Context-Resume` brings. Another tenant's, person's or credential's seems not to exist.

        A conversation that is under way goes on if its checkpoint is lost.
        """
        session, began = session_of(id), time.time()
        held, listed = (session_key(session, part) for part in (Part.RESUMED, Part.CHECKPOINTS))
        with fallbacks.on_failure():
            found = await self._store.fields(held, [id]) or await self._store.fields(listed, [id])
            if found and await self._may_resume(checkpoint := decode(Checkpoint, found[id]), asker):
                owner = owner_of(checkpoint.tenant, checkpoint.person)
                source = ScopedStore(self._store, owner, session, ttl, began, listed=False)
                self._given[id, asker] = checkpoint.carried, source
                # A copy is kept, so that newer checkpoints do not push out one that a conversation stands on.
                await source.write([PutFields(held, found)])
                return checkpoint.carried
            if transcript.answered_length <= 1:
                raise NotFoundError(
                    f"There is no checkpoint {id!r} for this key and user. It may have expired or been deleted; "
                    "`context-mode sessions show` lists a session's checkpoints.",
                    code="no_checkpoint",
                )
            fallbacks.add(Fallback.CHECKPOINT_LOST)
            if (given := self._given.get((id, asker))) and began < given[1].began + ttl:
                return None if await given[1].is_deleted() else given[0]
        return None

    def clear(self) -> None:
        self._given.clear()

    async def _may_resume(self, checkpoint: Checkpoint, asker: Identity) -> bool:
        if checkpoint.tenant != asker.tenant or checkpoint.person not in {"", asker.person}:
            return False
        subject = owner_of(checkpoint.tenant, checkpoint.person) or session_of(checkpoint.id)
        return await Credential(asker.credential, self._store, subject).may_read(checkpoint.credential)
