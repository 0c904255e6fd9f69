"""An operator uploads a document in Chromium, and tries a question on it."""

from playwright.sync_api import expect

from context_mode.knowledge.files import SUFFIXES
from tests.support.browser import press, region


def upload(page, name, text):
    with page.expect_file_chooser() as chooser:
        press(page, "Upload a file")
    assert chooser.value.element.get_attribute("accept").split(",") == list(SUFFIXES)
    chooser.value.set_files({"name": name, "mimeType": "application/octet-stream", "buffer": text.encode()})


def test_a_file_uploaded_under_an_existing_name_replaces_it_and_the_page_says_so_in_plain_words(page, app):
    page.goto(f"/ui#/knowledge?tenant={app.person}")
    name, toast = region(page, "Add a document").get_by_label("Name"), page.locator("#toast")
    upload(page, "prices.md", "A kettle costs 30 euros.")
    expect(toast).to_contain_text("Added prices.md")

    name.fill("prices.md")
    upload(page, "new.csv", "Item;Price\r\nkettle;35 euros\r\n")
    expect(toast).to_contain_text("Replaced prices.md")
    expect(name).to_have_value("")
    expect(region(page, "Documents").get_by_role("link")).to_have_text(["prices.md"])
    expect(region(page, "Documents")).to_contain_text("A collection is a group of documents.")

    page.get_by_label("Question", exact=True).fill("How much does a kettle cost?")
    press(page, "Try")
    tried = region(page, "Try a question")
    expect(tried).to_contain_text("The model would be given these passages, best match first.")
    expect(tried.get_by_role("article")).to_have_count(1)
    expect(tried.get_by_role("article")).to_contain_text("Best match, in the collection “default”")
    expect(tried.get_by_role("article")).to_contain_text("| kettle | 35 euros |")
