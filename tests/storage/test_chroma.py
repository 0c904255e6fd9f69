import asyncio
import subprocess
import sys
import threading
import time
from contextlib import aclosing
from uuid import uuid4

import httpx
import numpy as np
import psutil
import pytest

from context_mode.errors import ConfigError, StoreError
from context_mode.storage.chroma import open_vectors
from context_mode.storage.format import FORMAT_VERSION, NewerFormatError
from context_mode.storage.vectors import Edition, StoredChunk, StoredPassage
from tests.support.servers import ChromaServer, eventually

LONG = 600
GIVE_UP_AND_EXIT = """
import asyncio, threading
from context_mode.storage.worker import Worker

async def main():
    await asyncio.wait([asyncio.create_task(Worker("stuck").run(threading.Event().wait))], timeout=0.05)

asyncio.run(main())
"""


@pytest.fixture(scope="module")
def server():
    with ChromaServer() as running:
        yield running


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("data")


@pytest.fixture(scope="module")
def embedded(folder):
    opened = open_vectors(folder, None)
    yield opened
    asyncio.run(opened.aclose())


@pytest.fixture
async def remote(server, tmp_path):
    async with aclosing(open_vectors(tmp_path, server.url)) as opened:
        yield opened


@pytest.fixture(params=["embedded", "server"])
def vectors(request):
    return request.getfixturevalue("embedded" if request.param == "embedded" else "remote")


def chunks(count, *, width=8):
    session = f"中文 \ud800 {uuid4().hex}"
    rows = np.random.default_rng(0).normal(size=(count, width)).astype(np.float32)
    return [StoredChunk(f"{session}-{n}", row, session) for n, row in enumerate(rows)]


def ids(records):
    return [record.id for record in records]


async def test_vectors_come_back_bit_for_bit(vectors):
    saved = chunks(130)
    await vectors.save_chunks("exact", saved + saved[:1], LONG)
    loaded = await vectors.load_chunks("exact", [*map(str, range(600)), *ids(saved), saved[0].id])
    assert {id: row.tobytes() for id, row in loaded.items()} == {each.id: each.vector.tobytes() for each in saved}
    assert await vectors.load_chunks("exact", []) == {}


async def test_embedders_never_mix_and_forgetting_covers_them_all(vectors):
    mine, theirs = chunks(2), chunks(2)
    wide = [StoredChunk(mine[0].id, np.ones(16, np.float32), mine[0].session)]
    await vectors.save_chunks("vendor/model", mine + theirs, LONG)
    await vectors.save_chunks("vendor:model", wide, LONG)
    assert [len(row) for row in (await vectors.load_chunks("vendor:model", ids(mine))).values()] == [16]
    await vectors.forget_session(mine[0].session)
    assert await vectors.load_chunks("vendor:model", ids(mine)) == {}
    assert sorted(await vectors.load_chunks("vendor/model", ids(mine + theirs))) == ids(theirs)


async def test_only_sessions_past_their_time_expire(vectors):
    stale, renewed, fresh = chunks(2), chunks(2), chunks(2)
    passage = StoredPassage("passage", "Documents stay.", stale[0].vector)
    await vectors.save_passages("exact", Edition("shelf", "name", "edition"), [passage])
    await vectors.save_chunks("exact", stale + renewed, 0)
    await vectors.save_chunks("exact", fresh, LONG)
    await vectors.touch_session(renewed[0].session, LONG)
    await vectors.touch_session("unknown", LONG)
    await vectors.expire()
    assert set(await vectors.load_chunks("exact", ids(stale + renewed + fresh))) == set(ids(renewed + fresh))
    assert ids(await vectors.load_passages("exact", ["passage"])) == ["passage"]


async def test_the_nearest_passages_are_those_of_the_shelf_however_it_is_outnumbered(vectors):
    for shelf, distances in {"large": range(40), "small": range(50, 54)}.items():
        passages = [StoredPassage(f"{shelf}{n}", "text", np.array([n, 1], np.float32)) for n in distances]
        await vectors.save_passages("line", Edition(shelf, "name", shelf), passages)
    origin = np.array([0, 1], np.float32)
    assert await vectors.nearest_passages("line", "large", origin, 2) == ["large0", "large1"]
    assert await vectors.nearest_passages("line", "small", origin, 2) == ["small50", "small51"]
    await vectors.drop_document("line", "small", "name", saved_before=0)
    assert len(await vectors.nearest_passages("line", "small", origin, 9)) == 4
    await vectors.drop_document("line", "small", "name", saved_before=time.time() + 1)
    assert await vectors.nearest_passages("line", "small", origin, 9) == []
    assert await vectors.nearest_passages("line", "large", origin, 1) == ["large0"]


async def test_embedded_chroma_starts_again_after_a_crash_and_has_lost_nothing(embedded, folder):
    saved = chunks(3)
    await embedded.save_chunks("exact", saved, LONG)
    (child,) = (each for each in psutil.Process().children() if str(folder / "chroma") in each.cmdline())
    child.kill()
    assert sorted(await eventually(lambda: embedded.load_chunks("exact", ids(saved)))) == ids(saved)


async def test_a_second_owner_of_the_folder_is_refused_with_the_fix_until_the_first_closes(tmp_path):
    async with aclosing(open_vectors(tmp_path, None)):
        with pytest.raises(ConfigError, match="--chroma-url"):
            open_vectors(tmp_path, None)
    await open_vectors(tmp_path, None).aclose()
    assert (tmp_path / "chroma").stat().st_mode & 0o077 == 0


async def test_service_comes_back_by_itself_after_a_hang_a_kill_and_a_wipe(server, remote):
    saved = chunks(2)
    await remote.save_chunks("exact", saved, LONG)
    threads = threading.active_count()
    server.hang()
    failures = await asyncio.gather(*(remote.ping() for _ in range(400)), return_exceptions=True)
    assert all(isinstance(failure, StoreError) for failure in failures)
    assert threading.active_count() <= threads
    with pytest.raises(StoreError, match="not answering"):
        await remote.save_chunks("exact", saved, LONG)
    server.resume()
    assert await eventually(lambda: remote.load_chunks("exact", ids(saved)))

    server.kill()
    with pytest.raises(StoreError):
        await remote.load_chunks("exact", ids(saved))
    server.start()
    assert await eventually(lambda: remote.load_chunks("exact", ids(saved)))

    server.empty()
    assert await remote.load_chunks("exact", ids(saved)) == {}
    await remote.save_chunks("exact", saved, LONG)
    assert len(await remote.load_chunks("exact", ids(saved))) == 2


def test_a_stuck_call_does_not_keep_the_process_from_exiting():
    assert subprocess.run([sys.executable, "-c", GIVE_UP_AND_EXIT], timeout=60).returncode == 0


async def test_a_newer_format_is_refused(server, remote):
    name = f"context-mode-v{FORMAT_VERSION + 1}-sessions"
    async with httpx.AsyncClient(
        base_url=f"{server.url}/api/v2/tenants/default_tenant/databases/default_database"
    ) as api:
        await api.post("collections", json={"name": name})
        with pytest.raises(NewerFormatError, match="Upgrade context-mode"):
            await remote.load_chunks("exact", ["id"])
        await api.delete(f"collections/{name}")


@pytest.mark.parametrize("url", ["127.0.0.1:8000", "ftp://127.0.0.1:21", "http://", "http://me:hunter2@127.0.0.1:port"])
def test_a_bad_url_stops_the_start(url, tmp_path):
    with pytest.raises(ConfigError, match="--chroma-url") as raised:
        open_vectors(tmp_path, url)
    assert "hunter2" not in str(raised.value)
