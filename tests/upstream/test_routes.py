"""Tests where a model's name leads, and how a routes file is read."""

import subprocess
import sys
from pathlib import Path

import pytest

from context_mode.errors import ConfigError, NotFoundError
from context_mode.formats import CHAT
from context_mode.upstream.route_file import load_routes
from tests.support.gateways import entry, routes_file

EXAMPLE = Path(__file__).parents[2] / "examples" / "routes.yaml"
KEYS = {"ANTHROPIC_API_KEY": "sk-ant-secret", "OPENAI_API_KEY": "sk-openai-secret"}
LOCAL = "http://localhost:8000/v1"


def led_to(routes, model):
    return [(route.provider, route.model, route.relay) for route in routes.resolve(model)]


def test_the_example_has_aliases_wildcards_and_fallbacks():
    routes = load_routes(EXAMPLE, None, KEYS)
    assert led_to(routes, "gpt-4o") == [
        ("anthropic", "claude-sonnet-4-6", False),
        ("hosted_vllm", "Qwen/Qwen3-8B", True),
    ]
    assert [route.name for route in routes.resolve("gpt-4o")] == ["gpt-4o", "local"]
    [ollama] = routes.resolve("ollama/llama3.2:3b")
    assert (ollama.model, ollama.base_url, ollama.key) == ("llama3.2:3b", "http://localhost:11434/v1", None)
    assert routes.resolve("in-house")[0].window == 32_000
    assert routes.holds_keys
    assert "secret" not in repr(routes.resolve("smart")) + routes.resolve("smart")[0].identity


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    path = tmp_path / "routes.yaml"
    path.write_text("# 路由\n" + EXAMPLE.read_text(), encoding=encoding, newline="\r\n")
    assert load_routes(path, None, KEYS).configured == load_routes(EXAMPLE, None, KEYS).configured


def test_a_whole_litellm_config_can_be_pasted(tmp_path):
    path = routes_file(
        tmp_path,
        entry("gpt", "azure/eu", {"base_model": "gpt-4o", "id": "1"}, litellm_credential_name="eu", rpm=9, order=2),
        entry("gpt", "gpt-4o", {"input_cost_per_token_batches": 1, "mode": "chat"}, order=1, tpm=5, temperature=0.2),
        entry("aws", "bedrock/us.anthropic.claude-sonnet-4-6", aws_secret_access_key="os.environ/AWS"),
        credential_list=[{"credential_name": "eu", "credential_values": {"api_key": "k", "api_base": LOCAL}}],
        environment_variables={"AWS": "aws-secret"},
        general_settings={"master_key": "os.environ/NOT_SET"},
        litellm_settings={"drop_params": False, "success_callback": ["langfuse"], "default_fallbacks": ["aws"]},
        router_settings={"routing_strategy": "simple-shuffle", "context_window_fallbacks": []},
    )
    openai, azure, aws = load_routes(path, None, KEYS).resolve("gpt")
    assert (openai.key, openai.params) == ("sk-openai-secret", {"temperature": 0.2})
    assert (azure.key, azure.known_as, azure.params) == ("k", "gpt-4o", {"drop_params": False})
    assert aws.secrets == ("aws-secret",)


def test_an_exact_name_beats_a_wildcard_and_a_longer_wildcard_a_shorter(tmp_path):
    names = ["*", "team/*", "team/one"]
    path = routes_file(tmp_path, *(entry(name, f"openai/{at}-*", api_base=LOCAL) for at, name in enumerate(names)))
    routes = load_routes(path, None, {})
    assert [routes.resolve(name)[0].model for name in ("x", "team/two")] == ["0-x", "1-two"]
    assert routes.resolve("team/one")[0].model.startswith("2-")
    assert not routes.holds_keys


def test_upstream_takes_every_other_name_as_it_is_with_the_callers_key():
    routes = load_routes(EXAMPLE, "http://localhost:9000/", KEYS)
    [route] = routes.resolve("anthropic/whatever")
    assert (route.model, route.base_url, route.relay) == ("anthropic/whatever", "http://localhost:9000/v1", True)
    assert route.takes_caller_key
    assert not any(route.takes_caller_key for route in routes.resolve("smart"))
    assert not load_routes(None, LOCAL, KEYS).holds_keys


def test_the_operators_upstream_key_replaces_the_callers():
    routes = load_routes(None, LOCAL, {"CONTEXT_MODE_UPSTREAM_KEY": "sk-ours\n"})
    assert (routes.default_for(CHAT).key, routes.default_for(CHAT).takes_caller_key, routes.holds_keys) == (
        "sk-ours",
        False,
        True,
    )


def test_with_nothing_set_only_openai_works_and_with_the_callers_key():
    routes = load_routes(None, None, {})
    assert led_to(routes, "gpt-4o") == led_to(routes, "openai/gpt-4o") == [("openai", "gpt-4o", True)]
    assert routes.resolve("o3")[0].takes_caller_key
    assert not routes.holds_keys
    with pytest.raises(NotFoundError, match="set ANTHROPIC_API_KEY"):
        routes.resolve("claude-sonnet-4-6")
    for name in "llama3", "gpt-oss:20b", "ollama/llama3", "hosted_vllm/x", "", "x" * 10**6:
        with pytest.raises(NotFoundError, match="--upstream"):
            routes.resolve(name)


