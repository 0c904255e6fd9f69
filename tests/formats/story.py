"""What each stored sample holds, and how to make one for the present format: python -m tests.formats.story

A sample is made once, when its format is first released, and is never made again.
"""

import json
import signal
import tarfile
import tempfile
from pathlib import Path

from redis import Redis

from context_mode.storage.format import FORMAT_VERSION
from tests.support.app import App, write_policies
from tests.support.conversations import SYSTEM, exchange, small_talk, user
from tests.support.model import ScriptedModel
from tests.support.proxy import Proxy
from tests.support.servers import RedisServer

FOLDER = Path(__file__).parent
RULE = "Never schedule anything on a Sunday."
PIN = "Sign every answer as the front desk."
LASTING = "Always give distances in kilometres."
GOAL = "plan a walking tour of the canals"
DOCUMENT = "The north gate of the botanic garden closes at 18:45."
HISTORY = [SYSTEM, *exchange(RULE), *small_talk(60), user("Go on.")]
# The samples must not expire.
POLICY = {"retention": "36500d"}


def proxy_for(folder, model, redis=None):
    flags = [
        "--upstream",
        model.url,
        "--window",
        4096,
        "--policies",
        write_policies(folder / "policies", default=POLICY),
    ]
    return Proxy(folder, *flags, *(["--redis-url", redis.url] if redis else []))


def app_of(proxy, model):
    app = App(proxy, model)
    app.person = app.name = "walker"
    return app


def tell(proxy, model):
    app, admin = app_of(proxy, model), proxy.admin
    app.summarise = lambda call: f"Goal: {GOAL}"
    sent = app.send(HISTORY, session="tour")
    session = f"/sessions/{sent.header('session')}"
    admin.post(f"{session}/pins", json={"text": PIN}).raise_for_status()
    admin.post(f"/requests/{sent.header('request')}/rating", json={"rating": 4}).raise_for_status()
    admin.post("/users/walker/rules", json={"text": LASTING}).raise_for_status()
    admin.post("/knowledge/default/documents", json={"name": "garden", "text": DOCUMENT}).raise_for_status()
    checkpoint = admin.get(session).json()["checkpoints"][0]["id"]
    (proxy.data_dir / "checkpoint.json").write_bytes(admin.get(f"/checkpoints/{checkpoint}").content)


def make(store):
    with tempfile.TemporaryDirectory() as folder, ScriptedModel() as model, RedisServer() as redis:
        with proxy_for(Path(folder), model, redis if store == "redis" else None) as proxy:
            tell(proxy, model)
            proxy.process.send_signal(signal.SIGTERM)
            proxy.process.wait()
        (proxy.data_dir / "server.url").unlink()
        if store == "redis":
            (proxy.data_dir / "redis.json").write_text(json.dumps(redis_commands(redis), indent=0))
        with tarfile.open(FOLDER / f"format-{FORMAT_VERSION}-{store}.tar.xz", "x:xz") as archive:
            archive.add(proxy.data_dir, "data")


def redis_commands(server):
    """Commands that write its contents again, bytes as Latin-1. A dump would tie the sample to a Redis version."""
    client, commands = Redis.from_url(server.url), []
    for key in sorted(client.keys()):
        match client.type(key):
            case b"string":
                commands.append([b"SET", key, client.get(key)])
            case b"hash":
                commands += [[b"HSET", key, name, value] for name, value in client.hgetall(key).items()]
            case _:
                ranked = client.zrange(key, 0, -1, withscores=True)
                commands += [[b"ZADD", key, repr(score).encode(), member] for member, score in ranked]
    return [[part.decode("latin-1") for part in command] for command in commands]


if __name__ == "__main__":
    make("sqlite")
    make("redis")
