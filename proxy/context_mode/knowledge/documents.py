"""Keeps documents in named collections. They never expire or cross tenants, and are replaced whole or not at all."""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from itertools import product

from context_mode.embeddings.embedders import LOCAL, NOBODY, Embedders, is_hosted
from context_mode.embeddings.sentence_models import DEFAULT_FOR_DOCUMENTS
from context_mode.errors import EmbedderError, NotFoundError, RequestError, StoreError
from context_mode.fallbacks import Fallbacks
from context_mode.jobs import compute
from context_mode.knowledge.catalogue import Catalogue, Collection, content_of, removal_of
from context_mode.knowledge.intake import check_names, collection_name, document_name, passages_of, postings_for
from context_mode.knowledge.records import (
    AddedDocument,
    CollectionInfo,
    DocumentInfo,
    DocumentText,
    Passage,
    ReembedProgress,
)
from context_mode.knowledge.search import DocumentSearch, best_passages, readings
from context_mode.storage.store import Store
from context_mode.storage.vectors import PassageVectors, digest
from context_mode.upstream.caller import Caller

EMBEDDED_AT_ONCE = 256
# A step of `reembed` takes whole documents until it has this many passages.
REEMBED_STEP = 500
OFFLINE = (
    "The new collection uses the static embedder `local`, which misses many paraphrases. "
    "When the hub can be reached, run `context-mode knowledge reembed`."
)

log = logging.getLogger(__name__)


