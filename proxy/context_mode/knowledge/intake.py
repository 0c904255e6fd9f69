"""Checks a new document, and splits it into passages under their headings and column names. No word is lost."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from pathlib import PurePosixPath

from context_mode.errors import RequestError
from context_mode.knowledge.records import MOST_CHARACTERS
from context_mode.text.languages import is_question
from context_mode.text.search.chunks import chunks
from context_mode.text.search.postings import WordIndex, postings_of
from context_mode.text.search.query import Query
from context_mode.text.sentences import sentences
from context_mode.text.words import stem, terms, width

MOST_PASSAGES = 25_000
NAME_CHARACTERS, TITLE_CHARACTERS = 255, 160
# A passage is near 200 tokens in English and in Chinese.
PASSAGE_BYTES, TABLE_BYTES, OVERLAP_BYTES = 800, 600, 160
# A head that is wider than this is prose, which a page set in a table for its layout.
WIDEST_HEAD = WIDEST_CELL = 1500
MOST_HEAD_ROWS = 12
NAMING_CELLS, LONGEST_NAME, MOST_NAMESAKES = 3, 8, 3

_COLLECTION = re.compile(r"\w[\w.-]{0,63}")
_HEADING_OR_FENCE = re.compile(r"^(?:(#{1,6})[ \t]([^\n]{1,200})$| {0,3}(?:```|~~~)[^`\n]*$)", re.MULTILINE)
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_RULE = re.compile(r"(?=.*\|)[ \t|:]*-[-| \t:]*")
_CELL_END = re.compile(r"(?<!\\)\|")
_DIGIT = re.compile(r"\d")

Row = Sequence[str]


def document_name(name: str) -> str:
    # macOS writes accents in file names as separate characters.
    return unicodedata.normalize("NFC", name.strip())


def collection_name(name: str) -> str:
    return document_name(name).lower()


def check_names(collection: str, name: str) -> None:
    if not _COLLECTION.fullmatch(collection):
        rule = "A collection's name is 1 to 64 letters, digits or underscores, with dots or dashes after the first."
        raise RequestError(rule, param="collection")
    if not name or len(name) > NAME_CHARACTERS or _CONTROL.search(name):
        raise RequestError(f"A document's name is one line of 1 to {NAME_CHARACTERS} characters.", param="name")


def passages_of(name: str, text: str) -> list[str]:
    if len(text) > MOST_CHARACTERS:
        raise RequestError(f"{name!r} has over {MOST_CHARACTERS:,} characters. Split it.", status=413, param="text")
    text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff")).encode(errors="replace").decode()
    passages = list(islice(split_passages(text), MOST_PASSAGES + 1))
    if not passages:
        raise RequestError(f"The document {name!r} has no text.", param="text")
    if len(passages) > MOST_PASSAGES:
        raise RequestError(f"{name!r} has over {MOST_PASSAGES:,} passages. Split it.", status=413, param="text")
    return passages


def postings_for(name: str, passages: Sequence[str]) -> bytes:
    """Indexes each passage's words and rows, and the file's name, which often says what the text takes for granted."""
    title = PurePosixPath(name).stem
    return postings_of((f"{title}\n{passage}" for passage in passages), _row_keys)


def split_passages(text: str) -> Iterator[str]:
    """Yields passages, each of which opens with the headings that it stands under."""
    for title, body in _sections(text):
        for passage in _parts(body) if body.strip() else [""]:
            if whole := f"{title}\n{passage}".strip():
                yield whole


def _sections(text: str) -> Iterator[tuple[str, str]]:
    headings: list[tuple[int, str]] = []
    start, in_code = 0, False
    for match in _HEADING_OR_FENCE.finditer(text):
        if not match[1]:
            in_code = not in_code
        elif not in_code:
            depth, body = len(match[1]), text[start : match.start()]
            # A bare heading lives on in the title of the section under it, if there is room.
            inherited = headings and headings[-1][0] < depth and len(_title(headings) + match[2]) < TITLE_CHARACTERS - 3
            if body.strip() or not inherited:
                yield _title(headings), body
            headings = [*(heading for heading in headings if heading[0] < depth), (depth, match[2].strip())]
            start = match.end()
    yield _title(headings), text[start:]


def _title(headings: list[tuple[int, str]]) -> str:
    names = [name for _, name in headings]
    while len(names) > 1 and len(" > ".join(names)) > TITLE_CHARACTERS:
        del names[0]
    return " > ".join(names)


def _parts(body: str) -> Iterator[str]:
    """Cuts a section into parts. A table's parts repeat its column names, and a short line that introduces it."""
    caption = ""
    for block in _tables_and_prose(body):
        if isinstance(block, str):
            caption = block.strip() if width(block) <= OVERLAP_BYTES else ""
            yield from () if caption else _packed(block)
        else:
            yield from (f"{caption}\n\n{part}".strip() for part in _table_parts(block, TABLE_BYTES))
            caption = ""
    yield from filter(None, [caption])


def _packed(text: str) -> Iterator[str]:
    """Cuts prose into passages. One may end with the question that the next answers, so that is repeated."""
    question = ""
    for chunk in chunks(text, PASSAGE_BYTES):
        passage = chunk.of(text)
        yield question + passage
        closing = list(sentences(passage))[-1].of(passage)
        question = f"{closing}\n\n" if width(closing) <= OVERLAP_BYTES and is_question(closing) else ""


def _tables_and_prose(text: str) -> Iterator[str | list[Row]]:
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


def _table_parts(rows: Sequence[Row], most: int) -> Iterator[str]:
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


def _row_keys(passage: str) -> list[str]:
    """Returns a key for each name of a row: a short text in one of its first cells, which no other row has there."""
    lines = passage.partition("---|\n")[2].split("\n")
    cells = Counter(cell for line in lines if line.startswith("|") for cell in _cells(line)[:NAMING_CELLS])
    names = (terms(cell) for cell, count in cells.items() if count == 1 and any(map(str.isalpha, cell)))
    return ["|" + " ".join(name) for name in names if 0 < len(name) <= LONGEST_NAME]


def passages_named(query: Query, index: WordIndex) -> list[int]:
    """Finds the passages with a row that the query calls by its whole name.

    Words alone cannot, since a table of "Heron Kettle", "Otter Lamp" and so on has each of them in every passage.
    """
    said, topic, found, covered = terms(query.text), set(map(stem, query.words)), [], set[int]()
    # The longest names go first, so that "Kettle Pro" does not also bring "Kettle".
    for size in range(LONGEST_NAME, 0 if query.asks else 1, -1):
        for at in range(len(said) - size + 1):
            is_new = topic.intersection(name := said[at : at + size]) and not covered.issuperset(range(at, at + size))
            if is_new and 0 < len(numbers := index.holders("|" + " ".join(name))) <= MOST_NAMESAKES:
                covered.update(range(at, at + size))
                found += numbers.tolist()
    return found


def _pieces(row: Row) -> Iterator[Row]:
    """Yields the row. A very long cell goes on in further rows, which repeat the short cells."""
    cells = [[span.of(cell) for span in chunks(cell, WIDEST_CELL)] or [""] for cell in row]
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
