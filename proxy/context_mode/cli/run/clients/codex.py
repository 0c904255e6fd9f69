"""Points Codex at the proxy. It takes its base URL from its configuration, which `-c` overrides for one run."""

import json
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path

from propcache.api import cached_property

from context_mode.cli.run.clients.client import ClientProgram, Launch, Settings, merged, read_settings, table_at
from context_mode.cli.run.clients.generic import OPENAI, upstream_of
from context_mode.errors import ConfigError
from context_mode.formats.events import as_count

SYSTEM_SETTINGS = Path("/etc/codex/config.toml")
CHATGPT_SERVER = "https://chatgpt.com/backend-api/codex"
OVERRIDE = ("-c", "--config")


class Codex(ClientProgram):
    @cached_property
    def endpoints(self) -> Sequence[str]:
        """Codex has one provider at a time."""
        provider = str(self._settings.get("model_provider", OPENAI))
        if "--oss" in self.flags or not (provider == OPENAI or table_at(self._settings, "model_providers", provider)):
            raise ConfigError(
                "Of Codex's built-in providers, only openai can be pointed at a proxy. For a local model, use: "
                "context-mode run --upstream URL -- codex -c model_provider=openai -m MODEL"
            )
        return [provider]

    def upstream(self, endpoint: str) -> str:
        if endpoint == OPENAI:
            base_url = self._settings.get("openai_base_url")
            uses_login = True
        else:
            provider = table_at(self._settings, "model_providers", endpoint)
            base_url = provider.get("base_url")
            uses_login = bool(provider.get("requires_openai_auth"))
        if not base_url and uses_login and self._has_subscription():
            return CHATGPT_SERVER
        return upstream_of(OPENAI, base_url)

    @property
    def compaction_limit(self) -> int | None:
        return as_count(self._settings.get("model_auto_compact_token_limit"))

    def launch(self, proxies: Mapping[str, str], scratch: Path) -> Launch:
        ((provider, proxy),) = proxies.items()
        url = json.dumps(f"{proxy}/v1")
        if provider == OPENAI:
            address = f"openai_base_url={url}"
        else:
            # As a table, since a dotted path cannot hold a name that has a dot.
            address = f"model_providers={{{json.dumps(provider)}={{base_url={url},supports_websockets=false}}}}"
        # With a subscription it would compress its requests.
        ours = ["-c", address, "-c", "features.enable_request_compression=false"]
        after_theirs = max((option.stop for option in self.options(*OVERRIDE)), default=0)
        return Launch([*self.arguments[:after_theirs], *ours, *self.arguments[after_theirs:]])

    @cached_property
    def _settings(self) -> Settings:
        """Merges its settings. A project's own file is left out, since Codex lets it choose no provider."""
        home = Path(self.environ.get("CODEX_HOME") or self.home / ".codex")
        files = [SYSTEM_SETTINGS, home / "config.toml"]
        if profile := self.option("-p", "--profile"):
            files.append(home / f"{profile}.config.toml")
        overrides = (_override(option.value) for option in self.options(*OVERRIDE))
        return merged(*(read_settings(path, tomllib.loads) for path in files), *overrides)

    def _has_subscription(self) -> bool:
        """Asks Codex whether it is logged in with ChatGPT, because the login may be in the system's keyring."""
        if self.environ.get("CODEX_API_KEY") and {"exec", "e", "review"} & set(self.flags):
            return False
        status = self.ask("login", "status")
        return status.returncode == 0 and "ChatGPT" in status.stdout + status.stderr


def _override(text: str) -> Settings:
    """Reads `a.b=value` as tables. Like Codex, it takes a value that is not TOML for a string."""
    path, _, written = text.partition("=")
    try:
        value = tomllib.loads(f"value={written}")["value"]
    except tomllib.TOMLDecodeError:
        value = written.strip().strip("\"'")
    outermost, *inner = path.strip().split(".")
    for key in reversed(inner):
        value = {key: value}
    return {outermost: value}
