"""Prints what came from a conversation. It is only ever text: nothing in it can act on the terminal."""

import json
import re
import time
from collections.abc import Iterable, Iterator, Sequence

import click
from rich.cells import cell_len, set_cell_size

# Control codes but for the tab and the line feed, the marks that reverse text, and halves of surrogate pairs.
_ACTIVE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: str) -> str:
    """The escapes are JSON's, so JSON still means the same afterwards."""
    return _ACTIVE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def as_json(value: object) -> str:
    return inert(json.dumps(value, ensure_ascii=False, indent=2))


def echo_json(value: object) -> None:
    click.echo(as_json(value))


def echo_lines(lines: Iterable[str]) -> None:
    for line in lines:
        click.echo(inert(line))


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], empty: str) -> Iterator[str]:
    """No cell is cut or wrapped, so an id can be copied whole. Columns of whole numbers are set right."""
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


def section(title: str, lines: Iterable[str]) -> Iterator[str]:
    yield ""
    yield title
    yield from (f"  {line}".rstrip() for text in lines for line in text.replace("\r\n", "\n").split("\n"))


def opening(text: str, characters: int = 80) -> str:
    line = " ".join(text[: 4 * characters].split())
    return line if len(line) <= characters else f"{line[: characters - 1]}…"


def when(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(moment)) if moment else ""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def dollars(amount: float | None) -> str:
    return "" if amount is None else f"${amount:,.4f}"


def saving(amount: float | None) -> str:
    return "" if amount is None else f"{'lost' if amount < 0 else 'saved'} {dollars(abs(amount))}"
