"""Holds what all of an operator's actions share: the engine, readers of its records, and checks of input."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from math import inf
from typing import Annotated, Any, TypeVar

from pydantic import Field

from context_mode.context.policy import Policy
from context_mode.context.transcript import Transcript
from context_mode.costs.totals import counters_in
from context_mode.engine.engine import Engine
from context_mode.engine.policies import DEFAULT
from context_mode.errors import DamagedRecordError, NotFoundError, RequestError
from context_mode.formats.message import valid_text
from context_mode.jobs import compute
from context_mode.sessions.keys import ALL_SESSIONS, EXPIRING_PARTS, LATEST, Part, owner_of, session_key, session_of
from context_mode.sessions.records import Checkpoint, LatestRequest
from context_mode.sessions.scoped_store import ScopedStore
from context_mode.sessions.texts import load_history
from context_mode.storage.store import Change, Store, Touch, decode
from context_mode.upstream.tokenizers import tokenizer_for

Record = TypeVar("Record")
Name = Annotated[str, Field(min_length=1)]
Limit = Annotated[int, Field(ge=1, le=1000)]
Listed = tuple[int, str, LatestRequest | None]
"""A session's place in a list, its id, and its latest request unless that is damaged."""

LONGEST_PIN = 2000
LONGEST_ACTION_SECONDS = 60
LISTED_AT_ONCE = 500
# Chat requests share the store, and wait behind whatever is asked of it at once.
READ_AT_ONCE = 20


@dataclass(frozen=True)
class Admin:
    """Reads and amends what an engine has recorded. In a list, a damaged record hides only itself."""

    engine: Engine
    tenants: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The policies that each tenant's keys may use. A tenant with none may use them all."""

    @property
    def store(self) -> Store:
        return self.engine.resources.store

    def policy(self, name: str) -> Policy:
        """Returns the named policy, or the default, since a session may outlive its policy's file."""
        policies = self.engine.policies.by_name
        return policies.get(name) or policies[DEFAULT]

    def window(self, policy: str) -> int | None:
        """Returns the configured window, for a session that has no answered request to go by."""
        return self.policy(policy).window or self.engine.config.window

    async def latest(self, session: str) -> LatestRequest:
        if not (about := await self.store.fields(session_key(session, Part.ABOUT), [LATEST])):
            raise missing("session", session)
        return decode(LatestRequest, about[LATEST])

    async def sessions(self, ranking: str = ALL_SESSIONS, offset: int = 0, most: float = inf) -> AsyncIterator[Listed]:
        """Yields the sessions that still exist among the `most` that were last used, the newest first."""
        while offset < most and (listed := await self.store.top(ranking, LISTED_AT_ONCE, offset)):
            for start in range(0, len(listed), READ_AT_ONCE):
                keys = (session_key(session, Part.ABOUT) for session in listed[start : start + READ_AT_ONCE])
                found = await asyncio.gather(*(self.store.fields(key, [LATEST]) for key in keys))
                for place, about in enumerate(found, start):
                    if about:
                        yield offset + place, listed[place], next(iter(_readable(LatestRequest, about)), None)
            offset += len(listed)

    async def counters(self, session: str) -> dict[str, float]:
        return counters_in(await self.store.fields(session_key(session, Part.TOTALS)))

    async def records(self, kind: type[Record], session: str, part: Part, ids: list[str] | None = None) -> list[Record]:
        """Returns the readable records of one part of a session, in the order of their ids."""
        return await compute(_readable, kind, await self.store.fields(session_key(session, part), ids))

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
        read = await compute(Transcript.read, messages, tokenizer_for(model), "", self.engine.reader)
        return replace(read, prefixes=prefixes)

    def writer(self, session: str, latest: LatestRequest) -> ScopedStore:
        """Returns the store for an action that has read `latest`, which shows that the session existed then."""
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


def built_from(record: object, kind: type[Record], /, **own: Any) -> Record:
    """Returns a dataclass with the values in `own`, and the record's for its other fields of the same name."""
    names = (each.name for each in fields(kind))  # type: ignore[arg-type]
    return kind(**{name: getattr(record, name) for name in names if hasattr(record, name)} | own)


def checked_text(text: str, noun: str, longest: int) -> str:
    """Returns an operator's text without a byte order mark or Windows line ends. It is taken whole or refused."""
    text = valid_text(text).removeprefix("\ufeff").replace("\r\n", "\n").strip()
    if not text:
        raise RequestError(f"The {noun} has no text.", param="text")
    if len(text) > longest:
        problem = f"The {noun} has {len(text):,} characters, and the limit is {longest:,}. Shorten it."
        raise RequestError(problem, code="text_too_long", param="text")
    return text
