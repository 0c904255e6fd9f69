import pytest

from tests.support.app import App
from tests.support.browser import chromium, inspector
from tests.support.model import ScriptedModel
from tests.support.proxy import Proxy

WINDOW = 2048


@pytest.fixture(scope="session")
def inspected(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inspector")
    with ScriptedModel(WINDOW) as model, Proxy(folder, "--upstream", model.url, "--window", WINDOW) as proxy:
        yield proxy, model


@pytest.fixture
def app(inspected):
    return App(*inspected)


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser, app):
    with inspector(browser, app.proxy) as opened:
        yield opened
