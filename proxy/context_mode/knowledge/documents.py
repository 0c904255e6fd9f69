"""Documents in named collections. They never expire, never cross tenants, and are replaced whole or not at all."""

import builtins
import logging
import re
import secrets
import time
import unicodedata
from collections.abc import Callable, Sequence
from itertools import islice, product

from cachetools import LRUCache

from context_mode.context.passages import Passage
from context_mode.embeddings.embedders import LOCAL, NOBODY, Embedder, Embedders, is_hosted
from context_mode.embeddings.sentence_models import DEFAULT_FOR_DOCUMENTS
from context_mode.errors import ContextModeError, EmbedderError, NotFoundError, RequestError
from context_mode.jobs.computing import compute
from context_mode.knowledge.catalogue import Catalogue, CollectionInfo, DocumentInfo, Shelf
from context_mode.knowledge.editions import DocumentsLostError, Editions, postings_for, tidy
from context_mode.knowledge.moving import Move, Mover
from context_mode.knowledge.search import Search
from context_mode.storage.store import Store
from context_mode.storage.vectors import Edition, Vectors
from context_mode.text.search.documents import split_passages
from context_mode.text.search.query import Query
from context_mode.text.search.relevance import SHARE_OF_BEST
from context_mode.upstream.caller import Caller

__all__ = ["CollectionInfo", "DocumentInfo", "Documents", "Move"]

MOST_CHARACTERS = 5_000_000
MOST_PASSAGES = 25_000
NAME_CHARACTERS = 255
# No upload takes this long, so older passages that are not listed belong to one that was cut short.
ABANDONED_SECONDS = 3600
OFFLINE = (
    "The new collection uses the static embedder `local`, which misses many paraphrases. "
    "When the hub can be reached, run `context-mode knowledge reembed`."
)

_COLLECTION = re.compile(r"\w[\w.-]{0,63}")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")

log = logging.getLogger(__name__)


class Documents:
    """Collection names ignore letter case. Document names do not."""

    def __init__(self, store: Store, vectors: Vectors, embedders: Embedders) -> None:
        self._catalogue = Catalogue(store)
        self._vectors = vectors
        self._embedders = embedders
        self._editions = Editions(vectors, embedders)
        self._search = Search(self._catalogue, vectors, self._editions)
        self._mover = Mover(self._catalogue, vectors, self._editions)
        # A tool loop asks the same question on every round.
        self._answers: LRUCache[tuple[object, ...], list[Passage]] = LRUCache(512)

    async def add(
        self,
        tenant: str,
        collection: str,
        name: str,
        text: str,
        embedder: str | None = None,
        *,
        on_warning: Callable[[str], object] | None = None,
    ) -> DocumentInfo:
        """With no `embedder`, the collection's own is used, or for a new collection the default one."""
        collection, name = _folded(collection), _composed(name)
        _check(collection, name, text)
        passages, postings = await compute(_prepare, name, text)
        standing = await self._catalogue.shelves(tenant, [collection])
        chosen = standing[0].embedder if standing else embedder or await self._default_embedder(on_warning)
        _check_embedder(collection, chosen, embedder or chosen)
        await self._embedders.fetch(chosen)
        shelf = Shelf(tenant, collection, chosen)
        edition = Edition(shelf.id, name, secrets.token_hex(12))
        try:
            await self._editions.save(shelf.embedder, edition, passages)
            _check_embedder(collection, await self._catalogue.claim_embedder(shelf), shelf.embedder)
            old = await self._catalogue.documents(shelf, [name])
        except ContextModeError:
            await tidy(self._vectors.drop_edition(shelf.embedder, edition.id))
            raise
        document = DocumentInfo(collection, name, len(text), len(passages), shelf.embedder, time.time(), edition.id)
        await self._catalogue.enter(shelf, document, postings, old)
        for replaced in old:
            for holder in await self._holders(shelf, replaced):
                await tidy(self._vectors.drop_edition(holder, replaced.edition))
        return document

    async def list(self, tenant: str, collection: str) -> builtins.list[DocumentInfo]:
        shelves = await self._catalogue.shelves(tenant, [_folded(collection)])
        return await self._catalogue.documents(shelves[0]) if shelves else []

    async def collections(self, tenant: str) -> builtins.list[CollectionInfo]:
        found = []
        for shelf in await self._catalogue.shelves(tenant):
            sizes = [document.passages for document in await self._catalogue.documents(shelf)]
            found.append(CollectionInfo(shelf.collection, shelf.embedder, len(sizes), sum(sizes)))
        return found

    async def read(self, tenant: str, collection: str, name: str) -> tuple[DocumentInfo, builtins.list[str]]:
        """A document and its passages, in order."""
        _, document = await self._listed(tenant, collection, name)
        return document, await self._editions.texts(document)

    async def remove(self, tenant: str, collection: str, name: str) -> None:
        shelf, document = await self._listed(tenant, collection, name)
        # The text goes first: if Chroma fails, the document is still listed, and can be removed again.
        abandoned = time.time() - ABANDONED_SECONDS
        for embedder in await self._holders(shelf, document):
            await self._vectors.drop_document(embedder, shelf.id, document.name, saved_before=abandoned)
            await self._vectors.drop_edition(embedder, document.edition)
        await self._catalogue.strike(shelf, document)
        await tidy(self._vectors.wipe())

    async def reembed(self, tenant: str, collection: str, embedder: str | None = None) -> Move:
        """One step of a move to this embedder, or else to the default one."""
        if not (shelves := await self._catalogue.shelves(tenant, [_folded(collection)])):
            raise NotFoundError(f"There is no collection {collection[:64]!r}.")
        await self._embedders.fetch(embedder or DEFAULT_FOR_DOCUMENTS)
        return await self._mover.step(shelves[0], embedder or DEFAULT_FOR_DOCUMENTS)

    async def search(
        self,
        tenant: str,
        collections: Sequence[str],
        question: str,
        limit: int = 5,
        *,
        before: str = "",
        caller: Caller = NOBODY,
        on_words_only: Callable[[], object] = lambda: None,
        remote: bool = True,
    ) -> builtins.list[Passage]:
        """Best first. `before` is the same person's previous message.

        If the embedder fails, words alone decide, and `on_words_only` is called. Without `remote`, they also decide in
        a collection with a hosted embedder.
        """
        if not collections or limit < 1:
            return []
        shelves = await self._catalogue.shelves(tenant, [_folded(collection) for collection in collections])
        queries = Query.readings(question, before) if shelves else []

        async def find(shelf: Shelf, query: Query) -> Sequence[Passage]:
            usable = remote or not is_hosted(shelf.embedder)
            embedder = self._embedders.named(shelf.embedder, caller) if usable else None
            return await self._find(shelf, query, limit, embedder, on_words_only)

        found: list[Passage] = []
        for shelf, query in product(shelves, queries):
            try:
                found += await find(shelf, query)
            except DocumentsLostError:
                # They may only have been replaced, removed or moved since the catalogue was read.
                for revised in await self._catalogue.shelves(tenant, [shelf.collection]):
                    found += await find(revised, query)
        return _best(found, limit)

    async def has_any(self, tenant: str, collections: Sequence[str]) -> bool:
        """Most tenants have no documents, and then their questions need not be read."""
        return bool(collections and await self._catalogue.shelves(tenant, list(map(_folded, collections))))

    async def embedders(self) -> set[str]:
        """Those that a replica needs, to search every tenant's collections."""
        return await self._catalogue.embedders()

    async def _default_embedder(self, on_warning: Callable[[str], object] | None) -> str:
        try:
            await self._embedders.fetch(DEFAULT_FOR_DOCUMENTS)
        except EmbedderError as error:
            warning = f"{error} {OFFLINE}"
            log.warning(warning)
            if on_warning:
                on_warning(warning)
            return LOCAL
        return DEFAULT_FOR_DOCUMENTS

    async def _listed(self, tenant: str, collection: str, name: str) -> tuple[Shelf, DocumentInfo]:
        shelves = await self._catalogue.shelves(tenant, [_folded(collection)])
        if not shelves or not (found := await self._catalogue.documents(shelves[0], [_composed(name)])):
            raise NotFoundError(f"The collection {collection[:64]!r} has no document {name[:NAME_CHARACTERS]!r}.")
        return shelves[0], found[0]

    async def _holders(self, shelf: Shelf, document: DocumentInfo) -> set[str]:
        """The embedders that have its passages: two, during a move."""
        return {document.embedder, await self._catalogue.destination(shelf) or document.embedder}

    async def _find(
        self, shelf: Shelf, query: Query, limit: int, embedder: Embedder | None, on_words_only: Callable[[], object]
    ) -> Sequence[Passage]:
        key = (shelf, query.text, *query.words.items(), limit, embedder is None)
        if key not in self._answers:
            try:
                self._answers[key] = _best(await self._search.find(shelf, query, limit, embedder), limit)
            except EmbedderError:
                on_words_only()
                return await self._search.find(shelf, query, limit, None)
        return self._answers[key]


