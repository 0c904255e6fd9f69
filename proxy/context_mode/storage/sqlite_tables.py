"""Keeps Redis's values, maps and rankings in SQL. A key past its time reads as absent, even before it is purged."""

import math
import sqlite3
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from context_mode.storage import store
from context_mode.storage.store import FORMAT_VERSION, KeyChange, Timed, Unless, check_format, to_bytes, to_name

# A request changes a row or two in each of twenty pages, so they are small. `tidy` moves the log into the file.
SETTINGS = """
    PRAGMA page_size = 1024; PRAGMA wal_autocheckpoint = 0; PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON; PRAGMA foreign_keys = ON"""
# Values are apart from `keys`, so that renewing a key does not rewrite its value.
SCHEMA = """
    CREATE TABLE keys (key BLOB PRIMARY KEY, expires REAL NOT NULL) WITHOUT ROWID;
    CREATE INDEX keys_by_expiry ON keys (expires);
    CREATE TABLE blobs (key BLOB PRIMARY KEY REFERENCES keys ON DELETE CASCADE, value BLOB NOT NULL);
    CREATE TABLE fields (key BLOB REFERENCES keys ON DELETE CASCADE, name BLOB, value BLOB NOT NULL,
        PRIMARY KEY (key, name));
    CREATE TABLE ranks (key BLOB REFERENCES keys ON DELETE CASCADE, member BLOB, score REAL NOT NULL,
        PRIMARY KEY (key, member)) WITHOUT ROWID;
    CREATE INDEX ranks_by_score ON ranks (key, score, member);"""
VERSION_AND_SIZE = """
    SELECT data_version, page_count * page_size FROM pragma_data_version, pragma_page_count, pragma_page_size"""
# Within every SQLite's limit on parameters.
BATCH = 900
_FIELDS = "SELECT name, value FROM keys CROSS JOIN fields USING (key) WHERE key = ? AND expires > ?"
_EXPIRED = "SELECT key FROM keys WHERE expires <= ? LIMIT ?"
_RENEW = "INSERT INTO keys VALUES (?1, ?2) ON CONFLICT (key) DO UPDATE SET expires = ?2 WHERE expires != ?2"
_PUT_FIELD = "INSERT INTO fields VALUES (?1, ?2, CAST(?3 AS BLOB)) ON CONFLICT (key, name) DO "
# As in Redis. A key's own name may be a session's.
_DROP_IF_EMPTY = """DELETE FROM keys WHERE key = ?1 AND NOT EXISTS (SELECT 1 FROM blobs WHERE key = ?1
    UNION ALL SELECT 1 FROM fields WHERE key = ?1 UNION ALL SELECT 1 FROM ranks WHERE key = ?1)"""


def connect(path: Path) -> sqlite3.Connection:
    """Opens the file, and makes its tables if it is new. The connection never waits for a lock."""
    db = sqlite3.connect(path, timeout=0, isolation_level=None, check_same_thread=False)
    try:
        (version,) = db.execute("PRAGMA user_version").fetchone()
        check_format(version, str(path))
        db.executescript(SETTINGS)
        if version < FORMAT_VERSION:
            db.executescript(f"BEGIN; {'' if version else SCHEMA} PRAGMA user_version = {FORMAT_VERSION}; COMMIT")
    except BaseException:
        db.close()
        raise
    return db


def get(db: sqlite3.Connection, keys: Sequence[str]) -> list[bytes | None]:
    query = "SELECT key, value FROM blobs CROSS JOIN keys USING (key) WHERE expires > ? AND blobs.key IN"
    found = dict(_among(db, query, [time.time()], keys))
    return [found.get(key) for key in keys]


def fields(db: sqlite3.Connection, key: str, names: Sequence[str]) -> dict[str, bytes]:
    return dict(_among(db, f"{_FIELDS} AND name IN", [to_bytes(key), time.time()], names))


def all_fields(db: sqlite3.Connection, key: str, limit: int = -1) -> dict[str, bytes]:
    rows = db.execute(f"{_FIELDS} LIMIT ?", (to_bytes(key), time.time(), limit))
    return {to_name(name): value for name, value in rows}


