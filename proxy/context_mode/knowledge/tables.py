"""Cuts Markdown tables into parts that all open with the column names, and finds a row by its name."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from context_mode.text.search.chunks import chunks
from context_mode.text.search.postings import WordIndex
from context_mode.text.search.query import Query
from context_mode.text.words import stem, terms, width

# A head that is wider than this is prose, which a page set in a table for its layout.
WIDEST_HEAD = WIDEST_CELL = 1500
MOST_HEAD_ROWS = 12
NAMING_CELLS, LONGEST_NAME, MOST_NAMESAKES = 3, 8, 3

_RULE = re.compile(r"(?=.*\|)[ \t|:]*-[-| \t:]*")
_CELL_END = re.compile(r"(?<!\\)\|")
_DIGIT = re.compile(r"\d")

Row = Sequence[str]


def tables_and_prose(text: str) -> Iterator[str | list[Row]]:
    """Yields the text between tables, and the rows of each table."""
    lines, start, at, in_code = text.split("\n"), 0, 0, False
    while at + 1 < len(lines):
        in_code ^= lines[at].lstrip().startswith(("```", "~~~"))
        if in_code or "|" not in lines[at] or not _RULE.fullmatch(lines[at + 1]):
            at += 1
            continue
        stop = next((n for n in range(at + 2, len(lines)) if "|" not in lines[n]), len(lines))
        rows = [_cells(line) for line in (lines[at], *lines[at + 2 : stop])]
        if width(_lines(rows[:1], 0)) <= WIDEST_HEAD:
            yield "\n".join(lines[start:at])
            yield from _stacked(rows)
            start = stop
        at = stop
    yield "\n".join(lines[start:])


def table_parts(rows: Sequence[Row], most: int) -> Iterator[str]:
    """Yields tables of whole rows, which take about `most` bytes beside the head that each repeats."""
    height = _head_height(rows)
    head, part, size = rows[:height], list[Row](), 0
    for row in (piece for whole in rows[height:] for piece in _pieces(whole)):
        row_size = width(f"| {' | '.join(row)} |")
        # A row whose first cell is empty usually goes on from the row above.
        if part and size + row_size > (most if row[0] else 2 * most):
            yield _lines([*head, *part], height)
            part, size = [], 0
        part.append(row)
        size += row_size
    yield _lines([*head, *part], height)


def row_keys(passage: str) -> list[str]:
    """Returns a key for each name of a row: a short text in one of its first cells, which no other row has there."""
    lines = passage.partition("---|\n")[2].split("\n")
    cells = Counter(cell for line in lines if line.startswith("|") for cell in _cells(line)[:NAMING_CELLS])
    names = (terms(cell) for cell, count in cells.items() if count == 1 and any(map(str.isalpha, cell)))
    return [_key(name) for name in names if 0 < len(name) <= LONGEST_NAME]


def passages_named(query: Query, index: WordIndex) -> list[int]:
    """Finds the passages with a row that the query calls by its whole name.

    Words alone cannot, since a table of "Heron Kettle", "Otter Lamp" and so on has each of them in every passage.
    """
    said, topic, found, covered = terms(query.text), set(map(stem, query.words)), [], set[int]()
    # The longest names go first, so that "Kettle Pro" does not also bring "Kettle".
    for size in range(LONGEST_NAME, 0 if query.asks else 1, -1):
        for at in range(len(said) - size + 1):
            is_new = topic.intersection(name := said[at : at + size]) and not covered.issuperset(range(at, at + size))
            if is_new and 0 < len(numbers := index.holders(_key(name))) <= MOST_NAMESAKES:
                covered.update(range(at, at + size))
                found += numbers.tolist()
    return found


def _key(name: Sequence[str]) -> str:
    return "|" + " ".join(name)


def _pieces(row: Row) -> Iterator[Row]:
    """Yields the row. A very long cell goes on in further rows, which repeat the short cells."""
    cells = [
        [span.of(cell) for span in chunks(cell, WIDEST_CELL)] if width(cell) > WIDEST_CELL else [cell] for cell in row
    ]
    for at in range(max(map(len, cells))):
        yield [parts[0] if len(parts) == 1 else "".join(parts[at : at + 1]) for parts in cells]


def _stacked(rows: Sequence[Row]) -> list[list[Row]]:
    """Drops empty rows, and parts the tables that a sheet holds below each other.

    After an empty row, a row of words with numbers below it names the columns of a new table.
    """
    tables: list[list[Row]] = [[]]
    titles: list[Row] = []
    for group in (list(group) for is_filled, group in groupby(rows, any) if is_filled):
        numeric = [bool(_DIGIT.search("".join(row))) for row in group if _filled(row) > 1]
        if numeric and tables[-1] and not numeric[0] and any(numeric):
            tables.append([])
        titles += group
        if numeric:
            tables[-1] += titles
            titles = []
    tables[-1] += titles
    return [table for table in tables if table]


def _head_height(rows: Sequence[Row]) -> int:
    """Counts the rows that name the columns: any titles, the first full row, and further names or units below it."""
    top = rows[:MOST_HEAD_ROWS]
    fullest = max(map(_filled, top))
    height = next(at for at, row in enumerate(top, 1) if 2 * _filled(row) > fullest)
    below = top[height] if height < len(top) else ()
    if below and (not below[0] or _filled(below) > _filled(top[height - 1])) and not _DIGIT.search("".join(below)):
        height += 1
    return height if width(_lines(top[:height], 0)) <= WIDEST_HEAD else 1


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _cells(line: str) -> Row:
    cells = [cell.strip() for cell in _CELL_END.split(line.strip().removeprefix("|"))]
    return cells if cells[-1] or len(cells) == 1 else cells[:-1]


def _lines(rows: Sequence[Row], head_height: int) -> str:
    lines = [f"| {' | '.join(row)} |" for row in rows]
    rule = ["|" + "---|" * len(rows[head_height - 1])] if head_height else []
    return "\n".join([*lines[:head_height], *rule, *lines[head_height:]])
