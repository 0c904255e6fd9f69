"""What a running proxy's SQLite file holds."""

import sqlite3
from contextlib import closing


def stored_keys(proxy, prefix):
    with _opened(proxy) as db:
        return {key for (key,) in db.execute("SELECT key FROM keys") if key.startswith(prefix)}


def stored_bytes(proxy):
    with _opened(proxy) as db:
        tables = [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        rows = (row for table in tables for row in db.execute(f"SELECT * FROM {table}"))
        return sum(len(cell) if isinstance(cell, bytes | str) else 8 for row in rows for cell in row)


def _opened(proxy):
    return closing(sqlite3.connect(proxy.data_dir / "state.sqlite3"))
