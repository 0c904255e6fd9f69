"""How `replay` and `eval` print. Text from a file is only ever text: no markup, and no control of the terminal."""

import json
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import click
from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Column, Table

from context_mode.formats.message import valid_text

PIPED_WIDTH = 160

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def harmless(text: str) -> str:
    return _CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", valid_text(text).replace("\r\n", "\n"))


def one_line(text: str, most: int) -> str:
    line = harmless(" ".join(text.split()))
    return line if len(line) <= most else line[: most - 1] + "…"


def echo(text: str) -> None:
    """Always UTF-8: on Windows, a redirected stream would otherwise refuse Chinese."""
    click.echo(text.encode())


def echo_json(value: object) -> None:
    echo(harmless(json.dumps(value, ensure_ascii=False, indent=2)))


def plain_console() -> Console:
    return Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else PIPED_WIDTH)


def echo_table(table: Table) -> None:
    console = plain_console()
    with console.capture() as captured:
        console.print(table)
    echo("\n".join(line.rstrip() for line in captured.get().splitlines()))


def plain_table(*columns: Column) -> Table:
    return Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)


def figures(*headers: str) -> list[Column]:
    return [Column(header, justify="right", no_wrap=True) for header in headers]


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[], None]]:
    """A bar on standard error, if that is a terminal. Gives the function that advances it."""
    with Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        yield partial(bar.advance, bar.add_task(description, total=total))
