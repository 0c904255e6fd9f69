"""A checkpoint is the record of a compaction, which an operator can undo and a new conversation can start from."""

import time
from typing import NamedTuple

from cachetools import TLRUCache

from context_mode.context.compaction.steering import Carried
from context_mode.errors import NotFoundError
from context_mode.sessions.credentials import Credential
from context_mode.sessions.keys import Part, owner_of, session_key
from context_mode.sessions.records import Checkpoint
from context_mode.sessions.scoped_store import ScopedStore
from context_mode.sessions.session import Identity, session_of
from context_mode.storage.codec import decode, encode
from context_mode.storage.store import DropFields, PutFields, Store

# How long a conversation can go on from a cached copy when the store has lost its checkpoint.
CACHED_SECONDS = 3600


class _Cached(NamedTuple):
    carried: Carried
    source: ScopedStore
    expires: float


class Checkpoints:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._cache: TLRUCache[tuple[str, Identity], _Cached] = TLRUCache(256, lambda _, c, __: c.expires, time.time)

    async def of(self, session: str) -> list[Checkpoint]:
        """Returns a session's checkpoints, oldest first."""
        stored = await self._store.fields(session_key(session, Part.CHECKPOINTS))
        return [decode(Checkpoint, stored[id]) for id in sorted(stored)]

    async def save(self, store: ScopedStore, checkpoint: Checkpoint, keep: int, ttl: float, in_use: str = "") -> None:
        """Stores it, and drops the oldest beyond `keep`, but for the one `in_use`. No request depends on those."""
        key = session_key(session_of(checkpoint.id), Part.CHECKPOINTS)
        surplus = [id for id in sorted({*await self._store.fields(key), checkpoint.id})[:-keep] if id != in_use]
        dropped = [DropFields(key, surplus)] if surplus else []
        await store.apply([PutFields(key, {checkpoint.id: encode(checkpoint)}), *dropped], ttl)

    async def resume(self, id: str, asker: Identity, ttl: float) -> Carried:
        """Returns what `X-Context-Resume` brings. Another tenant's, person's or credential's seems not to exist."""
        session, began = session_of(id), time.time()
        held, listed = (session_key(session, part) for part in (Part.RESUMED, Part.CHECKPOINTS))
        found = await self._store.fields(held, [id]) or await self._store.fields(listed, [id])
        if not (found and await self._may_resume(checkpoint := decode(Checkpoint, found[id]), asker)):
            raise NotFoundError(
                f"There is no checkpoint {id!r} for this key and user. It may have expired or been deleted; "
                "`context-mode sessions show` lists a session's checkpoints.",
                code="no_checkpoint",
            )
        source = ScopedStore(self._store, owner_of(checkpoint.tenant, checkpoint.person), session, ttl, began, False)
        self._cache[id, asker] = _Cached(checkpoint.carried, source, began + min(ttl, CACHED_SECONDS))
        # A copy is kept, so that newer checkpoints do not push out one that a conversation stands on.
        await source.apply([PutFields(held, found)], ttl)
        return checkpoint.carried

    async def cached(self, id: str, asker: Identity) -> Carried | None:
        """Returns what this asker was last given of a checkpoint that the store has lost, unless it was deleted."""
        cached = self._cache.get((id, asker))
        return cached.carried if cached and not await cached.source.is_deleted() else None

    async def _may_resume(self, checkpoint: Checkpoint, asker: Identity) -> bool:
        if checkpoint.tenant != asker.tenant or checkpoint.person not in {"", asker.person}:
            return False
        subject = owner_of(checkpoint.tenant, checkpoint.person) or session_of(checkpoint.id)
        return await Credential(asker.credential, self._store, subject).may_read(checkpoint.credential)

    def clear(self) -> None:
        self._cache.clear()
