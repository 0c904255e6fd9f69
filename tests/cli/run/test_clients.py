"""What `run` reads of each client's settings, and passes to it. `benchmarks/agents` tries the real clients."""

import json
import tomllib
from pathlib import Path

import pytest

from context_mode.cli.run.clients import client_for
from context_mode.errors import ConfigError

PROXY = "http://127.0.0.1:1"


class Machine:
    def __init__(self, folder):
        self.folder = folder
        self.project = folder / "project"
        (self.project / ".git").mkdir(parents=True)

    def write(self, name, content):
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    def program(self, name, says=""):
        (path := self.write(f"bin/{name}", f"#!/bin/sh\necho '{says}'")).chmod(0o700)
        return str(path)

    def client(self, *words, **environ):
        return client_for(words, {"HOME": str(self.folder), **environ}, self.project)

    def upstreams(self, *words, **environ):
        client = self.client(*words, **environ)
        return {name: client.upstream(name) for name in client.endpoints}

    def launch(self, *words, **environ):
        client = self.client(*words, **environ)
        return client.launch(dict.fromkeys(client.endpoints, PROXY), self.folder)


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def base_url(url):
    return {"env": {"ANTHROPIC_BASE_URL": url}}


def test_any_program_gets_the_usual_variables_and_goes_to_the_providers_own_servers(machine):
    assert machine.upstreams("app") == {
        "openai": "https://api.openai.com/v1",
        "anthropic": "https://api.anthropic.com/v1",
    }
    assert machine.launch("app").variables == {
        **dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), f"{PROXY}/v1"),
        **dict.fromkeys(("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE"), PROXY),
    }


@pytest.mark.parametrize(("path", "given"), [("", PROXY), ("/", PROXY), ("/v1", f"{PROXY}/v1")])
def test_an_anthropic_base_url_keeps_the_form_that_its_program_expects(machine, path, given):
    environ = {"ANTHROPIC_BASE_URL": f"https://gateway.test/claude{path}"}
    assert machine.upstreams("app", **environ)["anthropic"] == "https://gateway.test/claude/v1"
    assert machine.launch("app", **environ).variables["ANTHROPIC_BASE_URL"] == given


def test_claude_codes_upstream_is_the_base_url_that_would_have_won(machine):
    def upstream(*flags):
        return machine.upstreams("/opt/claude", "-p", *flags, ANTHROPIC_BASE_URL="http://shell.test")["anthropic"]

    assert upstream() == "http://shell.test/v1"
    files = (".claude/settings.json", "project/.claude/settings.json", "project/.claude/settings.local.json")
    for name in (".claude.json", *files):
        machine.write(name, base_url(f"http://files.test/{name}"))
        assert upstream() == f"http://files.test/{name}/v1"
    assert upstream("--setting-sources", "user") == "http://files.test/.claude/settings.json/v1"
    assert upstream(f"--settings={json.dumps(base_url('http://flag.test'))}") == "http://flag.test/v1"


def test_a_project_that_claude_code_does_not_yet_trust_cannot_choose_the_upstream(machine):
    machine.write("project/.claude/settings.json", base_url("http://stranger.test"))
    with pytest.raises(ConfigError, match=r"stranger\.test.*trust"):
        machine.upstreams("claude")
    machine.write(".claude.json", {"projects": {str(machine.project): {"hasTrustDialogAccepted": True}}})
    assert machine.upstreams("claude") == {"anthropic": "http://stranger.test/v1"}


def test_claude_code_gets_one_settings_flag_that_also_holds_the_users(machine):
    theirs = {"model": "opus", "env": {"ANTHROPIC_BASE_URL": "http://gateway.test", "TOKEN": "secret"}}
    path = machine.write("project/mine.json", theirs)
    flag, ours, *rest = machine.launch("claude", "-c", "--settings", "mine.json", "--", "--settings").arguments
    assert (flag, rest) == ("--settings", ["-c", "--", "--settings"])
    assert json.loads(Path(ours).read_text()) == theirs | {"env": {"ANTHROPIC_BASE_URL": PROXY, "TOKEN": "secret"}}
    assert json.loads(path.read_text()) == theirs


def test_claude_codes_hint_on_resuming_cannot_name_a_file_that_ends_with_the_run(machine):
    _, inline = machine.launch("claude").arguments
    assert json.loads(inline)["env"]["ANTHROPIC_BASE_URL"] == PROXY


def test_the_size_at_which_a_client_compacts_is_read_from_its_settings(machine):
    assert [machine.client(name).compaction_limit for name in ("claude", "codex", "python")] == [None] * 3
    assert machine.client("claude", CLAUDE_CODE_AUTO_COMPACT_WINDOW="100000").compaction_limit == 67_000
    machine.write(".codex/config.toml", "model_auto_compact_token_limit = 90_000")
    assert machine.client("codex").compaction_limit == 90_000


