"""Keeps a tenant's documents in the store, for ever: their list, their passages and their word index.

Every change gives the collection a new revision, so one small read tells a replica whether what it knows is current.
"""

import secrets
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from context_mode.errors import DamagedRecordError, StoreError
from context_mode.knowledge.intake import collection_name
from context_mode.knowledge.records import DocumentInfo
from context_mode.storage.store import Change, Drop, DropFields, Put, PutFields, Store, decode, encode
from context_mode.storage.vectors import digest

# Long enough for the first upload to a collection to be listed.
CLAIM_SECONDS = 60
POSTINGS_PER_READ = 64
EMBEDDERS_KEY = "documents:embedders"


class DocumentsLostError(StoreError):
    code = "documents_lost"


class Collection(NamedTuple):
    """A tenant's collection at one revision."""

    tenant: str
    name: str
    embedder: str
    revision: str = ""

    @property
    def id(self) -> str:
        return f"{digest(self.tenant)}-{digest(self.name)}"


class Catalogue:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def collections(self, tenant: str, names: Sequence[str] | None = None) -> list[Collection]:
        """Lists a tenant's collections, or those of these names."""
        wanted = None if names is None else [collection_name(name) for name in names]
        entries = {} if wanted == [] else await self._store.fields(_list_key(digest(tenant)), wanted)
        split = {name: entries[name].decode(errors="replace").partition(" ") for name in sorted(entries)}
        return [Collection(tenant, name, embedder, revision) for name, (revision, _, embedder) in split.items()]

    async def documents(self, id: str, names: Sequence[str] | None = None) -> list[DocumentInfo]:
        """Lists them by name. A damaged record hides only its own document."""
        documents = []
        for _, record in sorted((await self._store.fields(_key(id, "documents"), names)).items()):
            with suppress(DamagedRecordError):
                documents.append(decode(DocumentInfo, record))
        return documents

    async def texts(self, id: str, document: DocumentInfo, positions: Sequence[int] | None = None) -> list[str]:
        """Reads the passages at `positions`, or all of them."""
        names = document.passage_ids(positions)
        found = await self._store.fields(_texts_key(id, document), None if positions is None else names)
        if not found.keys() >= set(names):
            raise DocumentsLostError(f"The store lacks passages of {document.name!r}. Add it again.")
        return [found[name].decode(errors="replace") for name in names]

    async def has_texts(self, id: str, document: DocumentInfo) -> bool:
        return bool(await self._store.fields(_texts_key(id, document), document.passage_ids([0])))

    async def postings(self, id: str, documents: Sequence[DocumentInfo]) -> list[tuple[bytes, int]]:
        """Returns each document's postings, and for how many passages they are."""
        keys, found = [_key(id, document.edition) for document in documents], []
        for at in range(0, len(keys), POSTINGS_PER_READ):
            found += await self._store.get(keys[at : at + POSTINGS_PER_READ])
        return [(postings or b"", document.passages) for document, postings in zip(documents, found, strict=True)]

    async def embedders(self) -> set[str]:
        """Returns the embedders of every tenant's collections."""
        return {name.decode(errors="replace") for name in (await self._store.fields(EMBEDDERS_KEY)).values()}

    async def claim_embedder(self, collection: Collection) -> str:
        """Returns the collection's embedder. Of two first uploads that race, the earlier one chooses it."""
        if existing := await self.collections(collection.tenant, [collection.name]):
            return existing[0].embedder
        key = _key(collection.id, "embedder")
        return (await self._store.put_if_absent(key, collection.embedder.encode(), CLAIM_SECONDS)).decode()

    async def save(self, collection: Collection, documents: Sequence[DocumentInfo], *changes: Change) -> None:
        """Makes `changes` in one write with the documents' records, and with a new revision of the collection."""
        records = [PutFields(_key(collection.id, "documents"), {each.name: encode(each)}) for each in documents]
        entry = {collection.name: f"{secrets.token_hex(8)} {collection.embedder}".encode()}
        await self._store.apply([*changes, *records, PutFields(_list_key(digest(collection.tenant)), entry)], None)
        await self._store.apply([PutFields(EMBEDDERS_KEY, {collection.id: collection.embedder.encode()})], None)

    async def remove(self, collection: Collection, document: DocumentInfo) -> None:
        """Removes a document, and the collection with its last one."""
        listing = _key(collection.id, "documents")
        await self.save(collection, [], DropFields(listing, [document.name]), *removal_of(collection.id, [document]))
        if not await self._store.fields(listing):
            unlisted = DropFields(_list_key(digest(collection.tenant)), [collection.name])
            await self._store.apply([unlisted, Drop(_key(collection.id, "embedder"))], None)
            await self._store.apply([DropFields(EMBEDDERS_KEY, [collection.id])], None)
            if await self._store.fields(listing):  # Another replica added one meanwhile.
                await self.save(collection, [])


def content_of(id: str, document: DocumentInfo, texts: Sequence[str], postings: bytes) -> list[Change]:
    """Returns the changes that store a document's passages and word index."""
    fields = dict(zip(document.passage_ids(), map(str.encode, texts), strict=True))
    return [Put(_key(id, document.edition), postings), PutFields(_texts_key(id, document), fields)]


def removal_of(id: str, documents: Sequence[DocumentInfo]) -> list[Change]:
    return [Drop(key) for each in documents for key in (_key(id, each.edition), _texts_key(id, each))]


def _list_key(tenant_digest: str) -> str:
    # A tenant's keys share a Cluster slot, so that changes to them stay in order.
    return f"documents:{{{tenant_digest}}}"


def _key(id: str, part: str) -> str:
    tenant_digest, _, name_digest = id.partition("-")
    return f"{_list_key(tenant_digest)}:{name_digest}:{part}"


def _texts_key(id: str, document: DocumentInfo) -> str:
    # The key follows the name, so removing a document also removes the text of an upload that lost a race.
    return _key(id, f"texts:{digest(document.name)}")
