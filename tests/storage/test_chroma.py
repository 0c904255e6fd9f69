"""Vectors are kept, found and deleted, in a Chroma server and in the embedded one."""

import asyncio
import os
from base64 import b64decode
from contextlib import aclosing
from uuid import uuid4

import httpx
import numpy as np
import psutil
import pytest

from context_mode.errors import ConfigError, StoreError
from context_mode.storage.chroma_server import ADDRESS_FILE, TENANT_FILE
from context_mode.storage.vectors import VectorStore
from tests.support.loopback import Loopback, Raw
from tests.support.servers import ChromaServer, eventually, is_on_disk

LONG = 600


@pytest.fixture(scope="module")
def server():
    with ChromaServer() as running:
        yield running


@pytest.fixture
async def remote(server, tmp_path):
    async with aclosing(VectorStore(tmp_path, server.url)) as opened:
        yield opened


@pytest.fixture
async def embedded(tmp_path):
    async with aclosing(VectorStore(tmp_path, None)) as opened:
        yield opened


def rows(count, width=8):
    matrix = np.random.default_rng().normal(size=(count, width)).astype(np.float32)
    return {uuid4().hex: row for row in matrix}


def as_bytes(vectors):
    return {id: row.tobytes() for id, row in vectors.items()}


def servers_in(folder):
    return [child for child in psutil.Process().children() if child.is_running() and _works_in(child, folder)]


def _works_in(process, folder):
    return process.status() != psutil.STATUS_ZOMBIE and process.cwd().startswith(str(folder))


def bytes_in(folder):
    return b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())


async def test_vectors_come_back_bit_for_bit(remote):
    saved = rows(130)
    await remote.chunks.save("exact", "session", saved, LONG)
    assert as_bytes(await remote.chunks.load("exact", [*map(str, range(600)), *saved, *saved])) == as_bytes(saved)
    assert await remote.chunks.load("exact", []) == {}


async def test_embedders_never_mix_and_forgetting_a_session_covers_them_all(remote):
    mine, theirs = rows(2), rows(2)
    await remote.chunks.save("vendor/model", "mine", mine, LONG)
    await remote.chunks.save("vendor/model", "theirs", theirs, LONG)
    await remote.chunks.save("vendor:model", "mine", {next(iter(mine)): np.ones(16, np.float32)}, LONG)
    assert [len(row) for row in (await remote.chunks.load("vendor:model", list(mine))).values()] == [16]
    await remote.chunks.forget("mine")
    assert await remote.chunks.load("vendor:model", list(mine)) == {}
    assert set(await remote.chunks.load("vendor/model", [*mine, *theirs])) == set(theirs)


async def test_only_chunks_past_their_time_expire(remote):
    stale, fresh = rows(2), rows(2)
    await remote.passages.save("exact", "owner", "edition", {"passage": np.ones(8, np.float32)})
    await remote.chunks.save("exact", "stale", stale, 0.001)
    await remote.chunks.save("exact", "fresh", fresh, LONG)
    await remote.chunks.expire(LONG)
    assert set(await remote.chunks.load("exact", [*stale, *fresh])) == set(fresh)
    assert list(await remote.passages.load("exact", ["passage"])) == ["passage"]


async def test_the_nearest_passages_are_the_owners_however_they_are_outnumbered(remote):
    for owner, distances in {"large": range(40), "small": range(50, 54)}.items():
        await remote.passages.save("line", owner, owner, {f"{owner}{n}": np.array([n, 1]) for n in distances})
    origin = np.array([0, 1], np.float32)
    assert await remote.passages.nearest("line", "large", origin, 2) == ["large0", "large1"]
    assert await remote.passages.nearest("line", "small", origin, 2) == ["small50", "small51"]
    await remote.passages.drop_edition("small")
    assert await remote.passages.nearest("line", "small", origin, 9) == []
    assert await remote.passages.nearest("line", "large", origin, 1) == ["large0"]


async def test_service_comes_back_by_itself_after_a_hang_a_kill_and_a_wipe(server, remote):
    saved = rows(2)
    await remote.chunks.save("exact", "session", saved, LONG)
    server.hang()
    failures = await asyncio.gather(*(remote.ping() for _ in range(400)), return_exceptions=True)
    assert all(isinstance(failure, StoreError) for failure in failures)
    with pytest.raises(StoreError, match="not answering"):
        await remote.chunks.save("exact", "session", saved, LONG)
    server.resume()
    assert await eventually(lambda: remote.chunks.load("exact", list(saved)))

    server.kill()
    with pytest.raises(StoreError):
        await remote.chunks.load("exact", list(saved))
    server.start()
    assert await eventually(lambda: remote.chunks.load("exact", list(saved)))

    server.empty()
    assert await remote.chunks.load("exact", list(saved)) == {}
    await remote.chunks.save("exact", "session", saved, LONG)
    assert len(await remote.chunks.load("exact", list(saved))) == 2