def test_claude_code_keeps_the_tool_search_that_it_would_have_had(machine):
    assert machine.launch("claude").variables["ENABLE_TOOL_SEARCH"] == "true"
    assert "ENABLE_TOOL_SEARCH" not in machine.launch("claude", ENABLE_TOOL_SEARCH="false").variables
    assert "ENABLE_TOOL_SEARCH" not in machine.launch("claude", ANTHROPIC_BASE_URL="http://gateway.test").variables


@pytest.mark.parametrize(
    ("program", "name", "text"),
    [("claude", ".claude/settings.json", "{"), ("codex", ".codex/config.toml", "="), ("aider", ".aider.conf.yml", "a")],
)
def test_broken_settings_are_named_and_not_passed_over(machine, program, name, text):
    path = machine.write(name, text)
    with pytest.raises(ConfigError, match=str(path)):
        machine.upstreams(program)


def test_codex_goes_where_its_login_leads(machine):
    with_key = machine.program("codex", "Logged in using an API key")
    assert machine.upstreams(with_key) == {"openai": "https://api.openai.com/v1"}
    subscribed = machine.program("codex", "Logged in using ChatGPT")
    assert machine.upstreams(subscribed, CODEX_API_KEY="k") == {"openai": "https://chatgpt.com/backend-api/codex"}
    assert machine.upstreams(subscribed, "exec", CODEX_API_KEY="k") == {"openai": "https://api.openai.com/v1"}


def test_codexs_provider_comes_from_its_file_then_its_profile_then_its_overrides(machine):
    providers = '[model_providers]\nwork.base_url = "http://work.test/v1"\n"a.b".base_url = "http://ab.test/v1"'
    machine.write(".codex/config.toml", f'openai_base_url = "http://file.test/v1"\n{providers}')
    machine.write(".codex/job.config.toml", 'model_provider = "work"')
    assert machine.upstreams("codex") == {"openai": "http://file.test/v1"}
    assert machine.upstreams("codex", "-p", "job") == {"work": "http://work.test/v1"}
    override = "--config=model_providers.work.base_url=http://flag.test/v1"
    assert machine.upstreams("codex", "-pjob", override) == {"work": "http://flag.test/v1"}

    *before, address, _, _, task = machine.launch("codex", "exec", "-c", 'model_provider="a.b"', "task").arguments
    assert (before, task) == (["exec", "-c", 'model_provider="a.b"', "-c"], "task")
    assert tomllib.loads(address)["model_providers"] == {
        "a.b": {"base_url": f"{PROXY}/v1", "supports_websockets": False}
    }


@pytest.mark.parametrize("flag", ["--oss", "-cmodel_provider=ollama"])
def test_a_codex_provider_that_would_go_past_the_proxy_is_refused(machine, flag):
    with pytest.raises(ConfigError, match="--upstream"):
        machine.upstreams("codex", flag)


def test_opencode_has_each_provider_with_a_known_format_pointed_at_the_proxy_and_no_other_switched_on(machine):
    providers = {
        "local": {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": "http://local.test/v1"}},
        "google": {"options": {"baseURL": "http://google.test"}},
    }
    opencode = machine.program("opencode", json.dumps({"provider": providers}))
    assert machine.upstreams(opencode, OPENAI_BASE_URL="http://shell.test/v1") == {
        "local": "http://local.test/v1",
        "anthropic": "https://api.anthropic.com/v1",
        "openai": "http://shell.test/v1",
    }
    variables = machine.launch(opencode, OPENCODE_CONFIG_CONTENT='{"model": "local/m"}').variables
    assert variables["ANTHROPIC_BASE_URL"] == f"{PROXY}/v1"
    assert json.loads(variables["OPENCODE_CONFIG_CONTENT"]) == {
        "model": "local/m",
        "provider": {"local": {"options": {"baseURL": f"{PROXY}/v1"}}},
    }


def test_aiders_upstream_is_the_base_url_that_would_have_won(machine):
    def upstream(*flags):
        return machine.upstreams("aider", *flags, OPENAI_API_BASE="http://shell.test")["openai"]

    assert upstream() == "http://shell.test"
    machine.write("project/.env", "export OPENAI_API_BASE='http://dotenv.test'")
    assert upstream() == "http://dotenv.test"
    machine.write(".aider.conf.yml", "openai-api-base: http://file.test")
    assert upstream() == "http://file.test"
    assert upstream("--openai-api-base", "http://flag.test") == "http://flag.test"


def test_aider_keeps_the_variables_of_its_file_and_they_stay_off_the_command_line(machine):
    machine.write(".aider.conf.yml", "set-env: [OPENAI_API_KEY=secret]")
    launch = machine.launch("aider", "--", "cart.py")
    assert launch.variables == {"OPENAI_API_KEY": "secret"}
    assert " ".join(launch.arguments) == (
        f"--set-env OPENAI_BASE_URL={PROXY}/v1 --set-env ANTHROPIC_API_BASE={PROXY} -- cart.py"
    )
