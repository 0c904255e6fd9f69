"""Points the known coding agents at the proxy. It reads their settings, and writes none of them."""

import json
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path

import yaml
from dotenv import dotenv_values
from propcache.api import cached_property

from context_mode.cli.run.program import ANTHROPIC, OPENAI, Launch, Program, merged, settings_in, table_at, upstream_of
from context_mode.costs.client_compaction import claude_code_limit
from context_mode.errors import ConfigError
from context_mode.formats.events import as_count
from context_mode.formats.message import Json

BASE_URLS = {ANTHROPIC: "ANTHROPIC_BASE_URL", OPENAI: "OPENAI_BASE_URL"}


def client_for(words: Sequence[str], environ: Mapping[str, str], folder: Path) -> Program:
    known = {"claude": ClaudeCode, "codex": Codex, "opencode": OpenCode, "aider": Aider}
    return known.get(Path(words[0]).stem, Program)(words[0], list(words[1:]), environ, folder)


class ClaudeCode(Program):
    """The `env` of its settings overrides the environment, and `--settings` overrides both."""

    endpoints = (ANTHROPIC,)

    @property
    def compaction_limit(self) -> int | None:
        window = str(self._variables().get("CLAUDE_CODE_AUTO_COMPACT_WINDOW", ""))
        return claude_code_limit(int(window)) if window.isdecimal() else None

    def upstream(self, endpoint: str) -> str:
        base_url, own = (self._variables(with_project).get(BASE_URLS[ANTHROPIC]) for with_project in (True, False))
        projects = (table_at(self._state, "projects", str(folder)) for folder in (self.folder, self.project))
        is_trusted = {"-p", "--print"} & set(self.flags) or any(one.get("hasTrustDialogAccepted") for one in projects)
        # Claude Code asks before it follows a project's settings, and the proxy must not follow them sooner.
        if base_url != own and not is_trusted:
            raise ConfigError(
                f"This project's .claude settings send requests to {base_url!r}, and Claude Code has not been told to "
                "trust the folder. Start `claude` here once by itself, or choose the server with --upstream."
            )
        return upstream_of(ANTHROPIC, base_url)

    def launch(self, proxies: Mapping[str, str], scratch: Path) -> Launch:
        variables, own = {BASE_URLS[ANTHROPIC]: proxies[ANTHROPIC]}, self._variables()
        if not own.get(BASE_URLS[ANTHROPIC]) and "ENABLE_TOOL_SEARCH" not in own:
            # With a base URL it would otherwise put every MCP tool in every prompt.
            variables["ENABLE_TOOL_SEARCH"] = "true"
        settings = json.dumps(merged(self._given_settings, {"env": variables}))
        if self._given_settings:
            # Only the last --settings counts, so the user's join ours. They may hold keys, so they go in a file.
            (path := scratch / "settings.json").write_text(settings)
            settings = str(path)
        theirs = {at for place in self.options("--settings") for at in place}
        others = (word for at, word in enumerate(self.arguments) if at not in theirs)
        return Launch(["--settings", settings, *others], variables)

    @cached_property
    def _given_settings(self) -> Json:
        if (given := self.option("--settings") or "{}").lstrip().startswith("{"):
            return settings_in(given, json.loads, "--settings")
        if not (path := self.folder / given).exists():
            raise ConfigError(f"The client's --settings names {path}, which does not exist.")
        return settings_in(path, json.loads)

    @cached_property
    def _state(self) -> Json:
        return settings_in(Path(self.environ.get("CLAUDE_CONFIG_DIR") or self.home, ".claude.json"), json.loads)

    def _variables(self, with_project: bool = True) -> Json:
        """Returns the environment as Claude Code will see it."""
        files = [("user", Path(self.environ.get("CLAUDE_CONFIG_DIR") or self.home / ".claude", "settings.json"))]
        if with_project:
            files.append(("project", self.folder / ".claude/settings.json"))
            files += [("local", folder / ".claude/settings.local.json") for folder in (self.folder, self.project)]
        sources = self.option("--setting-sources")
        layers = [settings_in(path, json.loads) for source, path in files if sources is None or source in sources]
        return merged(self.environ, *(table_at(one, "env") for one in (self._state, *layers, self._given_settings)))


class Codex(Program):
    """It has one provider at a time, whose base URL is in its configuration, which `-c` overrides for one run."""

    @cached_property
    def endpoints(self) -> Sequence[str]:
        provider = str(self._settings.get("model_provider", OPENAI))
        if "--oss" in self.flags or not (provider == OPENAI or table_at(self._settings, "model_providers", provider)):
            raise ConfigError(
                "Of Codex's built-in providers, only openai can be pointed at a proxy. For a local model, use: "
                "context-mode run --upstream URL -- codex -c model_provider=openai -m MODEL"
            )
        return [provider]

    @property
    def compaction_limit(self) -> int | None:
        return as_count(self._settings.get("model_auto_compact_token_limit"))

    def upstream(self, endpoint: str) -> str:
        provider = table_at(self._settings, "model_providers", endpoint)
        base_url = self._settings.get("openai_base_url") if endpoint == OPENAI else provider.get("base_url")
        has_key = self.environ.get("CODEX_API_KEY") and {"exec", "e", "review"} & set(self.flags)
        if not (base_url or has_key) and (endpoint == OPENAI or provider.get("requires_openai_auth")):
            # Codex is asked, because its login may be in the system's keyring.
            login = self.ask("login", "status")
            if login.returncode == 0 and "ChatGPT" in login.stdout + login.stderr:
                return "https://chatgpt.com/backend-api/codex"
        return upstream_of(OPENAI, base_url)

    def launch(self, proxies: Mapping[str, str], scratch: Path) -> Launch:
        ((provider, proxy),) = proxies.items()
        url = json.dumps(f"{proxy}/v1")
        # It is given as a table, since a dotted path cannot hold a name that has a dot.
        table = f"model_providers={{{json.dumps(provider)}={{base_url={url},supports_websockets=false}}}}"
        address = f"openai_base_url={url}" if provider == OPENAI else table
        # With a subscription it would compress its requests.
        ours = ["-c", address, "-c", "features.enable_request_compression=false"]
        after_theirs = max((place.stop for place in self.options("-c", "--config")), default=0)
        return Launch([*self.arguments[:after_theirs], *ours, *self.arguments[after_theirs:]], {})

    @cached_property
    def _settings(self) -> Json:
        """Merges its settings. A project's own file is left out, since Codex lets it choose no provider."""
        home = Path(self.environ.get("CODEX_HOME") or self.home / ".codex")
        files = [Path("/etc/codex/config.toml"), home / "config.toml"]
        if profile := self.option("-p", "--profile"):
            files.append(home / f"{profile}.config.toml")
        overrides = map(_override, self.options("-c", "--config").values())
        return merged(*(settings_in(path, tomllib.loads) for path in files), *overrides)


