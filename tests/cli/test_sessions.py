"""`context-mode sessions`, against a running proxy."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from context_mode.cli.printing import as_json, inert
from tests.support.conversations import exchange, user
from tests.support.operating import RULE, long_chat, then
from tests.support.servers import free_port


def test_a_compaction_is_found_read_and_restored(app):
    app.summarise = lambda call: "Goal: compare hobbies"
    sent = app.send(history := long_chat())
    session, checkpoint = sent.header("session"), app.session(sent)["checkpoints"][0]["id"]
    assert session in app.run("sessions", "list", "--user", app.person).stdout
    assert all(text in app.run("sessions", "show", session).stdout for text in (RULE, checkpoint, "1 compaction"))
    assert f"{sent.header('request')}" in app.run("sessions", "requests", session).stdout
    shown = app.run("sessions", "request", sent.header("request")).stdout
    assert all(text in shown for text in ("left out", "recalled", "<user_quotes>"))
    assert history[7]["content"] in app.run("sessions", "checkpoint", checkpoint).stdout
    assert "word for word" in app.run("sessions", "restore", checkpoint).stdout
    assert app.send(history := then(history, "Go on.")).messages == history


def test_pins_and_the_summary_are_edited(app, tmp_path):
    session = app.send(history := long_chat()).header("session")
    (file := tmp_path / "summary.txt").write_bytes("柜子的密码改了。\r\nAsk again.\r\n".encode("utf-8-sig"))
    pin = json.loads(app.run("sessions", "pin", session, "Quote prices in euros.", "--json").stdout)
    app.run("sessions", "summary", session, "--file", file)
    prompt = app.send(history := then(history, "Go on.")).prompt
    assert "Quote prices in euros." in prompt and ">\n柜子的密码改了。\nAsk again.\n<" in prompt
    assert app.run("sessions", "summary", session).stdout == "柜子的密码改了。\nAsk again.\n"
    app.run("sessions", "unpin", session, pin["id"])
    app.run("sessions", "summary", session, "--withdraw")
    prompt = app.send(then(history, "And?")).prompt
    assert "euros" not in prompt and "柜子" not in prompt


def test_a_checkpoint_is_saved_exported_imported_and_resumed(app, tmp_path):
    session, file = app.send([user(RULE)]).header("session"), tmp_path / "checkpoint.json"
    saved = json.loads(app.run("sessions", "save", session, "--json").stdout)
    app.run("sessions", "export", saved["id"], file)
    assert json.loads(file.read_text()) == json.loads(app.run("sessions", "export", saved["id"]).stdout) == saved
    app.run("sessions", "delete", session)
    resume = app.run("sessions", "import", file).stdout.partition("X-Context-Resume: ")[2].split()[0]
    assert RULE in app.send([user("Where were we?")], resume=resume).prompt
    assert "Deleted 2 sessions" in app.run("sessions", "delete-user", app.person).stdout


def test_a_conflict_is_listed_and_settled(app):
    app.answer = lambda call: "We will use MySQL for the database."
    sent = app.send([*exchange("We decided to use PostgreSQL for the database."), user("Set up the database.")])
    listed = app.run("sessions", "conflicts", sent.header("session")).stdout
    assert "MySQL" in listed and "(new stands)" in app.run("sessions", "settle", listed.split()[0], "NEW").stdout


def test_a_preview_reads_standard_input_and_calls_no_model(app):
    body = json.dumps({"model": app.name, "messages": long_chat()})
    assert "left out" in app.run("sessions", "preview", "-", "--mode", "retrieval", input=body).stdout
    assert "sent unchanged" in app.run("sessions", "preview", "-", "--mode", "off", input=body).stdout and not app.calls


def test_conversation_text_is_printed_only_as_text(app):
    text = "Never [bold red]shout[/] \x1b]0;title\x07\x9b2J \u202e :smile: in replies."
    sent = app.send([user(text)])
    for command in (("list",), ("show", sent.header("session")), ("request", sent.header("request"))):
        for flags in ((), ("--json",)):
            printed = app.run("sessions", *command, *flags, color=True).stdout
            assert (
                "[bold red]shout[/]" in printed
                and ":smile:" in printed
                and not set("\x1b\x07\x9b\u202e") & set(printed)
            )


@settings(derandomize=True, deadline=None, database=None)
@given(st.text())
def test_escaping_leaves_no_control_code_and_json_means_the_same(text):
    assert not any(ord(letter) < 32 or 127 <= ord(letter) < 160 for letter in inert(text) if letter not in "\t\n")
    assert json.loads(as_json(text)) == text


def test_the_real_command_finds_the_server_through_its_data_folder(app):
    session = app.send([user("Hello")]).header("session")
    assert json.loads(app.proxy.command("sessions", "show", session, "--json").stdout)["id"] == session


def test_the_server_is_named_by_flag_or_variable_with_or_without_v1(app, tmp_path):
    elsewhere = {"CONTEXT_MODE_DATA_DIR": str(tmp_path)}
    app.run("sessions", "list", "--url", app.proxy.url, env=elsewhere)
    app.run("sessions", "list", env=elsewhere | {"CONTEXT_MODE_URL": app.proxy.origin})
    (tmp_path / "admin.key").write_text("not-the-key")
    refused = app.run("stats", "--url", app.proxy.url, env=elsewhere | {"CONTEXT_MODE_ADMIN_KEY": None}, succeeds=False)
    assert "needs the admin key" in refused.stderr


@pytest.mark.parametrize("noted", [None, "http://127.0.0.1:{port}"])
def test_with_no_server_running_the_fix_is_named_and_no_store_is_opened(app, tmp_path, noted):
    if noted:
        (tmp_path / "server.url").write_text(noted.format(port=free_port()))
    result = app.run("sessions", "list", "--data-dir", tmp_path, succeeds=False)
    assert "context-mode serve" in result.stderr and len(list(tmp_path.iterdir())) == bool(noted)


def test_a_mistake_is_named(app):
    assert "no session 'nothing'" in app.run("sessions", "show", "nothing", succeeds=False).stderr
    assert "is empty" in app.run("sessions", "show", "", succeeds=False).stderr
    assert "not a server's address" in app.run("sessions", "list", "--url", "8787", succeeds=False).stderr
    assert "not an exported checkpoint" in app.run("sessions", "import", "-", input="{", succeeds=False).stderr


@pytest.mark.parametrize(("old", "new", "blank"), [("sk-old", "", "new"), (" ", "sk-new", "old")])
def test_nothing_is_handed_over_to_or_from_a_blank_key(app, old, new, blank):
    assert f'"{blank}" in the body' in app.run("sessions", "hand-over", old, new, succeeds=False).stderr
