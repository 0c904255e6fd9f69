"""What an operator changes holds, and the page says so only when it does."""

from playwright.sync_api import expect

from tests.support.agents import called
from tests.support.browser import confirm, press, region, title_of, visit
from tests.support.conversations import exchange, small_talk, user
from tests.support.operating import then

RULE = "Never use emojis."
ADDED = "Quote every price in euros."
NOTES = "Confirmed facts:\n- The party is in the orchard, and the guests will eat {}.\n- The band plays jazz."
PLANS = exchange(
    "Where is the party?", "The party is in the orchard, the guests will eat soup, and the band plays jazz."
)
DECISION = "We decided to use PostgreSQL for the orders."
MODE = {"mode": "compressed"}


def chat(turns=18):
    return [*exchange(RULE), *PLANS, *small_talk(turns), user("Thanks.")]


def summarised(app, history, **options):
    app.summarise = lambda call: NOTES.format("soup")
    return app.send(history, **MODE, **options)


def open_session(page, sent):
    visit(page, "sessions", sent.header("session"))


def add_pin(page, text):
    page.get_by_label("New pin").fill(text)
    press(page, "Add pin")
    expect(region(page, "Pins").get_by_role("listitem").filter(has_text=text)).to_be_visible()


def remove_pin(page, text):
    row = region(page, "Pins").get_by_role("listitem").filter(has_text=text)
    press(row, "Remove")
    confirm(page, "Remove")
    expect(row).to_have_count(0)


def type_correction(page, old, new):
    press(page, "Edit")
    field = page.get_by_label("Corrected summary")
    assert old in field.input_value()
    field.fill(field.input_value().replace(old, new))


def correct(page, old, new):
    type_correction(page, old, new)
    press(page, "Save")
    expect(region(page, "Summary")).to_contain_text("Corrected by an operator")


def resume_header(page):
    return region(page, "Resume").inner_text().partition("X-Context-Resume: ")[2].split()[0]


def open_checkpoint(page, app, sent):
    visit(page, "checkpoints", app.session(sent)["checkpoints"][0]["id"])


def test_edits_hold_when_the_last_message_is_reworded_and_are_offered_again_after_an_earlier_change(page, app):
    def holds_the_edits(prompt):
        return [ADDED in prompt, RULE not in prompt, "in the vineyard" in prompt]

    app.send((history := chat())[:11], **MODE)
    open_session(page, first := summarised(app, history))
    add_pin(page, ADDED)
    remove_pin(page, RULE)
    correct(page, "orchard", "vineyard")
    assert all(holds_the_edits(app.send([*history[:-1], user("Many thanks.")], **MODE).prompt))

    forked = [*history[:-3], user("Let us take another road.")]
    assert ADDED not in app.send(forked, **MODE).prompt
    open_session(page, first)
    notice = region(page, "Edits that no longer apply")
    expect(notice).to_contain_text(ADDED)
    press(notice, "Apply them here")
    expect(notice).to_have_count(0)
    assert all(holds_the_edits(app.send(then(forked, "Go on."), **MODE).prompt))


def test_a_corrected_word_and_a_fact_that_the_user_later_changes_both_reach_the_model(page, app):
    open_session(page, summarised(app, history := chat()))
    correct(page, "orchard", "vineyard")
    app.summarise = lambda call: NOTES.format("pie")
    history = then(then(history, "The guests will eat pie."), "Thanks.", 22)
    summary = app.send(history, **MODE).prompt.partition("<conversation_summary>")[2].partition("</context_note>")[0]
    assert "in the vineyard, and the guests will eat pie." in summary
    assert ("soup" in summary, "orchard" in summary, summary.count("jazz")) == (False, False, 1)
    page.reload()
    expect(region(page, "Summary")).to_contain_text("in the vineyard, and the guests will eat pie.")


def test_an_agents_summary_that_fills_its_room_is_saved_back_with_one_word_changed(page, app):
    names = [f"{first}{second}" for first in ("cart", "user", "stock", "mail", "tax") for second in "abcdef"]
    # Lines that differed only in a name would be taken for a model's loop.
    topics = (message["content"].split("?")[0] for message in small_talk(len(names))[::2])
    facts = "".join(f"\n- {name} sorts its items: {topic}" for name, topic in zip(names, topics, strict=True))
    app.summarise = lambda call: f"Confirmed facts:{facts}"
    steps = [
        step for name in names for step in called("run", {"command": name}, f"module {name} sorts its items\n" * 12)
    ]
    sent = app.send(history := [user("Tidy the modules."), *steps], policy="long-writing", **MODE)
    open_session(page, sent)
    correct(page, "carta sorts", "carta shuffles")
    assert app.session(sent)["summary"].count("sorts its items") > 5
    more = called("run", {"command": "make"}, "ok")
    assert "carta shuffles" in app.send([*history, *more], policy="long-writing", **MODE).prompt


