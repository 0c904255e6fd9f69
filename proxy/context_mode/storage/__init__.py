"""Holds the state: a `Store` (Redis or SQLite) for records, and a `VectorStore` (Chroma) for vectors.

Neither touches the network until it is used, and every failure of either is a `StoreError`.
"""

from pathlib import Path

from context_mode.storage.sqlite import SqliteStore
from context_mode.storage.store import Store

SQLITE_FILE = "state.sqlite3"


def open_store(data_dir: Path, redis_url: str | None) -> Store:
    if not redis_url:
        return SqliteStore(data_dir / SQLITE_FILE)
    # Those who use no Redis do not wait for its client to load.
    from context_mode.storage.redis import RedisStore

    return RedisStore(redis_url)
