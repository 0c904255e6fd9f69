"""An operator sees each piece of material, its versions, and why it was sent or not."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from tests.support.browser import region, visit
from tests.support.commands import invoke
from tests.support.conversations import exchange, small_talk, user

CLAUSES = (f"Clause {n}. The tenant keeps room {n} tidy, and reports damage within {n + 3} days." for n in range(22))
LEASE = "# Lease agreement\n\n" + "\n\n".join(CLAUSES)
HISTORY = [
    *exchange(f"Please read this.\n\n{LEASE}"),
    *exchange(f"Here is the new one.\n\n{LEASE.replace('room 7 tidy', 'room 7 locked')}"),
    *small_talk(40),
    *exchange("Thanks."),
]
QUESTION = user("Translate the lease agreement into French.")


@pytest.fixture
def asked(app):
    app.send(HISTORY[:-1])
    return app.send([*HISTORY, QUESTION])


def test_a_request_shows_the_version_that_was_sent_and_why(page, asked):
    assert "room 7 locked" in asked.prompt
    visit(page, "requests", asked.header("request"))
    row = region(page, "Material").get_by_role("row", name="Lease agreement")
    for words in ("Message 3, newest, sent", "Message 1, older", "Quoted whole", "The request points at it"):
        expect(row).to_contain_text(words)
    assert ("older, passages recalled" in row.inner_text()) == (
        "Clause 7. The tenant keeps room 7 tidy" in asked.prompt
    )
    row.get_by_role("link", name="Message 3").click()
    expect(region(page, "Message 3").locator(".fate").first).to_have_text("Quoted as material")
    visit(page, "sessions", asked.header("session"))
    expect(region(page, "Material at the last compaction")).to_contain_text("Left outThe talk has moved on")


def test_the_commands_show_the_same(app, asked, tmp_path):
    (file := tmp_path / "lease.json").write_text(json.dumps({"messages": [*HISTORY, QUESTION]}))
    # Playwright's event loop has this thread.
    with ThreadPoolExecutor() as pool:
        replay = pool.submit(invoke, "replay", file, "--window", 2048, "--turn", len(HISTORY) // 2 + 1)
    for printed in (app.run("sessions", "request", asked.header("request")).stdout, replay.result().stdout):
        [line] = [line.split() for line in printed.splitlines() if "quoted: the request points at it" in line]
        assert " ".join(line).startswith('"Lease agreement" 1, 3 3 ')
