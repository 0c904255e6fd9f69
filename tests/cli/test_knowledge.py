"""`context-mode knowledge`, against a running proxy."""

import json

from tests.support.conversations import user
from tests.support.hub import saved_model


def test_a_folder_is_added_with_progress_and_a_bad_file_stops_no_other(app, tmp_path):
    (tmp_path / "pumps").mkdir()
    (tmp_path / "pumps" / "[bold]故障 #1?.md").write_text("Fault E-7031 means that the pump is dry.", "utf-8")
    (tmp_path / "broken.txt").write_bytes(b"\0\1\2\3")
    (tmp_path / "logo.png").write_bytes(b"")
    (tmp_path / "lid.html").write_text("<h1>Lid</h1><p>Close the lid firmly.</p>")
    result = app.run("knowledge", "add", tmp_path, succeeds=False)
    assert result.stderr.splitlines()[-3:] == [
        "[1/3] broken.txt: failed",
        "[2/3] lid.html: 1 passage",
        "[3/3] pumps/[bold]故障 #1?.md: 1 passage",
    ]
    assert "Added 2 documents" in result.stdout and "broken.txt is not text" in result.stdout
    assert "Left out:\n  logo.png (not a kind that is read)" in result.stdout
    assert "in place of the earlier one" in app.run("knowledge", "add", tmp_path / "lid.html").stderr
    assert "pump is dry" in app.send([user("What does fault E-7031 mean?")]).prompt
    assert "lid.html" in app.run("knowledge", "list", "default").stdout
    for name in ("pumps/[bold]故障 #1?.md", "lid.html"):
        app.run("knowledge", "remove", name)
    assert app.run("knowledge", "list").stdout == "No collections.\n"


def test_a_collection_and_a_tenant_are_chosen(app, tmp_path):
    (file := tmp_path / "lid.txt").write_text("Close the lid firmly.")
    added = json.loads(app.run("knowledge", "add", file, "-c", "Manuals", "--tenant", "beta", "--json").stdout)
    assert [document["collection"] for document in added["added"]] == ["manuals"]
    assert "manuals" in app.run("knowledge", "list", "--tenant", "beta").stdout
    assert "manuals" not in app.run("knowledge", "list").stdout
    assert "collection's name" in app.run("knowledge", "add", file, "-c", "two words", succeeds=False).stderr


def test_a_collection_that_was_made_offline_is_moved_to_a_sentence_model(app, tmp_path):
    (file := tmp_path / "cash.txt").write_text("Refunds take a week.")
    added = app.run("knowledge", "add", file, "-c", "cash")
    assert "will fetch onnx:" in added.stderr and "static embedder" in added.stdout
    assert "could not be fetched" in app.run("knowledge", "reembed", "-c", "cash", succeeds=False).stderr
    model = saved_model(tmp_path / "model")
    moved = app.run("knowledge", "reembed", "-c", "cash", "--embedder", model)
    assert moved.stdout == f"cash now uses {model} (1 passage).\n"
    app.run("knowledge", "remove", "cash.txt", "-c", "cash")


def test_a_rule_is_added_listed_and_removed(app):
    person, text = f"team/{app.person}", "Always answer in British English."
    rule = json.loads(app.run("knowledge", "add-rule", person, text, "--json").stdout)
    assert all(shown in app.run("knowledge", "rules", person).stdout for shown in (rule["id"], text, "added by hand"))
    app.run("knowledge", "remove-rule", person, rule["id"])
    assert app.run("knowledge", "rules", person).stdout == "No rules.\n"
