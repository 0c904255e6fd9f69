"""Two replicas on one Redis and one Chroma server, in front of a scripted model."""

from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from tests.support.app import write_policies
from tests.support.model import ScriptedModel
from tests.support.proxy import Proxy
from tests.support.servers import ChromaServer, RedisServer

KEYS = {"red": "key-red-0123456789", "blue": "key-blue-0123456789"}
POLICIES = {
    "default": {"summary": {"deadline": "2s"}},
    "remote": {"extends": "default", "recall": {"embedder": "embedding-model"}},
}


@dataclass
class Cluster:
    model: ScriptedModel
    redis: RedisServer
    chroma: ChromaServer
    replicas: list[Proxy]

    def is_healthy(self):
        return all(replica.http.get("/readyz").json()["status"] == "ok" for replica in self.replicas)


@contextmanager
def cluster(folder, window=4096, workers=(1, 1)):
    entries = [f"  - {{key: {key}, tenant: {tenant}}}" for tenant, key in KEYS.items()]
    (folder / "keys.yaml").write_text("\n".join(["keys:", *entries]))
    with ExitStack() as stack:
        model, redis, chroma = map(stack.enter_context, (ScriptedModel(window), RedisServer(), ChromaServer()))
        flags = ["--upstream", model.url, "--window", window, "--redis-url", redis.url, "--chroma-url", chroma.url]
        flags += ["--keys", folder / "keys.yaml", "--policies", write_policies(folder / "policies", **POLICIES)]
        replicas = [
            stack.enter_context(Proxy(folder / f"replica-{n}", *flags, "--workers", count))
            for n, count in enumerate(workers)
        ]
        yield Cluster(model, redis, chroma, replicas)
