"""Deleted means gone: from every key, every file and every replica."""

import asyncio
import re
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from context_mode.sessions.keys import Part, session_key
from context_mode.storage.redis import PREFIX
from tests.support.app import write_policies
from tests.support.conversations import exchange, user
from tests.support.loopback import eventually
from tests.support.model import ScriptedModel
from tests.support.operating import WINDOW, Operator, long_chat, then
from tests.support.proxy import Proxy
from tests.support.servers import RedisServer, is_on_disk

POLICIES = {
    "default": {"memory": {"across_conversations": True, "whole_history": True}},
    "brief": {"extends": "default", "retention": "3s", "memory": {"retention": "4s"}},
}
TOOLS = {"tools": [{"type": "function", "function": {"name": "run"}}]}
# They hold counters, a model's limits, hashes of what the provider has cached, and digests of who was deleted.
SHARED = re.compile(r"(totals|limits|habits|cached|deleted|migration):.*")


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    """Two replicas on one Redis, and a proxy on SQLite. Each has an embedded Chroma."""
    folder = tmp_path_factory.mktemp("deletion")
    with ExitStack() as stack:
        model, redis = stack.enter_context(ScriptedModel(WINDOW)), stack.enter_context(RedisServer())
        flags = ["--upstream", model.url, "--window", WINDOW]
        flags += ["--policies", write_policies(folder / "policies", **POLICIES)]
        replicas = [stack.enter_context(Proxy(folder / name, *flags, "--redis-url", redis.url)) for name in "ab"]
        yield model, redis, replicas, stack.enter_context(Proxy(folder / "alone", *flags))


class Person(Operator):
    def __init__(self, proxy, model):
        super().__init__(proxy, model)
        self.person, self.secret, self.trip = (f"zq{uuid.uuid4().hex[:10]}" for _ in range(3))
        self.summarise = lambda call: f"Facts:\n- The vault is {self.secret}."
        self.chat = [*exchange(f"Never mention the vault {self.secret} in your answers."), *long_chat()[1:]]

    def fill(self, **options):
        """Something of every kind that a session can store."""
        self.send(self.chat, project="bank", body=TOOLS, **options)
        sent = self.send(then(self.chat, "And the boathouse?"), project="bank", body=TOOLS, **options)
        self.edit(sent, "POST", "pins", {"text": f"Guard {self.secret}."})
        self.checkpoint = self.session(sent)["checkpoints"][0]["id"]
        return sent

    def delete(self, whom, session):
        return self.proxy.admin.delete(f"/users/{self.person}" if whom == "person" else f"/sessions/{session}")

    def settle(self):
        """An admin action waits for the recordings that are under way."""
        self.ask("GET", "/sessions?limit=1")


class Shared(Person):
    """She talks to one replica, and is deleted on the other."""

    def __init__(self, model, redis, replicas):
        super().__init__(replicas[0], model)
        self.redis, self.other = redis, replicas[1]
        for replica in replicas:
            eventually(lambda replica=replica: replica.admin.get("/sessions").is_success, 60)
        redis.empty()

    def delete(self, whom, session):
        return self.other.admin.delete(f"/users/{self.person}" if whom == "person" else f"/sessions/{session}")

    def own_keys(self):
        """All in the store but the shared ones."""
        keys = (key.decode() for key in self.redis.send("KEYS", PREFIX + "*"))
        return {name for key in keys if not SHARED.fullmatch(name := key.removeprefix(PREFIX))}

    def holding(self, text):
        readers = {b"string": ("GET",), b"hash": ("HGETALL",), b"zset": ("ZRANGE", 0, -1)}
        kinds = {key: readers.get(self.redis.send("TYPE", key)) for key in self.redis.send("KEYS", "*")}
        held = {key: self.redis.send(reader[0], key, *reader[1:]) for key, reader in kinds.items() if reader}
        return [key for key, value in held.items() if text in repr((key, value))]

    def is_gone(self):
        self.settle()
        assert self.own_keys() == set()
        return not any(map(self.holding, (self.secret, self.person, self.trip)))


@pytest.fixture
def ann(running):
    return Shared(*running[:3])


@pytest.fixture
def bob(running):
    return Person(running[3], running[0])


@pytest.mark.parametrize("whom", ["session", "person"])
@pytest.mark.parametrize("named", [True, False])
def test_no_key_of_any_family_is_left(ann, whom, named):
    sent = ann.fill(**{"session": ann.trip} if named else {})
    body = {"model": "scripted", "messages": [user("Hi")]}
    ann.ask("POST", "/preview", body, headers={"X-Context-Resume": ann.checkpoint, "X-Context-User": ann.person})
    ann.ask("POST", f"/requests/{sent.header('request')}/rating", {"rating": 4})
    if whom == "person":
        ann.ask("POST", f"/users/{ann.person}/rules", {"text": f"Call me {ann.secret}."})
    families = {"session", "sessions", "person", "register", "compaction", "head", "draft", "past"}
    assert {key.partition(":")[0] for key in ann.own_keys()} == families | (set() if named else {"link", "ending"})
    assert ann.delete(whom, sent.header("session")).is_success
    assert ann.is_gone()


@pytest.mark.parametrize("whom", ["session", "person"])
def test_eviction_hides_nothing_from_a_deletion(ann, whom):
    """`volatile-lru` may take any key with a time to live. Here it takes all but those that nothing names."""
    sent = ann.fill(session=ann.trip)
    hidden = re.compile(r"(compaction|head|draft|past):.*|.*:(texts|sightings)|person:.*:memory:.+")
    for key in ann.own_keys():
        if not hidden.fullmatch(key) and ann.redis.send("TTL", PREFIX + key) > 0:
            ann.redis.send("DEL", PREFIX + key)
    assert len(ann.holding(ann.secret)) >= 6
    assert ann.delete(whom, sent.header("session")).is_success
    assert ann.is_gone()


