"""Reads policy files, merges them along `extends`, and chooses one. A mistake names its file, key and fix."""

from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from context_mode.context.policy import Policy
from context_mode.errors import ConfigError, RequestError
from context_mode.yaml_files import read_yaml, validated

DEFAULT = "default"
SUFFIXES = {".yaml", ".yml"}


@dataclass(frozen=True)
class Policies:
    by_name: Mapping[str, Policy]

    @classmethod
    def load(cls, folder: Path | None = None) -> "Policies":
        """Reads the shipped policies, and over them those in `folder`."""
        shipped = _files_in(_shipped_folder())
        own = _files_in(folder) if folder else {}
        if folder and not own:
            raise ConfigError(f"{folder} holds no .yaml file; add a policy there or leave --policies out")
        files = sorted((shipped | own).items())
        return cls({name: validated(Policy, _merged(path, shipped, own), path) for name, path in files})

    def choose(self, name: str | None, model: str) -> tuple[str, Policy]:
        """Chooses a policy by name, else by the most specific model pattern, else the default."""
        if name:
            if (key := name.strip().lower()) not in self.by_name:
                raise RequestError(f"There is no policy {name!r}; {_suggestion(key, self.by_name)}", code="no_policy")
            return key, self.by_name[key]
        matches = [
            (len(pattern.replace("*", "")), candidate)
            for candidate, policy in self.by_name.items()
            for pattern in policy.models
            if fnmatchcase(model.lower(), pattern.lower())
        ]
        chosen = max(matches, key=lambda match: match[0])[1] if matches else DEFAULT
        return chosen, self.by_name[chosen]


def _shipped_folder() -> Path:
    package = Path(__file__).parents[1]
    # A wheel carries the folder inside the package; a checkout keeps it at the top.
    return package / "policies" if (package / "policies").is_dir() else package.parents[1] / "policies"


def _files_in(folder: Path) -> dict[str, Path]:
    if not folder.is_dir():
        raise ConfigError(f"{folder} is not a folder; --policies takes the folder that holds the policy files")
    files: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        if path.suffix.lower() in SUFFIXES and not path.name.startswith("."):
            if other := files.get(name := path.stem.lower()):
                raise ConfigError(f"{other} and {path} are both the policy {name!r}; rename or remove one")
            files[name] = path
    return files


def _merged(
    path: Path, shipped: Mapping[str, Path], own: Mapping[str, Path], chain: tuple[Path, ...] = ()
) -> dict[str, Any]:
    if path in chain:
        circle = " -> ".join(step.name for step in (*chain, path))
        raise ConfigError(f"{chain[0]}: extends: goes in a circle ({circle}); remove one of them")
    settings = read_yaml(path)
    if (extends := settings.pop("extends", None)) is None:
        return settings
    name = str(extends).strip().lower().removesuffix(".yaml").removesuffix(".yml")
    # A policy that has a shipped one's name may extend that one.
    parent = shipped.get(name) if own.get(name, path) == path else own[name]
    if parent is None:
        raise ConfigError(f"{path}: extends: there is no policy {extends!r}; {_suggestion(name, {**shipped, **own})}")
    inherited = _merged(parent, shipped, own, (*chain, path))
    validated(Policy, inherited, parent)
    # The model patterns choose one policy, so they are not handed down.
    inherited.pop("models", None)
    return inherited | {key: _overlaid(inherited.get(key), value) for key, value in settings.items()}


def _overlaid(inherited: Any, value: Any) -> Any:
    return inherited | (value or {}) if isinstance(inherited, dict) and isinstance(value, dict | None) else value


def _suggestion(name: str, known: Mapping[str, object]) -> str:
    nearest = get_close_matches(name, known, n=1)
    return f"did you mean {nearest[0]!r}?" if nearest else f"the policies are {', '.join(sorted(known))}."
