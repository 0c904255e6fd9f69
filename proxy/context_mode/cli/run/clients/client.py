"""Says what `run` must know about a client, and reads a client's command line and settings."""

import subprocess
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from context_mode.errors import ConfigError

Settings = dict[str, Any]

ASKING_SECONDS = 60


@dataclass(frozen=True)
class Launch:
    arguments: Sequence[str]
    variables: Mapping[str, str] = field(default_factory=dict)
    """To lay over the environment."""


@dataclass(frozen=True)
class Option:
    """A flag with its value, which are `arguments[start:stop]`."""

    value: str
    start: int
    stop: int


@dataclass
class ClientProgram(ABC):
    program: str
    arguments: list[str]
    environ: Mapping[str, str]
    folder: Path

    @property
    @abstractmethod
    def endpoints(self) -> Sequence[str]:
        """A name for each of the client's base URLs."""

    @abstractmethod
    def upstream(self, endpoint: str) -> str:
        """Returns where its requests would go without the proxy, in the form that --upstream takes."""

    @abstractmethod
    def launch(self, proxies: Mapping[str, str], scratch: Path) -> Launch:
        """Points each endpoint at its proxy, whose address has no path. `scratch` is a private folder for this run."""

    @property
    def compaction_limit(self) -> int | None:
        """The size at which its settings tell it to compact, if they do."""
        return None

    @property
    def home(self) -> Path:
        return Path(self.environ.get("HOME") or Path.home())

    @property
    def flags(self) -> list[str]:
        """The arguments before a `--`."""
        return self.arguments[: self.arguments.index("--")] if "--" in self.arguments else self.arguments

    def options(self, *names: str) -> list[Option]:
        """Returns each use of a flag, written as `--name value`, `--name=value`, `-n value` or `-nvalue`."""
        found = []
        flags = self.flags
        for at, word in enumerate(flags):
            name, equals, value = word.partition("=")
            if word in names and at + 1 < len(flags):
                found.append(Option(flags[at + 1], at, at + 2))
            elif equals and name in names:
                found.append(Option(value, at, at + 1))
            elif word[:2] in names and word[2:]:
                found.append(Option(word[2:], at, at + 1))
        return found

    def option(self, *names: str) -> str | None:
        """Returns the value at a flag's last use."""
        return next((option.value for option in reversed(self.options(*names))), None)

    def ask(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        """Runs one of the client's own commands that only print."""
        words = [self.program, *arguments]
        try:
            return subprocess.run(
                words,
                env=self.environ,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=ASKING_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise ConfigError(f"`{' '.join(words)}` did not say where the client's requests go: {error}") from error


def read_settings(path: Path, parse: Callable[[str], object]) -> Settings:
    """Reads a file, which may be missing. A broken one is an error, since it may name the only allowed server."""
    try:
        text = path.read_text("utf-8-sig")
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, UnicodeError) as error:
        raise ConfigError(f"Cannot read the client's settings in {path}: {error}") from error
    return parse_settings(text, parse, str(path))


def parse_settings(text: str, parse: Callable[[str], object], source: str) -> Settings:
    try:
        settings = (parse(text) if text.strip() else None) or {}
    except (ValueError, yaml.YAMLError) as error:
        raise ConfigError(f"Cannot read the client's settings in {source}: {error}") from error
    if not isinstance(settings, dict):
        raise ConfigError(f"Cannot read the client's settings in {source}: they are not names with values")
    return settings


def table_at(settings: Settings, *keys: str) -> Settings:
    """Returns the nested table, or an empty one."""
    for key in keys:
        inner = settings.get(key)
        settings = inner if isinstance(inner, dict) else {}
    return settings


def merged(*layers: Settings) -> Settings:
    """Merges tables key by key. Later layers win."""
    result: Settings = {}
    for layer in layers:
        for key, value in layer.items():
            result[key] = merged(table_at(result, key), value) if isinstance(value, dict) else value
    return result


def project_root(folder: Path) -> Path:
    """Returns the top of the Git checkout that holds `folder`, or else `folder`."""
    return next((parent for parent in (folder, *folder.parents) if (parent / ".git").exists()), folder)
