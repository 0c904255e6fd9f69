"""Embedded Chroma, as its own process sees it. Requests arrive on standard input, and it ends when that closes."""

import os
import pickle
import sys
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from context_mode.errors import StoreError
from context_mode.storage.chroma_client import PASSAGES, PREFIX, WRITES, ChromaClient, Verb
from context_mode.storage.chroma_files import ChromaFiles

# A file of this size is rewritten in about a second.
QUICK_WIPE_BYTES = 32 << 20
HANDOVER_SECONDS = 15
COPIED_AT_ONCE = 64
LISTED_AT_ONCE = 5000
COPY = "copy-of-"


@dataclass
class _Rebuild:
    """Until the copy takes the collection's place, reads go to the collection and writes to both."""

    name: str
    waiting: list[str]


class ChromaFolder(ChromaClient):
    """For one thread."""

    def __init__(self, folder: Path) -> None:
        settings = {"chroma_api_impl": "chromadb.api.rust.RustBindingsAPI", "is_persistent": True}
        super().__init__(f"Chroma in {folder}", settings | {"persist_directory": str(folder)})
        self._files = ChromaFiles(folder)
        # It is there while the files hold no deleted text. So a folder from an older release is wiped once.
        self._wiped = folder / "wiped"
        self._has_deleted = False
        self._rebuild: _Rebuild | None = None

    def wipe(self) -> None:
        if self._has_deleted:
            self._wiped.unlink(missing_ok=True)
            if self._files.database_bytes <= QUICK_WIPE_BYTES:
                self._wipe()

    def tidy(self) -> bool:
        if rebuild := self._rebuild or self._next_rebuild():
            # A step that fails gives the rebuild up.
            self._rebuild = None
            if rebuild.waiting:
                self._copy_some(rebuild)
                self._rebuild = rebuild
            else:
                self._put_copy_in_place(rebuild.name)
            return True
        if not self._wiped.exists():
            self._wipe()
        return False

    def _perform(self, verb: Verb, collection: str, arguments: dict[str, Any]) -> Any:
        self._has_deleted |= verb == "delete"
        if verb == "drop" or (verb == "delete" and collection.startswith(PASSAGES)):
            self._wiped.unlink(missing_ok=True)
        try:
            if verb in WRITES and (rebuild := self._rebuild) and rebuild.name == collection:
                self._rebuild = None
                result = super()._perform(verb, collection, arguments)
                super()._perform(verb, COPY + collection, arguments)
                self._rebuild = rebuild
                return result
            return super()._perform(verb, collection, arguments)
        finally:
            self._files.blank_unused_room()

    def _wipe(self) -> None:
        self.close()
        self._files.wipe()
        self._wiped.touch()
        self._has_deleted = False

    def _next_rebuild(self) -> _Rebuild | None:
        """Of a collection that is more dead than alive, so that the work is in line with what was deleted."""
        self._settle_copies(client := self._connected())
        for name in self._checked_names(client):
            collection = self._collection(name)
            if self._files.records_held(str(collection.id)) > 2 * (count := collection.count()):
                pages = (
                    collection.get(limit=LISTED_AT_ONCE, offset=at, include=[])
                    for at in range(0, count, LISTED_AT_ONCE)
                )
                return _Rebuild(name, [id for page in pages for id in page["ids"]])
        return None

    def _copy_some(self, rebuild: _Rebuild) -> None:
        ids = rebuild.waiting[-COPIED_AT_ONCE:]
        found: Any = self._collection(rebuild.name).get(ids, include=["embeddings", "metadatas", "documents"])
        if found["ids"]:
            columns = {column: found[column] for column in ("ids", "embeddings", "metadatas", "documents")}
            self._collection(COPY + rebuild.name).upsert(**columns)
        del rebuild.waiting[-COPIED_AT_ONCE:]

    def _put_copy_in_place(self, name: str) -> None:
        try:
            self._perform("drop", name, {})
        finally:
            # The next connection settles it, as it does after a crash.
            self.close()

    def _prepare(self, client: Any) -> None:
        super()._prepare(client)
        if not self._rebuild:
            self._settle_copies(client)

    def _settle_copies(self, client: Any) -> None:
        """A copy is complete if its collection is gone. Any other was cut short."""
        collections = {collection.name: collection for collection in client.list_collections()}
        for name, copy in collections.items():
            if name.startswith(PREFIX + COPY):
                self._wiped.unlink(missing_ok=True)
                self._collections = {}
                if (original := PREFIX + name.removeprefix(PREFIX + COPY)) in collections:
                    client.delete_collection(name)
                else:
                    copy.modify(name=original)


def serve(folder: Path) -> None:
    os.umask(0o077)
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a library prints must not land among the replies.
    # After `kill -9` of a proxy, its Chroma may still be finishing a write when the next one starts.
    handover = FileLock(folder / "writer.lock", timeout=HANDOVER_SECONDS)
    with handover, closing(ChromaFolder(folder)) as chroma, suppress(EOFError, BrokenPipeError), replies:
        while True:
            verb, collection, arguments = pickle.load(sys.stdin.buffer)
            try:
                reply: Any = chroma.perform(verb, collection, **arguments)
            except StoreError as error:
                reply = error
            pickle.dump(reply, replies)
            replies.flush()


if __name__ == "__main__":
    serve(Path(sys.argv[1]))
