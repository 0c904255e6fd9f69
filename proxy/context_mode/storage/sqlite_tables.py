"""Redis's values, maps and rankings as SQL. A key past its time reads as absent, whether or not it is purged yet."""

import math
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal, InvalidOperation

from context_mode.storage.format import decode, encode
from context_mode.storage.store import (
    AddToFields,
    Change,
    Drop,
    DropFields,
    KeyChange,
    Put,
    PutFields,
    Rank,
    Touch,
    Unless,
    Unrank,
    with_lifetimes,
)

SCHEMA = (
    "CREATE TABLE keys (key BLOB PRIMARY KEY, expires REAL NOT NULL) WITHOUT ROWID",
    "CREATE INDEX keys_by_expiry ON keys (expires)",
    # Apart from `keys`, so that renewing a key does not rewrite its value.
    "CREATE TABLE blobs (key BLOB PRIMARY KEY REFERENCES keys ON DELETE CASCADE, value BLOB NOT NULL)",
    """CREATE TABLE fields (key BLOB REFERENCES keys ON DELETE CASCADE, name BLOB, value BLOB NOT NULL,
       PRIMARY KEY (key, name))""",
    """CREATE TABLE ranks (key BLOB REFERENCES keys ON DELETE CASCADE, member BLOB, score REAL NOT NULL,
       PRIMARY KEY (key, member)) WITHOUT ROWID""",
    "CREATE INDEX ranks_by_score ON ranks (key, score, member)",
)
# Within every SQLite's limit on parameters.
BATCH = 900
_FIELDS = "SELECT name, value FROM keys CROSS JOIN fields USING (key) WHERE key = ? AND expires > ?"
_RENEW = "INSERT INTO keys VALUES (?1, ?2) ON CONFLICT (key) DO UPDATE SET expires = ?2 WHERE expires != ?2"
_PUT_FIELD = "INSERT INTO fields VALUES (?1, ?2, ?3) ON CONFLICT (key, name) DO UPDATE SET value = ?3"
# As in Redis. A key's own name may be a session's.
_DROP_IF_EMPTY = "DELETE FROM keys WHERE key = :key" + "".join(
    f" AND NOT EXISTS (SELECT 1 FROM {table} WHERE key = :key)" for table in ("blobs", "fields", "ranks")
)


def get(db: sqlite3.Connection, keys: Sequence[str]) -> list[bytes | None]:
    query = "SELECT key, value FROM blobs CROSS JOIN keys USING (key) WHERE expires > ? AND blobs.key IN"
    found = dict(_among(db, query, [time.time()], keys))
    return [found.get(encode(key)) for key in keys]


def fields(db: sqlite3.Connection, key: str, names: Sequence[str] | None) -> dict[str, bytes]:
    live = [encode(key), time.time()]
    rows = db.execute(_FIELDS, live) if names is None else _among(db, f"{_FIELDS} AND name IN", live, names)
    return {decode(name): value for name, value in rows}


def few_fields(db: sqlite3.Connection, key: str, most: int) -> dict[str, bytes] | None:
    """Returns all the fields of a map, or None if there are more than `most`."""
    rows = db.execute(f"{_FIELDS} LIMIT ?", (encode(key), time.time(), most + 1)).fetchall()
    return {decode(name): value for name, value in rows} if len(rows) <= most else None


def top(db: sqlite3.Connection, key: str, limit: int, offset: int) -> list[str]:
    rows = db.execute(
        """SELECT member FROM ranks WHERE key = :key AND (SELECT expires FROM keys WHERE key = :key) > :now
           ORDER BY score DESC, member DESC LIMIT :limit OFFSET :offset""",
        {"key": encode(key), "now": time.time(), "limit": max(limit, 0), "offset": offset},
    )
    return [decode(member) for (member,) in rows]


def scan(db: sqlite3.Connection, prefix: str) -> dict[str, float | None]:
    now, first = time.time(), encode(prefix)
    query = "SELECT key, expires FROM keys WHERE key >= ? AND key < ? AND expires > ?"
    rows = db.execute(query, (first, first + b"\xff", now))
    return {decode(key): None if expires == math.inf else expires - now for key, expires in rows}


