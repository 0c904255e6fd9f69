"""Prints text, tables and figures. Nothing that came from a conversation can act on the terminal."""

import json
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial

import click
from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.progress import Progress

# Control codes but for the tab and the line feed, the marks that reverse text, and halves of surrogate pairs.
_ACTIVE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_FIGURE = re.compile(r"-|\$?[\d,.]+%?")


def inert(text: str) -> str:
    """Escapes control codes as JSON does, so that JSON still means the same afterwards."""
    return _ACTIVE.sub(lambda found: f"\\u{ord(found[0]):04x}", text.replace("\r\n", "\n"))


def as_json(value: object) -> str:
    return inert(json.dumps(value, ensure_ascii=False, indent=2, default=asdict))


def echo(*lines: str, err: bool = False) -> None:
    """Prints in UTF-8, because on Windows a redirected stream would otherwise refuse Chinese."""
    for line in lines:
        click.echo(inert(line).encode(), err=err)


def table(headings: Sequence[str], rows: Iterable[Iterable[object]], empty: str = "", rule: str = "") -> list[str]:
    """Lays out a table, with a line of `rule` under its headings. No cell is cut, so an id can be copied whole."""
    columns = []
    for heading, *cells in zip(headings, *(map(_cell, row) for row in rows), strict=True):
        width = max(map(cell_len, [heading, *cells]))
        pad = str.rjust if all(map(_FIGURE.fullmatch, cells)) else set_cell_size
        columns.append([pad(text, width) for text in (heading, *cells)])
    head, *body = ("  ".join(row).rstrip() for row in zip(*columns, strict=True))
    if not body:
        return [empty] if empty else []
    return [head, rule * len(head), *body] if rule else [head, *body]


def _cell(value: object) -> str:
    if value is None or value == "":
        return "-"
    return f"{value:,}" if isinstance(value, int) else inert(" ".join(str(value).split()))


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[], None]]:
    """Shows a bar on standard error, if that is a terminal, and yields the function that advances it."""
    with Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        yield partial(bar.advance, bar.add_task(description, total=total))


def indented(texts: Iterable[str]) -> list[str]:
    """Indents every line, so that none of a conversation's can pass for a heading."""
    return [f"  {line}".rstrip() for text in texts for line in inert(text).split("\n")]


def section(title: str, texts: Iterable[str]) -> list[str]:
    """Returns the texts under their title, or nothing if there are none."""
    return ["", title, *lines] if (lines := indented(texts)) else []


def opening(text: str, width: int = 80) -> str:
    line = inert(" ".join(text[: 4 * width].split()))
    return line if cell_len(line) <= width else f"{set_cell_size(line, width - 1)}…"


def when(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(moment)) if moment else ""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
