"""Reads an operator's YAML file into settings. A mistake is a `ConfigError` that names the file and the key."""

from collections.abc import Hashable
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from context_mode.context.errors import ConfigError
from context_mode.context.yaml_slips import likely_fix

Model = TypeVar("Model", bound=BaseModel)

LARGEST_FILE = 1_000_000


class _Loader(yaml.SafeLoader):
    """Keys are read in any letter case. A repeated key is refused, where YAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                key.value = key.value.strip().lower().replace("-", "_") if key.value.isascii() else key.value
                if key.value in seen:
                    raise yaml.MarkedYAMLError(None, None, f"{key.value!r} is set twice; keep one", key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise ConfigError(f"{path} is larger than {LARGEST_FILE:,} bytes, too large for a file of settings")
        data = yaml.load(content := path.read_bytes(), _Loader)
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}") from error
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ConfigError(f"{path}{line}: {error.problem}{likely_fix(content)}") from error
    except yaml.YAMLError as error:
        raise ConfigError(f"{path} is not UTF-8 text; save it as UTF-8") from error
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
