"""Two replicas on one Redis and one Chroma server, in front of a scripted model."""

from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from tests.support.app import write_policies
from tests.support.gateways import entry, routes_file
from tests.support.model import ScriptedModel
from tests.support.proxy import Proxy
from tests.support.servers import ChromaServer, RedisServer

KEYS = {"red": "key-red-0123456789", "blue": "key-blue-0123456789"}
POLICIES = {
    "default": {"summary": {"deadline": "2s"}},
    "remote": {"extends": "default", "recall": {"embedder": "embedding-model"}},
    "remembering": {"extends": "remote", "memory": {"across_conversations": True, "whole_history": True}},
}


@dataclass
class Cluster:
    model: ScriptedModel
    embedder: ScriptedModel
    redis: RedisServer
    chroma: ChromaServer
    replicas: list[Proxy]

    def is_healthy(self):
        return all(replica.http.get("/readyz").json()["status"] == "ok" for replica in self.replicas)


@contextmanager
def cluster(folder, window=4096, workers=(1, 1), speaker=ScriptedModel):
    """`speaker` is the kind of server that answers. Embeddings always come from one that speaks OpenAI's format."""
    entries = [f"  - {{key: {key}, tenant: {tenant}}}" for tenant, key in KEYS.items()]
    (folder / "keys.yaml").write_text("\n".join(["keys:", *entries]))
    with ExitStack() as stack:
        model, redis, chroma = map(stack.enter_context, (speaker(window), RedisServer(), ChromaServer()))
        embedder = model if speaker is ScriptedModel else stack.enter_context(ScriptedModel(window))
        flags = ["--upstream", model.url, "--window", window, "--redis-url", redis.url, "--chroma-url", chroma.url]
        flags += ["--keys", folder / "keys.yaml", "--policies", write_policies(folder / "policies", **POLICIES)]
        if embedder is not model:
            model.key = None
            flags += ["--routes", routes_file(folder, entry("embedding-model", "hosted_vllm/m", api_base=embedder.url))]
        replicas = [
            Proxy(folder / f"replica-{n}", *flags, *["--workers", count] * (count > 1), hash_seed=n + 1)
            for n, count in enumerate(workers)
        ]
        for replica in replicas:
            stack.enter_context(replica)
        yield Cluster(model, embedder, redis, chroma, replicas)
