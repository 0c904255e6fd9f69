"""Checkpoints: the record of a compaction, which an operator can undo and a new conversation can start from."""

import time
from dataclasses import replace
from typing import NamedTuple

from cachetools import TLRUCache

from context_mode.context.head import SEPARATOR, Head
from context_mode.context.steering import Carried
from context_mode.engine.options import Options
from context_mode.errors import NotFoundError
from context_mode.fallbacks import Fallback, Fallbacks
from context_mode.sessions.deletions import Deletions
from context_mode.sessions.fence import Fence
from context_mode.sessions.keys import Part, session_key
from context_mode.sessions.records import Checkpoint
from context_mode.sessions.session import session_of
from context_mode.storage.codec import decode, encode
from context_mode.storage.store import DropFields, PutFields, Store

# How long a conversation can go on from memory when the store has failed or been emptied.
REMEMBERED_SECONDS = 3600


def carried_by(head: Head) -> Carried:
    pins = (replace(pin, position=-1, source="checkpoint") if pin.source != "operator" else pin for pin in head.pins)
    return Carried(tuple(pins), SEPARATOR.join(filter(None, [head.summary, head.working_state])))


class _Read(NamedTuple):
    checkpoint: Checkpoint
    fence: Fence
    expires: float


class Checkpoints:
    def __init__(self, store: Store, deletions: Deletions) -> None:
        self._store = store
        self._deletions = deletions
        self._last_read: TLRUCache[str, _Read] = TLRUCache(256, lambda _, read, __: read.expires, time.time)

    async def save(self, store: Fence, checkpoint: Checkpoint, keep: int, ttl: float) -> None:
        """The oldest beyond `keep` go. No request depends on them: compactions are stored apart."""
        key = session_key(session_of(checkpoint.id), Part.CHECKPOINTS)
        surplus = sorted({*await self._store.fields(key), checkpoint.id})[:-keep]
        dropped = [DropFields(key, surplus)] if surplus else []
        await store.apply([PutFields(key, {checkpoint.id: encode(checkpoint)}), *dropped], ttl)

    async def resumed(self, options: Options, ttl: float, fallbacks: Fallbacks, *, under_way: bool) -> Carried | None:
        """What `X-Context-Resume` brings. Another tenant's or person's checkpoint seems not to exist."""
        if not options.resume:
            return None
        try:
            with fallbacks.on_failure():
                return (await self._hold(options, ttl)).carried
        except NotFoundError:
            if not under_way:
                raise
            fallbacks.add(Fallback.CHECKPOINT_LOST)
        read = self._last_read.get(options.resume)
        if read and _belongs(read.checkpoint, options) and not await read.fence.is_deleted():
            return read.checkpoint.carried
        return None

    async def _hold(self, options: Options, ttl: float) -> Checkpoint:
        """A copy is kept, so that newer checkpoints do not push out one that a conversation stands on."""
        id, source, began = options.resume, session_of(options.resume), time.time()
        held, listed = (session_key(source, part) for part in (Part.RESUMED, Part.CHECKPOINTS))
        found = await self._store.fields(held, [id]) or await self._store.fields(listed, [id])
        if not (found and _belongs(checkpoint := decode(Checkpoint, found[id]), options)):
            raise _unknown(id)
        fence = Fence(self._deletions, checkpoint.tenant, checkpoint.person, source, began)
        self._last_read[id] = _Read(checkpoint, fence, began + min(ttl, REMEMBERED_SECONDS))
        await fence.apply([PutFields(held, found)], ttl)
        return checkpoint

    def clear(self) -> None:
        self._last_read.clear()


def _belongs(checkpoint: Checkpoint, options: Options) -> bool:
    return checkpoint.tenant == options.tenant and checkpoint.person in {"", options.person}


def _unknown(checkpoint_id: str) -> NotFoundError:
    return NotFoundError(
        f"There is no checkpoint {checkpoint_id!r} for this key and user. It may have expired or been deleted; "
        "`context-mode sessions show` lists a session's checkpoints.",
        code="no_checkpoint",
    )
