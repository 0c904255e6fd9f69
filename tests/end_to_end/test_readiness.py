import resource
from contextlib import contextmanager

import pytest

from tests.support.app import App
from tests.support.conversations import small_talk, user
from tests.support.loopback import eventually
from tests.support.model import ScriptedModel
from tests.support.proxy import Proxy, run_command
from tests.support.servers import HOST, RedisServer, Sentinel, free_port


@contextmanager
def serving(folder, *flags):
    with ScriptedModel() as model, Proxy(folder, "--upstream", model.url, "--window", "128k", *flags) as proxy:
        yield App(proxy, model)


def store_state(app):
    response = app.proxy.http.get("/readyz")
    assert response.status_code == 200
    assert response.json()["store"] == "ok" or response.json()["status"] == "degraded"
    return response.json()["store"]


def is_recorded(app, sent):
    return app.proxy.admin.get(f"/requests/{sent.header('request')}").is_success


def test_a_redis_that_takes_no_writes_is_reported_with_its_reason(tmp_path):
    with RedisServer(password="hunter2") as redis, serving(tmp_path, "--redis-url", redis.url) as app:
        for harm, cure in [
            (("REPLICAOF", HOST, redis.port), ("REPLICAOF", "NO", "ONE")),
            (("CONFIG", "SET", "maxmemory", 1), ("CONFIG", "SET", "maxmemory", 0)),
            (("CONFIG", "SET", "min-replicas-to-write", 1), ("CONFIG", "SET", "min-replicas-to-write", 0)),
        ]:
            redis.send(*harm)
            assert app.send([user("Hello.")]).text == "Noted."
            assert store_state(app) == "read_only"
            redis.send(*cure)
            assert store_state(app) == "ok"
            sent = app.send([user("Hello again.")])
            eventually(lambda sent=sent: is_recorded(app, sent))
        assert app.proxy.log.count("read-only replica") == 1
        assert "hunter2" not in app.proxy.log


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux can limit another process's files")
def test_a_full_disk_is_reported_though_a_few_bytes_would_fit(tmp_path):
    with serving(tmp_path) as app:
        assert store_state(app) == "ok"
        _, unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.prlimit(app.proxy.process.pid, resource.RLIMIT_FSIZE, (300_000, unlimited))
        app.send([*small_talk(900), user("Go on.")], mode="full")
        eventually(lambda: "the store takes no writes" in app.proxy.log)
        # The request is recorded after its answer, and that write is the one that cannot fit.
        eventually(lambda: store_state(app) == "read_only")
        assert store_state(app) == "read_only"
        resource.prlimit(app.proxy.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
        assert store_state(app) == "ok"


def test_requests_are_recorded_through_a_sentinel(tmp_path):
    with RedisServer() as redis, Sentinel(redis) as sentinel:
        with serving(tmp_path, "--redis-url", f"redis+sentinel://{HOST}:{sentinel.port}/main") as app:
            sent = app.send([user("Hello.")])
            eventually(lambda: is_recorded(app, sent))
            assert store_state(app) == "ok"
        assert redis.send("KEYS", f"*{sent.header('session')}*")


def test_a_plain_url_of_a_cluster_stops_the_start(tmp_path):
    with RedisServer(cluster=True, password="hunter2") as node, ScriptedModel() as model:
        flags = ["--upstream", model.url, "--port", free_port(), "--data-dir", tmp_path]
        ended = run_command("serve", *flags, "--redis-url", node.url.replace("+cluster", ""))
    assert ended.returncode != 0
    assert "is a node of a Cluster. Begin --redis-url with redis+cluster://" in ended.stderr
    assert "hunter2" not in ended.stderr
    assert "Traceback" not in ended.stderr
