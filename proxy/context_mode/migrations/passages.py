"""Moves the passages that 0.1.0 kept in Chroma: their text to the store, and their vectors to where they are kept now.

What is left in the old Chroma says whether this is done. A mark in the store could not, since a process may have the
store without having the data folder.
"""

import logging
from contextlib import aclosing

import numpy as np
from filelock import AsyncFileLock

from context_mode.jobs import compute
from context_mode.knowledge.catalogue import Catalogue, content_of
from context_mode.knowledge.intake import postings_for
from context_mode.knowledge.records import DocumentInfo
from context_mode.storage.store import Store
from context_mode.storage.vectors import BATCH, DEFAULT_TENANT, Chroma, PassageVectors, collection_name

OLD_PREFIX = "context-mode-v1-"
PAGE = 2000

log = logging.getLogger(__name__)


async def move_passages(store: Store, vectors: PassageVectors) -> None:
    if folder := vectors.chroma.folder:
        async with aclosing(Chroma(folder.path.with_name("chroma"), tenant=DEFAULT_TENANT)) as old:
            if not old.is_unused:
                async with AsyncFileLock(folder.path.with_name("chroma.lock"), run_in_executor=False):
                    if await _move_all(old, store, vectors):
                        await old.erase()
    elif await _move_all(vectors.chroma, store, vectors):
        for name in await vectors.chroma.collections(OLD_PREFIX):
            await vectors.chroma.drop(name)


async def _move_all(old: Chroma, store: Store, vectors: PassageVectors) -> bool:
    """Moves every document that the store lists, and says whether those were all that Chroma held."""
    catalogue, held, moved = Catalogue(store), set[str](), set[str]()
    for name in await old.collections(OLD_PREFIX):
        owners = await _owners(old, name) if "-passages-" in name else {}
        held |= owners.keys()
        for owner in set(owners.values()):
            for document in await catalogue.documents(owner):
                if document.edition in owners and name.endswith(collection_name("-", document.embedder)):
                    if not await catalogue.has_texts(owner, document):
                        await _move(old, name, store, vectors, owner, document)
                    moved.add(document.edition)
    if held != moved:
        log.warning("Chroma's %s* collections hold text that this store does not list, so they stay.", OLD_PREFIX)
    return held == moved


async def _owners(old: Chroma, name: str) -> dict[str, str]:
    """Maps each edition that a Chroma collection holds to the id of its owner."""
    owners, offset = dict[str, str](), 0
    while page := (await old.call(name, "get", limit=PAGE, offset=offset, include=["metadatas"]))["metadatas"]:
        owners |= {metadata["edition"]: metadata["shelf"] for metadata in page}
        offset += PAGE
    return owners


async def _move(old: Chroma, name: str, store: Store, new: PassageVectors, owner: str, document: DocumentInfo) -> None:
    ids, texts = document.passage_ids(), dict[str, str]()
    for at in range(0, len(ids), BATCH):
        found = await old.call(name, "get", ids=ids[at : at + BATCH], include=["documents", "embeddings"])
        texts.update(zip(found["ids"], found["documents"], strict=True))
        rows = dict(zip(found["ids"], np.array(found["embeddings"], np.float32), strict=True))
        await new.save(document.embedder, owner, document.edition, rows)
    # Fewer are found if another replica has finished the move, and dropped the collection.
    if len(texts) == len(ids):
        passages = [texts[id] for id in ids]
        postings = await compute(postings_for, document.name, passages)
        await store.apply(content_of(owner, document, passages, postings), None)
