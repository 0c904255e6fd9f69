"""Embedded Chroma, as its own process sees it. Requests arrive on standard input, and it ends when that closes."""

import os
import pickle
import sqlite3
import sys
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from context_mode.context.errors import StoreError
from context_mode.storage.chroma_client import ChromaClient

# A file of this size is rewritten in about a second.
QUICK_WIPE_BYTES = 32 << 20
HANDOVER_SECONDS = 15
# Chroma leaves deleted text in its write log, its full-text index and its free pages, and has no call that clears them.
WIPE = """
    UPDATE embeddings_queue SET metadata = NULL WHERE id NOT IN (SELECT embedding_id FROM embeddings);
    INSERT INTO embedding_fulltext_search (embedding_fulltext_search) VALUES ('optimize');
    VACUUM;
"""


class ChromaFolder(ChromaClient):
    """For one thread."""

    def __init__(self, folder: Path) -> None:
        settings = {"chroma_api_impl": "chromadb.api.rust.RustBindingsAPI", "is_persistent": True}
        super().__init__(f"Chroma in {folder}", settings | {"persist_directory": str(folder)})
        self._file = folder / "chroma.sqlite3"
        self._wipe_due = folder / "wipe-due"

    def wipe(self, *, newly_forgotten: bool) -> None:
        if newly_forgotten:
            self._wipe_due.touch()
        if not self._wipe_due.exists() or (newly_forgotten and self._file.stat().st_size > QUICK_WIPE_BYTES):
            return
        self.close()
        with closing(sqlite3.connect(self._file, isolation_level=None)) as db:
            db.executescript(WIPE)
        self._wipe_due.unlink()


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