def top(db: sqlite3.Connection, key: str, limit: int, offset: int) -> list[str]:
    query = """SELECT member FROM ranks WHERE key = ?1 AND (SELECT expires FROM keys WHERE key = ?1) > ?2
        ORDER BY score DESC, member DESC LIMIT ?3 OFFSET ?4"""
    return [to_name(member) for (member,) in db.execute(query, (to_bytes(key), time.time(), limit, offset))]


def scan(db: sqlite3.Connection, prefix: str) -> dict[str, float | None]:
    now, first = time.time(), to_bytes(prefix)
    query = "SELECT key, expires FROM keys WHERE key >= ? AND key < ? AND expires > ?"
    rows = db.execute(query, (first, first + b"\xff", now))
    return {to_name(key): None if expires == math.inf else expires - now for key, expires in rows}


def apply(db: sqlite3.Connection, changes: Sequence[Timed], unless: Unless) -> bool:
    with db:
        db.execute("BEGIN IMMEDIATE")
        if unless.is_met_by(get(db, unless.keys)):
            return False
        # Renewing an expired key must not bring back what it held.
        if db.execute(_EXPIRED, (now := time.time(), 1)).fetchone():
            named = [(to_bytes(change.key), now) for change, _ in changes]
            db.executemany("DELETE FROM keys WHERE key = ? AND expires <= ?", named)
        for change, ttl in changes:
            if not (isinstance(change, store.Put) and change.if_absent and get(db, [change.key]) != [None]):
                _change(db, change, math.inf if ttl is None else now + ttl)
    return True


def purge(db: sqlite3.Connection) -> bool:
    """Deletes a few expired keys, so that no request waits long behind it. Returns whether there were any."""
    if has_expired := db.execute(_EXPIRED, (time.time(), 1)).fetchone() is not None:
        db.execute(f"DELETE FROM keys WHERE key IN ({_EXPIRED})", (time.time(), 200))
    return has_expired


def _change(db: sqlite3.Connection, change: KeyChange, expires: float) -> None:
    key = to_bytes(change.key)
    if isinstance(change, (store.Put, store.PutFields, store.AddToFields, store.Rank)):
        db.execute(_RENEW, (key, expires))
    match change:
        case store.PutFields(_, values, if_absent):
            query = _PUT_FIELD + ("NOTHING" if if_absent else "UPDATE SET value = ?3")
            db.executemany(query, [(key, to_bytes(name), value) for name, value in values.items()])
        case store.AddToFields(_, amounts):
            query = _PUT_FIELD + "UPDATE SET value = CAST(value + ?3 AS BLOB)"
            db.executemany(query, [(key, to_bytes(name), amount) for name, amount in amounts.items()])
        case store.Put(_, value):
            db.execute("REPLACE INTO blobs VALUES (?, ?)", (key, value))
        case store.Rank(_, member, score, floor):
            db.execute("REPLACE INTO ranks VALUES (?, ?, ?)", (key, to_bytes(member), score))
            db.execute("DELETE FROM ranks WHERE key = ? AND score < ?", (key, floor))
        case store.Touch():
            db.execute("UPDATE keys SET expires = ? WHERE key = ?", (expires, key))
        case store.DropFields(_, names):
            db.executemany("DELETE FROM fields WHERE key = ? AND name = ?", [(key, to_bytes(name)) for name in names])
            db.execute(_DROP_IF_EMPTY, (key,))
        case store.Unrank(_, member):
            db.execute("DELETE FROM ranks WHERE key = ? AND member = ?", (key, to_bytes(member)))
            db.execute(_DROP_IF_EMPTY, (key,))
        case store.Drop():
            db.execute("DELETE FROM keys WHERE key = ?", (key,))


def _among(
    db: sqlite3.Connection, query: str, given: list[object], names: Sequence[str]
) -> Iterator[tuple[str, bytes]]:
    """Yields the rows of a query that ends in `IN`, for any number of names."""
    for at in range(0, len(names), BATCH):
        batch = [to_bytes(name) for name in names[at : at + BATCH]]
        # Few sizes of list, so that few statements are compiled and cached.
        batch += batch[:1] * (-len(batch) % (1 if len(batch) <= 16 else 60))
        for name, value in db.execute(f"{query} ({','.join('?' * len(batch))})", [*given, *batch]):
            yield to_name(name), value
