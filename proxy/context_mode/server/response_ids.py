"""Keeps tenants apart at the provider, where they share one account: each may cite only the ids that it was given."""

from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from context_mode.errors import RequestError, StoreError
from context_mode.formats.events import as_object, decode_json
from context_mode.formats.message import digest_of
from context_mode.formats.responses.replies import ids_given, ids_streamed
from context_mode.sessions.scoped_store import ScopedStore
from context_mode.storage.store import Put, Store
from context_mode.upstream.reply import Reply

# As long as OpenAI promises to keep a response.
HELD_SECONDS = 30 * 86400


@dataclass(frozen=True)
class TenantResponseIds:
    store: Store
    tenant: str
    writer: ScopedStore | None = None
    """The store of the session that the ids are given in, so that they go when it or its person is deleted."""

    async def require(self, ids: Sequence[str]) -> None:
        found = await self.store.get(list(map(self._key, ids))) if ids else []
        if foreign := [cited for cited, mark in zip(ids, found, strict=True) if mark is None]:
            problem = f"{foreign[0][:100]!r} was not given to this key's tenant through this proxy in the last 30 days."
            raise RequestError(f"{problem} Send the history itself.", code="history_forbidden", status=403)

    async def watched(self, reply: Reply) -> Reply:
        """Returns the reply. Each id in it is noted before the client can see it."""
        if reply.stream is not None:
            return replace(reply, stream=self._watched(reply.stream))
        try:
            await self._note(ids_given(as_object(decode_json(reply.body))) if reply.status == 200 else [])
        except BaseException:
            await reply.aclose()
            raise
        return reply

    async def _watched(self, stream: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        async for events in stream:
            await self._note(ids_streamed(events))
            yield events

    async def _note(self, ids: Sequence[str]) -> None:
        # They are only hashes, and must last as long as the provider's responses do.
        store = self.writer if self.writer and self.writer.retention else self.store
        if ids:
            with suppress(StoreError):
                await store.apply([Put(self._key(id), b"1") for id in ids], HELD_SECONDS)

    def _key(self, given: str) -> str:
        return f"held:{{{digest_of(self.tenant)}}}:{digest_of(given)}"
