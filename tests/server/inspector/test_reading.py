"""An operator finds a conversation, and reads what happened to one of its requests."""

import re

import openai
import pytest
from playwright.sync_api import expect

from tests.support.agents import called, reminder
from tests.support.browser import press, region, title_of, visit
from tests.support.conversations import exchange, small_talk, user
from tests.support.model import StreamError, refusal
from tests.support.operating import ESSAY

RULE = "Never use emojis."
QUESTION = "What is the tallest kind of tree?"


def client_message(page, text):
    return page.get_by_role("group", name="Client sent").get_by_role("article").filter(has_text=text)


def search(page, words):
    page.get_by_label("Words, name, id or user").fill(words)
    before = title_of(page).element_handle()
    press(page, "Search")
    before.wait_for_element_state("hidden")
    return page.locator("tbody tr")


def newest_request(page, app):
    (session,) = app.ask("GET", "/sessions", params={"user": app.person})["sessions"]
    visit(page, "sessions", session["id"])
    region(page, "Requests").get_by_role("link").first.click()


def test_a_fate_marks_the_words_that_were_sent_and_claims_no_others(page, app):
    rent = "\n".join(f"{month},{1400 + month},paid,flat {month % 4}" for month in range(90))
    opening = [*exchange(f"{RULE}\n\n```csv\n{rent}\n```", f"A redwood. {ESSAY}"), *exchange(QUESTION)]
    sent = app.send([*opening, *small_talk(40), user("Thanks.")], mode="compressed")
    assert [text in sent.prompt for text in (RULE, "1457,paid", "redwood")] == [1, 0, 0]
    visit(page, "requests", sent.header("request"))
    page.locator("summary", has_text=re.compile(r"messages? 2(?!\d)")).first.click()
    expect(client_message(page, RULE).locator(".fate")).to_have_text(["Pinned in part"])
    expect(client_message(page, RULE).locator("mark")).to_have_text([RULE])
    expect(client_message(page, "redwood").locator(".fate")).to_have_text(["Left out"])


def test_a_request_inside_a_tool_loop_has_its_messages_in_order_and_a_true_reason(page, app):
    steps = [step for n in range(24) for step in called("run", {"command": f"make part{n}"}, f"built part{n}\n" * 40)]
    sent = app.send(
        [user("Build every part."), *steps], body={"tools": [{"type": "function", "function": {"name": "run"}}]}
    )
    visit(page, "requests", sent.header("request"))
    expect(page.locator("summary").first).to_contain_text("messages 2–")
    expect(page.get_by_role("group", name="Client sent").first).to_contain_text("Build every part.")
    expect(page.get_by_role("group", name="Model saw").first).to_contain_text("left out to save space")
    labels = page.locator(".client :is(.range, header .muted)").all_inner_texts()
    numbers = [int(re.search(r"\d+", label)[0]) for label in labels]
    assert numbers == sorted(numbers) and len(numbers) > 2
    expect(region(page, "What the prompt is made of")).to_contain_text("nothing before the question is folded")


def test_an_agents_session_is_titled_by_its_task_and_each_result_names_its_call(page, app):
    (caller, first), (other, second) = (called("Read", {"path": name}, f"Text of {name}") for name in ("a.py", "b.py"))
    caller["tool_calls"].append(other["tool_calls"][0] | {"id": "call_2"})
    task = user(f"{reminder('Mind the house rules.')}\nFix the cart test.")
    sent = app.send([task, caller, second | {"tool_call_id": "call_2"}, first])
    visit(page, "sessions", sent.header("session"))
    expect(title_of(page)).to_have_text("Fix the cart test.")
    expect(region(page, "Requests")).to_contain_text('Result of Read {"path": "a.py"}, Read {"path": "b.py"}')
    visit(page, "requests", sent.header("request"))
    for name in ("a.py", "b.py"):
        expect(client_message(page, f"Text of {name}")).to_contain_text(f'Result of Read {{"path": "{name}"}}')


def test_a_conversation_is_found_by_its_words_name_id_or_part_of_its_users_name(page, app):
    history = [*exchange("Hello there."), *exchange("My locker is in Überlingen, by the 灯塔."), *small_talk(20)]
    app.converse(history[:5], session="Spring outing", user="rosalind@example.test")
    sent = app.send(
        [*history, user("Thanks.")], session="Spring outing", user="rosalind@example.test", mode="compressed"
    )
    visit(page, "sessions")
    for words in ("spring OUT", sent.header("session"), "ROSAL", "灯塔", "rosal überlingen LOCKER"):
        expect(search(page, words)).to_have_count(1)
    expect(search(page, "überlingen marmalade")).to_have_count(0)
    assert sent.header("session") in app.run("sessions", "show", "Spring outing").stdout

    expect(search(page, "überlingen")).to_contain_text("My locker is in Überlingen")
    page.get_by_role("link", name="Hello there.").click()
    expect(region(page, "Requests").locator("tbody tr")).to_contain_text(["Message 3My locker is in Überlingen"])


def test_a_name_that_two_people_share_is_not_guessed(app):
    for person in ("ann", "bo"):
        app.send([user("Hello.")], session=app.name, user=person)
    assert "2 sessions are called" in app.run("sessions", "show", app.name, succeeds=False).output


@pytest.mark.parametrize(
    ("answer", "options", "heading"),
    [
        (refusal(429, "Your quota is spent."), {}, "The model's server refused it (status 429)."),
        (
            StreamError(refusal(429, "Your quota is spent.").body, after=2),
            {"stream": True},
            "The model's server failed",
        ),
    ],
)
def test_a_failed_request_has_the_upstreams_message(page, app, answer, options, heading):
    app.answer = lambda call: answer
    with pytest.raises(openai.APIError):
        app.send([user("Hello.")], **options)
    newest_request(page, app)
    expect(page.get_by_role("alert")).to_contain_text(heading)
    expect(page.get_by_role("alert")).to_contain_text("Your quota is spent.")


def test_a_request_that_the_proxy_refused_has_a_record_with_the_reason(page, app):
    with pytest.raises(openai.BadRequestError) as refused:
        app.send([{"role": "system", "content": "word " * 3000}, user("Will this fit?")])
    newest_request(page, app)
    expect(page.get_by_role("alert")).to_contain_text("The proxy refused it (status 400).")
    expect(page.get_by_role("alert")).to_contain_text(refused.value.body["message"])
    expect(region(page, "What the client sent")).to_contain_text("Will this fit?")


def test_fallbacks_are_given_in_words(page, app):
    app.summarise = lambda call: refusal(500, "Down.")
    sent = app.send([*small_talk(20), user("Thanks.")], mode="compressed")
    for place in [("requests", sent.header("request")), ("sessions", sent.header("session"))]:
        visit(page, *place)
        expect(region(page, "Fallbacks taken")).to_contain_text("The summariser failed")
