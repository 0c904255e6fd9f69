"""The store follows a failover behind one address, Sentinels or a Cluster."""

import asyncio
import traceback
from contextlib import ExitStack, asynccontextmanager, suppress

import pytest

from context_mode.errors import StoreError
from context_mode.storage import open_store
from context_mode.storage.store import AddToFields, Put, UnusableStoreError
from tests.support.servers import HOST, RedisServer, Sentinel, eventually, wait_until

KEY = "context-mode:v1:k"


@pytest.fixture
def start():
    with ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
async def connect(tmp_path):
    stores = []
    yield lambda url: stores.append(open_store(tmp_path, url)) or stores[-1]
    for store in stores:
        await store.aclose()


def pair(start, **options):
    primary = start(RedisServer(**options))
    replica = start(RedisServer(**options, slots=None, certificate_of=primary if primary.tls else None))
    replica.follow(primary)
    return primary, replica


def watching(start, primary, **options):
    sentinel = start(Sentinel(primary, **options))
    wait_until(lambda: "'ok'" in str(sentinel.send("SENTINEL", "REPLICAS", "main")), "the replica to be known")
    return sentinel


def url_of(*sentinels, login="", rest=""):
    scheme = "rediss" if sentinels[0].tls else "redis"
    return f"{scheme}+sentinel://{login}{','.join(f'{HOST}:{each.port}' for each in sentinels)}/main{rest}"


async def writes_reach(store, server):
    async def attempt():
        await store.apply([Put("k", value := b"to %d" % server.port)], None)
        return server.send("ROLE")[0] == b"master" and server.send("GET", KEY) == value

    await eventually(attempt)


async def count_in_a_burst(store, times=200):
    await asyncio.gather(*(store.apply([AddToFields("counts", {"n": 1})], None) for _ in range(times)))