class Documents:
    """Adds, lists, removes and searches documents. Collection names ignore letter case, and document names do not."""

    def __init__(self, store: Store, vectors: PassageVectors, embedders: Embedders) -> None:
        self._catalogue, self._vectors, self._embedders = Catalogue(store), vectors, embedders
        self._search = DocumentSearch(self._catalogue, vectors)

    async def add(
        self, tenant: str, collection: str, name: str, text: str, embedder: str | None = None
    ) -> AddedDocument:
        """Adds or replaces a document. A new collection gets `embedder`, or else the default one."""
        collection, name = collection_name(collection), document_name(name)
        check_names(collection, name)
        texts = await compute(passages_of, name, text)
        target, warnings = await self._target(tenant, collection, embedder)
        # The same text keeps its edition, so adding a folder again embeds only what has changed.
        edition = digest("\0".join([target.id, name, *texts]))
        document = DocumentInfo(collection, name, len(text), len(texts), target.embedder, time.time(), edition)
        content = content_of(target.id, document, texts, await compute(postings_for, name, texts))
        old = await self._catalogue.documents(target.id, [name])
        editions = {edition, *(replaced.edition for replaced in old)}
        try:
            if not await self._vectors.load(target.embedder, [_last_id(document)]):
                await self._embed(target, document, texts)
            _check_embedder(collection, await self._catalogue.claim_embedder(target), target.embedder)
            await self._catalogue.save(target, [document], *removal_of(target.id, old), *content)
        finally:
            # Vectors that are not listed are never returned, so a failure here costs only room.
            with suppress(StoreError):
                for unused in editions - {each.edition for each in await self._catalogue.documents(target.id, [name])}:
                    await self._vectors.drop_edition(unused)
        return AddedDocument(**asdict(document), tenant=tenant, replaced=bool(old), warnings=warnings)

    async def listed(self, tenant: str, collection: str) -> list[DocumentInfo]:
        return await self._catalogue.documents(Collection(tenant, collection_name(collection), "").id)

    async def collections(self, tenant: str) -> list[CollectionInfo]:
        found = []
        for collection in await self._catalogue.collections(tenant):
            sizes = [document.passages for document in await self._catalogue.documents(collection.id)]
            found.append(CollectionInfo(collection.name, collection.embedder, len(sizes), sum(sizes)))
        return found

    async def read(self, tenant: str, collection: str, name: str) -> DocumentText:
        holder, document = await self._find(tenant, collection, name)
        return DocumentText(**asdict(document), texts=await self._catalogue.texts(holder.id, document))

    async def remove(self, tenant: str, collection: str, name: str) -> None:
        holder, document = await self._find(tenant, collection, name)
        # The vectors go first: if Chroma fails, the document is still listed, and can be removed again.
        await self._vectors.drop_edition(document.edition)
        await self._catalogue.remove(holder, document)

    async def reembed(self, tenant: str, collection: str, embedder: str | None = None) -> ReembedProgress:
        """Takes one step of a move to another embedder. The old vectors answer until every document has new ones."""
        if not (found := await self._catalogue.collections(tenant, [collection])):
            raise NotFoundError(f"There is no collection {collection[:64]!r}.")
        target = found[0]._replace(embedder=embedder or DEFAULT_FOR_DOCUMENTS)
        await self._embedders.fetch(target.embedder)
        documents = [replace(each, embedder=target.embedder) for each in await self._catalogue.documents(target.id)]
        stored = await self._vectors.load(target.embedder, [_last_id(document) for document in documents])
        waiting = [document for document in documents if _last_id(document) not in stored]
        total, embedded = sum(document.passages for document in documents), 0
        while waiting and embedded < REEMBED_STEP:
            document = waiting.pop(0)
            await self._embed(target, document, await self._catalogue.texts(target.id, document))
            embedded += document.passages
        # If a document came or went meanwhile, there is another step to take.
        if waiting or await self._catalogue.collections(tenant, [target.name]) != found:
            left = sum(document.passages for document in waiting) or 1
            return ReembedProgress(target.name, target.embedder, total - left, total)
        await self._catalogue.save(target, documents)
        await self._vectors.drop_other_embedders(target.id, target.embedder)
        return ReembedProgress(target.name, target.embedder, total, total)

    async def search(
        self,
        tenant: str,
        collections: Sequence[str],
        question: str,
        limit: int = 5,
        *,
        before: str = "",
        caller: Caller = NOBODY,
        fallbacks: Fallbacks | None = None,
        remote: bool = True,
    ) -> list[Passage]:
        """Returns the best passages first. `before` is the same person's previous message.

        Without `remote`, no hosted embedder is called, and words alone decide in its collections.
        """
        searched = await self._catalogue.collections(tenant, collections)
        found, fallbacks = [], Fallbacks() if fallbacks is None else fallbacks
        for collection, query in product(searched, readings(question, before) if searched else ()):
            usable = remote or not is_hosted(collection.embedder)
            embedder = self._embedders.named(collection.embedder, caller) if usable else None
            found += await self._search.find(collection, query, limit, embedder, fallbacks)
        return best_passages(found, limit)

    async def has_any(self, tenant: str, collections: Sequence[str]) -> bool:
        """Says whether a search could find anything. Most tenants have no documents, and need no question read."""
        return bool(await self._catalogue.collections(tenant, collections))

    async def embedders(self) -> set[str]:
        """Returns those that a replica needs, to search every tenant's collections."""
        return await self._catalogue.embedders()

    async def _find(self, tenant: str, collection: str, name: str) -> tuple[Collection, DocumentInfo]:
        for holder in await self._catalogue.collections(tenant, [collection]):
            for document in await self._catalogue.documents(holder.id, [document_name(name)]):
                return holder, document
        raise NotFoundError(f"The collection {collection[:64]!r} has no document {name[:255]!r}.")

    async def _target(self, tenant: str, name: str, embedder: str | None) -> tuple[Collection, list[str]]:
        """Returns the collection to add to, with its embedder fetched, and any warning about that."""
        existing = await self._catalogue.collections(tenant, [name])
        chosen = existing[0].embedder if existing else embedder or DEFAULT_FOR_DOCUMENTS
        _check_embedder(name, chosen, embedder or chosen)
        try:
            await self._embedders.fetch(chosen)
        except EmbedderError as error:
            if existing or embedder:
                raise
            log.warning("%s %s", error, OFFLINE)
            return Collection(tenant, name, LOCAL), [f"{error} {OFFLINE}"]
        return Collection(tenant, name, chosen), []

    async def _embed(self, collection: Collection, document: DocumentInfo, texts: Sequence[str]) -> None:
        ids, embedder = document.passage_ids(), self._embedders.named(document.embedder)
        for at in range(0, len(texts), EMBEDDED_AT_ONCE):
            rows = await embedder.embed(texts[at : at + EMBEDDED_AT_ONCE])
            vectors = dict(zip(ids[at : at + EMBEDDED_AT_ONCE], rows, strict=True))
            await self._vectors.save(document.embedder, collection.id, document.edition, vectors)


def _last_id(document: DocumentInfo) -> str:
    """Returns the id of the last passage. Vectors are saved in order, so a document has them all if it has that one."""
    return document.passage_ids([document.passages - 1])[0]


def _check_embedder(collection: str, standing: str, wanted: str) -> None:
    if standing != wanted:
        raise RequestError(
            f"The collection {collection!r} uses the embedder {standing!r}, not {wanted!r}. "
            "Name no embedder, or move the collection with `context-mode knowledge reembed`.",
            status=409,
            param="embedder",
        )