def test_a_hosted_provider_works_once_its_usual_key_is_set():
    routes = load_routes(None, None, {"ANTHROPIC_API_KEY": "a", "GOOGLE_API_KEY": "g", "DEEPSEEK_API_KEY": "d"})
    assert led_to(routes, "claude-opus-5") == [("anthropic", "claude-opus-5", False)]
    assert led_to(routes, "gemini/gemini-3.5-flash") == [("gemini", "gemini-3.5-flash", False)]
    [deepseek] = routes.resolve("deepseek/deepseek-chat")
    assert (deepseek.host, deepseek.key, deepseek.takes_caller_key) == ("api.deepseek.com", "d", False)
    assert routes.holds_keys


@pytest.mark.parametrize(
    "name", ["ollama/x", "huggingface/x", "gemini/../files", "gemini/a?b=c", "gemini/http://localhost/x", "gemini/a b"]
)
def test_a_wildcard_lets_a_caller_choose_no_host_or_path(tmp_path, name):
    path = routes_file(tmp_path, entry("*", "*"), entry("gemini/*", "gemini/*"))
    routes = load_routes(path, None, {"GEMINI_API_KEY": "g", **KEYS})
    assert led_to(routes, "claude-opus-5") == [("anthropic", "claude-opus-5", False)]
    with pytest.raises(NotFoundError):
        routes.resolve(name)


def test_an_unlisted_model_gets_the_nearest_name():
    with pytest.raises(NotFoundError, match="did you mean 'smart'"):
        load_routes(EXAMPLE, None, KEYS).resolve("SMART")


@pytest.mark.parametrize(
    ("listed", "sections", "message"),
    [
        (entry("a", "gpt-4o", api_bse=LOCAL), {}, r"model_list\[0\]: unknown key 'api_bse' .* 'api_base'"),
        (entry("a", "gpt-4o", API_KEY="k"), {}, "did you mean 'api_key'"),
        (entry("a", "gpt-4o", {"max_input_token": 9}), {}, "did you mean 'max_input_tokens'"),
        (entry("a", "gpt-4o", {"max_input_tokens": "big"}), {}, "max_input_tokens: cannot read 'big'"),
        (entry("a", "gpt-4o", {"input_cost_per_token": "$1"}), {}, "input_cost_per_token: .*number"),
        (entry("a", "gpt-4o", api_key="os.environ/MISSING"), {}, "api_key reads .* MISSING, which is not set"),
        (entry("a", "gpt-4o", api_key="sk-密"), {}, "copy it again"),
        (entry("a", "gpt-4o", api_base="localhost:8000"), {}, "api_base is not a web address"),
        (entry("a", "antropic/claude"), {}, "did you mean 'anthropic'"),
        (entry("a", "Qwen/Qwen3-8B", api_base=LOCAL), {}, "write openai/Qwen/Qwen3-8B"),
        (entry("a", "hosted_vllm/x"), {}, "api_base is missing"),
        (entry("a", "groq/x"), {}, "export GROQ_API_KEY"),
        (entry("a", "gpt-4o") | {"api_key": "k"}, {}, "belongs under litellm_params"),
        ({"model_name": "a"}, {}, "litellm_params.model is missing"),
        ("gpt-4o", {}, "must be a mapping"),
        (entry("fast", "gpt-4o"), {"router_settings": {"fallbacks": [{"fast": ["fsat"]}]}}, "did you mean 'fast'"),
        (entry("a", "gpt-4o"), {"router_settings": {"fallback": []}}, "did you mean 'fallbacks'"),
        (entry("a", "gpt-4o"), {"router_settings": {"fallbacks": ["a"]}}, "must be written as"),
        (entry("a", "gpt-4o"), {"router_settings": {"model_group_alias": {"b": None}}}, "give each alias a model"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_fix(tmp_path, listed, sections, message):
    with pytest.raises(ConfigError, match=f"routes.yaml: .*{message}"):
        load_routes(routes_file(tmp_path, listed, **sections), None, KEYS)


def test_broken_yaml_is_located_without_quoting_a_key(tmp_path):
    path = tmp_path / "routes.yaml"
    path.write_text("model_list:\n  - api_key: sk-secret: x\n")
    with pytest.raises(ConfigError, match="line 2") as raised:
        load_routes(path, None, {})
    assert "sk-secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("content", "fix"),
    [
        ("model_list:\n  - model_name:\u00a0a\n    model_info: {}\n", "on line 2, replace the no-break space"),
        ("# 注\u3000释\nmodel_list: *\n", "check the indentation"),
    ],
)
def test_an_odd_space_is_blamed_only_where_it_breaks_the_layout(tmp_path, content, fix):
    (path := tmp_path / "routes.yaml").write_bytes(content.encode())
    with pytest.raises(ConfigError, match=fix):
        load_routes(path, None, {})


def test_checking_routes_needs_no_http_library_and_relaying_no_litellm():
    script = f"""
import asyncio, pathlib, sys
from context_mode.upstream.route_file import load_routes
from context_mode.upstream.routes import Routes
load_routes(pathlib.Path({str(EXAMPLE)!r}), None, {KEYS!r}).resolve("smart")
assert not {{"litellm", "aiohttp"}} & set(sys.modules)
from context_mode.upstream.gateway import Gateway
async def main():
    gateway = Gateway(load_routes(None, {LOCAL!r}, {{}}))
    await gateway.start()
    await gateway.aclose()
asyncio.run(main())
assert "litellm" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_price_that_is_left_empty_is_unknown_and_zero_is_free(tmp_path):
    prices = {"input_cost_per_token": None, "cache_read_input_token_cost": "", "output_cost_per_token": 0}
    [route] = load_routes(routes_file(tmp_path, entry("a", "gpt-4o", prices)), None, KEYS).resolve("a")
    assert route.info == {"output_cost_per_token": 0}
