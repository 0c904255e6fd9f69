"""Prints text, tables and figures. Nothing that came from a conversation can act on the terminal."""

import json
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import click
from rich import box
from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.progress import Progress
from rich.table import Column, Table

PIPED_WIDTH = 160

# Control codes but for the tab and the line feed, the marks that reverse text, and halves of surrogate pairs.
_ACTIVE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: str) -> str:
    """Escapes control codes as JSON does, so that JSON still means the same afterwards."""
    return _ACTIVE.sub(lambda found: f"\\u{ord(found[0]):04x}", text.replace("\r\n", "\n"))


def as_json(value: object) -> str:
    return inert(json.dumps(value, ensure_ascii=False, indent=2))


def echo(text: str) -> None:
    """Prints in UTF-8, because on Windows a redirected stream would otherwise refuse Chinese."""
    click.echo(inert(text).encode())


def echo_json(value: object) -> None:
    echo(as_json(value))


def echo_lines(lines: Iterable[str]) -> None:
    for line in lines:
        echo(line)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], empty: str) -> Iterator[str]:
    """Lays out a table in which no cell is cut or wrapped, so that an id can be copied whole."""
    if not (body := list(rows)):
        yield empty
        return
    counts = [all(isinstance(row[at], int | None) for row in body) for at in range(len(headings))]
    cells = [[_cell(value) for value in row] for row in (headings, *body)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        columns = zip(row, widths, counts, strict=True)
        yield "  ".join(
            text.rjust(wide) if right else set_cell_size(text, wide) for text, wide, right in columns
        ).rstrip()


def _cell(value: object) -> str:
    if value is None or value == "":
        return "-"
    return f"{value:,}" if isinstance(value, int) else inert(" ".join(str(value).split()))


def plain_console() -> Console:
    return Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else PIPED_WIDTH)


def plain_table(*columns: Column) -> Table:
    """Makes a table that wraps its cells to the terminal's width."""
    return Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)


def figures(*headers: str) -> list[Column]:
    return [Column(header, justify="right", no_wrap=True) for header in headers]


def echo_table(table: Table) -> None:
    with (console := plain_console()).capture() as captured:
        console.print(table)
    echo_lines(line.rstrip() for line in captured.get().splitlines())


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[], None]]:
    """Shows a bar on standard error, if that is a terminal, and yields the function that advances it."""
    with Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        yield partial(bar.advance, bar.add_task(description, total=total))


def section(title: str, lines: Iterable[str]) -> Iterator[str]:
    yield ""
    yield title
    yield from (f"  {line}".rstrip() for text in lines for line in inert(text).split("\n"))


def opening(text: str, characters: int = 80) -> str:
    line = inert(" ".join(text[: 4 * characters].split()))
    return line if len(line) <= characters else f"{line[: characters - 1]}…"


def when(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(moment)) if moment else ""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
