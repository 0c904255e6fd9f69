"""Points opencode at the proxy. Each provider has its own base URL, and the environment overrides the files."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from propcache.api import cached_property

from context_mode.cli.run.clients.client import ClientProgram, Launch, Settings, merged, parse_settings, table_at
from context_mode.cli.run.clients.generic import ANTHROPIC, OPENAI, upstream_of
from context_mode.errors import ConfigError

INLINE_SETTINGS = "OPENCODE_CONFIG_CONTENT"
VARIABLES = {ANTHROPIC: "ANTHROPIC_BASE_URL", OPENAI: "OPENAI_BASE_URL"}
# The packages that speak one of the proxy's formats.
PACKAGES = ("@ai-sdk/anthropic", "@ai-sdk/openai", "@ai-sdk/openai-compatible")


class OpenCode(ClientProgram):
    @property
    def endpoints(self) -> Sequence[str]:
        return list(dict.fromkeys([*self._configured, *VARIABLES]))

    def upstream(self, endpoint: str) -> str:
        if endpoint in self._configured:
            return self._configured[endpoint]
        return self.environ.get(VARIABLES[endpoint]) or upstream_of(endpoint, None)

    def launch(self, proxies: Mapping[str, str], scratch: Path) -> Launch:
        # To name a provider in the configuration is to switch it on, so those that are not in it get a variable.
        variables = {name: f"{proxies[provider]}/v1" for provider, name in VARIABLES.items()}
        if self._configured:
            ours = {provider: {"options": {"baseURL": f"{proxies[provider]}/v1"}} for provider in self._configured}
            theirs = parse_settings(self.environ.get(INLINE_SETTINGS, ""), json.loads, INLINE_SETTINGS)
            variables[INLINE_SETTINGS] = json.dumps(merged(theirs, {"provider": ours}))
        return Launch(self.arguments, variables)

    @cached_property
    def _providers(self) -> Settings:
        """Asks opencode for its providers, because its configuration has many sources."""
        answer = self.ask("debug", "config")
        if answer.returncode:
            raise ConfigError(f"`opencode debug config` failed: {answer.stderr.strip()}")
        return table_at(parse_settings(answer.stdout, json.loads, "`opencode debug config`"), "provider")

    @cached_property
    def _configured(self) -> dict[str, str]:
        """Returns the base URL of each provider that has one in the configuration."""
        providers = self._providers
        return {
            name: str(url)
            for name in providers
            if (url := table_at(providers, name, "options").get("baseURL"))
            and (name in VARIABLES or table_at(providers, name).get("npm") in PACKAGES)
        }
