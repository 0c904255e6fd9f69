"""An operator who asks whether the model saw some words gets the true answer."""

import openai
import pytest
from playwright.sync_api import expect

from tests.support.browser import press, region, visit
from tests.support.conversations import exchange, small_talk, user
from tests.support.model import calling, refusal
from tests.support.operating import ESSAY

TOOLS = [{"type": "function", "function": {"name": "run", "description": "Starts a job on the Tromsø cluster."}}]
CALL = calling("run", {"command": 'echo "café open"\nls C:\\temp'}) | {"reasoning_content": "Perhaps a marmot did it."}
STEP = [CALL, {"role": "tool", "tool_call_id": CALL["tool_calls"][0]["id"], "content": "Done, instead."}]


def verdict_on(page, words):
    card = region(page, "Did the model see these words?")
    with page.expect_response("**/context/requests/*"):
        card.get_by_label("Words").fill(words)
        press(card, "Find")
    expect(page.get_by_role("main")).to_have_attribute("aria-busy", "false")
    return card.get_by_role("status")


def test_two_words_that_a_session_was_searched_for_are_followed_to_the_prompt(page, app):
    sent = app.send([user("The locker by the pool has the code 48213.")])
    visit(page, "sessions", sent.header("session"))
    page.get_by_label("Words in a message").fill("48213 locker")
    press(page, "Find")
    page.get_by_role("link", name="Did the model see them").click()
    expect(page.get_by_role("main").get_by_role("status")).to_have_text("The model saw “48213 locker”.")
    expect(page.get_by_role("group", name="In the prompt").locator("mark")).to_have_text(["locker", "48213"])


def test_words_are_found_wherever_the_model_reads_them_and_however_they_are_spelt(page, app):
    sent = app.send([user("It’s the <b> tag’s fault."), *STEP], body={"tools": TOOLS})
    assert "caf\\u00e9" in CALL["tool_calls"][0]["function"]["arguments"]
    visit(page, "requests", sent.header("request"))
    for words in ("it's the", "marmot", "Tromsø cluster", 'echo "CAFÉ open" ls', "C:\\temp", "<b> tag's"):
        expect(verdict_on(page, words)).to_have_text(f"The model saw “{words}”.")
    expect(verdict_on(page, "marmot zebra")).to_have_text("“zebra” is not in this request.")


def test_words_that_were_left_out_are_not_taken_for_seen(page, app):
    history = [*exchange("Hello.", "Gulls often follow the boat. I like tea. " + ESSAY), *small_talk(20)]
    sent = app.send([*history, user("Often I follow a boat, instead of gulls.")], mode="compressed")
    assert "Gulls often" not in sent.prompt
    visit(page, "requests", sent.header("request"))
    expect(verdict_on(page, "gulls often follow")).to_contain_text(
        "did not see “gulls often follow” as the client sent"
    )
    expect(verdict_on(page, "tea")).to_have_text("The model did not see “tea”.")
    assert app.run("sessions", "request", sent.header("request"), "tea").stdout == "The model did not see “tea”.\n"


@pytest.mark.parametrize(
    ("status", "padding", "verdict"),
    [(429, 0, "refused, so the model did not see"), (503, 0, "may never have seen"), (200, 3000, "refused, so the")],
)
def test_a_request_that_no_model_answered_is_not_said_to_be_seen(page, app, status, padding, verdict):
    app.answer = lambda call: refusal(status, "Not now.")
    with pytest.raises(openai.APIStatusError):
        app.send([{"role": "system", "content": "word " * padding}, user("Is the kettle on?")])
    [session] = app.ask("GET", "/sessions", params={"user": app.person})["sessions"]
    visit(page, "requests", app.ask("GET", f"/sessions/{session['id']}/requests")["requests"][-1]["id"])
    expect(verdict_on(page, "kettle")).to_contain_text(verdict)
    expect(page.get_by_role("main")).not_to_contain_text("model saw")
