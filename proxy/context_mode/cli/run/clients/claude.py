"""Points Claude Code at the proxy. The `env` of its settings overrides the environment, and `--settings` both."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from propcache.api import cached_property

from context_mode.cli.run.clients.client import (
    ClientProgram,
    Launch,
    Settings,
    merged,
    parse_settings,
    project_root,
    read_settings,
    table_at,
)
from context_mode.cli.run.clients.generic import ANTHROPIC, upstream_of
from context_mode.costs.client_compaction import claude_code_limit
from context_mode.errors import ConfigError

BASE_URL = "ANTHROPIC_BASE_URL"
TOOL_SEARCH = "ENABLE_TOOL_SEARCH"


class ClaudeCode(ClientProgram):
    @property
    def endpoints(self) -> Sequence[str]:
        return [ANTHROPIC]

    def upstream(self, endpoint: str) -> str:
        base_url = self._variables(with_project=True).get(BASE_URL)
        # Claude Code asks before it follows a project's settings, and the proxy must not follow them sooner.
        if base_url != self._variables(with_project=False).get(BASE_URL) and not self._trusts_project():
            raise ConfigError(
                f"This project's .claude settings send requests to {base_url!r}, and Claude Code has not been told to "
                "trust the folder. Start `claude` here once by itself, or choose the server with --upstream."
            )
        return upstream_of(ANTHROPIC, base_url)

    @property
    def compaction_limit(self) -> int | None:
        window = str(self._variables(with_project=True).get("CLAUDE_CODE_AUTO_COMPACT_WINDOW", ""))
        return claude_code_limit(int(window)) if window.isdecimal() else None

    def launch(self, proxies: Mapping[str, str], scratch: Path) -> Launch:
        variables = {BASE_URL: proxies[ANTHROPIC]}
        own = self._variables(with_project=True)
        if not own.get(BASE_URL) and TOOL_SEARCH not in own:
            # With a base URL it would otherwise put every MCP tool in every prompt.
            variables[TOOL_SEARCH] = "true"
        settings = json.dumps(merged(self._given_settings, {"env": variables}))
        if self._given_settings:
            # Only the last --settings counts, so the user's join ours. They may hold keys, so they go in a file.
            (path := scratch / "settings.json").write_text(settings)
            settings = str(path)
        arguments = list(self.arguments)
        for option in reversed(self.options("--settings")):
            del arguments[option.start : option.stop]
        return Launch(["--settings", settings, *arguments], variables)

    @cached_property
    def _given_settings(self) -> Settings:
        if (given := self.option("--settings")) is None:
            return {}
        if given.lstrip().startswith("{"):
            return parse_settings(given, json.loads, "--settings")
        if not (path := self.folder / given).exists():
            raise ConfigError(f"The client's --settings names {path}, which does not exist.")
        return read_settings(path, json.loads)

    def _variables(self, *, with_project: bool) -> Settings:
        """Returns the environment as Claude Code will see it."""
        files = [("user", Path(self.environ.get("CLAUDE_CONFIG_DIR") or self.home / ".claude", "settings.json"))]
        if with_project:
            files += [
                ("project", self.folder / ".claude/settings.json"),
                ("local", self.folder / ".claude/settings.local.json"),
                ("local", project_root(self.folder) / ".claude/settings.local.json"),
            ]
        sources = self.option("--setting-sources")
        layers = [read_settings(path, json.loads) for source, path in files if sources is None or source in sources]
        layers = [self._state, *layers, self._given_settings]
        return merged(dict(self.environ), *(table_at(layer, "env") for layer in layers))

    @cached_property
    def _state(self) -> Settings:
        return read_settings(Path(self.environ.get("CLAUDE_CONFIG_DIR") or self.home, ".claude.json"), json.loads)

    def _trusts_project(self) -> bool:
        if {"-p", "--print"} & set(self.flags):
            return True
        projects = table_at(self._state, "projects")
        folders = (self.folder, project_root(self.folder))
        return any(table_at(projects, str(folder)).get("hasTrustDialogAccepted") for folder in folders)
