"""The walk-through of docs/walkthrough.md: a real proxy, the official client, the command line and Chromium."""

import re

from playwright.sync_api import expect

from tests.support.app import App
from tests.support.browser import chromium, confirm, inspector, press, region, title_of, visit
from tests.support.conversations import SYSTEM, exchange, small_talk, user
from tests.support.model import ScriptedModel
from tests.support.proxy import Proxy

OPENING = "Help me plan the launch of our tea shop."
STATED_RULE = "Never make health claims."
ADDED_PIN = "Quote every price in yuan."
LASTING_RULE = "Always answer in British English."
RETURNS = "Unopened tea can be returned within 21 days."


def test_context_is_seen_undone_steered_and_carried_across_conversations(tmp_path):
    with (
        ScriptedModel(4096) as model,
        Proxy(tmp_path, "--upstream", model.url, "--window", "4096") as proxy,
        chromium() as browser,
        inspector(browser, proxy) as page,
    ):
        app = App(proxy, model)
        watch_in_shadow(page, app)
        history, compacted = hold_a_long_chat(app)
        folded = find_the_compaction(page, compacted)
        history = restore_it(page, app, history, folded)
        add_a_pin(page, app, history)
        resume_in_a_new_conversation(page, app, folded)
        answer_from_a_document(page, app, tmp_path)
        promote_a_rule(page, app)
        assert not model.faults


def watch_in_shadow(page, app):
    chat = [SYSTEM, *small_talk(35), user("And now?")]
    turns = [app.send(chat[:stop], mode="shadow", session="tea", stream=True) for stop in (2, 40, len(chat))]
    assert (turns[-1].messages, app.side_calls) == (chat, [])
    assert "changed 1 of 3 requests, with 1 compaction" in app.proxy.command("stats").stdout
    visit(page, "requests", turns[-1].header("request"))
    expect(region(page, "Shadow mode")).to_contain_text("Compacted it")
    expect(region(page, "What the policy would have sent")).to_be_visible()
    visit(page, "sessions")


def hold_a_long_chat(app):
    chat = [SYSTEM, *exchange(OPENING), *exchange(STATED_RULE), *small_talk(60)]
    for stop in range(2, len(chat), 2):
        sent = app.send(chat[:stop], stream=True)
        if sent.header("route") != "full":
            return chat[: stop + 1], sent
    raise AssertionError("the chat was never compacted")


def find_the_compaction(page, compacted):
    page.reload()
    page.get_by_role("link", name=OPENING).click()
    for key in ("Home", "PageDown", "Enter"):
        page.get_by_role("slider").press(key)
    page.get_by_role("link", name="See the compaction").click()
    expect(region(page, "After")).to_contain_text(STATED_RULE)
    folded = region(page, "Messages that it left out").locator(".said").all_text_contents()
    assert folded[0] == OPENING
    assert OPENING not in contents(compacted)
    return folded


def restore_it(page, app, history, folded):
    press(page, "Restore")
    confirm(page, "Restore")
    expect(page.get_by_role("status")).to_contain_text("word for word, for as long as they fit")
    history = [*history, *exchange("Go on.")]
    sent = app.send(history[:-1])
    assert sent.messages == history[:-1]
    assert contents(sent)[1 : len(folded) + 1] == folded
    return history


def add_a_pin(page, app, history):
    page.get_by_role("link", name=OPENING).click()
    page.get_by_label("New pin").fill(ADDED_PIN)
    press(page, "Add pin")
    expect(region(page, "Pins")).to_contain_text(ADDED_PIN)
    assert ADDED_PIN in block(app.send([*history, user("What next?")]), "pinned_rules")


def resume_in_a_new_conversation(page, app, folded):
    press(page, "Take checkpoint")
    expect(title_of(page)).to_have_text("Checkpoint")
    checkpoint = re.search(r"X-Context-Resume: (\S+)", region(page, "Resume").inner_text())[1]
    sent = app.send([user("Where were we?")], resume=checkpoint)
    assert len(sent.messages) == 1
    assert not checkpoint.startswith(sent.header("session"))
    assert STATED_RULE in block(sent, "user_quotes")
    assert ADDED_PIN in block(sent, "pinned_rules")
    assert folded[0] in block(sent, "user_quotes")


def answer_from_a_document(page, app, folder):
    app.answer = lambda call: RETURNS if RETURNS in call.text else "I do not know."
    question = [user("Within how many days can unopened tea be returned?")]
    assert app.send(question).text == "I do not know."
    (document := folder / "returns.md").write_text(f"# Returns\n{RETURNS}\n")
    added = app.proxy.command("knowledge", "add", document)
    assert added.returncode == 0, added.stderr
    sent = app.send(question)
    assert sent.text == RETURNS
    visit(page, "requests", sent.header("request"))
    expect(region(page, "Passages from documents")).to_contain_text("default/returns.md")


def promote_a_rule(page, app):
    question = [user("Suggest a name for a blend.")]
    for project in ("shop", "newsletter", "wholesale"):
        assert LASTING_RULE not in app.send(question).prompt
        app.send([user(f"{LASTING_RULE} This is about the {project}.")], project=project)
        visit(page, f"knowledge?user={app.person}")
    expect(region(page, "Long-term rules")).to_contain_text(f"{LASTING_RULE}Stated in newsletter, shop, wholesale")
    assert LASTING_RULE in block(app.send(question), "pinned_rules")
    for somebody_else in ("another-person", ""):
        assert app.send(question, user=somebody_else, project="shop").messages == question


def contents(sent):
    return [message["content"] for message in sent.messages]


def block(sent, label):
    return sent.prompt.partition(f"<{label}>")[2].partition(f"</{label}>")[0]
