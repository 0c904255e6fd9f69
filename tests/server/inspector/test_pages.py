"""Each page shows what happened, and its controls work by mouse and keyboard, also on a phone."""

import json
import re

from playwright.sync_api import expect

from tests.support.browser import confirm, inspector, press, region, title_of, visit
from tests.support.conversations import SYSTEM, exchange, small_talk, tool_round, user
from tests.support.operating import ESSAY

RULE = "Never use emojis."
FACT = "🦉 The owls came to the 仓库 through the skylight, and the caretaker left a ladder there."
HISTORY = [SYSTEM, *exchange(RULE), *small_talk(2), *exchange("What happened?", FACT), *small_talk(20, seed=1)]
MARKUP = '<img src="/marked-up" onerror="window.ran = 1"><script>window.ran = 1</script>'
# The menu items that take two lines, and the table cells that are hidden or reach past their card.
CUT_OFF = """() => [
    ...[...document.querySelectorAll(".masthead nav a")].filter((link) => link.offsetHeight > 40),
    ...[...document.querySelectorAll("td.numeric")].filter((cell) => cell.textContent && (
        !cell.offsetWidth || cell.scrollWidth > cell.clientWidth ||
        cell.getBoundingClientRect().right > cell.closest(".card").getBoundingClientRect().right)),
].map((element) => element.textContent)"""
PRICED = {"model": "gpt-4o"}


def compacted(app, **options):
    return app.send([*HISTORY, user("Earlier, how did the owls get in? Was it the skylight?")], **options)


def open_session(page, sent):
    visit(page, "sessions", sent.header("session"))


def side(page, label):
    return page.get_by_role("group", name=label)


def test_the_chart_marks_compactions_and_works_by_keyboard(page, app):
    turns = app.converse(HISTORY, mode="compressed")
    cut = [sent.header("route") for sent in turns].index("compressed")
    open_session(page, turns[-1])
    chart = page.get_by_role("slider")
    expect(chart.locator(".compaction")).to_have_count(len(app.session(turns[-1])["checkpoints"]))
    expect(chart).to_contain_text("Window 2,048")
    for _ in range(5):
        page.keyboard.press("Tab")
        if chart.evaluate("(chart) => chart === document.activeElement"):
            break
    expect(chart).to_have_css("outline-style", "solid")
    for key, place in [("ArrowLeft", len(turns) - 1), ("Home", 1), ("ArrowLeft", 1), ("PageDown", cut + 1)]:
        page.keyboard.press(key)
        expect(chart).to_have_attribute("aria-valuenow", str(place))
    size = int(turns[cut].header("tokens-after"))
    assert chart.get_attribute("aria-valuetext").startswith(f"Message {2 * cut + 1}, compacted: {size:,} tokens")
    page.keyboard.press("Enter")
    expect(title_of(page)).to_have_text(f"Request at message {2 * cut + 1}")


def test_a_request_names_each_messages_fate_and_shows_what_the_model_got(page, app):
    sent = compacted(app)
    visit(page, "requests", sent.header("request"))
    client = side(page, "Client sent")
    expect(client.get_by_role("article").filter(has_text=RULE)).to_contain_text("Pinned")
    recalled = client.get_by_role("article").filter(has_text=FACT)
    expect(recalled).to_contain_text("Recalled")
    expect(recalled.locator("mark")).to_have_text(FACT)
    expect(side(page, "Model saw").locator(".block").filter(has_text="<user_quotes>")).to_contain_text(RULE)
    expect(page.locator(".tiles")).to_contain_text("The request would not fit")
    with page.expect_download() as download:
        press(page, "Download prompt")
    assert json.loads(download.value.path().read_text("utf-8")) == sent.messages


def test_folded_messages_open_on_demand(page, app):
    history = [*exchange("What happened?", f"{FACT} {ESSAY}"), *small_talk(20), user("Thanks.")]
    visit(page, "requests", app.send(history, mode="retrieval").header("request"))
    expect(page.get_by_text(FACT)).to_have_count(0)
    page.locator("summary", has_text="Left out").first.press("Enter")
    expect(side(page, "Client sent").get_by_role("article").filter(has_text=FACT)).to_contain_text("Left out")