def test_a_restore_says_beforehand_what_it_will_do_and_keeps_the_correction(page, app):
    open_session(page, first := summarised(app, history := chat(40)))
    correct(page, "orchard", "vineyard")
    press(page, "Take checkpoint")
    expect(title_of(page)).to_have_text("Checkpoint")
    expect(page.get_by_text("There is nothing to restore.")).to_be_visible()
    expect(page.get_by_role("button", name="Restore")).to_have_count(0)

    open_checkpoint(page, app, first)
    press(page, "Restore")
    expect(page.get_by_role("dialog")).to_contain_text("These messages do not fit")
    confirm(page, "Write a fresh summary")
    expect(page.locator("#toast .warning")).to_contain_text("Not restored.")
    expect(page.locator(".badge", has_text="Restored")).to_have_count(0)
    assert "in the vineyard" in app.send(then(history, "Go on."), **MODE).prompt


def test_a_restore_that_fits_brings_the_messages_back_with_the_correction(page, app):
    open_session(page, first := summarised(app, history := chat(16)))
    correct(page, "orchard", "vineyard")
    open_checkpoint(page, app, first)
    press(page, "Restore")
    expect(page.get_by_role("dialog")).to_contain_text("word for word")
    confirm(page, "Restore")
    expect(page.locator(".badge", has_text="Restored")).to_be_visible()
    sent = app.send(history := then(history, "Go on."), **MODE)
    assert sent.messages[1:] == history[1:] and "in the vineyard" in sent.prompt


def test_a_checkpoint_and_a_resumed_session_show_what_is_really_sent(page, app):
    open_session(page, first := summarised(app, chat()))
    add_pin(page, ADDED)
    remove_pin(page, RULE)
    correct(page, "orchard", "vineyard")
    press(page, "Take checkpoint")
    brought = region(page, "What a new conversation starts with")
    for words in (ADDED, "in the vineyard", "The band plays jazz"):
        expect(brought).to_contain_text(words)
    expect(brought).not_to_contain_text(RULE)
    assert "an operator removed it" in app.run("sessions", "show", first.header("session")).stdout

    resumed = app.send([user("Where were we?")], resume=resume_header(page))
    open_session(page, resumed)
    shown = region(page, "Summary").locator(".said").text_content()
    assert "in the vineyard" in shown and shown in resumed.prompt
    assert ADDED in resumed.prompt and RULE not in resumed.prompt
    assert 'putting in "vineyard". On what they wrote, the summary prevails' in resumed.prompt


def test_edits_of_an_imported_checkpoint_reach_those_who_resume_it(page, app):
    exported = app.edit(summarised(app, chat()), "POST", "checkpoints")
    visit(page, "checkpoints", (imported := app.ask("POST", "/checkpoints/import", exported))["id"])
    app.send(opening := [user("Where were we?")], resume=imported["id"])
    page.get_by_role("link", name="Edit its pins and summary").click()
    add_pin(page, ADDED)
    remove_pin(page, RULE)
    correct(page, "orchard", "vineyard")
    shown = region(page, "Summary").locator(".said").text_content()
    prompt = app.send(then(opening, "Go on."), resume=imported["id"]).prompt
    assert (ADDED in prompt, RULE in prompt, shown in prompt, "summary prevails" in prompt) == (True, False, True, True)
    press(page, "Withdraw")
    confirm(page, "Withdraw")
    expect(region(page, "Summary")).not_to_contain_text("vineyard")
    assert "vineyard" not in app.send([user("And now?")], resume=imported["id"]).prompt


