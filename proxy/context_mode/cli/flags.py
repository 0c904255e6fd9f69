"""Defines the flags that several commands share. Each is also `CONTEXT_MODE_<NAME>` in the environment."""

from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any

import click
from pydantic import TypeAdapter, ValidationError

from context_mode.context.policy import WindowSize
from context_mode.context.settings import Seconds
from context_mode.engine.config import default_data_dir

Decorator = Callable[[Any], Any]


class _AsInPolicies(click.ParamType[Any]):
    """Reads a value as a policy file would: `128k`, `10s`."""

    def __init__(self, name: str, kind: Any) -> None:
        self.name, self._kind = name, kind

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return TypeAdapter(self._kind).validate_python(value)
        except ValidationError as error:
            self.fail(error.errors()[0]["msg"].removeprefix("Value error, "), param, ctx)


def flag(name: str, description: str, **settings: Any) -> Decorator:
    variable = "CONTEXT_MODE_" + name.removeprefix("--").upper().replace("-", "_")
    return click.option(name, envvar=variable, help=description, **{"show_default": True, **settings})


def together(*decorators: Decorator) -> Decorator:
    """Joins decorators, as if they were written above a function in this order."""
    return lambda function: reduce(lambda inner, add: add(inner), reversed(decorators), function)


FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
FILE_OR_FOLDER = click.Path(exists=True, path_type=Path)
PORT = click.IntRange(1, 65535)
TOKENS, SECONDS = _AsInPolicies("tokens", WindowSize), _AsInPolicies("seconds", Seconds)

json_flag = click.option("--json", "is_json", is_flag=True, help="Print JSON, with every detail.")
policies_flag = flag("--policies", "A folder of policy files, laid over the shipped ones.", type=FOLDER)
data_dir_flag = flag(
    "--data-dir",
    "Where state and the admin key are kept.",
    type=click.Path(file_okay=False, path_type=Path),
    default=default_data_dir,
    show_default="user data folder",
)
model_flags = together(
    flag("--upstream", "The base URL of a server of models, which ends in /v1.", metavar="URL"),
    flag("--routes", "A file with a LiteLLM model_list.", type=FILE),
)
routing_flags = together(model_flags, flag("--keys", "A file of client keys, each with its tenant.", type=FILE))
store_flags = together(
    data_dir_flag,
    flag("--redis-url", "Keep state in Redis. Default: SQLite in the data folder.", metavar="URL"),
    flag("--chroma-url", "Keep vectors in a Chroma server. Default: embedded, in the data folder.", metavar="URL"),
)
