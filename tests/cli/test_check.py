"""`context-mode check`, and what `serve` does with the same files."""

import pytest

from tests.support.commands import invoke
from tests.support.conversations import user
from tests.support.gateways import entry, routes_file
from tests.support.model import ScriptedModel
from tests.support.proxy import Proxy, run_command

LOCAL = "http://127.0.0.1:8000/v1"
MASTER = "sk-master-0123456789"


@pytest.fixture
def check(tmp_path):
    def check(*flags, info=None, params=None, **sections):
        listed = entry("m", "hosted_vllm/x", info, api_base=LOCAL, **(params or {}))
        return invoke("check", "--routes", routes_file(tmp_path, listed, **sections), *flags, MASTER=MASTER)

    return check


@pytest.fixture
def keys(tmp_path):
    (tmp_path / "keys.yaml").write_text("keys: [{key: key-red-0123456789, tenant: red}]")
    return "--keys", tmp_path / "keys.yaml"


def ignored(result):
    assert result.exit_code == 0, result.output
    return {line.removeprefix("ignored: ") for line in result.stdout.splitlines() if line.startswith("ignored: ")}


def test_a_file_that_is_all_used_has_no_mistakes(check):
    result = check(info={"max_input_tokens": 4096}, params={"temperature": 0, "order": 1})
    assert result.stdout.endswith("No mistakes found.\n")


def test_each_ignored_setting_is_named_and_none_is_quoted(check):
    result = check(
        info={"mode": "chat"},
        params={"rpm": 60, "api_version": "1"},
        general_settings={"database_url": "postgresql://me:hush@db", "disable_budget_reservation": True},
        litellm_settings={"callbacks": ["prometheus"], "max_budget": None, "drop_params": True},
        router_settings={"num_retries": 2, "allowed_fails": 3, "fallbacks": []},
        guardrails=[],
    )
    assert ignored(result) == {
        *(f"model_list[0].{name}" for name in ("model_info.mode", "litellm_params.rpm", "litellm_params.api_version")),
        *("general_settings.database_url", "general_settings.disable_budget_reservation"),
        *("litellm_settings.callbacks", "litellm_settings.max_budget"),
        *("router_settings.num_retries", "router_settings.allowed_fails", "guardrails"),
    }
    assert "10 settings will have no effect" in result.stdout and "hush" not in result.output


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({"guardrails": [{"guardrail_name": "pii"}]}, "guardrails"),
        ({"litellm_settings": {"max_budget": 100}}, "litellm_settings.max_budget"),
        ({"litellm_settings": {"callbacks": ["otel", "hide_secrets"]}}, "litellm_settings.callbacks"),
        ({"litellm_settings": {"blocked_user_list": ["eve"]}}, "litellm_settings.blocked_user_list"),
        ({"general_settings": {"Allowed-IPs": ["127.0.0.1"]}}, "general_settings.Allowed-IPs"),
        ({"router_settings": {"provider_budget_config": {"openai": {}}}}, "router_settings.provider_budget_config"),
        ({"params": {"max_budget": 5}}, "model_list[0].litellm_params.max_budget"),
        ({"params": {"guardrails": ["pii"]}}, "model_list[0].litellm_params.guardrails"),
        ({"info": {"team_id": "red"}}, "model_list[0].model_info.team_id"),
    ],
)
def test_a_guard_is_a_mistake_until_the_operator_does_without_it(check, keys, settings, name):
    result = check(*keys, **settings)
    key = name.rpartition(".")[2]
    assert result.exit_code == 1 and f"enforce them: {name}." in result.stderr
    assert f"`context_mode_ignores: [{key}]`" in result.stderr
    assert ignored(check(**settings, context_mode_ignores=[key])) == {name}


def test_client_keys_take_the_place_of_litellms_sign_in(check, keys):
    settings = {"master_key": "os.environ/NOT_SET", "enable_jwt_auth": True}
    assert "enable_jwt_auth. Give the proxy client keys" in check(general_settings=settings).stderr
    assert ignored(check(*keys, general_settings=settings)) == {f"general_settings.{key}" for key in settings}


