"""What the admin API deletes is gone from every store, and damaged or growing records do no harm."""

import asyncio
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from hashlib import blake2b

import chromadb
import openai
import pytest
import yaml

from context_mode.sessions.keys import session_key
from context_mode.storage.redis import PREFIX
from tests.support.conversations import exchange, user
from tests.support.loopback import eventually
from tests.support.operating import Operator, long_chat, operated_proxy, then
from tests.support.servers import ChromaServer, RedisServer, is_on_disk

KEYS = {"default": "key-of-the-default-tenant", "acme": "key-of-the-tenant-acme"}


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("servers")
    entries = [{"key": key, "tenant": tenant} for tenant, key in KEYS.items()]
    (keys := folder / "keys.yaml").write_text(yaml.safe_dump({"keys": entries}))
    with RedisServer() as redis, ChromaServer() as chroma:
        flags = ("--redis-url", redis.url, "--chroma-url", chroma.url, "--keys", keys)
        with operated_proxy(folder, *flags) as (proxy, model):
            proxy.client.api_key = KEYS["default"]
            yield proxy, model, redis, chroma


class Served(Operator):
    """Its proxy has client keys, and keeps its state in Redis and a Chroma server."""

    def __init__(self, proxy, model, redis, chroma):
        super().__init__(proxy, model)
        self.redis, self.chroma = redis, chroma

    def in_redis(self, text):
        readers = {"string": ("GET",), "hash": ("HGETALL",), "zset": ("ZRANGE", 0, -1)}
        found = []
        for key in self.redis.send("KEYS", "*"):
            if reader := readers.get(self.redis.send("TYPE", key).decode()):
                found += [key] * (text in repr((key, self.redis.send(reader[0], key, *reader[1:]))))
        return found

    def in_chroma(self, sent):
        """Says whether Chroma holds any of the session's chunks."""
        text = blake2b(sent.header("session").encode(), digest_size=16).hexdigest()
        client = chromadb.HttpClient(
            "127.0.0.1", self.chroma.port, settings=chromadb.Settings(anonymized_telemetry=False)
        )
        return any(text in repr(collection.get()) for collection in client.list_collections())


@pytest.fixture
def served(servers):
    return Served(*servers)


@pytest.fixture
def secret():
    return f"zq{uuid.uuid4().hex[:10]}"


def secret_chat(secret, turns=34):
    return [*exchange(f"Never mention the vault {secret} in your answers."), *long_chat(turns)[1:]]


def fill(app, secret, **options):
    """Puts the secret in messages, pins, a draft, a checkpoint, a resumed copy, an edit, a sighting and chunks."""
    app.summarise = lambda call: f"Facts:\n- The vault is {secret}."
    sent = app.send(secret_chat(secret), project="bank", **options)
    app.edit(sent, "POST", "pins", {"text": f"Guard {secret}."})
    body, resume = {"model": "scripted", "messages": [user("Hi")]}, app.session(sent)["checkpoints"][0]["id"]
    app.ask("POST", "/preview", body, headers={"X-Context-Resume": resume, "X-Context-User": app.person})
    return sent


def key_of(sent, part):
    return PREFIX + session_key(sent.header("session"), part)


def held_until(release, reply):
    async def script(call):
        await asyncio.to_thread(release.wait, 30)
        return reply

    return script


def test_a_deleted_session_is_gone_from_the_data_folder(app, secret):
    sent, data = fill(app, secret), app.proxy.data_dir
    assert is_on_disk(data, secret)
    app.ask("DELETE", f"/sessions/{sent.header('session')}")
    eventually(lambda: not is_on_disk(data, secret))
    assert app.refusal("GET", f"/sessions/{sent.header('session')}")["status"] == 404


def test_a_deleted_session_is_gone_from_redis_and_chroma_and_no_other_is(served, secret):
    sent, other = fill(served, secret), served.send([user("Keep me.")])
    eventually(lambda: served.in_chroma(sent), 60)
    assert {key.removeprefix(PREFIX.encode()).split(b":")[0] for key in served.in_redis(secret)} == {
        b"session",
        b"compaction",
        b"draft",
        b"head",
        b"person",
    }
    served.ask("DELETE", f"/sessions/{sent.header('session')}")
    assert not served.in_redis(secret) and not served.in_chroma(sent)
    listed = served.ask("GET", "/sessions", params={"user": served.person})["sessions"]
    assert [row["id"] for row in listed] == [other.header("session")]


def test_all_of_a_persons_data_goes_but_not_a_namesakes_in_another_tenant(served, secret):
    sent = fill(served, secret, session="one")
    served.send([user(f"Hello {secret}")], session="two")
    served.ask("POST", f"/users/{served.person}/rules", {"text": f"Call me {secret}."})
    namesake = served.send([user("Keep me.")], key=KEYS["acme"])
    deleted = served.ask("DELETE", f"/users/{served.person}")
    assert deleted == {"deleted": served.person, "sessions": 2, "rules": 1, "remembered": 0}
    assert not served.in_redis(secret) and not served.in_chroma(sent)
    assert served.session(namesake)["tenant"] == "acme"


