"""Each real client: its version, its settings, its command line for each turn, and how a model calls its shell.

The model's address goes in the client's own settings, so `run` has to find it there, and to override it.
"""

import json

from benchmarks.agents.subscriptions import ChatGptBackend, ClaudeSubscription, HttpOnlyResponses
from tests.support.anthropic import KEY, TOKEN, ScriptedAnthropic
from tests.support.loopback import calling

LOCAL_MODEL = "local-model"
# Less than the history, so a client would compact if it were told the history's size and not the prompt's.
OWN_LIMIT = 100_000


def _write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


class ClaudeCode:
    name = "claude"
    package = ("@anthropic-ai/claude-code", "2.1.358")
    rule_file = "CLAUDE.md"
    native_model = ScriptedAnthropic
    subscription_model = ClaudeSubscription

    def set_up(self, home, origin, bridged, subscribes):
        """Writes its settings, and returns its variables."""
        settings = {"env": {"ANTHROPIC_BASE_URL": origin}, "permissions": {"allow": ["Bash(cat:*)"]}}
        _write(home / ".claude/settings.json", json.dumps(settings | ({"model": LOCAL_MODEL} if bridged else {})))
        return {
            **({"CLAUDE_CODE_OAUTH_TOKEN": TOKEN} if subscribes else {"ANTHROPIC_API_KEY": KEY}),
            "CLAUDE_CODE_AUTO_COMPACT_WINDOW": str(OWN_LIMIT),
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_MAX_RETRIES": "1",
            "DISABLE_AUTOUPDATER": "1",
        }

    def begin(self, task):
        return ["claude", "-p", task]

    def resume(self, task):
        return ["claude", "--continue", "-p", task]

    def compact(self):
        return self.resume("/compact")

    def shell_call(self, command, id, body):
        return calling("Bash", {"command": command}, id=id)


class Codex:
    name = "codex"
    package = ("@openai/codex", "0.177.3")
    rule_file = "AGENTS.md"
    native_model = HttpOnlyResponses
    subscription_model = ChatGptBackend

    def set_up(self, home, origin, bridged, subscribes):
        settings = {
            "openai_base_url": f"{origin}/v1",
            "model_auto_compact_token_limit": OWN_LIMIT,
            "approval_policy": "never",
            # Its own sandbox cannot start inside the benchmark's namespaces.
            "sandbox_mode": "danger-full-access",
            "check_for_update_on_startup": False,
            "analytics.enabled": False,
            "features.plugins": False,
        } | ({"model": LOCAL_MODEL} if bridged else {})
        _write(
            home / ".codex/config.toml", "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
        )
        return {"CODEX_API_KEY": "sk-dummy"}

    def begin(self, task):
        return ["codex", "exec", "--skip-git-repo-check", task]

    def resume(self, task, *flags):
        return ["codex", "exec", "--skip-git-repo-check", *flags, "resume", "--last", task]

    def compact(self):
        """`codex exec` has no /compact, but it compacts before a turn when it is over its limit."""
        return self.resume("Wait for the next task.", "-c", "model_auto_compact_token_limit=1000")

    def shell_call(self, command, id, body):
        """For the models that it knows, the shell is reached from a script."""
        if body["model"] == LOCAL_MODEL:
            return calling("exec_command", {"cmd": command}, id=id)
        script = f"text((await tools.exec_command({json.dumps({'cmd': command})})).output)"
        return {"tool_calls": [{"id": id, "type": "custom", "custom": {"name": "exec", "input": script}}]}


class OpenCode:
    name = "opencode"
    package = ("opencode-ai", "1.19.5")
    rule_file = "AGENTS.md"
    native_model = ScriptedAnthropic
    subscription_model = None
    compact = None

    def set_up(self, home, origin, bridged, subscribes):
        package = "@ai-sdk/openai-compatible" if bridged else "@ai-sdk/anthropic"
        model = LOCAL_MODEL if bridged else "claude-sonnet-5-5"
        provider = {
            "npm": package,
            "options": {"baseURL": f"{origin}/v1", "apiKey": KEY},
            "models": {model: {"limit": {"context": OWN_LIMIT, "output": 8000}}},
        }
        settings = {"model": f"scripted/{model}", "provider": {"scripted": provider}, "share": "disabled"}
        _write(home / ".config/opencode/opencode.json", json.dumps(settings))
        features = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
        return {f"OPENCODE_DISABLE_{feature}": "1" for feature in features}

    def begin(self, task):
        """Its own request for a title has two user messages in a row, which a strict server refuses."""
        return ["opencode", "run", "--title", "Reports", *task.split()]

    def resume(self, task):
        return ["opencode", "run", "--continue", *task.split()]

    def shell_call(self, command, id, body):
        return calling("bash", {"command": command, "description": "Read a report"}, id=id)


CLIENTS = {client.name: client for client in (ClaudeCode(), Codex(), OpenCode())}
