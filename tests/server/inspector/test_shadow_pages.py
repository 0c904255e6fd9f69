"""Shadow mode and the marks on money, as an operator sees them in Chromium."""

import openai
import pytest
from playwright.sync_api import expect

from tests.support.billing import WINDOW, Account, priced_proxy
from tests.support.browser import inspector, region, visit
from tests.support.conversations import exchange, small_talk

TICKET = "Your ticket is QX-58213, says <b>Ann</b>."
FORGETFUL = {
    "mode": "compressed",
    "summary": {"writer": "extractive", "max_tokens": 1},
    "budget": {"constraints": "1%"},
}


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    """A turn that may have lost something, one that would be rescued, and one to a model with no price."""
    with priced_proxy(tmp_path_factory.mktemp("watched"), "--shadow", forgetful=FORGETFUL) as (proxy, servers):
        account = Account(proxy, servers["chat"], "chat")
        account.answer = lambda call: "I have closed QX-58213."
        talk = account.talk(policy="forgetful", session="parcel")
        talk.recall([*small_talk(2), *exchange("My parcel is late.", TICKET), *small_talk(25, seed=3)])
        lost = talk.say("Please close it.")
        with pytest.raises(openai.BadRequestError) as refused:
            talk.recall(small_talk(WINDOW // 200, seed=4)).say("Anything else?")
        account.talk(model="unlisted-1").say("Hello.")
        yield proxy, lost, refused.value.response.headers["x-context-request"]


@pytest.fixture(scope="module")
def tab(browser, watched):
    with inspector(browser, watched[0]) as page:
        yield page


def test_stats_answer_what_would_have_been_rescued_saved_and_lost(page):
    visit(page, "stats")
    shadow = region(page, "Shadow mode")
    for words in ("3 requests went to the model untouched", "Would have rescued1", "Would have cost≈ $"):
        expect(shadow).to_contain_text(words)
    gaps = page.get_by_role("list", name="Estimates and gaps in shadow mode", exact=True)
    for words in ("1 request to a model with no listed price", "1 request that did not fit the model"):
        expect(gaps).to_contain_text(words)
    expect(shadow.locator(".overall")).to_contain_text("First read the 1 request that may have lost something.")
    findings = region(page, "Requests that may have lost something")
    expect(findings).to_contain_text(TICKET)
    findings.get_by_role("link").click()
    expect(region(page, "May have lost")).to_contain_text("may match by chance")


def test_a_requests_page_never_says_that_the_model_saw_the_trial(page, watched):
    visit(page, "requests", watched[1].header("request"))
    tried = region(page, "What the policy would have sent")
    expect(tried).to_contain_text("Left out")
    assert "saw" not in region(page, "Shadow mode").inner_html().lower().replace('class="stack model"', "")
    expect(region(page, "Messages")).to_contain_text("What the model saw")
    expect(region(page, "Messages")).not_to_contain_text("Left out")


def test_a_turn_that_may_have_lost_something_has_the_reply_its_source_and_a_prompt_to_search(page, watched):
    visit(page, "requests", watched[1].header("request"))
    expect(region(page, "May have lost")).to_contain_text("I have closed QX-58213.")
    region(page, "May have lost").get_by_role("link", name="message 6").click()
    expect(region(page, "Message 6")).to_contain_text(f"Left out{TICKET}")
    page.get_by_role("link", name="Search the policy's prompt for it").click()
    expect(region(page, "Did the model see these words?").get_by_role("status")).to_have_text(
        ["The model saw “QX-58213”.", "With the policy on, the model would not have seen “QX-58213”."]
    )


def test_a_session_marks_the_turns_to_look_at(page, watched):
    visit(page, "sessions", watched[1].header("session"))
    for words in ("May have lost something", "Would be rescued"):
        expect(region(page, "Requests")).to_contain_text(words)
    visit(page, "requests", watched[2])
    expect(region(page, "Shadow mode")).to_contain_text("Rescued it")
    expect(page.get_by_role("alert")).to_contain_text("maximum context length")