def _best(passages: Sequence[Passage], limit: int) -> list[Passage]:
    distinct: dict[str, Passage] = {}
    for passage in sorted(passages, key=lambda passage: -passage.score):
        distinct.setdefault(passage.text, passage)
    best = list(distinct.values())[:limit]
    return [passage for passage in best if passage.score >= SHARE_OF_BEST * best[0].score]


def _prepare(name: str, text: str) -> tuple[list[str], bytes]:
    text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff")).encode(errors="replace").decode()
    passages = list(islice(split_passages(text), MOST_PASSAGES + 1))
    if not passages:
        raise RequestError(f"The document {name!r} has no text.", param="text")
    if len(passages) > MOST_PASSAGES:
        raise RequestError(f"{name!r} has over {MOST_PASSAGES:,} passages. Split it.", status=413, param="text")
    return passages, postings_for(name, passages)


def _check(collection: str, name: str, text: str) -> None:
    if not _COLLECTION.fullmatch(collection):
        raise RequestError(
            "A collection's name is 1 to 64 letters, digits or underscores, with dots or dashes after the first.",
            param="collection",
        )
    if not name or len(name) > NAME_CHARACTERS or _CONTROL.search(name):
        raise RequestError(f"A document's name is one line of 1 to {NAME_CHARACTERS} characters.", param="name")
    if len(text) > MOST_CHARACTERS:
        message = f"{name!r} has {len(text):,} characters, and the limit is {MOST_CHARACTERS:,}. Split it."
        raise RequestError(message, status=413, param="text")


def _check_embedder(collection: str, standing: str, wanted: str) -> None:
    if standing != wanted:
        raise RequestError(
            f"The collection {collection!r} uses the embedder {standing!r}, not {wanted!r}. "
            "Name no embedder, or move the collection with `context-mode knowledge reembed`.",
            status=409,
            param="embedder",
        )


def _composed(name: str) -> str:
    """macOS writes accents in file names as separate characters."""
    return unicodedata.normalize("NFC", name.strip())


def _folded(collection: str) -> str:
    return _composed(collection).lower()
