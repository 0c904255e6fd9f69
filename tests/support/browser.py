"""Real Chromium, as found on PATH, on the inspector of a running proxy.

with chromium() as browser, inspector(browser, proxy) as page:
    page.get_by_role("link", name="Stats").click()

Playwright's sync API holds an event loop while it runs, so keep `chromium()` within one module of sync tests.
"""

import os
import shutil
from contextlib import contextmanager
from urllib.parse import quote

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.proxy import ADMIN_KEY

PATIENCE_MS = 20_000
# Chromium logs every response that is an error, even one that the page expects and shows.
REFUSED = "Failed to load resource"


@contextmanager
def chromium():
    # The headless shell is the same engine without the windows around it, and takes a third of the CPU.
    executable = next(
        filter(None, map(shutil.which, ("chromium-headless-shell", "chromium", "chromium-browser"))), None
    )
    if executable is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no `chromium` on PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        # Its sandbox does not start as root or in most containers, and it opens only our own pages.
        browser = playwright.chromium.launch(executable_path=executable, chromium_sandbox=False)
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def inspector(browser, proxy, *, key=ADMIN_KEY, refusals=False, **options):
    """A page that followed the banner's link. Any error in its console, or request to another origin, fails the test.

    `refusals` allows the proxy to answer with errors.
    """
    errors, requested = [], []
    with browser.new_context(base_url=proxy.origin, **options) as context:
        context.set_default_timeout(PATIENCE_MS)
        context.on("request", lambda request: requested.append(request.url))
        context.on("weberror", lambda failure: errors.append(str(failure.error)))
        context.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page = context.new_page()
        page.goto(f"/ui#key={quote(key, safe='')}" if key else "/ui")
        expect(title_of(page)).to_be_visible()
        yield page
    assert [error for error in errors if not (refusals and error.startswith(REFUSED))] == []
    assert [url for url in requested if not url.startswith(f"{proxy.origin}/")] == []


def visit(page, section, name=""):
    """Follows a deep link, and waits until its page has replaced the one before."""
    address, before = f"/ui#/{section}/{quote(name, safe='')}".rstrip("/"), title_of(page).element_handle()
    if page.url.endswith(address):
        page.evaluate("dispatchEvent(new HashChangeEvent('hashchange'))")
    else:
        page.goto(address)
    before.wait_for_element_state("hidden")
    expect(title_of(page)).to_be_visible()


def title_of(page):
    return page.get_by_role("heading", level=1)


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def confirm(page, name):
    press(page.get_by_role("dialog"), name)
