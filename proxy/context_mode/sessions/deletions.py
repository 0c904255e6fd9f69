"""Tells every process of each deletion, so that work which began before one stores nothing after it.

Each process reads the notices a few times a second, and trusts what it read for `LEASE_SECONDS`. A deletion waits that
long between its notice and its erasing. So a write either ended before the erasing began, or its writer finds the
notice afterwards and takes the write back. No request has a round trip for this, and no clocks need agree.
"""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from cachetools import TTLCache

from context_mode.errors import DamagedRecordError, StoreError
from context_mode.formats.message import digest_of
from context_mode.sessions.keys import NOTICES, NOTICES_REVISION
from context_mode.storage.codec import decode, encode
from context_mode.storage.store import DropFields, Put, PutFields, Store

POLL_SECONDS = 0.2
LEASE_SECONDS = 0.5
# A deletion that never reports its end, because its process died, is taken to have ended after this long.
LONGEST_SECONDS = 60
POSTED_SECONDS = 600
# Longer than any request, job or cached fallback lasts.
REMEMBERED_SECONDS = 86400


def session_subject(session: str) -> str:
    return digest_of("session", session)


def person_subject(tenant: str, person: str) -> str:
    return digest_of("person", tenant, person)


@dataclass(frozen=True)
class Notice:
    subject: str
    time: float
    ended: bool = False


class Deletions:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._reading = asyncio.Lock()
        self._trusted_until = 0.0
        self._read_at = 0.0
        self._revision: bytes | None = None
        self._posted: Mapping[str, bytes] = {}
        self._ends: TTLCache[str, dict[str, float]] = TTLCache(200_000, REMEMBERED_SECONDS)
        self._unknown_before = 0.0

    @asynccontextmanager
    async def announced(self, subject: str) -> AsyncIterator[None]:
        """The block does the erasing. Nothing that began before its end is stored after its start."""
        name = secrets.token_hex(8)
        await self._post(name, Notice(subject, time.time()))
        try:
            await asyncio.sleep(LEASE_SECONDS)
            yield
        finally:
            await self._post(name, Notice(subject, time.time(), ended=True))

    def last_end(self, subjects: Iterable[str]) -> float:
        """By this process's clock, and as far as it knows. It lies ahead while a deletion is under way."""
        ends = (end for subject in subjects for end in self._ends.get(subject, {}).values())
        return max([self._unknown_before, *ends])

    async def catch_up(self, *, at_once: bool = False) -> None:
        """Reads the notices if the lease has run out, or if they are wanted `at_once`."""
        needed = time.monotonic() + LEASE_SECONDS * at_once
        if self._trusted_until < needed:
            async with self._reading:
                if self._trusted_until < needed:
                    await self._read()

    async def keep_reading(self) -> None:
        while True:
            with suppress(StoreError):
                await self.catch_up(at_once=True)
            await asyncio.sleep(POLL_SECONDS)

    async def take_down_old(self) -> None:
        posted = await self.store.fields(NOTICES)
        notices, oldest = _readable(posted), time.time() - POSTED_SECONDS
        if old := [name for name in posted if name not in notices or notices[name].time < oldest]:
            await self.store.apply([DropFields(NOTICES, old)], None)

    async def _post(self, name: str, notice: Notice) -> None:
        revised = Put(NOTICES_REVISION, secrets.token_hex(8).encode())
        await self.store.apply([PutFields(NOTICES, {name: encode(notice)}), revised], None)

    async def _read(self) -> None:
        lease, started = time.monotonic() + LEASE_SECONDS, time.time()
        [revision] = await self.store.get([NOTICES_REVISION])
        if revision != self._revision:
            self._learn(await self.store.fields(NOTICES))
        self._revision, self._trusted_until, self._read_at = revision, lease, started

    def _learn(self, posted: Mapping[str, bytes]) -> None:
        now = time.time()
        new = {name: data for name, data in posted.items() if data != self._posted.get(name)}
        for name, notice in _readable(new).items():
            # Whatever the other clock says, it was posted between the last reading and this one.
            moment = min(max(notice.time, self._read_at), now)
            end = moment if notice.ended else moment + LONGEST_SECONDS
            self._ends[notice.subject] = self._ends.get(notice.subject, {}) | {name: end}
        if self._read_at < now - POSTED_SECONDS:
            # Notices may have come and gone unread.
            self._unknown_before = now - POSTED_SECONDS
        self._posted = posted


def _readable(posted: Mapping[str, bytes]) -> dict[str, Notice]:
    notices = {}
    for name, data in posted.items():
        with suppress(DamagedRecordError):
            notices[name] = decode(Notice, data)
    return notices
