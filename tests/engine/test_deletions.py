"""Two processes' views of one store."""

import asyncio
import time
from contextlib import aclosing
from types import SimpleNamespace

import pytest

from context_mode.sessions import deletions as notices
from context_mode.sessions.deletions import Deletions, person_subject, session_subject
from context_mode.sessions.fence import Fence, SessionWriter
from context_mode.sessions.register import registered
from context_mode.storage.sqlite import SqliteStore
from context_mode.storage.store import AddToFields, Put, PutFields, Rank


@pytest.fixture
async def store(tmp_path):
    async with aclosing(SqliteStore(tmp_path / "state")) as opened:
        yield opened


def fence(deletions, person="ann", session="trip"):
    return Fence(deletions, "acme", person, session, time.time())


async def is_stored(store, through):
    await through.apply([Put(key := f"key-{id(through)}-{time.time()}", b"text")], 60)
    return await store.get([key]) == [b"text"]


@pytest.mark.parametrize("subject", [session_subject("trip"), person_subject("acme", "ann")])
async def test_only_work_that_began_before_a_deletion_ended_is_stopped(store, subject):
    other = Deletions(store)
    before, unrelated = fence(other), fence(other, "bob", "work")
    assert await is_stored(store, before)
    async with Deletions(store).announced(subject):
        during = fence(other)
        assert not await is_stored(store, during)
    stored = [await is_stored(store, each) for each in (fence(other), unrelated, before, during)]
    assert stored == [True, True, False, False]


@pytest.mark.parametrize("skew", [-300, 300])
async def test_the_deleting_process_may_have_a_wrong_clock(store, monkeypatch, skew):
    other = Deletions(store)
    before = fence(other)
    assert await is_stored(store, before)
    with monkeypatch.context() as patch:
        patch.setattr(notices, "time", SimpleNamespace(time=lambda: time.time() + skew))
        async with Deletions(store).announced(session_subject("trip")):
            pass
    assert (await is_stored(store, before), await is_stored(store, fence(other))) == (False, True)


async def test_a_write_that_was_held_up_until_after_the_deletion_is_taken_back(store):
    sent, deleted = asyncio.Event(), asyncio.Event()

    async def apply(changes, ttl):
        sent.set()
        await deleted.wait()
        await store.apply(changes, ttl)

    slow = Deletions(SimpleNamespace(get=store.get, fields=store.fields, apply=apply))
    await store.apply([PutFields("map", {"other": b"stays"})], 60)
    changes = [Put("value", b"x"), PutFields("map", {"a": b"x"}), AddToFields("map", {"n": 1}), Rank("all", "trip", 1)]
    writing = asyncio.create_task(fence(slow).apply(changes, 60))
    await sent.wait()
    async with Deletions(store).announced(session_subject("trip")):
        pass
    deleted.set()
    await writing
    left = await store.get(["value"]), await store.fields("map"), await store.top("all", 9)
    assert left == ([None], {"other": b"stays"}, [])


async def test_a_write_within_the_lease_reads_nothing(store, monkeypatch):
    monkeypatch.setattr(notices, "LEASE_SECONDS", 600)
    reads = []
    counted = SimpleNamespace(get=lambda keys: reads.append(keys) or store.get(keys), apply=store.apply)
    deletions = Deletions(counted)
    assert all([await is_stored(store, fence(deletions)) for _ in range(5)])
    assert len(reads) == 1


async def test_a_deletion_whose_process_died_does_not_bar_the_person_for_ever(store, monkeypatch):
    monkeypatch.setattr(notices, "LONGEST_SECONDS", 0)
    other = Deletions(store)
    before = fence(other)
    async with Deletions(store).announced(person_subject("acme", "ann")):
        assert (await is_stored(store, before), await is_stored(store, fence(other))) == (False, True)


async def test_a_read_that_follows_a_sessions_first_write_at_once_finds_it(store):
    deletions = Deletions(store)
    await deletions.catch_up()
    writer = SessionWriter(deletions, "acme", "ann", "trip", time.time(), 60)
    writer.owns(["link"])
    _, found = await asyncio.gather(writer.apply([Put("link", b"trip")], 60), store.get(["link"]))
    assert found == [b"trip"]
    assert list((await registered(store, "trip")).owned) == ["link"]
