"""One Redis server may hang, fill up or restart, and no error shows a password or stored text."""

import asyncio
import traceback
from contextlib import aclosing

import pytest

from context_mode.errors import ConfigError, StoreError
from context_mode.storage import open_store
from context_mode.storage.store import FORMAT_VERSION, Drop, DropFields, Put, Unrank, UnusableStoreError
from tests.support.servers import RedisServer, eventually


@pytest.fixture
def server(request):
    with RedisServer(**getattr(request, "param", {})) as running:
        yield running


@pytest.fixture
async def store(server, tmp_path):
    async with aclosing(open_store(tmp_path, server.url)) as opened:
        await opened.apply([Put("k", b"v")], None)
        yield opened


@pytest.mark.parametrize("server", [{}, {"cluster": True}], indirect=True, ids=["single", "cluster"])
async def test_service_comes_back_by_itself_after_a_hang_a_kill_and_a_wipe(server, store):
    server.hang()
    with pytest.raises(StoreError, match="no answer"):
        await store.get(["other"])
    with pytest.raises(StoreError, match="not answering"):
        await store.apply([Put("k", b"lost")], None)
    server.resume()
    assert await eventually(lambda: store.get(["k"])) == [b"v"]

    server.kill()
    with pytest.raises(StoreError):
        await store.get(["k"])
    server.start()
    assert await eventually(lambda: store.get(["k"])) == [b"v"]

    server.empty()
    assert await store.put_if_absent("k", b"again", 60) == b"again"


async def test_a_restart_between_calls_goes_unnoticed(server, store):
    server.kill()
    server.start()
    assert await store.get(["k"]) == [b"v"]


async def test_a_burst_larger_than_the_pool_waits_its_turn(store):
    assert await asyncio.gather(*(store.get(["k"]) for _ in range(500))) == [[b"v"]] * 500


async def test_a_full_server_fails_writes_without_quoting_them_and_still_reads(server, store):
    server.send("CONFIG", "SET", "maxmemory", 1)
    for _ in range(5):
        with pytest.raises(StoreError, match="maxmemory") as raised:
            await store.apply([Put("k", b"private words")], None)
        assert "private" not in str(raised.value)
        assert await store.get(["k"]) == [b"v"]


async def test_a_full_server_can_still_be_deleted_from(server, store):
    server.send("CONFIG", "SET", "maxmemory", 1)
    await store.apply([Drop("k"), DropFields("map", ["field"]), Unrank("ranking", "member")], None)
    assert await store.get(["k"]) == [None]


async def test_keys_carry_the_format_and_a_newer_one_is_refused(server, store):
    assert sorted(server.send("KEYS", "*")) == [b"context-mode:format", b"context-mode:v1:k"]
    server.send("SET", "context-mode:format", FORMAT_VERSION + 1)
    for call in (store.ping(), store.get(["k"])):
        with pytest.raises(UnusableStoreError, match="Upgrade context-mode"):
            await call


@pytest.mark.parametrize("server", [{"tls": True, "password": "right-secret"}], indirect=True)
async def test_tls_needs_the_password_and_a_trusted_certificate(server, store, tmp_path):
    assert await store.get(["k"]) == [b"v"]
    for url in (server.url.replace("right-", "wrong-"), server.url.partition("?")[0]):
        async with aclosing(open_store(tmp_path, url)) as refused:
            with pytest.raises(StoreError, match=r"password|certificate") as raised:
                await refused.ping()
        assert "-secret" not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize(
    "url",
    [
        "127.0.0.1:6379",
        "http://:hunter2@127.0.0.1",
        "redis://:hunter2@",
        "redis://:hunter2@127.0.0.1:port",
        "redis://:hunter2@127.0.0.1/first",
        "redis://:hunter2/x@127.0.0.1",
        "redis://hunter2#x@127.0.0.1",
        "redis://:hunter2@127.0.0.1?colour=red",
        "redis+cluster://:hunter2@127.0.0.1/3",
        "redis://:hunter2@127.0.0.1:1,127.0.0.1:2",
        "redis+sentinel://:hunter2@127.0.0.1",
        "redis+sentinel://:hunter2@127.0.0.1,/main",
        "redis+sentinel://hunter2:1/x@127.0.0.1/main",
        "redis+sentinel://127.0.0.1/main/first?sentinel_password=hunter2",
        "redis+sentinel://127.0.0.1/main?sentinel_pasword=hunter2",
    ],
)
def test_a_bad_url_stops_the_start_without_showing_the_password(url, tmp_path):
    with pytest.raises(ConfigError, match="--redis-url") as raised:
        open_store(tmp_path, url)
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))