def test_a_shortened_result_stands_beside_its_original(page, app):
    log = "\n".join(f"compiled unit {n} of the build without trouble" for n in range(900))
    _, step = app.send([user("Build it.")]), app.send([user("Build it."), *tool_round(log)])
    visit(page, "requests", step.header("request"))
    expect(title_of(page)).to_have_text("Request at message 3")
    expect(side(page, "Model saw").last).to_contain_text("Shortened")
    expect(region(page, "Fallbacks taken")).to_contain_text("message_excerpted")
    press(side(page, "Client sent").last, f"Show all {len(log):,} characters")
    assert side(page, "Client sent").last.locator(".said").text_content() == log


def test_markup_in_a_conversation_is_only_ever_text(page, app):
    picture = {"type": "image_url", "image_url": {"url": f"{app.model.origin}/picture.png"}}
    question = user([{"type": "text", "text": MARKUP}, picture])
    sent = app.send([*exchange(MARKUP, MARKUP), *small_talk(20), question], project=MARKUP)
    session = app.proxy.admin.get(f"/sessions/{sent.header('session')}").json()
    app.proxy.admin.post(f"/sessions/{session['id']}/pins", json={"text": MARKUP}).raise_for_status()
    places = [("sessions", ""), ("sessions", session["id"]), ("requests", sent.header("request"))]
    for place in [*places, ("checkpoints", session["checkpoints"][0]["id"])]:
        visit(page, *place)
        expect(page.get_by_role("main")).to_contain_text(MARKUP)
        assert page.locator("main img, main script").count() == 0
        assert page.evaluate("window.ran") is None


def test_a_pin_is_added_and_removed_by_keyboard(page, app):
    open_session(page, compacted(app))
    pins = region(page, "Pins")
    pins.get_by_label("New pin").fill("价格一律用人民币。")
    page.keyboard.press("Enter")
    expect(pins.get_by_role("listitem").first).to_contain_text("价格一律用人民币。")
    expect(pins.get_by_label("New pin")).to_be_focused()
    pins.get_by_role("listitem").filter(has_text=RULE).get_by_role("button").press("Enter")
    expect(page.get_by_role("button", name="Cancel")).to_be_focused()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(pins).not_to_contain_text(RULE)
    expect(region(page, "No longer quoted")).to_contain_text(f"{RULE}An operator removed it.")
    expect(pins).to_be_focused()
    pinned = compacted(app).prompt.partition("</pinned_rules>")[0]
    assert "价格一律用人民币。" in pinned
    assert RULE not in pinned


def test_a_refused_correction_is_explained_and_kept_and_a_good_one_reaches_the_model(browser, app):
    with inspector(browser, app.proxy, refusals=True) as page:
        open_session(page, compacted(app))
        summary, too_long = region(page, "Summary"), "far too long " * 400
        press(summary, "Edit")
        summary.get_by_role("textbox").fill(too_long)
        press(summary, "Save")
        expect(summary.get_by_role("alert")).to_contain_text("Shorten it.")
        expect(summary.get_by_role("textbox")).to_have_value(too_long)
        summary.get_by_role("textbox").fill("The user keeps bees.")
        press(summary, "Save")
        expect(summary).to_contain_text("Corrected by an operator")
        assert "The user keeps bees." in compacted(app).prompt
        press(summary, "Withdraw")
        confirm(page, "Withdraw")
        expect(summary).not_to_contain_text("bees")


def test_the_operator_chooses_which_side_of_a_conflict_stands(page, app):
    app.answer = lambda call: "Let's use MySQL for the orders."
    sent = app.send([*exchange("We decided to use PostgreSQL for the orders."), user("What next?")])
    open_session(page, sent)
    expect(region(page, "Conflicts")).to_contain_text("1 open")
    press(page, "Pin this instead")
    expect(region(page, "Conflicts")).to_contain_text("None open")
    expect(region(page, "Pins").get_by_role("listitem")).to_contain_text(["MySQL"])
    expect(region(page, "Pins")).not_to_contain_text("PostgreSQL")


def test_a_checkpoint_is_exported_and_imported_again(page, app):
    open_session(page, compacted(app))
    region(page, "Checkpoints").get_by_role("link").click()
    expect(region(page, "After")).to_contain_text(RULE)
    expect(region(page, "Before")).not_to_contain_text(RULE)
    with page.expect_download() as download:
        press(page, "Export")
    visit(page, "sessions")
    with page.expect_file_chooser() as chooser:
        press(page, "Import checkpoint")
    chooser.value.set_files(download.value.path())
    expect(title_of(page)).to_have_text("Imported checkpoint")
    expect(region(page, "Messages that it left out")).to_contain_text(FACT)
    expect(page.get_by_role("button", name="Restore")).to_have_count(0)


