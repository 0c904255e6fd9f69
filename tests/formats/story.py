"""What the stored samples hold, and how a release makes its own: python -m tests.formats.story RELEASE

A sample is made once, by the release whose name it has, and is never made again. 426ec8d's holds only the tour.
"""

import json
import signal
import sys
import tarfile
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from redis import Redis

from tests.support.anthropic import ScriptedAnthropic
from tests.support.app import App, write_policies
from tests.support.conversations import SYSTEM, exchange, small_talk, tool_round, user
from tests.support.gateways import entry, routes_file
from tests.support.loopback import eventually
from tests.support.model import ScriptedModel
from tests.support.proxy import Proxy
from tests.support.servers import RedisServer
from tests.support.talks import TALKS

FOLDER = Path(__file__).parent
# The samples must not expire.
CENTURY = "36500d"
POLICIES = {
    "default": {"retention": CENTURY},
    "remembering": {
        "extends": "default",
        "memory": {"across_conversations": True, "whole_history": True, "retention": CENTURY},
    },
    "agent": {"extends": "coding-agent", "retention": CENTURY},
}

RULE = "Never schedule anything on a Sunday."
PIN = "Sign every answer as the front desk."
LASTING = "Always give distances in kilometres."
GOAL = "plan a walking tour of the canals"
DOCUMENT = "The north gate of the botanic garden closes at 18:45."
HISTORY = [SYSTEM, *exchange(RULE), *small_talk(60), user("Go on.")]

UNPINNED = "Never use semicolons in my letters."
CORRECTION = "The letters are for the harbour master."
DECISION, CONTRADICTION = "We decided to use PostgreSQL for the database.", "We will use MySQL for the database."
EDITED = [SYSTEM, *exchange(UNPINNED), *exchange(DECISION), *small_talk(60, seed=1), user("Set up the database.")]
LONG_SYSTEM = {"role": "system", "content": "".join(f"House rule {n}: leave room {n} tidy.\n" for n in range(150))}

TASK = "Move the invoices to the new tax table, and keep the old totals."
_SOURCES = ["".join(f"def tax_{n}_{k}(rows):\n    return rows[:{k}]\n" for k in range(20)) for n in range(25)]
_STEPS = [tool_round(text, name="Read", arguments={"file_path": f"tax{n}.py"}) for n, text in enumerate(_SOURCES)]
AGENT = [SYSTEM, user(TASK), *(message for step in _STEPS for message in step)]

LOCKER = "My locker at the rowing club is number 7741."
REMOVED = "My bicycle lock opens with 90210."
PRIVATE = "My sister's surprise party is at the lighthouse."
DELETED = "My old passport is kept in the biscuit tin."
IMPORTED = "My telescope is a 200 mm Dobsonian."
PROMOTED = "Always write dates as day, month, year."
REMOVED_RULE = "Never mention the weather."
MANUAL = "# Ferry\n\nThe last ferry to the island leaves at 22:10."
DIARY = [("Monday: I planted leeks.", "Leeks noted."), ("Tuesday: I pruned the quince.", "Quince noted.")]
TRIMMED = [message for n in range(6) for message in exchange(f"Crate {n} holds {n + 40} pears.", f"Crate {n} noted.")]
STORED = {"policy": "remembering", "history": "stored", "user": "diarist"}


@contextmanager
def running(folder, store, redis_commands=()):
    """Yields a proxy on the data in `folder`, its two models, and its Redis server if it has one."""
    with ExitStack() as stack:
        model, claude = stack.enter_context(ScriptedModel()), stack.enter_context(ScriptedAnthropic())
        route = entry("claude-*", "anthropic/claude-*", api_base=claude.url, api_key=claude.key)
        flags = ["--upstream", model.url, "--routes", routes_file(folder, route), "--window", 4096]
        flags += ["--policies", write_policies(folder / "policies", **POLICIES)]
        redis = stack.enter_context(RedisServer()) if store == "redis" else None
        if redis:
            flags += ["--redis-url", redis.url]
            with Redis.from_url(redis.url) as client:
                for verb, *arguments in redis_commands:
                    client.execute_command(verb, *(argument.encode("latin-1") for argument in arguments))
        yield stack.enter_context(Proxy(folder, *flags, env={"HF_HUB_OFFLINE": "1"})), model, claude, redis


def app_of(proxy, model, person="walker"):
    app = App(proxy, model)
    app.person, app.name = person, "walker"
    return app


def claude_diary(proxy):
    return TALKS["messages"](proxy, model="claude-opus-5-5", session="claude-diary", **STORED)


def _recorded(app, messages, **options):
    sent = app.send(messages, **options)
    eventually(lambda: app.proxy.admin.get(f"/requests/{sent.header('request')}").status_code == 200)
    return sent


