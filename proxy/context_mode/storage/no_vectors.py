"""Vectors for an engine without Chroma. A chunk's vector can be made again, so it is not kept; a document needs one."""

from collections.abc import Sequence

from context_mode.errors import StoreError
from context_mode.storage.vectors import Edition, StoredChunk, StoredPassage, Vector

NO_DOCUMENTS = "Documents are kept in Chroma, and no Chroma server was given."


class NoVectors:
    async def load_chunks(self, embedder: str, ids: Sequence[str]) -> dict[str, Vector]:
        return {}

    async def save_chunks(self, embedder: str, chunks: Sequence[StoredChunk], ttl: float) -> None: ...

    async def touch_session(self, session: str, ttl: float) -> None: ...

    async def forget_session(self, session: str) -> None: ...

    async def expire(self) -> None: ...

    async def wipe(self) -> None: ...

    async def save_passages(self, embedder: str, edition: Edition, passages: Sequence[StoredPassage]) -> None:
        raise StoreError(NO_DOCUMENTS)

    async def load_passages(self, embedder: str, ids: Sequence[str]) -> list[StoredPassage]:
        raise StoreError(NO_DOCUMENTS)

    async def nearest_passages(self, embedder: str, shelf: str, vector: Vector, limit: int) -> list[str]:
        raise StoreError(NO_DOCUMENTS)

    async def drop_edition(self, embedder: str, edition: str) -> None: ...

    async def drop_document(self, embedder: str, shelf: str, document: str, *, saved_before: float) -> None: ...

    async def ping(self) -> None: ...

    async def aclose(self) -> None: ...
