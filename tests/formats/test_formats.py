"""What each release stored opens whole. Only requests and the admin API are used, so these tests outlive the code."""

import json
import tarfile
from types import SimpleNamespace

import pytest

from tests.formats import story
from tests.support.conversations import SYSTEM, exchange, user

FIRST_RELEASE = "426ec8d"
SAMPLES = sorted(path.name.removesuffix(".tar.xz") for path in story.FOLDER.glob("*.tar.xz"))


@pytest.fixture
def sample(request, tmp_path):
    folder, (release, store) = tmp_path, request.param.split("-")
    with tarfile.open(story.FOLDER / f"{request.param}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    commands = json.loads((folder / "data" / "redis.json").read_text()) if store == "redis" else ()
    with story.running(folder, store, commands) as (proxy, model, claude, _):
        listed = proxy.admin.get("/sessions", params={"limit": 100}).json()["sessions"]
        yield SimpleNamespace(
            release=release,
            proxy=proxy,
            claude=claude,
            sessions={row["name"]: row["id"] for row in listed},
            app=lambda person: story.app_of(proxy, model, person),
            get=lambda path, **query: proxy.admin.get(path, params=query).raise_for_status().json(),
        )


def requests_of(sample, name):
    rows = sample.get(f"/sessions/{sample.sessions[name]}/requests")["requests"]
    return [sample.get(f"/requests/{row['id']}") for row in rows]


def sent_in(request):
    return [entry["message"] for entry in request["sent"]]


def check_tour(sample):
    app, admin, session = sample.app("walker"), sample.proxy.admin, sample.sessions["tour"]
    (request,) = requests_of(sample, "tour")
    assert (request["rating"], sent_in(request)) == (4, story.HISTORY)
    assert story.GOAL in json.dumps(request["seen"])

    side_calls = len(app.side_calls)
    continued = app.send(story.HISTORY, session="tour")
    assert (continued.header("session"), continued.degraded, len(app.side_calls)) == (session, set(), side_calls)
    assert all(text in continued.prompt for text in (story.RULE, story.PIN, story.GOAL))

    exported = (sample.proxy.data_dir / "checkpoint.json").read_bytes()
    stored = sample.get(f"/sessions/{session}")["checkpoints"][0]
    for checkpoint in (stored, admin.post("/checkpoints/import", content=exported).json()):
        assert story.GOAL in app.send([user("Where were we?")], resume=checkpoint["id"]).prompt

    assert story.DOCUMENT in app.send([user("When does the north gate of the garden close?")]).prompt
    assert story.LASTING in app.send([user("What is the distance in kilometres to the station?")]).prompt


def check_documents(sample):
    assert "The last ferry to the island leaves at 22:10." in str(sample.get("/knowledge/default/documents/ferry.md"))
    assert "22:10" in sample.app("walker").send([user("When does the last ferry to the island leave?")]).prompt


def check_edits(sample):
    detail = sample.get(f"/sessions/{sample.sessions['letters']}")
    assert [(each["pin"]["text"], each["against"]) for each in detail["conflicts"]] == [
        (story.DECISION, story.CONTRADICTION)
    ]
    assert [checkpoint["kind"] for checkpoint in detail["checkpoints"]] == ["compaction", "manual"]
    assert story.UNPINNED not in [pin["text"] for pin in detail["pins"]]
    prompt = sample.app("editor").send(story.EDITED, session="letters").prompt
    assert story.CORRECTION in prompt
    assert story.UNPINNED not in prompt
    assert sent_in(requests_of(sample, "house")[0])[0] == story.LONG_SYSTEM


def check_agent(sample):
    requests = requests_of(sample, "invoices")
    assert [sent_in(request) for request in requests] == [story.AGENT[:length] for length in range(4, 53, 6)]
    assert sample.get(f"/sessions/{sample.sessions['invoices']}")["checkpoints"]
    sent = sample.app("coder").send(story.AGENT, session="invoices", policy="agent")
    assert (sent.header("session"), sent.degraded) == (sample.sessions["invoices"], set())
    assert story.TASK in sent.prompt


def check_memories(sample):
    app = sample.app("rower")
    remembered = [row["text"] for row in sample.get("/users/rower/memories", limit=100)["memories"]]
    assert {story.LOCKER, story.IMPORTED} <= set(remembered)
    assert story.LOCKER in json.dumps(requests_of(sample, "asked")[0]["seen"])
    assert "passport" not in sample.sessions
    # What was removed, or kept out, stays out when it is sent again.
    app.send([*exchange(story.REMOVED), user("Thanks.")], session="bicycle", policy="remembering")
    app.send([*exchange(story.PRIVATE), user("Thanks.")], session="party", policy="remembering")
    for question, text, is_recalled in (
        ("Which number is my locker at the rowing club?", story.LOCKER, True),
        ("What kind of telescope is mine?", story.IMPORTED, True),
        ("What does my bicycle lock open with?", story.REMOVED, False),
        ("Where is my sister's surprise party?", story.PRIVATE, False),
        ("Where is my old passport kept?", story.DELETED, False),
    ):
        assert (text in app.send([user(question)], policy="remembering").prompt) == is_recalled, question


def check_rules(sample):
    (rule,) = sample.get("/users/rower/rules")["rules"]
    assert (rule["text"], sorted(rule["projects"])) == (story.PROMOTED, ["east", "north", "south"])


def check_histories(sample):
    app, diary = sample.app("diarist"), [message for pair in story.DIARY for message in exchange(*pair)]
    sent = app.send([user("Wednesday: rain.")], session="diary", memory="off", **story.STORED)
    assert sent.messages == [SYSTEM, *diary, user("Wednesday: rain.")]

    sent = app.send([*story.TRIMMED[-2:], user("Thanks.")], session="crates", policy="remembering", memory="off")
    assert sent.messages == [*story.TRIMMED, user("Thanks.")]

    story.claude_diary(sample.proxy).say("Wednesday: rain.")
    call = sample.claude.calls[-1]
    assert len(call.messages) == 5
    assert all(text in json.dumps(sent) for text, sent in zip(sum(story.DIARY, ()), call.messages, strict=False))


def check_deletion(sample):
    admin = sample.proxy.admin
    admin.delete("/users/walker").raise_for_status()
    assert admin.get(f"/sessions/{sample.sessions['tour']}").status_code == 404
    # Its summary is written anew, so the stored one has gone with it.
    assert story.GOAL not in sample.app("walker").send(story.HISTORY, session="tour").prompt


def check_credentials(sample):
    """The checks before this one were the first to ask, so what was stored is their key's."""
    other = {"key": "sk-latecomer", "policy": "remembering"}
    assert "leeks" not in sample.app("diarist").send([user("Hm.")], session="diary", history="stored", **other).prompt
    assert story.LOCKER not in sample.app("rower").send([user("What is my locker's number?")], **other).prompt
    assert story.IMPORTED in sample.app("rower").send([user("What kind of telescope is mine?")], **other).prompt


def check_totals(sample):
    assert sample.get(f"/sessions/{sample.sessions['invoices']}")["totals"]["requests"] >= 9


LATER_CHECKS = [
    check_documents,
    check_edits,
    check_totals,
    check_agent,
    check_memories,
    check_rules,
    check_histories,
    check_credentials,
]


@pytest.mark.parametrize("sample", SAMPLES, indirect=True)
def test_what_a_release_stored_opens_whole(sample, subtests):
    for check in (check_tour, *(() if sample.release == FIRST_RELEASE else LATER_CHECKS), check_deletion):
        with subtests.test(check.__name__):
            check(sample)
