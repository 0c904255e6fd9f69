"""Flags that several commands share. Each is also `CONTEXT_MODE_<NAME>` in the environment."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click
from pydantic import TypeAdapter, ValidationError

from context_mode.context.policy import WindowSize
from context_mode.context.settings import Seconds
from context_mode.engine.config import default_data_dir

Command = TypeVar("Command", bound=Callable[..., Any])


class _AsInPolicies(click.ParamType[Any]):
    """Reads a value as a policy file would: `128k`, `10s`."""

    def __init__(self, name: str, kind: Any) -> None:
        self.name = name
        self._kind = kind

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return TypeAdapter(self._kind).validate_python(value)
        except ValidationError as error:
            self.fail(error.errors()[0]["msg"].removeprefix("Value error, "), param, ctx)


TOKENS = _AsInPolicies("tokens", WindowSize)
SECONDS = _AsInPolicies("seconds", Seconds)
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def flag(name: str, description: str, **settings: Any) -> Callable[[Command], Command]:
    variable = "CONTEXT_MODE_" + name.removeprefix("--").upper().replace("-", "_")
    return click.option(name, envvar=variable, help=description, **{"show_default": True, **settings})


def policies_flag(command: Command) -> Command:
    folder = click.Path(exists=True, file_okay=False, path_type=Path)
    return flag("--policies", "A folder of policy files, laid over the shipped ones.", type=folder)(command)


def window_flag(command: Command) -> Command:
    return flag("--window", "The models' window, such as 8192 or 128k. Default: found out.", type=TOKENS)(command)


def data_dir_flag(command: Command) -> Command:
    folder = click.Path(file_okay=False, path_type=Path)
    description = "Where state and the admin key are kept."
    return flag("--data-dir", description, type=folder, default=default_data_dir, show_default="user data folder")(
        command
    )


def routing_flags(command: Command) -> Command:
    for add in (
        flag("--keys", "A file of client keys, each with its tenant.", type=FILE),
        flag("--routes", "A file with a LiteLLM model_list.", type=FILE),
        flag("--upstream", "The base URL of a server of models, which ends in /v1.", metavar="URL"),
    ):
        command = add(command)
    return command


def store_flags(command: Command) -> Command:
    for add in (
        flag("--chroma-url", "Keep vectors in a Chroma server. Default: embedded, in the data folder.", metavar="URL"),
        flag("--redis-url", "Keep state in Redis. Default: SQLite in the data folder.", metavar="URL"),
        data_dir_flag,
    ):
        command = add(command)
    return command
