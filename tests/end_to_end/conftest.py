import pytest

from tests.support.app import App, write_policies
from tests.support.cluster import cluster
from tests.support.loopback import eventually
from tests.support.model import ScriptedModel
from tests.support.proxy import Proxy

WINDOW = 4096
POLICIES = {
    "house": {"rules": ["Answer in French."]},
    "strict": {"full": {"on_overflow": "error"}, "compaction": {"oversized": "error"}},
    "locked": {"mode": "compressed", "allow_mode_header": False},
    "extractive": {"summary": {"writer": "extractive"}},
    "hasty": {"summary": {"deadline": "300ms"}},
    "scribe": {"summary": {"model": "scribe"}},
    "counted": {"compaction": {"after_turns": 6}},
    "frugal": {"max_context": 2000},
    "remote": {"recall": {"embedder": "embedding-model"}},
    "lookups": {"recall": {"tool": True, "tool_rounds": 2}},
    "polite": {"fallback_reply": "Please try again later."},
    "judged": {"conflicts": {"check": "model"}},
    "patterned": {"models": ["tiny-*"], "mode": "retrieval"},
}


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shared")
    flags = ["--window", WINDOW, "--policies", write_policies(folder / "policies", **POLICIES), "--stall-timeout", "2s"]
    with ScriptedModel(WINDOW) as model, Proxy(folder, "--upstream", model.url, *flags) as proxy:
        yield proxy, model


@pytest.fixture
def app(shared):
    """One proxy serves many tests."""
    proxy, model = shared
    model.window, model.ratio, model.strict = WINDOW, 1.0, True
    model.calls.clear()
    return App(proxy, model)


@pytest.fixture(scope="session")
def replicated(tmp_path_factory):
    with cluster(tmp_path_factory.mktemp("cluster"), workers=(1, 2)) as running:
        yield running


@pytest.fixture
def servers(replicated):
    eventually(replicated.is_healthy, seconds=60)
    replicated.model.calls.clear()
    return replicated
