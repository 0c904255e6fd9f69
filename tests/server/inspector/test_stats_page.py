"""The Stats page, as a new operator reads it in Chromium."""

import re
from contextlib import contextmanager, suppress

import openai
import pytest
from playwright.sync_api import expect

from context_mode.admin.stats import MOST_FINDINGS
from tests.support.billing import REPLY, Account, priced_proxy, unmetered
from tests.support.browser import inspector, region, title_of, visit
from tests.support.conversations import exchange, small_talk
from tests.support.loopback import eventually, refusal

TURNS = 40
FORGETFUL = {
    "mode": "shadow",
    "shadow": {"mode": "compressed"},
    "summary": {"writer": "extractive", "max_tokens": 1},
    "budget": {"constraints": "1%"},
}
QUESTIONS = [message["content"] for message in small_talk(TURNS, seed=7)[::2]]


def play(account, **options):
    """Holds one conversation that outgrows the window. It goes on even where the model refuses."""
    talk = account.talk(**options)
    for asked, question in enumerate(QUESTIONS):
        talk.history = [message for earlier in QUESTIONS[:asked] for message in exchange(earlier, REPLY)]
        with suppress(openai.BadRequestError):
            talk.say(question)
        # Reading the sessions waits for what is still being recorded.
        account.proxy.admin.get("/sessions")


def traffic_of(proxy):
    return {traffic["kind"]: traffic for traffic in proxy.admin.get("/stats").json()["traffic"]}


@contextmanager
def stats_page(browser, proxy, **options):
    with inspector(browser, proxy, **options) as page:
        visit(page, "stats")
        yield page


def figure(scope, label):
    tile = scope.locator("dl.tiles > div").filter(has=scope.page.get_by_text(label, exact=True))
    return tile.locator("dd").all_inner_texts()


def numbers(text):
    return [float(found.replace(",", "")) for found in re.findall(r"\d[\d,]*(?:\.\d+)?", text)]


@pytest.fixture(scope="module")
def tried_then_live(browser, tmp_path_factory):
    """The same chats in shadow mode and, after a restart, live. Yields the proxy and the text of the first Stats."""
    with priced_proxy(tmp_path_factory.mktemp("stats"), "--shadow") as (proxy, servers):
        play(Account(proxy, servers["chat"], "chat"), session="tried")
        with stats_page(browser, proxy) as page:
            in_shadow = page.locator("main").inner_text(), page.locator(".overall").first.inner_text()
        proxy.kill()
        proxy.flags.remove("--shadow")
        proxy.start()
        account = Account(proxy, servers["chat"], "chat")
        play(account, session="live")
        account.answer = lambda call: refusal(503, "Too <b>busy</b>.")
        with pytest.raises(openai.InternalServerError):
            account.talk(session="unlucky").say("Hello?")
        yield proxy, account, in_shadow


def test_in_shadow_mode_stats_says_whether_to_switch_on_and_how(tried_then_live):
    page, verdict = tried_then_live[2]
    assert "Shadow mode: requests go to the model untouched" in page and "Live traffic" not in page
    assert re.match(
        r"Switch the proxy on\. With it, 40 requests would have cost \$.* It would have rescued \d+", verdict
    )
    assert verdict.endswith("To switch it on, restart the proxy without --shadow.")


def test_shadow_and_live_have_one_basis_and_are_never_added_up(browser, tried_then_live):
    with stats_page(browser, tried_then_live[0]) as page:
        expect(page.locator("header.heading")).to_contain_text("Live: the proxy changes requests")
        live, shadow = page.locator(".overall").all_inner_texts()
    assert live.startswith("The proxy is worth it. With it, 41 requests cost $") and "40 requests would" in shadow
    real, foretold = (traffic_of(tried_then_live[0])[kind]["comparison"] for kind in ("live", "shadow"))
    assert real["rescued"] > TURNS / 4
    for name in ("cost", "cost_without_proxy", "cost_share", "rescued"):
        assert foretold[name] == pytest.approx(real[name], rel=0.15), name
    assert tried_then_live[0].admin.get("/stats").json()["totals"]["requests"] == TURNS + 1


def test_below_the_verdict_are_the_days_the_models_and_the_requests_to_look_at(browser, tried_then_live):
    proxy, account, _ = tried_then_live
    with stats_page(browser, proxy) as page:
        live = region(page, "Live traffic")
        assert numbers(figure(live, "Cost")[0]) == [pytest.approx(account.cost, abs=0.006)]
        assert numbers(figure(live, "Summary calls")[0])[0] > 0 and figure(live, "Time added")[0].endswith(" ms")
        expect(region(live, "Cost by day").get_by_role("listitem", name="With the proxy $")).to_have_count(1)
        expect(region(live, "By model").get_by_role("row", name=account.model)).to_contain_text("40")
        assert not re.search(r"\$[\d.]+ lost|side call|Spread", page.locator("main").inner_text())
        expect(region(live, "Failed requests")).to_contain_text("Too <b>busy</b>.")
        for name, shown in [
            ("Failed requests", "503"),
            ("Rescued requests", "at message 79"),
            ("Costliest sessions", "live"),
        ]:
            region(live, name).get_by_role("link").first.click()
            expect(title_of(page)).not_to_have_text("Stats")
            expect(page.locator("main")).to_contain_text(shown)
            page.go_back()


@pytest.fixture(scope="module")
def unused(tmp_path_factory):
    """A proxy whose live traffic is one test's alone, and whose shadow traffic is another's."""
    with priced_proxy(tmp_path_factory.mktemp("unused"), forgetful=FORGETFUL) as (proxy, servers):
        yield proxy, servers


def test_a_list_of_findings_says_so_when_it_is_cut(browser, unused):
    proxy, servers = unused
    account = Account(proxy, servers["chat"], "chat")
    account.answer = lambda call: "I have closed QX-58213."
    history = [*small_talk(2), *exchange("My parcel is late.", "Your ticket is QX-58213."), *small_talk(25, seed=3)]
    for _ in range(MOST_FINDINGS + 1):
        account.talk(policy="forgetful").recall(history).say("Please close it.")
    with stats_page(browser, proxy) as page:
        findings = region(page, "Requests that may have lost something")
        expect(findings).to_contain_text("The newest 50 of 51")
        expect(findings).to_contain_text("1–5 of 50")


def test_cache_hits_add_up_and_are_marked_where_streams_report_no_usage(browser, unused):
    proxy, servers = unused
    account = Account(proxy, servers["chat"], "chat")
    for number, talk in enumerate([account.talk(), account.talk(), unmetered(account)]):
        heard = [talk.say(f"{number}: {question}") for question in QUESTIONS[:5]][-1]
    eventually(lambda: traffic_of(proxy)["live"]["totals"]["requests"] == 15)
    with stats_page(browser, proxy) as page:
        live = region(page, "Live traffic")
        (tokens, _), (share, note) = figure(live, "Prompt tokens"), figure(live, "Cache hits")
        assert all(text.startswith("≈ ") for text in (tokens, share, note))
        assert numbers(share)[0] == round(100 * numbers(note)[0] / numbers(tokens)[0])
        assert numbers(note)[0] == pytest.approx(sum(call.cached_tokens for call in account.billed), rel=0.05)
        expect(live).to_contain_text("reported no usage for 5 requests")
        visit(page, "requests", heard.header("request"))
        assert figure(page.locator("main"), "Prompt tokens")[0].startswith("≈ ")
