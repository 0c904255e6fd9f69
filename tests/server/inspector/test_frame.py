"""Signing in, moving between pages, and what the inspector says when a page cannot be loaded."""

from playwright.sync_api import expect

from tests.support.browser import inspector, press, title_of, visit
from tests.support.conversations import user
from tests.support.proxy import ADMIN_KEY


def sign_in(page, key):
    expect(page.get_by_label("Admin key")).to_be_focused()
    page.keyboard.insert_text(key)
    page.keyboard.press("Enter")


def test_the_banners_link_signs_in_until_signing_out_and_leaves_no_key_in_the_address(browser, app):
    with inspector(browser, app.proxy) as page:
        expect(title_of(page)).to_have_text("Sessions")
        assert ADMIN_KEY not in page.url
        page.reload()
        expect(title_of(page)).to_have_text("Sessions")
        press(page, "Sign out")
        expect(title_of(page)).to_have_text("Sign in")
        assert page.evaluate("sessionStorage.length + localStorage.length") == 0


def test_a_wrong_key_is_named_and_the_right_one_leads_on_to_the_link(browser, app):
    with inspector(browser, app.proxy, key=None, refusals=True) as page:
        visit(page, "knowledge")
        for wrong in ("guess", "密钥"):
            sign_in(page, wrong)
            expect(page.get_by_label("Admin key")).to_be_empty()
            expect(page.get_by_role("alert")).to_have_text("That is not this proxy's admin key.")
        sign_in(page, f" {ADMIN_KEY} ")
        expect(title_of(page)).to_have_text("Knowledge")


def test_links_and_the_back_button_move_between_pages(page, app):
    app.send([user("Where do puffins nest?")])
    visit(page, "sessions")
    page.get_by_label("Words, name, id or user").fill(app.person)
    press(page, "Search")
    page.get_by_role("link", name="Where do puffins nest?").click()
    page.get_by_role("table").get_by_role("link", name="Message 1").click()
    expect(title_of(page)).to_have_text("Request at message 1")
    expect(title_of(page)).to_be_focused()
    page.go_back()
    expect(page).to_have_title("Where do puffins nest? · context-mode")
    page.go_back()
    expect(page.get_by_label("Words, name, id or user")).to_have_value(app.person)
    expect(page.locator("tbody tr")).to_have_count(1)


def test_a_slow_page_shows_that_it_is_loading_and_cannot_replace_a_later_one(page):
    held = []
    page.route("**/context/stats*", lambda route: held.append(route))
    with page.expect_request("**/context/stats*"):
        page.get_by_role("link", name="Stats").click()
    expect(page.get_by_role("main")).to_have_attribute("aria-busy", "true")
    page.get_by_role("link", name="Knowledge").click()
    expect(title_of(page)).to_have_text("Knowledge")
    with page.expect_request_finished():
        held[0].continue_()
    page.evaluate("new Promise((done) => setTimeout(done, 50))")
    assert title_of(page).inner_text() == "Knowledge"


def test_what_is_missing_or_unreachable_is_explained(browser, app):
    with inspector(browser, app.proxy, refusals=True) as page:
        visit(page, "sessions", "never-was")
        expect(page.get_by_role("alert")).to_contain_text("never-was")
        page.goto("/ui#/constructor/%")
        expect(page.get_by_role("alert")).to_have_text("The inspector has no page at this address.")
        page.route("**/context/**", lambda route: route.abort())
        page.goto("/ui#/sessions?user=nobody")
        expect(page.get_by_role("alert")).to_contain_text("The proxy did not answer")
        page.unroute_all()
        press(page, "Try again")
        expect(page.get_by_text("No session matches.")).to_be_visible()
