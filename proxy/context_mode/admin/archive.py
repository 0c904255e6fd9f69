"""Reads and amends what the request path has recorded. In a list, a damaged record hides only itself."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from context_mode.context.policy import Policy
from context_mode.context.transcript import Transcript
from context_mode.costs.totals import counters_in
from context_mode.engine.engine import Engine
from context_mode.engine.policies import DEFAULT
from context_mode.errors import DamagedRecordError, NotFoundError
from context_mode.fallbacks import Fallbacks
from context_mode.jobs.computing import compute
from context_mode.sessions.keys import EXPIRING_PARTS, Part, owner_of, session_key
from context_mode.sessions.records import Checkpoint, LatestRequest
from context_mode.sessions.scoped_store import ScopedStore
from context_mode.sessions.session import LATEST, Session, session_of
from context_mode.sessions.texts import load_history
from context_mode.storage.codec import decode
from context_mode.storage.store import Change, Touch
from context_mode.upstream.tokenizers import tokenizer_for

Record = TypeVar("Record")

INLINE_RECORDS = 50
LONGEST_ACTION_SECONDS = 60


class Archive:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.store = engine.resources.store

    def policy(self, name: str) -> Policy:
        """Returns the named policy, or the default, since a session may outlive its policy's file."""
        policies = self._engine.policies.by_name
        return policies.get(name) or policies[DEFAULT]

    def window(self, policy: str) -> int | None:
        """Returns the configured window, for a session that has no answered request to go by."""
        return self.policy(policy).window or self._engine.config.window

    async def session(self, session: str, faults: Fallbacks) -> Session:
        return Session.read(session, await self.store.fields(session_key(session, Part.ABOUT)), faults)

    async def latest(self, session: str) -> LatestRequest:
        if not (about := await self.store.fields(session_key(session, Part.ABOUT), [LATEST])):
            raise missing("session", session)
        return decode(LatestRequest, about[LATEST])

    async def counters(self, session: str) -> dict[str, float]:
        return counters_in(await self.store.fields(session_key(session, Part.TOTALS)))

    async def records(
        self, kind: type[Record], session: str, part: Part, names: Sequence[str] | None = None
    ) -> list[Record]:
        """Returns the readable records of one part of a session, in the order of their ids."""
        stored = await self.store.fields(session_key(session, part), names)
        if len(stored) > INLINE_RECORDS:
            return await compute(_readable, kind, stored)
        return _readable(kind, stored)

    async def record(self, kind: type[Record], noun: str, record_id: str, *parts: Part) -> Record:
        for part in parts:
            if found := await self.store.fields(session_key(session_of(record_id), part), [record_id]):
                return decode(kind, found[record_id])
        raise missing(noun, record_id)

    async def checkpoint(self, checkpoint_id: str) -> Checkpoint:
        return await self.record(Checkpoint, "checkpoint", checkpoint_id, Part.CHECKPOINTS, Part.RESUMED)

    async def history(self, session: str, length: int, prefix: str, model: str = "") -> Transcript:
        """Returns a history with its recorded hashes, since a large attachment is not stored to be hashed again."""
        prefixes, messages = await load_history(self.store, session, length, prefix)
        read = await compute(Transcript.read, messages, tokenizer_for(model), "", self._engine.reader)
        return replace(read, prefixes=prefixes)

    def writer(self, session: str, latest: LatestRequest) -> ScopedStore:
        """Returns the store for an action that has read `tip`, which shows that the session existed then."""
        began = max(latest.time, time.time() - LONGEST_ACTION_SECONDS)
        retention = self.policy(latest.policy).retention
        return ScopedStore(self.store, owner_of(latest.tenant, latest.person), session, retention, began)

    async def amend(self, session: str, latest: LatestRequest, changes: Sequence[Change]) -> None:
        """Changes a session, and renews all its parts, so that none outlives its place in the lists."""
        store, renewals = self.writer(session, latest), [Touch(session_key(session, part)) for part in EXPIRING_PARTS]
        if not await store.apply([*changes, *renewals], store.retention):
            raise missing("session", session)


def missing(noun: str, name: str) -> NotFoundError:
    return NotFoundError(f"There is no {noun} {name[:200]!r}. It may have expired or been deleted.", code=f"no_{noun}")


def _readable(kind: type[Record], stored: Mapping[str, bytes]) -> list[Record]:
    records = []
    for name in sorted(stored):
        with suppress(DamagedRecordError):
            records.append(decode(kind, stored[name]))
    return records