def test_a_summary_that_a_session_took_over_goes_with_it(ann):
    first, second = (ann.send(ann.chat, session=name, memory="off") for name in ("first", ann.trip))
    ann.settle()
    for part in Part:
        ann.redis.send("DEL", PREFIX + session_key(first.header("session"), part))
    assert ann.delete("session", second.header("session")).is_success
    assert not [key for key in ann.own_keys() if key.startswith("compaction:")]


@pytest.mark.parametrize("whom", ["session", "person"])
@pytest.mark.parametrize("store_fails", [False, True])
def test_another_replica_sends_and_writes_back_nothing_that_it_had_cached(ann, whom, store_fails):
    source = ann.fill(session=ann.trip).header("session")
    onward = [*exchange("Hello again."), user("Where were we?")]
    asks = [{"resume": ann.checkpoint, "session": "resumed"}, {"session": ann.trip}]
    assert ann.secret in ann.send(onward, memory="off", **asks[0]).prompt
    assert ann.secret in ann.send([user("Go on.")], history="stored", **asks[1]).prompt
    ann.settle()
    assert ann.delete("session", ann.send(onward, **asks[0]).header("session")).is_success
    assert ann.delete(whom, source).is_success
    if store_fails:
        ann.redis.kill()
    try:
        prompts = [ann.send(onward, **ask).prompt for ask in asks]
    finally:
        ann.redis.start()
    assert not any(ann.secret in prompt for prompt in prompts)
    eventually(lambda: ann.proxy.admin.get("/sessions").is_success)
    assert not ann.holding(ann.secret)


@pytest.mark.parametrize("whom", ["session", "person"])
@pytest.mark.parametrize("waits_for", ["answer", "summary", "shadow"])
def test_a_first_request_under_way_is_not_stored_and_a_fresh_start_is(ann, whom, waits_for):
    reached, deleted = threading.Event(), threading.Event()

    async def held(call):
        reached.set()
        await asyncio.to_thread(deleted.wait, 60)
        return f"Facts:\n- The vault is {ann.secret}."

    options = {"session": ann.trip, "project": "bank", **({"mode": "shadow"} if waits_for == "shadow" else {})}
    session = ann.send([user("What is my name?")], **options).header("session")
    ann.settle()
    ann.redis.empty()
    setattr(ann, "summarise" if waits_for == "summary" else "answer", held)
    with ThreadPoolExecutor() as pool:
        try:
            late = pool.submit(ann.send, ann.chat, **options)
            assert reached.wait(60)
            ann.delete(whom, session)
            ann.answer = lambda call: "Noted."
            fresh = ann.send([user("Let us start afresh.")], **options)
        finally:
            deleted.set()
    assert late.result().text
    assert [row["id"] for row in ann.ask("GET", f"/sessions/{session}/requests")["requests"]] == [
        fresh.header("request")
    ]
    assert not ann.holding(ann.secret)
    assert ann.delete(whom, session).is_success and ann.is_gone()


@pytest.mark.parametrize("whom", ["session", "person"])
def test_nothing_deleted_is_in_any_file(bob, whom):
    bob.chat[2:2] = exchange(f"Here is the log of {bob.secret}:\n" + f"{bob.secret} opened the vault.\n" * 400)
    kept = bob.send([user("Keep me.")], user="somebody")
    sent, traces = bob.fill(session=bob.trip), (bob.secret, bob.trip, bob.person)
    assert all(is_on_disk(bob.proxy.data_dir, text) for text in traces)
    assert bob.delete(whom, sent.header("session")).is_success
    eventually(lambda: not any(is_on_disk(bob.proxy.data_dir, text) for text in traces), 60)
    assert bob.session(kept)


def test_a_removed_document_is_in_no_file(bob):
    path = "/knowledge/papers/documents"
    bob.ask("POST", path, {"name": f"{bob.trip}.md", "text": f"The vault is {bob.secret}. " * 500, "embedder": "local"})
    assert is_on_disk(bob.proxy.data_dir, bob.secret)
    bob.ask("DELETE", f"{path}/{bob.trip}.md")
    eventually(lambda: not any(is_on_disk(bob.proxy.data_dir, text) for text in (bob.secret, bob.trip)), 60)


def test_what_has_expired_is_in_no_key(ann):
    ann.send(ann.chat, session=ann.trip, project="bank", policy="brief")
    ann.send(ann.chat, session=ann.trip, project="bank", policy="brief", through=ann.other)
    assert ann.holding(ann.trip)
    eventually(lambda: not any(map(ann.holding, (ann.secret, ann.trip, ann.person))), 60)
    eventually(lambda: not ann.own_keys(), 60)


def test_a_session_expires_from_the_maps_that_the_persons_other_sessions_keep_alive(bob):
    bob.send(bob.chat, session=bob.trip, project="bank", policy="brief")
    kept = bob.send([user("Never use semicolons in my code.")], project="shop", session="lasting")
    bob.settle()
    eventually(lambda: not any(is_on_disk(bob.proxy.data_dir, text) for text in (bob.secret, bob.trip)), 60)
    assert bob.session(kept) and is_on_disk(bob.proxy.data_dir, "semicolons")
