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
            problem = (
                f"{foreign[0][:100]!r} was not given to this key's tenant through this proxy in the last 30 days. "
                "Send the history itself."
            )
            raise RequestError(problem, code="history_forbidden", status=403)

    async def watched(self, reply: Reply) -> Reply:
        """Returns the reply. Each id in it is noted before the client can see it."""
        if reply.stream is not None:
            return replace(reply, stream=self._watched(reply.stream))
        if reply.status == 200:
            await self._note(ids_given(as_object(decode_json(reply.body))))
        return reply

    async def _watched(self, stream: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        async for events in stream:
            await self._note(ids_streamed(events))
            yield events

    async def _note(self, ids: Sequence[str]) -> None:
        if ids:
            keys = list(map(self._key, ids))
            # They are only hashes, and must last as long as the provider's responses do.
            store = self.writer if self.writer and self.writer.retention else self.store
            with suppress(StoreError):
                await store.apply([Put(key, b"1") for key in keys], HELD_SECONDS)

    def _key(self, given: str) -> str:
        return f"held:{{{digest_of(self.tenant)}}}:{digest_of(given)}"
