"""Deletion and expiry, on each kind of store."""

import asyncio
import time
from contextlib import aclosing

import pytest

from context_mode.sessions.keys import ALL_SESSIONS, Part, owner_of, session_key
from context_mode.sessions.scoped_store import ScopedStore, deleting, erase, sessions_of, sweep
from context_mode.storage.redis import RedisStore
from context_mode.storage.sqlite import SqliteStore
from context_mode.storage.store import AddToFields, Put, PutFields, Rank
from tests.support.servers import RedisServer, eventually

ANN, LONG = owner_of("acme", "ann"), 600


@pytest.fixture(scope="module", params=["sqlite", "redis", "cluster"])
def redis(request):
    if request.param == "sqlite":
        yield None
    else:
        with RedisServer(cluster=request.param == "cluster") as server:
            yield server


@pytest.fixture
async def store(redis, tmp_path):
    if redis:
        redis.empty()
    async with aclosing(RedisStore(redis.url) if redis else SqliteStore(tmp_path / "state")) as opened:
        yield opened


async def is_stored(scoped):
    key = f"key:{time.time_ns()}"
    is_written = await scoped.apply([Put(key, b"text")], LONG)
    assert (await scoped.get([key]) == [b"text"]) == is_written != await scoped.is_deleted()
    return is_written


async def nothing_remembered(owner, session):
    return False


@pytest.mark.parametrize("deleted", ["trip", ANN], ids=["session", "person"])
async def test_only_work_that_began_before_a_deletion_ended_is_stopped(store, deleted):
    before, unrelated = ScopedStore(store, ANN, "trip", LONG), ScopedStore(store, "bob", "work", LONG)
    assert await is_stored(before)
    async with deleting(store, deleted):
        during = ScopedStore(store, ANN, "trip", LONG)
        assert not await is_stored(during)
    await asyncio.sleep(0.001)
    after = ScopedStore(store, ANN, "trip", LONG)
    assert [await is_stored(each) for each in (after, unrelated, before, during)] == [True, True, False, False]


async def test_a_refused_write_changes_nothing(store):
    late = ScopedStore(store, ANN, "trip", LONG)
    async with deleting(store, "trip"):
        pass
    await late.apply([PutFields("map", {"a": b"x"}), AddToFields("map", {"n": 1}), Rank("all", "trip", 1)], LONG)
    assert not await late.write([Put("value", b"x", if_absent=True)])
    assert [key for key in await store.scan("") if not key.startswith("deleted:")] == []


async def test_values_go_with_their_session_and_shared_maps_and_rankings_stay(store):
    for session in ("trip", "work"):
        changes = [Put(f"draft:{session}", b"x"), Rank("ending:a", session, 1), AddToFields("totals", {"n": 1})]
        await ScopedStore(store, ANN, session, LONG).apply(changes, LONG)
    await erase(store, "trip")
    assert await store.get(["draft:trip", "draft:work"]) == [None, b"x"]
    assert (await store.top("ending:a", 9), await store.fields("totals")) == (["work"], {"n": b"2"})


async def test_the_first_value_that_is_put_stands(store):
    first, second = (ScopedStore(store, "", session, LONG) for session in ("trip", "work"))
    await first.write([Put("k", b"1", if_absent=True)])
    await second.write([Put("k", b"2", if_absent=True)])
    assert await store.get(["k"]) == [b"1"]


async def test_a_session_stays_in_the_register_for_as_long_as_anything_of_it_is_stored(store):
    for session, change, ttl in [
        ("over", Put("draft:a", b"x"), 0.01),
        ("cited", Put("held:b", b"x"), LONG),
        ("resumed", PutFields(session_key("resumed", Part.RESUMED), {"a": b"x"}), LONG),
    ]:
        await ScopedStore(store, ANN, session, 0.01).apply([change], ttl)

    async def is_swept():
        await sweep(store, nothing_remembered)
        return "over" not in await sessions_of(store, ANN) and not await store.top(ALL_SESSIONS, 9)

    await eventually(is_swept)
    assert sorted(await sessions_of(store, ANN)) == ["cited", "resumed"]
    for session in ("cited", "resumed"):
        await erase(store, session)
    assert await store.scan("") == {}
