"""The register, against a real Redis."""

import json
import tarfile
import time
from contextlib import aclosing

import pytest

from context_mode.sessions.deletions import Deletions
from context_mode.sessions.erasure import erase
from context_mode.sessions.expiry import Expiry
from context_mode.sessions.fence import SessionWriter
from context_mode.sessions.keys import ALL_SESSIONS, Part, owner_of, session_key
from context_mode.sessions.register import sessions_of
from context_mode.storage.redis import PREFIX, RedisStore
from context_mode.storage.store import Put, PutFields
from tests.formats import story
from tests.support.servers import RedisServer, eventually

LONG = 600


@pytest.fixture(params=[False, True], ids=["server", "cluster"])
def redis(request):
    with RedisServer(cluster=request.param) as server:
        yield server


@pytest.fixture
async def store(redis):
    async with aclosing(RedisStore(redis.url)) as opened:
        yield opened


def keys_in(redis, pattern="*"):
    return {key.decode() for key in redis.send("KEYS", PREFIX + pattern)}


async def test_a_session_stays_in_the_register_for_as_long_as_anything_of_it_is_stored(redis, store):
    for session, key, ttl in [("over", "draft:a", 0.01), ("cited", "held:b", LONG), ("resumed", "", LONG)]:
        writer = SessionWriter(Deletions(store), "acme", "ann", session, time.time(), 0.01)
        writer.owns([key] if key else [], ttl)
        await writer.apply([Put(key, b"x") if key else PutFields(session_key(session, Part.RESUMED), {"a": b"x"})], ttl)

    async def is_swept():
        await Expiry(store, lambda policy: LONG).sweep()
        return not keys_in(redis, "*over*") and not await store.top(ALL_SESSIONS, 9)

    await eventually(is_swept)
    left = await sessions_of(store, owner_of("acme", "ann"))
    assert sorted(left) == ["cited", "resumed"]
    for session in left:
        await erase(store, session)
    assert keys_in(redis) <= {PREFIX + "register:complete"}


async def test_an_earlier_releases_session_is_found_whatever_is_evicted_later(redis, store, tmp_path):
    with tarfile.open(story.FOLDER / "format-1-redis.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    for verb, *arguments in json.loads((tmp_path / "data" / "redis.json").read_text()):
        redis.send(verb, *(argument.encode("latin-1") for argument in arguments))
    [session] = await store.top(ALL_SESSIONS, 9)
    tip = json.loads((await store.fields(session_key(session, Part.ABOUT)))["tip"])
    indexes = [PREFIX + session_key(session, part) for part in (Part.ABOUT, Part.OWNED)]
    indexes += keys_in(redis, "*sessions")
    for key in indexes:
        redis.send("EXPIRE", key, LONG)

    await Expiry(store, lambda policy: 1e10).sweep()
    for key in indexes:
        if redis.send("TTL", key) > 0:
            redis.send("DEL", key)
    assert await sessions_of(store, owner_of(tip["tenant"], tip["person"])) == [session]
    assert keys_in(redis, "compaction:*") and keys_in(redis, "draft:*")
    await erase(store, session)
    assert not any(keys_in(redis, family) for family in ("session:*", "compaction:*", "draft:*"))
