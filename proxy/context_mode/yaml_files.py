"""Reads an operator's YAML files: policies, keys and routes. A mistake is a `ConfigError` that says where."""

import re
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from context_mode.errors import ConfigError

Model = TypeVar("Model", bound=BaseModel)

LARGEST_FILE = 1_000_000

_SET_TWICE = "is set twice; keep one"
_USUAL_FIX = '; check the indentation, and quote any "*"'
# Further along a line they are only text.
_LAYOUT = re.compile(rb"[ -]*(\w+:)?")
_SLIPS = {
    "```": "remove the Markdown fence",
    "\t": "indent with spaces, not tabs",
    "\N{NO-BREAK SPACE}": "replace the no-break space with a plain one",
    "\N{IDEOGRAPHIC SPACE}": "replace the full-width space with a plain one",
}


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, where YAML would silently keep the last."""

    reads_any_case = False

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """Checks the keys before any `<<` is merged, since a mapping may set again what it inherits."""
        node, seen = super().compose_mapping_node(anchor), set[str]()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode) and key.value != "<<"):
            if self.reads_any_case and key.value.isascii():
                key.value = key.value.strip().lower().replace("-", "_")
            if key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} {_SET_TWICE}", problem_mark=key.start_mark)
            seen.add(key.value)
        return node


class _AnyCaseLoader(_Loader):
    reads_any_case = True


def load_yaml(path: Path, *, any_case: bool = False, holds_secrets: bool = False) -> Any:
    """Returns a file's contents. If it `holds_secrets`, PyYAML's own complaint is left out, since it may quote one."""
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise ConfigError(f"{path} is larger than {LARGEST_FILE:,} bytes, too large for a file of settings")
        return yaml.load(content := path.read_bytes(), _AnyCaseLoader if any_case else _Loader)
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        fix = _likely_fix(content)
        if holds_secrets and not str(error.problem).endswith(_SET_TWICE):
            raise ConfigError(f"{path}{line}: not valid YAML{fix or _USUAL_FIX}") from None
        raise ConfigError(f"{path}{line}: {error.problem}{fix}") from None
    except yaml.YAMLError:
        raise ConfigError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (ValueError, RecursionError):
        raise ConfigError(f"{path} is nested too deeply, or holds a date or number that needs quotes") from None


def read_yaml(path: Path, *, holds_secrets: bool = False) -> dict[str, Any]:
    """Reads a file of our own settings, whose keys are read in any letter case."""
    data = load_yaml(path, any_case=True, holds_secrets=holds_secrets)
    if not isinstance(data, dict | None):
        raise ConfigError(f"{path} must hold lines of `key: value`, with a plain colon and a space after each key")
    return data or {}


def validated(model: type[Model], data: dict[str, Any], path: Path) -> Model:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise ConfigError("\n".join(f"{path}: {_explained(detail)}" for detail in error.errors())) from None


def _explained(detail: ErrorDetails) -> str:
    key = ".".join(map(str, detail["loc"]))
    problem = detail["msg"].removeprefix("Value error, ").replace("Input should be", "must be")
    if detail["type"] == "model_type":
        problem = "must be a section, with its keys indented below it"
    elif detail["type"] == "too_short":
        problem = "needs at least one valid entry"
    elif detail["type"] == "string_type" and isinstance(detail["input"], dict):
        problem = "must be text; put a line that holds a colon in quotes"
    return f"{key}: {problem}" if key else problem


def _likely_fix(content: bytes) -> str:
    """Names what a paste has left in the file. Most of it is invisible, and the parser blames another line."""
    for number, line in enumerate(content.splitlines(), 1):
        after_layout = _LAYOUT.sub(b"", line, count=1)
        for slip, fix in _SLIPS.items():
            if after_layout.startswith(slip.encode()):
                return f"; on line {number}, {fix}"
    return ""