@asynccontextmanager
async def moving_address(leads_to):
    """Like a name in DNS: a new connection goes to `leads_to[0]`, and an open one stays where it is."""

    async def copy(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()

    async def join(reader, writer):
        far_reader, far_writer = await asyncio.open_connection(HOST, leads_to[0].port)
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    listener = await asyncio.start_server(join, HOST, 0)
    yield f"redis://{HOST}:{listener.sockets[0].getsockname()[1]}"
    listener.close()


@pytest.mark.parametrize("serves_stale_data", ["yes", "no"])
async def test_no_write_fails_or_counts_twice_when_an_address_moves_to_the_new_primary(
    start, connect, serves_stale_data
):
    old, new = pair(start)
    async with moving_address(leads_to := [old]) as url:
        await count_in_a_burst(store := connect(url))
        wait_until(lambda: new.send("HGET", "context-mode:v1:counts", "n") == b"200", "the replica")
        new.send("REPLICAOF", "NO", "ONE")
        old.send("CONFIG", "SET", "replica-serve-stale-data", serves_stale_data)
        old.send("CONFIG", "SET", "masterauth", "keeps-the-link-down")
        old.send("REPLICAOF", HOST, new.port)
        leads_to[0] = new
        await count_in_a_burst(store)
        assert await store.fields("counts") == {"n": b"400"}
        await store.aclose()


async def test_a_silent_primary_costs_one_time_out_however_many_connections_led_to_it(start, connect):
    old, new = start(RedisServer()), start(RedisServer())
    async with moving_address(leads_to := [old]) as url:
        await count_in_a_burst(store := connect(url))
        old.hang()
        leads_to[0] = new
        await writes_reach(store, new)
        await count_in_a_burst(store)
        assert await store.fields("counts") == {"n": b"200"}
        old.kill()
        await store.aclose()


@pytest.mark.parametrize("harm", ["kill", "hang", "replace"])
async def test_sentinels_lead_to_the_new_primary(start, connect, harm):
    old, new = pair(start)
    sentinel = watching(start, old)
    await count_in_a_burst(store := connect(url_of(sentinel)))
    wait_until(lambda: new.send("HGET", "context-mode:v1:counts", "n") == b"200", "the replica")
    if harm == "replace":
        # The old one is never told, and would go on taking writes.
        old.send("ACL", "SETUSER", "default", "-slaveof", "-replicaof")
        sentinel.send("SENTINEL", "FAILOVER", "main")
        wait_until(lambda: "+switch-master" in (sentinel.folder / "log").read_text(), "the promotion")
    else:
        getattr(old, harm)()
    await writes_reach(store, new)
    await count_in_a_burst(store)
    assert new.send("HGET", "context-mode:v1:counts", "n") == b"400"


async def test_sentinels_that_are_gone_silent_or_out_of_date_do_not_hide_the_primary(start, connect):
    old, new = start(RedisServer()), start(RedisServer())
    gone, silent, stale = (start(Sentinel(old)) for _ in range(3))
    gone.kill()
    silent.hang()
    informed = start(Sentinel(new, epoch=1))
    store = connect(url_of(gone, silent, stale, informed))
    await writes_reach(store, new)
    for sentinel in (silent, stale, informed):
        sentinel.kill()
    assert await store.put_if_absent("other", b"v", 60) == b"v"


async def test_sentinels_with_tls_two_passwords_and_a_database(start, connect):
    primary = start(RedisServer(tls=True, password="data/secret"))
    sentinel = start(Sentinel(primary, password="watch-secret"))
    trust = f"ssl_ca_certs={primary.folder / 'cert.pem'}"
    url = url_of(sentinel, login=":data%2Fsecret@", rest=f"/3?sentinel_password=watch-secret&{trust}")
    await connect(url).apply([Put("k", b"v")], None)
    assert list(primary.send("INFO", "keyspace")) == ["db3"]
    for right, wrong, cause in [
        ("data%2F", "wrong-", "password"),
        ("watch-", "wrong-", "sentinel_password"),
        ("sentinel_password=watch-secret&", "", "sentinel_password"),
        (trust, "", "certificate"),
        ("/main", "/other", "no primary of that name"),
    ]:
        with pytest.raises(StoreError, match=cause) as raised:
            await connect(url.replace(right, wrong)).ping()
        assert "secret" not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize("harm", ["kill", "hang", None])
async def test_a_cluster_is_followed_to_its_new_primary(start, connect, harm):
    old, new = pair(start, cluster=True)
    # A node lists a replica only once it has been sent something.
    old.send("SET", "anything", 1)
    wait_until(lambda: str(new.port) in str(old.send("CLUSTER", "SLOTS")), "the replica to be listed")
    await writes_reach(store := connect(old.url), old)
    if harm:
        getattr(old, harm)()
    new.send("CLUSTER", "FAILOVER", "TAKEOVER")
    await writes_reach(store, new)


async def test_a_url_of_the_wrong_kind_says_which_to_write(start, connect):
    single, node = start(RedisServer()), start(RedisServer(cluster=True, password="hunter2"))
    plain = node.url.replace("+cluster", "")
    for url, advice in [
        (plain, r"redis\+cluster://"),
        (f"{plain}/2", r"redis\+cluster://"),
        (start(RedisServer(cluster=True, slots=(0, 9))).url.replace("+cluster", ""), r"redis\+cluster://"),
        (start(Sentinel(single)).url, r"redis\+sentinel://"),
        (single.url.replace("redis", "redis+cluster"), r"Take \+cluster out"),
    ]:
        with pytest.raises(UnusableStoreError, match=advice) as raised:
            await connect(url).ping()
        assert "hunter2" not in str(raised.value)
    with pytest.raises(StoreError, match="no Sentinel"):
        await connect(url_of(single)).ping()


async def test_a_trial_write_finds_the_one_full_node_of_a_cluster(start, connect):
    nodes = [start(RedisServer(cluster=True, slots=slots)) for slots in ((0, 8000), (8001, 16383))]
    nodes[0].send("CLUSTER", "MEET", HOST, nodes[1].port, nodes[1].bus_port)
    for node in nodes:
        node.wait_for_cluster()
    await (store := connect(nodes[0].url)).ping()
    for node in nodes:
        node.send("CONFIG", "SET", "maxmemory", 1)
        with pytest.raises(StoreError, match="maxmemory"):
            await store.try_writing()
        node.send("CONFIG", "SET", "maxmemory", 0)
        await store.try_writing()