def _tour(proxy, model):
    app, admin = app_of(proxy, model), proxy.admin
    app.summarise = lambda call: f"Goal: {GOAL}"
    sent = _recorded(app, HISTORY, session="tour")
    session = f"/sessions/{sent.header('session')}"
    admin.post(f"{session}/pins", json={"text": PIN}).raise_for_status()
    admin.post(f"/requests/{sent.header('request')}/rating", json={"rating": 4}).raise_for_status()
    admin.post("/users/walker/rules", json={"text": LASTING}).raise_for_status()
    admin.post("/knowledge/default/documents", json={"name": "garden", "text": DOCUMENT}).raise_for_status()
    admin.put("/knowledge/default/documents/ferry.md", content=MANUAL).raise_for_status()
    checkpoint = admin.get(session).json()["checkpoints"][0]["id"]
    (proxy.data_dir / "checkpoint.json").write_bytes(admin.get(f"/checkpoints/{checkpoint}").content)
    _recorded(app, [user("Where were we?")], session="resumed", resume=checkpoint)


def _edits(proxy, model):
    app, admin = app_of(proxy, model, "editor"), proxy.admin
    app.answer = lambda call: CONTRADICTION
    session = f"/sessions/{_recorded(app, EDITED, session='letters').header('session')}"
    detail = eventually(lambda: (found := admin.get(session).json())["conflicts"] and found)
    (pin,) = (pin for pin in detail["pins"] if pin["text"] == UNPINNED)
    admin.delete(f"{session}/pins/{pin['id']}").raise_for_status()
    admin.put(f"{session}/summary", json={"text": CORRECTION}).raise_for_status()
    admin.post(f"{session}/checkpoints").raise_for_status()
    _recorded(app_of(proxy, model, "editor"), [LONG_SYSTEM, user("Which room is mine?")], session="house")


def _agent(proxy, model):
    app = app_of(proxy, model, "coder")
    for length in range(4, len(AGENT) + 1, 6):
        _recorded(app, AGENT[:length], session="invoices", policy="agent")


def _memories(proxy, model):
    app, admin = app_of(proxy, model, "rower"), proxy.admin
    for name, text in {"locker": LOCKER, "bicycle": REMOVED, "passport": DELETED}.items():
        sent = _recorded(app, [user(text)], session=name, policy="remembering")
    admin.delete(f"/sessions/{sent.header('session')}").raise_for_status()
    _recorded(app, [user(PRIVATE)], session="party", policy="remembering", memory="off")
    _recorded(app, [user("What is my locker number at the rowing club?")], session="asked", policy="remembering")
    (removed,) = (row for row in admin.get("/users/rower/memories").json()["memories"] if row["text"] == REMOVED)
    admin.delete(f"/users/rower/memories/{removed['id']}").raise_for_status()
    chat = {"id": "sky", "product": "ChatGPT", "messages": [{"role": "user", "text": IMPORTED, "time": 1700000000}]}
    admin.post("/users/rower/memories", json=chat).raise_for_status()
    for project in ("north", "south", "east"):
        _recorded(app, [user(PROMOTED)], session=f"project-{project}", project=project)
    eventually(lambda: admin.get("/users/rower/rules").json()["rules"])
    rule = admin.post("/users/rower/rules", json={"text": REMOVED_RULE}).json()
    admin.delete(f"/users/rower/rules/{rule['id']}").raise_for_status()


def _histories(proxy, model, claude):
    app = app_of(proxy, model, "diarist")
    for said, reply in DIARY:
        app.answer = claude.script = lambda call, reply=reply: reply
        _recorded(app, [SYSTEM, user(said)], session="diary", **STORED)
        claude_diary(proxy).say(said)
    for end in range(1, len(TRIMMED), 2):
        app.answer = lambda call, end=end: TRIMMED[end]["content"]
        _recorded(app, TRIMMED[max(0, end - 3) : end], session="crates", policy="remembering")


def make(release, store):
    with tempfile.TemporaryDirectory() as folder, running(Path(folder), store) as (proxy, model, claude, redis):
        for chapter in (_tour, _edits, _agent, _memories):
            chapter(proxy, model)
        _histories(proxy, model, claude)
        proxy.process.send_signal(signal.SIGTERM)
        proxy.process.wait()
        (proxy.data_dir / "server.url").unlink(missing_ok=True)
        if redis:
            (proxy.data_dir / "redis.json").write_text(json.dumps(_commands_that_fill(redis), indent=0))
        with tarfile.open(FOLDER / f"{release}-{store}.tar.xz", "x:xz") as archive:
            archive.add(proxy.data_dir, "data")


def _commands_that_fill(server):
    """Lists commands that write its contents again, with bytes as Latin-1. A dump would tie it to a Redis version."""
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
        if (expires := client.pexpiretime(key)) > 0:
            commands.append([b"PEXPIREAT", key, b"%d" % expires])
    return [[part.decode("latin-1") for part in command] for command in commands]


if __name__ == "__main__":
    make(sys.argv[1], "sqlite")
    make(sys.argv[1], "redis")
