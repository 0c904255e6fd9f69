"""One contract, kept by SQLite, by Redis, and by a Cluster of two nodes behind TLS and a password."""

import asyncio
from contextlib import aclosing
from uuid import uuid4

import pytest

from context_mode.errors import StoreError
from context_mode.storage import open_store
from context_mode.storage.store import AddToFields, Drop, DropFields, Put, PutFields, Rank, Timed, Touch, Unrank
from tests.support.servers import HOST, RedisServer, eventually

LONG, BRIEF = 600, 0.001


@pytest.fixture(scope="module", params=["sqlite", "redis", "cluster"])
def url(request):
    if request.param == "sqlite":
        yield None
    elif request.param == "redis":
        with RedisServer() as server:
            yield server.url
    else:
        secured = {"cluster": True, "tls": True, "password": "p@ss/word"}
        with (
            RedisServer(**secured, slots=(0, 8191)) as one,
            RedisServer(**secured, slots=(8192, 16383), certificate_of=one) as other,
        ):
            one.send("CLUSTER", "MEET", HOST, other.port, other.bus_port)
            one.wait_for_cluster()
            other.wait_for_cluster()
            yield one.url


@pytest.fixture
async def store(url, tmp_path):
    async with aclosing(open_store(tmp_path, url)) as opened:
        yield opened


@pytest.fixture
def key():
    return uuid4().hex


async def test_values_come_back_byte_for_byte_in_the_order_asked(store, key):
    await store.apply([Put(key, bytes(range(256))), Put(f"{key}:empty", b"")], LONG)
    assert await store.get([f"{key}:empty", "absent", key, key]) == [b"", None, bytes(range(256)), bytes(range(256))]


async def test_thousands_of_keys_in_any_slots_are_written_and_read_at_once(store, key):
    await store.apply([Put(f"{key}:{n}", b"%d" % n) for n in range(0, 3000, 3)], LONG)
    found = await store.get([f"{key}:{n}" for n in range(3000)])
    assert found == [None if n % 3 else b"%d" % n for n in range(3000)]


async def test_any_text_can_be_a_name(store, key):
    odd = f"{key} 会话 '\"; \0 \ud800 * {{x}}"
    await store.apply([Put(odd, b"v"), PutFields(f"{odd}m", {odd: b"f"}), Rank(f"{odd}r", odd, 1)], LONG)
    assert await store.get([odd]) == [b"v"]
    assert await store.fields(f"{odd}m") == {odd: b"f"}
    assert await store.top(f"{odd}r", 1) == [odd]


async def test_every_racer_adopts_one_winner(store, url, tmp_path, key):
    async with aclosing(open_store(tmp_path, url)) as other:
        racers = [(store, other)[n % 2].put_if_absent(key, b"%d" % n, LONG) for n in range(12)]
        assert set(await asyncio.gather(*racers)) == set(await store.get([key]))


async def test_fields_are_merged_picked_and_dropped(store, key):
    await store.apply([PutFields(key, {"a": b"1", "b": b"2"}), PutFields(key, {"b": b"3", "c": b""})], LONG)
    await store.apply([DropFields(key, ["a", "absent"])], LONG)
    assert await store.fields(key) == {"b": b"3", "c": b""}
    assert await store.fields(key, ["c", "a"]) == {"c": b""}


async def test_counters_add_up(store, key):
    await store.apply([AddToFields(key, {"n": 40.0, "cost": 0.1, "tiny": 1e-7, "big": 10**12})], LONG)
    await asyncio.gather(*(store.apply([AddToFields(key, {"n": 6})], LONG) for _ in range(10)))
    await store.apply([AddToFields(key, {"cost": 0.2})], LONG)
    assert {name: float(value) for name, value in (await store.fields(key)).items()} == pytest.approx(
        {"n": 100, "cost": 0.3, "tiny": 1e-7, "big": 10**12}, rel=1e-14
    )


async def test_a_damaged_counter_starts_again_in_sqlite_and_in_redis_is_an_error_that_quotes_no_data(store, url, key):
    await store.apply([PutFields(key, {"private": b"\xffjunk"})], LONG)
    adding = store.apply([AddToFields(key, {"private": 1})], LONG)
    if url:
        with pytest.raises(StoreError) as raised:
            await adding
        assert "private" not in str(raised.value)
    else:
        assert await adding and await store.fields(key) == {"private": b"1"}


async def test_rankings_page_from_the_top_and_drop_what_is_below_the_floor(store, key):
    await store.apply([Rank(key, member, score) for member, score in zip("abcde", [1, 2, 2, 4, 5], strict=True)], LONG)
    assert await store.top(key, 3, offset=1) == ["d", "c", "b"]
    await store.apply([Rank(key, "b", 9, floor=2), Unrank(key, "e")], LONG)
    assert await store.top(key, 10) == ["b", "d", "c"]


async def test_changes_apply_in_order(store, key):
    await store.apply([PutFields(key, {"old": b"1"}), Drop(key), PutFields(key, {"new": b"2"})], LONG)
    assert await store.fields(key) == {"new": b"2"}


async def test_asking_for_nothing_gives_nothing(store, key):
    await store.apply([Rank(key, "a", 1), PutFields(f"{key}m", {}), DropFields(f"{key}m", [])], LONG)
    await store.apply([DropFields(f"{key}m", [])], LONG)
    await store.apply([], LONG)
    assert [await store.get([]), await store.fields(f"{key}m", []), await store.top(key, 0)] == [[], {}, []]


async def test_what_has_expired_is_absent_and_cannot_be_revived(store, key):
    await store.apply([Put(key, b"old"), PutFields(f"{key}m", {"old": b"1"}), Rank(f"{key}r", "old", 1)], BRIEF)
    await asyncio.sleep(0.01)
    await store.apply([Touch(key), PutFields(f"{key}m", {"new": b"2"})], LONG)
    assert await store.fields(f"{key}m") == {"new": b"2"}
    assert await store.top(f"{key}r", 5) == []
    assert await store.put_if_absent(key, b"new", LONG) == b"new"


async def test_a_lasting_change_outlives_the_rest_of_its_write(store, key):
    await store.apply([Timed(PutFields(f"{key}:index", {key: b""}), None), Put(key, b"v")], BRIEF)
    await asyncio.sleep(0.01)
    assert (await store.fields(f"{key}:index"), await store.get([key])) == ({key: b""}, [None])


async def test_a_touch_sets_the_time_to_live_either_way(store, key):
    await store.apply([Put(f"{key}:kept", b"v"), Put(f"{key}:clock", b"v")], 0.5)
    await store.apply([Touch(f"{key}:kept"), Put(key, b"v")], None)
    await store.apply([Touch(key)], BRIEF)

    async def time_has_passed():
        return await store.get([f"{key}:clock"]) == [None]

    await eventually(time_has_passed)
    assert await store.get([f"{key}:kept", key]) == [b"v", None]
