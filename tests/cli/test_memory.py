"""`context-mode memory`, against a running proxy."""

import json
import re

import pytest

from tests.support.conversations import user
from tests.support.exports import NODES, chatgpt, claude, open_webui, zipped
from tests.support.loopback import eventually
from tests.support.remembering import LOCKER, WHICH_LOCKER, memories_in

QUESTION = "What does a bicycle cost on the Hiddensee ferry?"


def found(app, *words):
    return json.loads(app.run("memory", "search", app.person, *words, "--json").stdout)["memories"]


def import_file(app, folder, *chats, flags=(), **options):
    (path := folder / "conversations.json").write_text(json.dumps(chats))
    return app.run("memory", "import", app.person, path, *flags, **options)


@pytest.mark.parametrize("export", [chatgpt, claude, open_webui])
def test_an_export_is_recalled_with_its_own_dates_and_without_its_abandoned_branch(app, tmp_path, export):
    result = app.run("memory", "import", app.person, zipped(tmp_path / "e.zip", {"conversations.json": [export()]}))
    assert result.stdout == f"Imported 4 messages in 1 conversation for {app.person}.\n"
    assert result.stderr == "1 of 1 conversation\n"
    recalled = memories_in(app.send([user(QUESTION)], policy="memory").prompt)
    assert "[Conversation of 2025-06-15]" in recalled and "assistant: Yes, for 9 euros." in recalled
    assert not any("cars" in row["text"] for row in found(app))


def test_importing_again_adds_only_what_is_new_and_brings_back_nothing_removed(app, tmp_path):
    import_file(app, tmp_path, chatgpt())
    app.run("memory", "remove", app.person, found(app, "Schaprode")[0]["id"])
    longer = chatgpt(nodes=[*NODES, ("q3", "a2", "user", "And dogs?")], current="q3")
    assert "Imported 1 message in 1 conversation" in import_file(app, tmp_path, longer).stdout
    assert "1 conversation held nothing new." in import_file(app, tmp_path, chatgpt()).stdout
    assert [row["text"][:8] for row in found(app)] == ["And dogs", "Yes, for", "Does it ", "Which fe"]


def test_an_imported_conversation_is_deleted_like_a_session_or_with_its_person(app, tmp_path):
    first, _ = json.loads(import_file(app, tmp_path, chatgpt(), chatgpt("b"), flags=["--json"]).stdout)["imported"]
    app.run("sessions", "delete", first["session"], "--yes")
    assert len(found(app)) == 4
    assert "1 conversation left their memory." in app.run("sessions", "delete-user", app.person, "--yes").stdout
    assert found(app) == []


def test_a_bad_file_or_policy_stores_nothing_and_names_the_cause(app, tmp_path):
    (broken := tmp_path / "broken.json").write_text(json.dumps([chatgpt(), chatgpt("b")])[:-40])
    assert "broken.json" in app.run("memory", "import", app.person, broken, succeeds=False).stderr
    refused = import_file(app, tmp_path, chatgpt(), flags=["--policy", "default"], succeeds=False)
    assert "The policy 'default' keeps no memory" in refused.stderr
    assert found(app) == []


@pytest.mark.parametrize(
    ("message", "place"),
    [
        ({"role": "tool", "text": "x"}, "messages.0.role"),
        ({"role": "user", "text": "x", "time": "soon"}, "messages.0.time"),
    ],
)
def test_the_api_names_what_is_wrong_with_a_conversation(app, message, place):
    error = app.refusal("POST", f"/users/{app.person}/memories", {"id": "1", "product": "Mine", "messages": [message]})
    assert (error["status"], error["param"]) == (400, place)


def test_a_message_with_no_date_or_one_in_the_future_is_not_given_a_false_one(app):
    times = {"undated": None, "dated": 1_750_000_000, "in milliseconds": 1_750_000_000_000}
    messages = [{"role": "user", "text": text, "time": time} for text, time in times.items()]
    app.ask("POST", f"/users/{app.person}/memories", {"id": "1", "product": "Mine", "messages": messages})
    future, dated, undated = (row["date"] for row in found(app))
    assert (undated, dated) == ("2025-06-15 or earlier", "2025-06-15") and future.endswith(" or earlier")


def test_a_message_is_found_and_removed_once(app):
    app.person = f"team/{app.person}"
    app.send([user(f"{LOCKER} \x1b[2J")], policy="memory")
    listed = app.run("memory", "search", app.person, "rowing", "lockers").stdout
    assert "Memory holds 1 conversation" in listed and LOCKER in listed and "\x1b" not in listed
    assert "Nothing matches." in app.run("memory", "search", app.person, "volcano").stdout
    memory = found(app, "774")[0]["id"]
    assert memory in listed
    app.run("memory", "remove", app.person, memory)
    assert "has no memory with the id" in app.run("memory", "remove", app.person, memory, succeeds=False).stderr
    assert "7741" not in app.send([user(WHICH_LOCKER)], policy="memory").prompt


def test_a_request_and_a_preview_show_what_the_model_saw_and_where_it_came_from(app):
    told = app.send([user(LOCKER)], policy="memory")
    body = {"model": app.name, "messages": [user(WHICH_LOCKER)]}
    preview = app.ask("POST", "/preview", body, headers={"X-Context-Policy": "memory", "X-Context-User": app.person})
    assert len(found(app)) == 2
    asked = app.send(body["messages"], policy="memory")
    record = app.request(asked)
    assert (
        [seen["message"] for seen in record["seen"]] == asked.messages == [seen["message"] for seen in preview["seen"]]
    )
    assert (record["memories"][0]["text"], record["memories"][0]["session"]) == (LOCKER, told.header("session"))


def test_people_are_listed_and_a_hidden_message_is_shown_until_its_mark_is_undone(app):
    for said in (LOCKER, "Please forget my locker number."):
        app.request(app.send([user(said)], policy="memory"))
    assert re.search(rf"{app.person} +2 ", eventually(lambda: not found(app) and app.run("memory", "people").stdout))
    listed = app.run("memory", "search", app.person, "7741").stdout
    [memory] = re.findall(r"(\S+) .* asked to forget +My locker", listed)
    app.run("memory", "unhide", app.person, memory)
    assert [row["text"] for row in found(app)] == [LOCKER]
    assert "is not hidden" in app.run("memory", "unhide", app.person, memory, succeeds=False).stderr