@pytest.mark.parametrize(
    "settings",
    [
        {"general_settings": {"master_key": "os.environ/MASTER"}},
        {"general_settings": {"masterkey": MASTER}},
        {"litellm_settings": {"master_key": "os.environ/OWN"}, "environment_variables": {"OWN": MASTER}},
        {"environment_variables": {"LITELLM_MASTER_KEY": MASTER}},
        {"include": ["access.yaml"]},
    ],
)
def test_a_master_key_is_found_wherever_it_is_written(check, tmp_path, settings):
    (tmp_path / "access.yaml").write_text(f"general_settings: {{master_key: {MASTER}}}")
    result = check(**settings)
    assert "client key: callers must send" in result.stdout and MASTER not in result.output


@pytest.mark.parametrize(("key", "cause"), [("sk-1234", "at least 16"), ("os.environ/NOT_SET", "NOT_SET is not set")])
def test_a_master_key_that_guards_nothing_is_a_mistake(check, key, cause):
    result = check(general_settings={"master_key": key})
    assert result.exit_code == 1 and cause in result.stderr and "sk-1234" not in result.output


def test_the_server_demands_the_master_key_and_logs_what_it_ignores(tmp_path):
    with ScriptedModel() as model:
        listed = entry("scripted", "hosted_vllm/scripted", api_base=model.url, rpm=60)
        with Proxy(
            tmp_path, "--routes", routes_file(tmp_path, listed, general_settings={"master_key": MASTER})
        ) as proxy:
            body = {"model": "scripted", "messages": [user("Hello.")]}
            headers = [{}, {"Authorization": "Bearer wrong"}, {"Authorization": f"Bearer {MASTER}"}]
            answers = [proxy.http.post("/v1/chat/completions", json=body, headers=given) for given in headers]
    assert [answer.status_code for answer in answers] == [401, 401, 200]
    assert MASTER not in str([call.headers for call in model.calls]) + proxy.log
    assert 'ignored in the routes file setting="model_list[0].litellm_params.rpm"' in proxy.log


def test_a_guard_stops_the_start(tmp_path):
    path = routes_file(tmp_path, entry("m", "hosted_vllm/x", api_base=LOCAL), litellm_settings={"max_budget": 5})
    result = run_command("serve", "--routes", path, "--data-dir", tmp_path)
    assert result.returncode == 1 and "litellm_settings.max_budget" in result.stderr


ROUTES = f"""
model_list:
  - model_name: Small
    litellm_params: &small
      <<: {{api_base: {LOCAL}, model: hosted_vllm/x}}
      model: hosted_vllm/Small
router_settings:
  model_group_alias: {{GPT-4: Small, gpt-4: Small}}
copy: {{<<: *small}}
"""


def test_routes_keep_their_letter_case_and_may_override_what_they_inherit(tmp_path):
    (tmp_path / "routes.yaml").write_text(ROUTES)
    assert "route Small: relayed" in invoke("check", "--routes", tmp_path / "routes.yaml").stdout


@pytest.mark.parametrize(
    ("flag", "text", "cause"),
    [
        (
            "--routes",
            ROUTES.replace("      model:", "      api_key: hush\n      api_key: hush\n      model:"),
            "7: 'api_key' is set twice",
        ),
        ("--routes", "model_list:\n  - api_key: *hush", "line 2: not valid YAML"),
        ("--keys", "keys:\n  - key: !hush 1", "line 2: not valid YAML"),
        ("--routes", "model_list: 2026-13-45", "needs quotes"),
    ],
    ids=["doubled key", "alias", "tag", "date"],
)
def test_a_slip_in_a_file_of_secrets_is_located_and_not_quoted(tmp_path, flag, text, cause):
    (tmp_path / "file.yaml").write_text(text)
    result = invoke("check", flag, tmp_path / "file.yaml")
    assert result.exit_code == 1 and cause in result.stderr and "hush" not in result.output