def test_corrections_and_a_settled_conflict_hold_through_later_compactions(page, app):
    def summarise(call):
        """It words its notes anew each time, and goes by the conversation unless it is told otherwise."""
        told = call.text.partition("The operator has settled")[2]
        venue, music = ("vineyard" if "vineyard" in told else "orchard"), ("blues" if "blues" in told else "jazz")
        database = "MySQL" if f"No longer true: {DECISION}" in told else "PostgreSQL"
        return f"Confirmed facts:\n- Venue: {venue}.\n- Music: {music}.\n- Orders are kept in {database}."

    def compact_again(history):
        history = then(history, "Thanks.", 22)
        return history, app.send(history, **MODE).prompt.partition("<conversation_summary>")[2].partition("</conv")[0]

    app.answer = lambda call: "Let's use MySQL for the orders."
    open_session(page, summarised(app, history := [*exchange(DECISION), *chat()]))
    app.answer, app.summarise = lambda call: "Noted.", summarise
    press(page, "Pin this instead")
    expect(region(page, "Conflicts")).to_contain_text("None open")
    correct(page, "orchard", "vineyard")
    history, summary = compact_again(history)
    assert "Venue: vineyard." in summary and "kept in MySQL" in summary
    page.reload()
    correct(page, "Music: jazz", "Music: blues")
    expect(region(page, "Summary").locator(".said")).to_contain_text("Music: blues")
    _, summary = compact_again(history)
    assert "Venue: vineyard." in summary and "Music: blues." in summary and "orchard" not in summary


def test_a_conversation_played_again_under_another_name_has_a_compaction_to_restore(page, app):
    for name in ("first", "again"):
        *_, last = app.converse(history := chat(17), session=name, **MODE)
    open_session(page, last)
    expect(page.locator(".tiles").first).to_contain_text("1 compaction")
    region(page, "Checkpoints").get_by_role("link").click()
    press(page, "Restore")
    confirm(page, "Restore")
    expect(page.locator(".badge", has_text="Restored")).to_be_visible()
    assert app.send(history, session="again", **MODE).messages == history
    assert app.send(history, session="first", **MODE).messages != history


def test_many_replies_against_one_rule_are_one_conflict_and_its_state_is_true(page, app):
    history = [*exchange("We decided to use PostgreSQL for the orders."), user("What next?")]
    app.answer = lambda call: f"Let's use MySQL for the orders, as step {call.number}."
    for _ in range(15):
        sent = app.send(history := then(history, "And then?"))
        app.session(sent)
    open_session(page, sent)
    conflicts = region(page, "Conflicts")
    expect(conflicts.get_by_role("listitem")).to_have_count(1)
    expect(conflicts).to_contain_text("the first of 15")
    press(page, "Pin this instead")
    expect(conflicts).to_contain_text("Stands")
    remove_pin(page, "MySQL")
    expect(conflicts).to_contain_text("Neither side is pinned now")
    expect(conflicts.get_by_text("Stands", exact=True)).to_have_count(0)


def test_a_removed_long_term_rule_stays_removed_when_old_turns_are_resent(page, app):
    def state_in(*projects):
        for project in projects:
            app.send([user(f"Always answer in British English. This is about {project}.")], project=project)
        visit(page, "memory")
        page.goto(f"/ui#/knowledge?user={app.person}")
        return region(page, "Long-term rules")

    expect(state_in("Shop", "shop", "SHOP")).to_contain_text("has no long-term rules")
    expect(rules := state_in("blog", "wiki")).to_contain_text("British English")
    press(rules, "Remove")
    confirm(page, "Remove")
    expect(rules).to_contain_text("has no long-term rules")
    expect(state_in("shop", "blog", "wiki")).to_contain_text("has no long-term rules")


def test_a_draft_outlives_other_actions_other_pages_and_a_new_summary(page, app):
    open_session(page, first := summarised(app, history := chat()))
    type_correction(page, "orchard", "vineyard")
    typed = page.get_by_label("Corrected summary").input_value()
    add_pin(page, ADDED)
    expect(page.get_by_label("Corrected summary")).to_have_value(typed)

    page.goto("/ui#/knowledge")
    page.get_by_label("Text", exact=True).fill("Half a document")
    page.get_by_label("Question", exact=True).fill("Anything?")
    press(page, "Try")
    expect(region(page, "Try a question")).to_contain_text("no passage")
    expect(page.get_by_label("Text", exact=True)).to_have_value("Half a document")

    app.summarise = lambda call: NOTES.format("pie")
    app.send(then(then(history, "The guests will eat pie."), "Thanks.", 22), **MODE)
    open_session(page, first)
    expect(page.get_by_label("Corrected summary")).to_have_value(typed)
    press(page, "Save")
    expect(region(page, "Summary").locator(".said")).to_contain_text("in the vineyard, and the guests will eat pie.")