@pytest.mark.parametrize("url", ["127.0.0.1:8000", "ftp://127.0.0.1:21", "http://", "http://me:hunter2@127.0.0.1:port"])
def test_a_bad_url_stops_the_start(url, tmp_path):
    with pytest.raises(ConfigError, match="--chroma-url") as raised:
        VectorStore(tmp_path, url)
    assert "hunter2" not in str(raised.value)


async def test_a_login_in_the_url_is_sent_and_never_shown(tmp_path):
    logins = []

    def refuse(call):
        logins.append(b64decode(call.headers["authorization"].removeprefix("Basic ")))
        return Raw(401, "No.")

    with Loopback() as gateway:
        gateway.pages["/chroma/api/v2/tenants/default_tenant/databases/default_database/collections"] = refuse
        url = gateway.origin.replace("//", "//me:hunter%402@") + "/chroma/api/v2/"
        async with aclosing(VectorStore(tmp_path, url)) as vectors:
            with pytest.raises(StoreError, match="answered 401") as raised:
                await vectors.ping()
    assert logins == [b"me:hunter@2"] and "hunter" not in str(raised.value)


async def test_embedded_chroma_is_not_started_until_there_is_something_to_keep(embedded, tmp_path):
    await embedded.ping()
    await embedded.chunks.expire(LONG)
    await embedded.chunks.forget("session")
    assert await embedded.chunks.load("local", ["id"]) == {}
    assert list(tmp_path.iterdir()) == []


async def test_users_of_one_folder_share_a_server_and_outlive_its_end(embedded, tmp_path):
    first, second = rows(3), rows(3)
    async with aclosing(VectorStore(tmp_path, None)) as other:
        await other.chunks.save("local", "first", first, LONG)
        await embedded.chunks.save("local", "second", second, LONG)
        assert len(servers_in(tmp_path)) == 1
    assert servers_in(tmp_path) == []
    assert as_bytes(await embedded.chunks.load("local", [*first, *second])) == as_bytes(first | second)
    (server,) = servers_in(tmp_path)
    server.kill()
    assert as_bytes(await embedded.chunks.load("local", list(first))) == as_bytes(first)


async def test_other_users_of_the_machine_are_shown_nothing(embedded, tmp_path):
    await embedded.chunks.save("local", "session", rows(1), LONG)
    folder = embedded.chunks.chroma.folder.path
    assert folder.stat().st_mode & 0o077 == 0
    async with httpx.AsyncClient(base_url=(folder / ADDRESS_FILE).read_text(), trust_env=False) as outsider:
        assert (await outsider.get("/api/v2/tenants")).status_code == 405
        listed = await outsider.get("/api/v2/tenants/default_tenant/databases/default_database/collections")
        assert listed.json() == []


async def test_the_vectors_of_a_deleted_session_leave_the_disk_and_its_name_was_never_there(embedded, tmp_path):
    saved = rows(3, 64)
    vector = next(iter(saved.values())).tobytes()
    await embedded.chunks.save("local", "trip-to-lisbon", saved, LONG)
    assert vector in bytes_in(tmp_path) and not is_on_disk(tmp_path, "lisbon")
    await embedded.chunks.forget("trip-to-lisbon")
    assert vector not in bytes_in(tmp_path)
    await embedded.chunks.save("local", "next", saved, LONG)
    assert len(await embedded.chunks.load("local", list(saved))) == 3


async def test_the_folder_is_emptied_once_in_each_retention_period(embedded, tmp_path):
    saved = rows(3)
    await embedded.chunks.save("local", "session", saved, LONG)
    await embedded.chunks.expire(LONG)
    assert len(await embedded.chunks.load("local", list(saved))) == 3
    os.utime(embedded.chunks.chroma.folder.path / TENANT_FILE, (0, 0))
    await embedded.chunks.expire(LONG)
    assert (bytes_in(tmp_path), servers_in(tmp_path)) == (b"", [])


async def test_a_damaged_folder_is_named(embedded, tmp_path):
    (tmp_path / "chunk-vectors").mkdir()
    (tmp_path / "chunk-vectors" / "chroma.sqlite3").write_bytes(b"not a database" * 100)
    with pytest.raises(StoreError, match=r"chunk-vectors/log\.txt says why"):
        await embedded.ping()