def test_a_summary_written_in_the_background_does_not_undo_a_deletion(served, secret):
    served.summarise = held_until(release := threading.Event(), f"Facts:\n- The vault is {secret}.")
    history = secret_chat(secret, 30)
    sent = served.send(history[:21])
    assert served.send(history).header("route") == "full"
    eventually(lambda: served.side_calls)
    served.ask("DELETE", f"/sessions/{sent.header('session')}")
    release.set()
    eventually(lambda: not served.redis.send("KEYS", "*:draft:*:lease"))
    eventually(lambda: not served.in_redis(secret))


def test_a_request_under_way_does_not_undo_a_deletion(served, secret):
    served.summarise = held_until(release := threading.Event(), f"Facts:\n- The vault is {secret}.")
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(served.send, secret_chat(secret), session=secret[::-1], user="")
        eventually(lambda: served.side_calls and served.proxy.admin.get(f"/sessions/{secret[::-1]}").is_success)
        served.ask("DELETE", f"/sessions/{secret[::-1]}")
        release.set()
    assert answer.result().text == "Noted."
    assert served.refusal("GET", f"/sessions/{secret[::-1]}")["status"] == 404
    assert not served.in_redis(secret) and not served.in_chroma(answer.result())


def test_an_app_rates_with_its_own_key_and_only_within_its_tenant(served):
    sent = served.send([user("Hello")], key=KEYS["acme"])

    def rate(key, rating):
        path, headers = f"/context/requests/{sent.header('request')}/rating", {"Authorization": f"Bearer {key}"}
        return served.proxy.http.post(path, json={"rating": rating}, headers=headers).status_code

    assert (rate(KEYS["acme"], 4), rate(KEYS["default"], 1), rate("no-key", 1)) == (200, 404, 401)
    assert served.request(sent)["rating"] == 4


def test_a_checkpoint_moves_to_another_server_and_tenant(app, served, secret):
    exported = app.edit(app.send(secret_chat(secret, 1)), "POST", "checkpoints")
    imported = served.ask("POST", "/checkpoints/import?tenant=acme&user=", exported)
    assert secret in served.send([user("Hi")], resume=imported["id"], key=KEYS["acme"]).prompt
    with pytest.raises(openai.NotFoundError, match="no checkpoint"):
        served.send([user("Hi")], resume=imported["id"])


@pytest.mark.parametrize("part", ["about", "chain", "texts", "requests", "checkpoints", "totals"])
def test_a_damaged_record_takes_no_listing_down_and_can_be_deleted(served, part):
    sound, sent = served.send([user("Keep me.")]), served.send(then(long_chat(), "Thanks."), mode="compressed")
    served.session(sent)
    for name in served.redis.send("HKEYS", key := key_of(sent, part)):
        served.redis.send("HSET", key, name, b"\xff{")
    listed = served.ask("GET", "/sessions?limit=2")["sessions"]
    assert [(row["id"], row["damaged"]) for row in listed] == [
        (sent.header("session"), part == "about"),
        (sound.header("session"), False),
    ]
    assert served.ask("GET", "/stats")["sessions"] > 0
    if part == "about":
        assert served.refusal("GET", f"/sessions/{sent.header('session')}")["code"] == "record_damaged"
    else:
        assert served.session(sent)["damaged"] == (part in ("chain", "texts", "requests"))
    served.ask("DELETE", f"/sessions/{sent.header('session')}")
    assert not served.redis.send("EXISTS", key)


def test_edits_that_are_superseded_take_no_room(served):
    sent = served.send(long_chat(), mode="compressed")
    for number in range(5):
        served.ask("POST", f"/checkpoints/{served.session(sent)['checkpoints'][0]['id']}/restore")
        served.edit(sent, "PUT", "summary", {"text": f"Version {number}."})
        pin = served.edit(sent, "POST", "pins", {"text": f"Rule {number}."})
        served.edit(sent, "DELETE", f"pins/{pin['id']}")
    assert served.redis.send("HLEN", key_of(sent, "about")) == len(["tip", "restore", "summary"])


def test_a_session_takes_a_bounded_number_of_pins(served):
    sent = served.send([user("Hello")])
    with ThreadPoolExecutor(4) as pool:
        pins = list(pool.map(lambda n: served.edit(sent, "POST", "pins", {"text": f"Rule {n}."}), range(100)))
    path = f"/sessions/{sent.header('session')}/pins"
    assert served.refusal("POST", path, {"text": "One more."})["code"] == "too_many_pins"
    served.ask("DELETE", f"{path}/{pins[0]['id']}")
    served.ask("POST", path, {"text": "One more."})


def test_storage_grows_in_line_with_the_conversation(served):
    served.redis.empty()
    history, sizes = [user("Let us talk.")], []
    for step in range(1, 41):
        # So much that the quotations soon fill their room, as they do in any long conversation.
        said = " ".join(f"Crate {step}-{n} goes to shelf {n}." for n in range(30))
        sent = served.send(history := then(history, said, 6), mode="compressed", policy="extractive")
        if step % 20 == 0:
            served.session(sent)
            sizes.append(sum(served.redis.send("MEMORY", "USAGE", key, "SAMPLES", 0) for key in served.in_redis("")))
    # Four times as much would be the square.
    assert 1.5 < sizes[1] / sizes[0] < 2.4
