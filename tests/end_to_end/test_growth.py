"""What is stored for a turn is in line with what is new in it."""

import random

import pytest

from tests.support.app import App, write_policies
from tests.support.conversations import own_talk
from tests.support.loopback import eventually
from tests.support.model import ScriptedModel
from tests.support.proxy import Proxy
from tests.support.stored import stored_bytes
from tests.support.talks import TALKS

TURNS = 8
MOST_BYTES_A_TURN = 8000


def prose(characters, seed):
    """Without a line break or a full stop."""
    choose = random.Random(seed)
    return " ".join("".join(choose.choices("abcdefgh猫é", k=6)) for _ in range(characters // 7))


HANDBOOK = prose(34_000, 0)


def with_clock(turn, at):
    return f"{HANDBOOK[:at]} It is {7**turn} seconds past noon {HANDBOOK[at:]}"


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("growth")
    frugal = {"max_context": 8000, "checkpoints": 1}
    policies = write_policies(folder / "policies", house={"rules": ["Answer in French."]}, frugal=frugal)
    with (
        ScriptedModel(200_000) as model,
        Proxy(folder, "--upstream", model.url, "--window", "200k", "--policies", policies) as proxy,
    ):
        yield proxy, model


@pytest.fixture
def app(running):
    app = App(*running)
    app.answer = app.summarise = lambda call: prose(300, len(app.model.calls))
    return app


def record_of(app, heard):
    path = f"/requests/{heard.header('request')}"
    eventually(lambda: app.proxy.admin.get(path).is_success, seconds=60)
    return app.proxy.admin.get(path).json()


def converse(app, talk, before_each):
    """The last answer, the sessions that the turns had, and the bytes stored for each turn after the second."""
    sessions, sizes = set(), []
    for turn in range(TURNS):
        before_each(turn)
        heard = talk.say(prose(300, f"{app.name} {turn}"))
        record_of(app, heard)
        sessions.add(heard.header("session"))
        sizes.append(stored_bytes(app.proxy))
    return heard, sessions, (sizes[-1] - sizes[1]) / (TURNS - 2)


@pytest.mark.parametrize(
    ("format_name", "at", "context"),
    [
        ("chat", 0, {}),
        ("messages", 17_000, {}),
        ("responses", 34_000, {}),
        ("chat", 9000, {"policy": "house"}),
        ("chat", 9000, {"policy": "memory", "session": "kept"}),
        ("chat", 9000, {"mode": "shadow", "session": "tried"}),
    ],
)
def test_a_clock_in_the_system_text_or_the_tools_stores_little(app, format_name, at, context):
    talk = TALKS[format_name](app.proxy, model=app.name, **context)

    def tick(turn):
        talk.system, talk.tools = with_clock(turn, at), [f"tool_{number}_at_{turn}" for number in range(20)]

    heard, sessions, size = converse(app, talk, tick)
    assert len(sessions) == 1
    assert size < MOST_BYTES_A_TURN
    assert record_of(app, heard)["sent"][0]["text"] == talk.system


def test_a_clock_in_a_system_message_that_moves_along_stores_little(app):
    talk = TALKS["chat"](app.proxy, model=app.name).recall(own_talk(6, app.name))
    app.model.strict = False

    def tick(turn):
        said = [message for message in talk.history if message["role"] != "system"]
        talk.history = [*said, {"role": "system", "content": with_clock(turn, 100)}]

    heard, sessions, size = converse(app, talk, tick)
    app.model.strict = True
    assert len(sessions) == 1
    assert size < MOST_BYTES_A_TURN
    assert record_of(app, heard)["sent"][-2]["text"] == with_clock(TURNS - 1, 100)
    found = app.proxy.admin.get("/sessions", params={"q": f"{7 ** (TURNS - 1)} {talk.history[-2]['content'][:20]}"})
    assert {each["id"] for each in found.json()["sessions"]} == sessions


@pytest.mark.parametrize(
    ("format_name", "opening", "context"),
    [
        ("chat", 0, {}),
        ("messages", 2, {}),
        ("responses", 0, {"user": "ann"}),
        ("chat", 0, {"session": "trims"}),
        ("chat", 0, {"policy": "frugal"}),
    ],
)
def test_a_client_that_trims_stays_in_one_session_and_stores_little(app, format_name, opening, context):
    talk = TALKS[format_name](app.proxy, model=app.name, **context).recall(own_talk(100, app.name))
    compacts = "policy" in context

    def trim(turn):
        talk.system = with_clock(turn, 0)[: 2000 if compacts else None]
        talk.history = talk.history[:opening] + talk.history[opening:][-190:]

    heard, sessions, size = converse(app, talk, trim)
    assert len(sessions) == 1
    assert record_of(app, heard)["compacted"] == compacts
    assert size < MOST_BYTES_A_TURN * (3 if compacts else 1)
    _, *sent = record_of(app, heard)["sent"]
    assert [each["text"] for each in sent[:150]] == [said["content"] for said in talk.history[:150]]
    assert len(sent) == len(talk.history) - 1
    shown = app.proxy.admin.get(f"/sessions/{heard.header('session')}/requests", params={"q": sent[-3]["text"][:20]})
    assert shown.json()["requests"]