def _override(text: str) -> Json:
    """Reads `a.b=value` as tables. Like Codex, it takes a value that is not TOML for a string."""
    path, _, written = text.partition("=")
    try:
        value = tomllib.loads(f"value={written}")["value"]
    except tomllib.TOMLDecodeError:
        value = written.strip().strip("\"'")
    for key in reversed(path.strip().split(".")):
        value = {key: value}
    return dict(value)


class OpenCode(Program):
    """Each provider has its own base URL, and the environment overrides the files."""

    INLINE_SETTINGS = "OPENCODE_CONFIG_CONTENT"
    # These speak one of the proxy's formats.
    PACKAGES = ("@ai-sdk/anthropic", "@ai-sdk/openai", "@ai-sdk/openai-compatible")

    @property
    def endpoints(self) -> Sequence[str]:
        return list(self._configured | BASE_URLS)

    def upstream(self, endpoint: str) -> str:
        return self._configured.get(endpoint) or self.environ.get(BASE_URLS[endpoint]) or upstream_of(endpoint)

    def launch(self, proxies: Mapping[str, str], scratch: Path) -> Launch:
        # To name a provider in the configuration is to switch it on, so those that are not in it get a variable.
        variables = {name: f"{proxies[provider]}/v1" for provider, name in BASE_URLS.items()}
        if ours := {provider: {"options": {"baseURL": f"{proxies[provider]}/v1"}} for provider in self._configured}:
            theirs = settings_in(self.environ.get(self.INLINE_SETTINGS, ""), json.loads, self.INLINE_SETTINGS)
            variables[self.INLINE_SETTINGS] = json.dumps(merged(theirs, {"provider": ours}))
        return Launch(self.arguments, variables)

    @cached_property
    def _configured(self) -> dict[str, str]:
        """Asks opencode for its providers' base URLs, because its configuration has many sources."""
        if (answer := self.ask("debug", "config")).returncode:
            raise ConfigError(f"`opencode debug config` failed: {answer.stderr.strip()}")
        providers = table_at(settings_in(answer.stdout, json.loads, "`opencode debug config`"), "provider")
        known = (one for one in providers if one in BASE_URLS or table_at(providers, one).get("npm") in self.PACKAGES)
        return {name: str(url) for name in known if (url := table_at(providers, name, "options").get("baseURL"))}


class Aider(Program):
    """Its `.env` and configuration files override the environment, and `--set-env` overrides both."""

    def upstream(self, endpoint: str) -> str:
        """Reads the variables in the same order as LiteLLM, which aider calls."""
        named = self.option("--env-file") or self.environ.get("AIDER_ENV_FILE") or self._settings.get("env-file")
        variable = merged(self.environ, *map(dotenv_values, self._files(".env", named)), self._assignments).get
        if endpoint == ANTHROPIC:
            return upstream_of(ANTHROPIC, variable("ANTHROPIC_API_BASE"), variable("ANTHROPIC_BASE_URL"))
        own = self.option("--openai-api-base"), variable("AIDER_OPENAI_API_BASE"), self._settings.get("openai-api-base")
        return upstream_of(OPENAI, variable("OPENAI_BASE_URL"), *own, variable("OPENAI_API_BASE"))

    def launch(self, proxies: Mapping[str, str], scratch: Path) -> Launch:
        ours = (f"OPENAI_BASE_URL={proxies[OPENAI]}/v1", f"ANTHROPIC_API_BASE={proxies[ANTHROPIC]}")
        flags = [word for assignment in ours for word in ("--set-env", assignment)]
        # With the flag given, aider drops a file's `set-env`. That may hold keys, so it moves to the environment.
        return Launch([*self.flags, *flags, *self.arguments[len(self.flags) :]], self._assignments)

    def _files(self, usual: str, named: str | None) -> list[Path]:
        return [self.home / usual, self.project / usual, *(self.folder / name for name in (usual, named) if name)]

    @cached_property
    def _settings(self) -> Json:
        files = self._files(".aider.conf.yml", self.option("-c", "--config"))
        return merged(*(settings_in(path, yaml.safe_load) for path in files))

    @property
    def _assignments(self) -> dict[str, str]:
        given = list(self.options("--set-env").values()) or self._settings.get("set-env") or []
        pairs = (str(assignment).partition("=") for assignment in (given if isinstance(given, list) else [given]))
        return {name.strip(): value.strip() for name, equals, value in pairs if equals}
