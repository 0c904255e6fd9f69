"""The tenant that an operator chose stays chosen, and what they typed for it stays with it."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.browser import inspector, region, title_of
from tests.support.proxy import Proxy


@pytest.fixture(scope="module")
def tab(browser, tmp_path_factory):
    keys = (folder := tmp_path_factory.mktemp("tenants")) / "keys.yaml"
    keys.write_text(
        json.dumps({"keys": [{"key": f"key-{name}-0123456789", "tenant": name} for name in ("acme", "zenith")]})
    )
    with Proxy(folder, "--keys", keys) as proxy, inspector(browser, proxy) as opened:
        yield opened


def follow_menu(page, name):
    page.get_by_role("navigation", name="Main").get_by_role("link", name=name).click()
    expect(title_of(page)).to_have_text(name)


def test_the_tenant_stays_from_page_to_page(page):
    page.get_by_label("Tenant").select_option("zenith")
    expect(page.get_by_text("No session matches.")).to_be_visible()
    for name in ("Knowledge", "Memory", "Sessions"):
        follow_menu(page, name)
        expect(page.get_by_label("Tenant").first).to_have_value("zenith")
    follow_menu(page, "Stats")
    follow_menu(page, "Memory")
    expect(page.get_by_label("Tenant").first).to_have_value("zenith")


def test_a_draft_stays_with_the_tenant_that_it_was_typed_for(page):
    page.goto("/ui#/knowledge?tenant=acme")
    form = region(page, "Add a document")
    form.get_by_label("Text").fill("For Acme alone")
    for tenant, draft in [("zenith", ""), ("acme", "For Acme alone")]:
        page.get_by_label("Tenant").first.select_option(tenant)
        expect(form).to_contain_text(f"To the tenant {tenant}")
        expect(form.get_by_label("Text")).to_have_value(draft)
