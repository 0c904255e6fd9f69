"""Who may call the proxy, with client keys and without."""

import openai
import pytest

from context_mode.engine.config import Config
from context_mode.errors import ConfigError
from context_mode.server.app import create_app
from context_mode.server.config import ServerConfig
from tests.support.app import App
from tests.support.commands import invoke
from tests.support.conversations import SYSTEM, small_talk, user
from tests.support.model import ScriptedModel, refusal
from tests.support.proxy import Proxy

PROVIDER_KEY = "sk-provider-0123456789abcdef"
RED, RED_NEXT, BLUE = "key-red-0123456789", "key-red-next-0123456789", "key-blue-0123456789"
KEYS = f"""
keys:
  - {{key: {RED}, tenant: red}}
  - {{key: os.environ/RED_NEXT, tenant: red}}
  - {{key: {BLUE}, tenant: blue, models: [scripted, small-*], policies: [Support]}}
"""
HELLO = {"model": "scripted", "messages": [user("Hello.")]}
PAGE = "https://app.example"


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("access")
    (folder / "keys.yaml").write_text(KEYS)
    env = {"CONTEXT_MODE_UPSTREAM_KEY": PROVIDER_KEY, "RED_NEXT": RED_NEXT, "CONTEXT_MODE_WINDOW": "4k"}
    flags = ["--keys", folder / "keys.yaml", "--allow-origin", PAGE, "--log-format", "json"]
    with ScriptedModel() as model, Proxy(folder, "--upstream", model.url, *flags, env=env) as proxy:
        yield proxy, model


@pytest.fixture
def app(guarded):
    return App(*guarded)


@pytest.mark.parametrize("key", [None, "wrong", PROVIDER_KEY, "admin-key-for-tests"])
@pytest.mark.parametrize("route", ["POST /v1/chat/completions", "GET /v1/models", "POST /v1/embeddings"])
def test_nothing_under_v1_is_served_without_a_client_key(app, route, key):
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    assert app.proxy.http.request(*route.split(), json=HELLO, headers=headers).status_code == 401


def test_a_client_key_is_no_admin_key_and_never_goes_upstream(app):
    assert app.proxy.http.get("/context/sessions", headers={"Authorization": f"Bearer {RED}"}).status_code == 401
    assert app.send(HELLO["messages"], key=RED).call.headers["authorization"] == f"Bearer {PROVIDER_KEY}"


def test_a_tenants_state_survives_a_change_of_key_and_is_its_own(app):
    history = [SYSTEM, *small_talk(60), user("Go on.")]
    app.name = "small-one"
    first = app.send(history, key=RED, session="shared-name")
    paid = len(app.side_calls)
    assert app.send(history, key=RED_NEXT, session="shared-name").header("session") == first.header("session")
    assert len(app.side_calls) == paid
    assert app.send(history, key=BLUE, session=first.header("session")).header("session") != first.header("session")
    assert len(app.side_calls) > paid


def test_a_key_is_held_to_its_models_and_policies(app):
    blue = app.proxy.client.with_options(api_key=BLUE)
    app.model.names = ["scripted", "large"]
    assert [model.id for model in blue.models.list()] == ["scripted"]
    for call in (
        lambda: app.proxy.chat(HELLO["messages"], key=BLUE, body={"model": "large"}),
        lambda: app.proxy.chat(HELLO["messages"], key=BLUE, policy="default"),
        lambda: app.proxy.chat(HELLO["messages"], key=BLUE, mode="off"),
        lambda: blue.embeddings.create(model="large", input="a"),
        blue.files.list,
    ):
        with pytest.raises(openai.PermissionDeniedError):
            call()


def test_only_an_allowed_page_may_call(app):
    def call(origin):
        return app.proxy.http.post(
            "/v1/chat/completions", json=HELLO, headers={"Origin": origin, "Authorization": f"Bearer {RED}"}
        )

    assert [call(origin).status_code for origin in (PAGE, "https://other.example", "null")] == [200, 403, 403]
    assert "X-Context-Session" in call(PAGE).headers["access-control-expose-headers"]


def test_the_providers_key_is_never_returned_logged_or_stored(app):
    app.answer = lambda call: refusal(401, f"Incorrect API key provided: {PROVIDER_KEY}.")
    with pytest.raises(openai.AuthenticationError) as raised:
        app.send(HELLO["messages"], key=RED)
    stored = b"".join(path.read_bytes() for path in app.proxy.data_dir.rglob("*") if path.is_file())
    for key in (PROVIDER_KEY, RED):
        assert key not in str(raised.value) + app.proxy.log + stored.decode(errors="replace")
    assert all(line.startswith('{"time": ') for line in app.proxy.log.splitlines())


def test_without_client_keys_no_page_and_no_other_host_name_can_spend_the_providers_key(tmp_path):
    env = {"CONTEXT_MODE_UPSTREAM_KEY": PROVIDER_KEY, "CONTEXT_MODE_ADMIN_KEY": ""}
    with ScriptedModel() as model, Proxy(tmp_path, "--upstream", model.url, env=env) as proxy:
        pages = [{"Origin": PAGE}, {"Sec-Fetch-Site": "cross-site"}, {"Host": "rebound.example"}, {}]
        assert [proxy.http.get("/v1/models", headers=headers).status_code for headers in pages] == [403, 403, 403, 200]
        made = proxy.data_dir / "admin.key"
        assert made.stat().st_mode & 0o777 == 0o600
        assert made.read_text() not in proxy.log


def test_the_proxy_refuses_to_offer_its_own_keys_beyond_loopback(app, tmp_path, monkeypatch):
    monkeypatch.setenv("CONTEXT_MODE_UPSTREAM_KEY", PROVIDER_KEY)
    engine = Config(data_dir=tmp_path, upstream=app.model.url)
    with pytest.raises(ConfigError, match="--keys FILE"):
        create_app(ServerConfig(engine, host="0.0.0.0"))


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("{key: short, tenant: a}", "keys.0.key: must be at least 16"),
        ("{key: os.environ/NOT_SET, tenant: a}", "NOT_SET is not set"),
        (f"{{key: {RED}, tenat: a}}", "did you mean 'tenant'"),
        (f"{{key: {RED}, tenant: a, policies: [nope]}}", "there is no policy 'nope'"),
    ],
)
def test_a_mistake_in_the_key_file_is_named_without_showing_a_key(tmp_path, entry, message):
    (tmp_path / "keys.yaml").write_text(f"keys:\n  - {entry}")
    result = invoke("check", "--keys", tmp_path / "keys.yaml")
    assert (result.exit_code, message in result.stderr, RED in result.stderr) == (1, True, False)
