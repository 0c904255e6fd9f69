"""SQLite survives kills, locks, damage and a full disk, and leaves nothing deleted on it."""

import asyncio
import random
import sqlite3
import subprocess
import sys
import threading
from contextlib import aclosing, closing

import pytest

from context_mode.errors import StoreError
from context_mode.storage import sqlite
from context_mode.storage.breaker import Patience
from context_mode.storage.sqlite import SqliteStore
from context_mode.storage.store import FORMAT_VERSION, Drop, Put, PutFields, Rank, Unrank, UnusableStoreError
from tests.support.servers import eventually, is_on_disk

COUNT_THEN_DIE = """
import asyncio, os, pathlib, sys
from context_mode.storage.sqlite import SqliteStore
from context_mode.storage.store import AddToFields

async def main():
    store = SqliteStore(pathlib.Path(sys.argv[1]))
    for _ in range(100):
        await store.apply([AddToFields("counts", {"n": 1})], None)
    os.kill(os.getpid(), 9)

asyncio.run(main())
"""
FILL_THE_DISK = """
import asyncio, pathlib, resource, sys
from context_mode.errors import StoreError
from context_mode.storage import open_store
from context_mode.storage.store import Put

async def main():
    store = open_store(pathlib.Path(sys.argv[1]), None)
    await store.apply([Put("before", b"kept")], None)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, limits[1]))
    for _ in range(5):
        try:
            await store.apply([Put("small", b"x"), Put("big", bytes(500_000))], None)
        except StoreError:
            print(await store.get(["before", "small"]))
    resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    await store.apply([Put("big", bytes(500_000))], None)

asyncio.run(main())
"""
FORMAT_1 = """
CREATE TABLE keys (key BLOB PRIMARY KEY, expires REAL NOT NULL) WITHOUT ROWID;
CREATE TABLE blobs (key BLOB PRIMARY KEY REFERENCES keys ON DELETE CASCADE, value BLOB NOT NULL);
CREATE TABLE fields (key BLOB REFERENCES keys ON DELETE CASCADE, name BLOB, value BLOB, PRIMARY KEY (key, name));
CREATE TABLE ranks (key BLOB REFERENCES keys ON DELETE CASCADE, member BLOB, score REAL, PRIMARY KEY (key, member));
INSERT INTO keys VALUES (x'76', 9e999), (x'6d', 9e999), (x'72', 9e999);
INSERT INTO blobs VALUES (x'76', x'31');
INSERT INTO fields VALUES (x'6d', x'61', x'32');
INSERT INTO ranks VALUES (x'72', x'62', 3);
PRAGMA user_version = 1;
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data" / "state.sqlite3"


@pytest.fixture
async def store(path):
    async with aclosing(SqliteStore(path, tidy_every=0.02)) as opened:
        yield opened


def execute(path, script):
    path.parent.mkdir(exist_ok=True)
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


async def test_calls_run_in_the_order_made(store):
    calls = [call for n in range(50) for call in (store.apply([Put("k", b"%d" % n)], None), store.get(["k"]))]
    assert (await asyncio.gather(*calls))[1::2] == [[b"%d" % n] for n in range(50)]


async def test_processes_share_a_new_file_and_a_kill_loses_nothing_acknowledged(path, store):
    writers = [await asyncio.create_subprocess_exec(sys.executable, "-c", COUNT_THEN_DIE, path) for _ in range(3)]
    assert [await writer.wait() for writer in writers] == [-9] * 3
    assert await store.fields("counts") == {"n": b"300"}


def test_a_full_disk_fails_writes_whole_while_reads_go_on(tmp_path):
    run = subprocess.run([sys.executable, "-c", FILL_THE_DISK, tmp_path], capture_output=True, text=True, check=True)
    assert run.stdout.splitlines() == ["[b'kept', None]"] * 5


async def test_dropped_and_expired_text_leaves_the_disk(path, store):
    def on_disk():
        return b"secret" in b"".join(file.read_bytes() for file in path.parent.iterdir())

    async def gone():
        return not on_disk()

    await store.apply([Put("dropped", b"secret " * 3000), Put("kept", b"kept")], None)
    assert on_disk()
    await store.apply([PutFields(f"expired:{n}", {"text": b"secret"}) for n in range(500)], 0.001)
    await store.apply([Drop("dropped")], None)
    await eventually(gone)
    assert await store.get(["kept"]) == [b"kept"]


async def test_only_the_owner_can_read_the_files(path, store):
    await store.apply([Put("k", b"v")], None)
    assert {file.stat().st_mode & 0o077 for file in [path.parent, *path.parent.iterdir()]} == {0}


@pytest.mark.parametrize("intact_bytes", [0, 4096])
async def test_a_damaged_file_is_set_aside(path, store, intact_bytes):
    async with aclosing(SqliteStore(path)) as earlier:
        await earlier.apply([Put("k", b"old")], None)
    path.write_bytes(path.read_bytes()[:intact_bytes].ljust(path.stat().st_size, b"\xa5"))
    assert await store.put_if_absent("k", b"new", 60) == b"new"
    assert path.with_name("state.sqlite3.damaged").exists()


async def test_a_lock_held_elsewhere_fails_writes_but_not_reads(path, store, monkeypatch):
    monkeypatch.setattr(sqlite, "LOCK_WAIT_SECONDS", 0.05)
    await store.apply([Put("k", b"1")], None)
    with closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(StoreError, match="locked"):
            await store.apply([Put("k", b"2")], None)
        assert await store.get(["k"]) == [b"1"]
    await store.apply([Put("k", b"3")], None)
    assert await store.get(["k"]) == [b"3"]


async def test_a_file_of_format_1_opens(path, store):
    execute(path, FORMAT_1)
    assert [await store.get(["v"]), await store.fields("m"), await store.top("r", 1)] == [[b"1"], {"a": b"2"}, ["b"]]


async def test_a_newer_format_is_refused_and_left_untouched(path, store):
    execute(path, f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    before = path.read_bytes()
    with pytest.raises(UnusableStoreError, match="Upgrade context-mode"):
        await store.apply([Put("k", b"v")], None)
    assert path.read_bytes() == before


async def test_a_folder_that_cannot_be_made_is_a_store_error(path, store):
    path.parent.write_text("a file in the way")
    with pytest.raises(StoreError, match=r"state\.sqlite3"):
        await store.ping()


@pytest.mark.parametrize("is_large", [False, True])
async def test_rows_that_moved_between_pages_leave_no_copies_when_they_are_dropped(tmp_path, monkeypatch, is_large):
    monkeypatch.setattr(sqlite, "QUICK_VACUUM_BYTES", 0 if is_large else sqlite.QUICK_VACUUM_BYTES)
    chance = random.Random(1)
    names = [f"name{chance.getrandbits(60):x}" for _ in range(100)]

    async def left():
        return [name for name in names[:50] if is_on_disk(tmp_path, name)]

    async def is_clear():
        return not await left()

    async with aclosing(SqliteStore(tmp_path / "state", tidy_every=0.01)) as store:
        for _ in range(8):
            texts = {name: name.encode() * chance.randint(1, 40) for name in chance.sample(names, len(names))}
            fields = [PutFields(name, {str(chance.random()): text, "tip": text}) for name, text in texts.items()]
            await store.apply([*fields, *(Rank("all", name, chance.random()) for name in names)], 600)
        await store.apply([change for name in names[:50] for change in (Drop(name), Unrank("all", name))], None)
        if is_large:
            await eventually(lambda: asyncio.to_thread(lambda: not (tmp_path / "state-wal").stat().st_size))
            assert await left(), "a large file is not rewritten while it is in use"
            monkeypatch.setattr(sqlite, "IDLE_SECONDS", 0)
        await eventually(is_clear)
        assert sorted(await store.top("all", 100)) == sorted(names[50:])


def test_keys_that_keep_expiring_do_not_put_off_the_rewrite_of_a_large_file(tmp_path, monkeypatch):
    now, statements = [0], []
    monkeypatch.setattr(sqlite, "QUICK_VACUUM_BYTES", 0)
    monkeypatch.setattr(sqlite, "monotonic", lambda: now[0])
    with closing(sqlite._File(tmp_path / "state")) as file:
        file.run(file.tidy)
        file.note_deletion(is_urgent=True)
        file.db.execute("INSERT INTO keys VALUES ('expired', 0)")
        file.db.set_trace_callback(statements.append)
        now[0] += sqlite.IDLE_SECONDS + 1
        while file.run(file.tidy):
            pass
    assert "VACUUM" in statements


async def test_a_long_vacuum_is_not_waited_for_and_the_store_answers_again_after_it(path, monkeypatch):
    began, ended = threading.Event(), threading.Event()
    monkeypatch.setattr(sqlite, "PATIENCE", Patience(timeout=0.1, probe_every=0.01))
    monkeypatch.setattr(sqlite._File, "tidy", lambda *_: began.set() or not ended.wait(60))
    store = SqliteStore(path, tidy_every=0.01)
    try:
        await store.scan("")
        await asyncio.to_thread(began.wait, 60)
        with pytest.raises(StoreError, match="gave no answer"):
            await store.get(["a"])
        ended.set()
        assert await eventually(lambda: store.get(["a"])) == [None]
    finally:
        ended.set()
        await store.aclose()
