"""Which documents a tenant has, kept in the store for ever. An upload counts only once it is listed here.

Every change gives the collection a new revision, so one small read tells a replica whether what it knows is current.
"""

import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from hashlib import blake2b

from pydantic import TypeAdapter, ValidationError

from context_mode.storage.format import encode
from context_mode.storage.store import Change, Drop, DropFields, Put, PutFields, Store

# Long enough for the first upload to a collection to be listed.
CLAIM_SECONDS = 60
WORDS_PER_READ = 64
EMBEDDERS_KEY = "documents:embedders"


@dataclass(frozen=True, slots=True)
class DocumentInfo:
    collection: str
    name: str
    characters: int
    passages: int
    embedder: str
    added: float
    edition: str


@dataclass(frozen=True, slots=True)
class CollectionInfo:
    name: str
    embedder: str
    documents: int
    passages: int


@dataclass(frozen=True, slots=True)
class Shelf:
    """A tenant's collection, as it stands."""

    tenant: str
    collection: str
    embedder: str
    revision: str = ""

    @property
    def id(self) -> str:
        return f"{_digest(self.tenant)}-{_digest(self.collection)}"


class Catalogue:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._record = TypeAdapter(DocumentInfo)

    async def shelves(self, tenant: str, collections: Sequence[str] | None = None) -> list[Shelf]:
        entries = await self._store.fields(_shelves_key(tenant), collections)
        split = {name: entries[name].decode(errors="replace").partition(" ") for name in sorted(entries)}
        return [Shelf(tenant, name, embedder, revision) for name, (revision, _, embedder) in split.items()]

    async def documents(self, shelf: Shelf, names: Sequence[str] | None = None) -> list[DocumentInfo]:
        """By name. A damaged record hides only its own document."""
        documents = []
        for _, record in sorted((await self._store.fields(_key(shelf, "documents"), names)).items()):
            with suppress(ValidationError):
                documents.append(self._record.validate_json(record))
        return documents

    async def postings(self, shelf: Shelf, editions: Sequence[str]) -> dict[str, bytes]:
        found: list[bytes | None] = []
        for at in range(0, len(editions), WORDS_PER_READ):
            found += await self._store.get([_key(shelf, edition) for edition in editions[at : at + WORDS_PER_READ]])
        return {edition: postings for edition, postings in zip(editions, found, strict=True) if postings}

    async def claim_embedder(self, shelf: Shelf) -> str:
        """The embedder that stands, should two first uploads race."""
        if standing := await self.shelves(shelf.tenant, [shelf.collection]):
            return standing[0].embedder
        claim = await self._store.put_if_absent(_key(shelf, "embedder"), shelf.embedder.encode(), CLAIM_SECONDS)
        return claim.decode(errors="replace")

    async def enter(self, shelf: Shelf, document: DocumentInfo, postings: bytes, old: Sequence[DocumentInfo]) -> None:
        changes: list[Change] = [
            Put(_key(shelf, document.edition), postings),
            PutFields(_key(shelf, "documents"), {document.name: self._record.dump_json(document)}),
            _revise(shelf),
            *(Drop(_key(shelf, replaced.edition)) for replaced in old),
        ]
        await self._store.apply(changes, None)
        await self._note_embedder(shelf)

    async def embedders(self) -> set[str]:
        """Those of every tenant's collections, but for any that no release with this list has added to."""
        return {name.decode(errors="replace") for name in (await self._store.fields(EMBEDDERS_KEY)).values()}

    async def aim(self, shelf: Shelf, embedder: str) -> None:
        await self._store.apply([Put(_key(shelf, "destination"), embedder.encode())], None)

    async def destination(self, shelf: Shelf) -> str | None:
        """The embedder that an unfinished move is to."""
        [name] = await self._store.get([_key(shelf, "destination")])
        return name.decode(errors="replace") if name else None

    async def refile(self, shelf: Shelf, document: DocumentInfo, postings: bytes) -> None:
        await self._store.apply([Put(_key(shelf, document.edition), postings)], None)

    async def switch(self, shelf: Shelf, documents: Sequence[DocumentInfo]) -> None:
        """To the shelf's embedder."""
        records = {document.name: self._record.dump_json(document) for document in documents}
        changes: list[Change] = [PutFields(_key(shelf, "documents"), records), _revise(shelf)]
        await self._store.apply([*changes, Drop(_key(shelf, "destination")), Drop(_key(shelf, "embedder"))], None)
        await self._note_embedder(shelf)

    async def _note_embedder(self, shelf: Shelf) -> None:
        await self._store.apply([PutFields(EMBEDDERS_KEY, {shelf.id: shelf.embedder.encode()})], None)

    async def strike(self, shelf: Shelf, document: DocumentInfo) -> None:
        """The collection goes with its last document."""
        gone: list[Change] = [
            DropFields(_key(shelf, "documents"), [document.name]),
            Drop(_key(shelf, document.edition)),
        ]
        await self._store.apply([*gone, _revise(shelf)], None)
        if await self._store.fields(_key(shelf, "documents")):
            return
        unlisted = DropFields(_shelves_key(shelf.tenant), [shelf.collection])
        await self._store.apply([unlisted, Drop(_key(shelf, "embedder")), Drop(_key(shelf, "destination"))], None)
        await self._store.apply([DropFields(EMBEDDERS_KEY, [shelf.id])], None)
        if await self._store.fields(_key(shelf, "documents")):  # Another replica added one meanwhile.
            await self._store.apply([_revise(shelf)], None)
            await self._note_embedder(shelf)


def _revise(shelf: Shelf) -> Change:
    entry = f"{secrets.token_hex(8)} {shelf.embedder}"
    return PutFields(_shelves_key(shelf.tenant), {shelf.collection: entry.encode()})


def _shelves_key(tenant: str) -> str:
    """A tenant's keys share a Cluster slot, so that changes to them stay in order."""
    return f"documents:{{{_digest(tenant)}}}"


def _key(shelf: Shelf, part: str) -> str:
    return f"{_shelves_key(shelf.tenant)}:{_digest(shelf.collection)}:{part}"


def _digest(name: str) -> str:
    return blake2b(encode(name), digest_size=16).hexdigest()
