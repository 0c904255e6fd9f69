"""Chooses the store. Opening does no network call, so a store that is down never stops the start."""

from pathlib import Path

from context_mode.storage.breaker import Patience
from context_mode.storage.guard import GuardedStore
from context_mode.storage.sqlite import SqliteStore

SQLITE_FILE = "state.sqlite3"
REDIS_PATIENCE = Patience(timeout=0.5)
# Longer than SQLite waits for another process's lock.
SQLITE_PATIENCE = Patience(timeout=2.0, in_process=True)


def open_store(data_dir: Path, redis_url: str | None) -> GuardedStore:
    if not redis_url:
        return GuardedStore(SqliteStore(data_dir / SQLITE_FILE), SQLITE_PATIENCE)
    # Those who use no Redis do not wait for its client to load.
    from context_mode.storage.redis import RedisStore

    return GuardedStore(RedisStore(redis_url), REDIS_PATIENCE)
