"""Points at the proxy any program that reads the usual variables, and reads a program's command line and settings."""

import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from context_mode.errors import ConfigError
from context_mode.formats.events import as_object
from context_mode.formats.message import Json

OPENAI, ANTHROPIC = "openai", "anthropic"
VARIABLES = {OPENAI: ("OPENAI_BASE_URL", "OPENAI_API_BASE"), ANTHROPIC: ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE")}


class Launch(NamedTuple):
    arguments: Sequence[str]
    variables: Mapping[str, str]


@dataclass
class Program:
    """A client of the official SDKs or of LiteLLM. The known clients override what differs for them."""

    program: str
    arguments: list[str]
    environ: Mapping[str, str]
    folder: Path

    @property
    def endpoints(self) -> Sequence[str]:
        """A name for each of the client's base URLs."""
        return [OPENAI, ANTHROPIC]

    @property
    def compaction_limit(self) -> int | None:
        """The size at which its settings tell it to compact, if they do."""
        return None

    def upstream(self, endpoint: str) -> str:
        """Returns where its requests would go without the proxy, in the form that --upstream takes."""
        return upstream_of(endpoint, *map(self.environ.get, VARIABLES[endpoint]))

    def launch(self, proxies: Mapping[str, str], scratch: Path) -> Launch:
        """Points each endpoint at its proxy, whose address has no path. `scratch` is a private folder for this run."""
        variables = dict.fromkeys(VARIABLES[OPENAI], f"{proxies[OPENAI]}/v1")
        for name in VARIABLES[ANTHROPIC]:
            # Anthropic's SDKs add the /v1 and Vercel's does not. A value that was set shows which kind this program is.
            variables[name] = proxies[ANTHROPIC] + "/v1" * self.environ.get(name, "").rstrip("/").endswith("/v1")
        return Launch(self.arguments, variables)

    @property
    def home(self) -> Path:
        return Path(self.environ.get("HOME") or Path.home())

    @property
    def project(self) -> Path:
        """The top of the Git checkout that it runs in, or else its folder."""
        return next((one for one in (self.folder, *self.folder.parents) if (one / ".git").exists()), self.folder)

    @property
    def flags(self) -> list[str]:
        """The arguments before a `--`."""
        return self.arguments[: self.arguments.index("--")] if "--" in self.arguments else self.arguments

    def options(self, *names: str) -> dict[range, str]:
        """Returns a flag's values by their places: `--name value`, `--name=value`, `-n value` or `-nvalue`."""
        found = {}
        for at, word in enumerate(flags := self.flags):
            name, equals, value = word.partition("=")
            if word in names and at + 1 < len(flags):
                found[range(at, at + 2)] = flags[at + 1]
            elif (equals and name in names) or (word[:2] in names and word[2:]):
                found[range(at, at + 1)] = value if name in names else word[2:]
        return found

    def option(self, *names: str) -> str | None:
        """Returns the value at a flag's last use."""
        return next(reversed(self.options(*names).values()), None)

    def ask(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        """Runs one of the client's own commands that only print."""
        words = [self.program, *arguments]
        streams: Any = {"stdin": subprocess.DEVNULL, "capture_output": True, "encoding": "utf-8", "errors": "replace"}
        try:
            return subprocess.run(words, env=self.environ, cwd=self.folder, timeout=60, **streams)
        except (OSError, subprocess.TimeoutExpired) as error:
            raise ConfigError(f"`{' '.join(words)}` did not say where the client's requests go: {error}") from error


def upstream_of(provider: str, *base_urls: object) -> str:
    """Returns the first base URL that is set, or else the provider's own, in the form that --upstream takes."""
    url = str(next(filter(None, base_urls), f"https://api.{provider}.com/v1")).strip().rstrip("/")
    return f"{url.removesuffix('/v1/messages').removesuffix('/v1')}/v1" if provider == ANTHROPIC else url


def settings_in(source: Path | str, parse: Callable[[str], object], name: str = "") -> Json:
    """Reads a text, or a file that may be missing. A mistake is an error, since it may hide the only allowed server."""
    try:
        text = source if isinstance(source, str) else source.read_text("utf-8-sig")
        if isinstance(settings := (parse(text) if text.strip() else None) or {}, dict):
            return settings
        raise ValueError("they are not names with values")
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise ConfigError(f"Cannot read the client's settings in {name or source}: {error}") from error


def table_at(settings: Json, *keys: str) -> Json:
    """Returns the nested table, or an empty one."""
    return table_at(as_object(settings.get(keys[0])), *keys[1:]) if keys else settings


def merged(*layers: Mapping[str, Any]) -> Json:
    """Merges tables key by key. Later layers win."""
    result: Json = {}
    for layer in layers:
        for key, value in layer.items():
            result[key] = merged(table_at(result, key), value) if isinstance(value, dict) else value
    return result
