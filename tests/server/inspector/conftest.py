"""One proxy, one Chromium and one tab serve this folder, because starting them takes longer than most tests."""

import asyncio

import pytest

from tests.support.browser import chromium, inspector
from tests.support.model import ScriptedModel
from tests.support.operating import Operator
from tests.support.proxy import Proxy

WINDOW = 2048
FORGET_DRAFTS = "Object.keys(sessionStorage).filter((n) => !n.endsWith('key')).map((n) => sessionStorage.removeItem(n))"


@pytest.fixture(scope="session")
def inspected(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inspector")
    with ScriptedModel(WINDOW) as model, Proxy(folder, "--upstream", model.url, "--window", WINDOW) as proxy:
        yield proxy, model


@pytest.fixture
def app(inspected):
    return Operator(*inspected)


@pytest.fixture(scope="session")
def shared(inspected):
    """Yields the browser, a tab on the proxy, and Playwright's event loop."""
    with chromium() as browser, inspector(browser, inspected[0]) as tab:
        yield browser, tab, (loop := asyncio.get_running_loop())
        asyncio._set_running_loop(loop)


@pytest.fixture(scope="module")
def browser(shared):
    """Playwright's loop counts as running only within a module, so that other modules can start their own."""
    asyncio._set_running_loop(shared[2])
    yield shared[0]
    asyncio._set_running_loop(None)


@pytest.fixture
def tab(browser, shared):
    return shared[1]


@pytest.fixture
def page(tab):
    yield tab
    tab.unroute_all()
    tab.evaluate(FORGET_DRAFTS)
