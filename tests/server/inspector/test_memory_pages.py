"""An operator reads, removes and unhides a person's memories in Chromium."""

from playwright.sync_api import expect

from tests.support.browser import confirm, press, region, title_of, visit
from tests.support.remembering import ALLERGY, LOCKER, WHICH_LOCKER, Regular

MARKUP = "<img src=x onerror=alert(1)> is my favourite tag"


def open_memory_of(page, ann):
    visit(page, "memory")
    region(page, "People").get_by_role("link", name=ann.person).click()
    expect(title_of(page)).to_have_text(ann.person)


def test_an_operator_picks_a_person_searches_again_and_removes_a_message(page, inspected):
    ann = Regular(*inspected)
    ann.say(MARKUP)
    open_memory_of(page, ann)
    expect(region(page, "Newest messages")).to_contain_text(MARKUP)
    page.get_by_label("Words").fill("7741")
    press(page, "Search")
    expect(region(page, "Matches")).to_contain_text("Nothing matches.")
    ann.say(LOCKER)
    press(page, "Search")
    expect(region(page, "Matches").locator("mark")).to_have_text("7741")
    press(region(page, "Matches").get_by_role("listitem").filter(has_text=LOCKER), "Remove")
    confirm(page, "Remove")
    expect(region(page, "Matches")).to_contain_text("Nothing matches.")
    assert LOCKER not in ann.texts()


def test_a_hidden_message_is_shown_with_its_reason_and_can_be_recalled_again(page, inspected):
    ann = Regular(*inspected)
    ann.say(LOCKER)
    ann.say("Please forget my locker number.")
    open_memory_of(page, ann)
    row = region(page, "Hidden messages").get_by_role("listitem").filter(has_text=LOCKER)
    expect(row).to_contain_text("The person asked to have it forgotten")
    press(row, "Unhide")
    expect(region(page, "Newest messages")).to_contain_text(LOCKER)
    assert LOCKER in ann.recalls(WHICH_LOCKER)


def test_forgetting_a_person_counts_what_goes(page, inspected):
    ann = Regular(*inspected)
    ann.say(LOCKER)
    for number in "12":
        chat = {"id": number, "product": "Mine", "messages": [{"role": "user", "text": ALLERGY}]}
        ann.proxy.admin.post(f"/users/{ann.person}/memories", json=chat).raise_for_status()
    open_memory_of(page, ann)
    press(page, "Forget this person")
    expect(page.get_by_role("dialog")).to_contain_text("3 remembered conversations")
    confirm(page, "Forget this person")
    expect(page.locator("#toast")).to_have_text("Deleted 3 remembered conversations, 1 session and 0 long-term rules.")
    visit(page, "memory")
    expect(region(page, "People")).not_to_contain_text(ann.person)


def test_a_request_shows_where_each_memory_came_from_until_it_is_removed(page, inspected):
    ann = Regular(*inspected)
    ann.say(LOCKER)
    request = ann.say(WHICH_LOCKER).header("request")
    visit(page, "requests", request)
    row = region(page, "From earlier conversations").get_by_role("listitem").filter(has_text=LOCKER)
    expect(region(page, "Messages")).to_contain_text(f"user: {LOCKER}")
    row.get_by_role("link", name="its session").click()
    expect(title_of(page)).to_have_text(LOCKER)
    visit(page, "requests", request)
    press(row, "Remove")
    confirm(page, "Remove")
    expect(region(page, "From earlier conversations")).to_contain_text("Removed from memory since")
    expect(page.locator("main")).not_to_contain_text("7741")
