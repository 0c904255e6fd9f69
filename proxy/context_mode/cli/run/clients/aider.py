"""Points aider at the proxy. Its `.env` and configuration files override the environment, and `--set-env` both."""

from collections.abc import Mapping
from pathlib import Path

import yaml
from dotenv import dotenv_values
from propcache.api import cached_property

from context_mode.cli.run.clients.client import Launch, Settings, merged, project_root, read_settings
from context_mode.cli.run.clients.generic import ANTHROPIC, OPENAI, Generic, upstream_of


class Aider(Generic):
    def upstream(self, endpoint: str) -> str:
        """Reads the variables in the same order as LiteLLM, which aider calls."""
        variables = self._variables
        if endpoint == ANTHROPIC:
            return upstream_of(ANTHROPIC, variables.get("ANTHROPIC_API_BASE") or variables.get("ANTHROPIC_BASE_URL"))
        option = (
            self.option("--openai-api-base")
            or variables.get("AIDER_OPENAI_API_BASE")
            or self._settings.get("openai-api-base")
        )
        return upstream_of(OPENAI, variables.get("OPENAI_BASE_URL") or option or variables.get("OPENAI_API_BASE"))

    def launch(self, proxies: Mapping[str, str], scratch: Path) -> Launch:
        ours = (f"OPENAI_BASE_URL={proxies[OPENAI]}/v1", f"ANTHROPIC_API_BASE={proxies[ANTHROPIC]}")
        flags = [word for assignment in ours for word in ("--set-env", assignment)]
        # With the flag given, aider drops a file's `set-env`. That may hold keys, so it moves to the environment.
        return Launch([*self.flags, *flags, *self.arguments[len(self.flags) :]], self._assignments)

    @property
    def _folders(self) -> list[Path]:
        return [self.home, project_root(self.folder), self.folder]

    @cached_property
    def _settings(self) -> Settings:
        named = self.option("-c", "--config")
        files = [folder / ".aider.conf.yml" for folder in self._folders] + ([self.folder / named] if named else [])
        return merged(*(read_settings(path, yaml.safe_load) for path in files))

    @property
    def _assignments(self) -> dict[str, str]:
        given = [option.value for option in self.options("--set-env")] or self._settings.get("set-env") or []
        pairs = (str(assignment).partition("=") for assignment in (given if isinstance(given, list) else [given]))
        return {name.strip(): value.strip() for name, equals, value in pairs if equals}

    @cached_property
    def _variables(self) -> Settings:
        """Returns the environment as aider will see it."""
        named = self.option("--env-file") or self.environ.get("AIDER_ENV_FILE") or self._settings.get("env-file")
        files = [folder / ".env" for folder in self._folders] + ([self.folder / named] if named else [])
        return merged(dict(self.environ), *(dict(dotenv_values(path)) for path in files), self._assignments)
