"""`inspect` gives a link only where there is something to see."""

from tests.support.commands import invoke
from tests.support.conversations import user


def test_a_folder_without_a_store_is_named_and_nothing_is_made_there(tmp_path):
    for folder in (tmp_path, tmp_path / "mistyped"):
        result = invoke("inspect", "--data-dir", folder)
        assert result.exit_code == 1 and f"No sessions are stored in {folder}" in result.stderr
    assert not list(tmp_path.iterdir())


def test_a_session_that_is_not_stored_is_named(app):
    session = app.send([user("Hello.")]).header("session")
    assert app.run("inspect", session).stdout.startswith(f"{app.proxy.origin}/ui#key=")
    result = app.run("inspect", "mistyped", succeeds=False)
    assert "no session 'mistyped'" in result.stderr and not result.stdout
