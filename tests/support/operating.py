"""An operator at a proxy's admin API, and conversations that give them something to look at."""

from contextlib import contextmanager

import pytest
from click.testing import CliRunner

from context_mode.cli.main import main
from tests.support.app import App, write_policies
from tests.support.conversations import SYSTEM, exchange, small_talk, user
from tests.support.model import ScriptedModel
from tests.support.proxy import ADMIN_KEY, Proxy

WINDOW = 4096
RULE = "Never use tabs in my code."
FACT = "The locker code is 48213."
QUESTION = "Where did you say the swallow nests?"
# It holds no value and no rule, so only recall can bring it back.
AWAY = exchange("Where does the swallow nest?", "Under the eaves of the boathouse.")
# It makes a reply too long to be quoted as part of the dialogue.
ESSAY = " ".join(message["content"] for message in small_talk(3, seed=9)[1::2])
POLICIES = {
    "forgetful": {"checkpoints": 2},
    "trial": {"mode": "shadow"},
    "house": {"rules": ["Answer in French."]},
    "extractive": {"summary": {"writer": "extractive"}},
}


def long_chat(turns=34, question=QUESTION):
    """34 turns pass the threshold and still fit the window."""
    return [SYSTEM, *exchange(RULE), *exchange(FACT), *AWAY, *small_talk(turns), user(question)]


def then(messages, text, turns=0):
    """The same conversation, some turns later."""
    return [*messages, {"role": "assistant", "content": "Noted."}, *small_talk(turns, len(messages)), user(text)]


@contextmanager
def operated_proxy(folder, *flags):
    flags = ["--window", WINDOW, "--policies", write_policies(folder / "policies", **POLICIES), *flags]
    with ScriptedModel(WINDOW) as model, Proxy(folder, "--upstream", model.url, *flags) as proxy:
        yield proxy, model


class Operator(App):
    """An app, with the admin's side of its proxy."""

    def ask(self, method, path, body=None, **options):
        response = self.proxy.admin.request(method, path, json=body, **options)
        assert response.status_code == 200, response.text
        return response.json()

    def refusal(self, method, path, body=None, **options):
        response = self.proxy.admin.request(method, path, json=body, **options)
        assert response.status_code != 200, response.text
        return response.json()["error"] | {"status": response.status_code}

    def session(self, sent):
        return self.ask("GET", f"/sessions/{sent.header('session')}")

    def request(self, sent):
        return self.ask("GET", f"/requests/{sent.header('request')}")

    def edit(self, sent, method, part, body=None):
        return self.ask(method, f"/sessions/{sent.header('session')}/{part}", body)

    def run(self, *arguments, succeeds=True, **options):
        """A `context-mode` command, in this process."""
        env = {"CONTEXT_MODE_DATA_DIR": str(self.proxy.data_dir), "CONTEXT_MODE_ADMIN_KEY": ADMIN_KEY}
        env |= {"CONTEXT_MODE_URL": None, **options.pop("env", {})}
        result = CliRunner().invoke(main, list(map(str, arguments)), env=env, catch_exceptions=False, **options)
        assert (result.exit_code == 0) == succeeds, result.output
        return result


@pytest.fixture(scope="session")
def operated(tmp_path_factory):
    with operated_proxy(tmp_path_factory.mktemp("operated")) as running:
        yield running


@pytest.fixture
def app(operated):
    """One proxy serves a folder of tests."""
    return Operator(*operated)