def test_a_session_is_deleted_only_when_that_is_confirmed(page, app):
    sent = app.send([user("Forget me.")])
    route = f"/sessions/{sent.header('session')}"
    open_session(page, sent)
    press(page, "Delete")
    page.keyboard.press("Escape")
    assert app.proxy.admin.get(route).status_code == 200
    press(page, "Delete")
    confirm(page, "Delete")
    expect(title_of(page)).to_have_text("Sessions")
    assert app.proxy.admin.get(route).status_code == 404


def test_a_loss_is_shown_as_a_loss_and_an_unknown_price_as_unknown(page, app):
    sent = app.send([user("Hello")], body=PRICED, session="priced")
    app.proxy.admin.post(f"/sessions/{sent.header('session')}/pins", json={"text": RULE}).raise_for_status()
    open_session(page, app.send([*exchange("Hello"), user("And now?")], body=PRICED, session="priced"))
    expect(page.locator(".tiles .bad")).to_contain_text("% more")
    open_session(page, app.send([user("What does this cost?")]))
    expect(page.locator(".tiles")).to_contain_text("CostUnknown")


def test_documents_and_rules_are_added_and_removed(page, app):
    page.goto(f"/ui#/knowledge?user={app.person}&tenant=shop")
    form = region(page, "Add a document")
    form.get_by_label("Name").fill("手册/returns #1.md")
    form.get_by_label("Text").fill("Unused items can be sent back within 30 days.")
    press(form, "Add document")
    expect(region(page, "Documents")).to_contain_text("手册/returns #1.md")
    page.get_by_label("New rule").fill(RULE)
    press(page, "Add rule")
    expect(region(page, "Long-term rules")).to_contain_text(RULE)
    assert app.proxy.admin.get(f"/users/{app.person}/rules?tenant=shop").json()["rules"][0]["text"] == RULE
    for name, afterwards in [("Documents", "No documents yet."), ("Long-term rules", "has no long-term rules.")]:
        press(region(page, name), "Remove")
        confirm(page, "Remove")
        expect(region(page, name)).to_contain_text(afterwards)


def test_stats_show_ratings_by_mode(page, app):
    request = app.send([user("Rate me.")], mode="full").header("request")
    app.proxy.admin.post(f"/requests/{request}/rating", json={"rating": 4}).raise_for_status()
    visit(page, "stats")
    expect(region(page, "By mode and policy").get_by_role("row", name="full default")).to_contain_text("4 (1 rating)")


def test_a_phone_shows_every_figure_and_menu_item_whole_and_the_dark_scheme_is_dark(browser, app):
    sent = app.send([*exchange("仓库" * 60 + "x" * 300), *HISTORY[1:], user("y" * 300)], project="p" * 200)
    checkpoint = app.proxy.admin.get(f"/sessions/{sent.header('session')}").json()["checkpoints"][0]["id"]
    records = [("sessions", sent.header("session")), ("requests", sent.header("request")), ("checkpoints", checkpoint)]
    with inspector(browser, app.proxy, viewport={"width": 340, "height": 700}, color_scheme="dark") as page:
        for place in [("sessions",), ("knowledge",), ("memory",), ("stats",), *records]:
            visit(page, *place)
            assert page.evaluate("document.documentElement.scrollWidth") <= 340, place
            assert page.evaluate(CUT_OFF) == [], place
        expect(page.locator("html")).to_have_css("background-color", "rgb(14, 17, 22)")


def test_a_long_session_draws_few_elements(page, app):
    sent = app.send([*small_talk(400), user("Thanks.")], mode="compressed")
    route = f"/sessions/{sent.header('session')}/requests"
    [row] = app.proxy.admin.get(route).json()["requests"]
    rows = [row | {"messages": turn, "compacted": turn % 25 == 0} for turn in range(1, 1001)]
    page.route(f"**/context{route}", lambda asked: asked.fulfill(json={"requests": rows}))
    open_session(page, sent)
    expect(page.get_by_role("slider")).to_have_attribute("aria-valuemax", "1000")
    assert page.locator("main *").count() < 600
    visit(page, "requests", sent.header("request"))
    folded = page.locator("details").first
    first = int(re.search(r"\d+", folded.inner_text())[0])
    folded.locator("summary").click()
    press(folded, "Next")
    expect(folded.get_by_role("article").first).to_contain_text(f"message {first + 25}")
    assert page.locator("main *").count() < 600