def apply(db: sqlite3.Connection, changes: Sequence[Change], ttl: float | None, unless: Unless | None = None) -> bool:
    if unless and unless.is_met_by(get(db, unless.keys)):
        return False
    now = time.time()
    # Renewing an expired key must not bring back what it held.
    may_have_expired = has_expired(db)
    for change, seconds in with_lifetimes(changes, ttl):
        key, expires = encode(change.key), math.inf if seconds is None else now + seconds
        if may_have_expired:
            db.execute("DELETE FROM keys WHERE key = ? AND expires <= ?", (key, now))
        if isinstance(change, Put) and change.if_absent and get(db, [change.key]) != [None]:
            continue
        if isinstance(change, Touch):
            db.execute("UPDATE keys SET expires = ? WHERE key = ?", (expires, key))
        elif isinstance(change, Put | PutFields | AddToFields | Rank):
            db.execute(_RENEW, (key, expires))
        _change(db, key, change)
        if isinstance(change, DropFields | Unrank):
            db.execute(_DROP_IF_EMPTY, {"key": key})
    return True


def has_expired(db: sqlite3.Connection) -> bool:
    return db.execute("SELECT 1 FROM keys WHERE expires <= ? LIMIT 1", (time.time(),)).fetchone() is not None


def purge(db: sqlite3.Connection) -> None:
    """Deletes expired keys, a few at a time, so that no request waits long behind it."""
    db.execute("DELETE FROM keys WHERE key IN (SELECT key FROM keys WHERE expires <= ? LIMIT 200)", (time.time(),))


def _change(db: sqlite3.Connection, key: bytes, change: KeyChange) -> None:
    match change:
        case Put(value=value):
            db.execute("REPLACE INTO blobs VALUES (?, ?)", (key, value))
        case PutFields(fields=values, if_absent=True):
            _put_fields(db, key, {**values, **fields(db, change.key, list(values))})
        case PutFields(fields=values):
            _put_fields(db, key, values)
        case AddToFields(amounts=amounts):
            before = fields(db, change.key, list(amounts))
            _put_fields(db, key, {name: _sum(before.get(name, b"0"), amounts[name]) for name in amounts})
        case DropFields(fields=names):
            db.executemany("DELETE FROM fields WHERE key = ? AND name = ?", [(key, encode(name)) for name in names])
        case Rank(member=member, score=score, floor=floor):
            db.execute("REPLACE INTO ranks VALUES (?, ?, ?)", (key, encode(member), score))
            db.execute("DELETE FROM ranks WHERE key = ? AND score < ?", (key, floor))
        case Unrank(member=member):
            db.execute("DELETE FROM ranks WHERE key = ? AND member = ?", (key, encode(member)))
        case Drop():
            db.execute("DELETE FROM keys WHERE key = ?", (key,))


def _put_fields(db: sqlite3.Connection, key: bytes, values: Mapping[str, bytes]) -> None:
    db.executemany(_PUT_FIELD, [(key, encode(name), values[name]) for name in values])


def _sum(counter: bytes, amount: float) -> bytes:
    """Returns the new count as Redis writes it: with no exponent, and no `.0`."""
    if isinstance(amount, int) and counter.isdigit():
        return b"%d" % (int(counter) + amount)
    try:
        total = Decimal(counter.decode("latin-1")) + Decimal(str(amount))
    except InvalidOperation:
        total = Decimal("NaN")
    if not total.is_finite():
        raise sqlite3.DataError("a counter is not a number")
    return format(total.normalize(), "f").encode()


def _among(
    db: sqlite3.Connection, query: str, parameters: Sequence[object], names: Sequence[str]
) -> Iterator[tuple[bytes, bytes]]:
    for at in range(0, len(names), BATCH):
        batch = [encode(name) for name in names[at : at + BATCH]]
        # Few sizes of list, so that few statements are compiled and cached.
        batch += batch[:1] * (-len(batch) % (1 if len(batch) <= 16 else 60))
        yield from db.execute(f"{query} ({','.join('?' * len(batch))})", [*parameters, *batch])
