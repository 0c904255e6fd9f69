"""Reads a PDF's text with PDFium, in the order in which it was written. Text that stands side by side becomes a table.

A PDF records no tables, only where each word is. The converters that were tried moved values into the wrong rows.
"""

import ctypes
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby

import pypdfium2
from pypdfium2 import raw

from context_mode.errors import RequestError
from context_mode.knowledge.records import MOST_CHARACTERS

# Distances are in heights of a line.
COLUMN_GAP, PARAGRAPH_GAP, ROW_GAP, TALLEST_ROW = 0.7, 0.6, 0.4, 5
# PDFium marks a hyphen at the end of a line with U+0002.
_WORD = re.compile(r"[^\s\x02]+\x02?")
_LIST_MARK = re.compile(r"\W|\(?\w{1,2}[.)]")


@dataclass
class _Box:
    """A piece of text and where it stands. Height grows upwards."""

    text: str
    left: float
    bottom: float
    right: float
    top: float

    def add(self, other: "_Box") -> None:
        self.text += f" {other.text}"
        self.left, self.bottom = min(self.left, other.left), min(self.bottom, other.bottom)
        self.right, self.top = max(self.right, other.right), max(self.top, other.top)

    def gap_to(self, other: "_Box") -> float:
        """Returns the room between the two from side to side, which is negative where they overlap."""
        return max(other.left - self.right, self.left - other.right)

    def wraps_to(self, below: "_Box", beside: "_Box") -> bool:
        """Says whether this line and the one `below` are one cell, which has another cell `beside` it."""
        is_close = abs(self.bottom - below.top) < ROW_GAP * (self.top - self.bottom)
        return is_close and self.gap_to(below) < 0 and self.right < beside.left


_Row = list[_Box]


def pdf_text(document: pypdfium2.PdfDocument) -> str:
    """Returns Markdown. A file with too much text is refused as soon as that is known."""
    if any(total > MOST_CHARACTERS for total in accumulate(page.get_textpage().count_chars() for page in document)):
        raise RequestError(f"has over {MOST_CHARACTERS:,} characters. Split it.")
    rows = [row for page in document for row in _rows(_phrases(_words(document, page)))]
    blocks = (_table(block) if _width(block) > 1 else "".join(_prose(block)) for block in _blocks(rows))
    # PDFium gives a character beyond U+FFFF in two halves.
    return "\n\n".join(blocks).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _words(document: pypdfium2.PdfDocument, page: pypdfium2.PdfPage) -> list[_Box]:
    """Returns a page's words. The last word of a link is followed by its target."""
    layer, words, targets = page.get_textpage(), [], []
    text = "".join(chr(raw.FPDFText_GetUnicode(layer, at) or 32) for at in range(layer.count_chars()))
    for word in _WORD.finditer(text):
        first, last = layer.get_charbox(word.start(), True), layer.get_charbox(word.end() - 1, True)
        lefts, bottoms, rights, tops = zip(first, last, strict=True)
        words.append(box := _Box(word[0].replace("\x02", "-"), min(lefts), min(bottoms), max(rights), max(tops)))
        target = ctypes.create_string_buffer(2048)
        if link := raw.FPDFLink_GetLinkAtPoint(page, (box.left + box.right) / 2, (box.bottom + box.top) / 2):
            raw.FPDFAction_GetURIPath(document, raw.FPDFLink_GetAction(link), target, len(target))
        targets.append(target.value.decode(errors="replace"))
    for box, address, following in zip(words, targets, [*targets[1:], ""], strict=False):
        if address and address != following and address not in box.text:
            box.text += f" <{address}>"
    return words


def _phrases(words: Sequence[_Box]) -> list[_Box]:
    """Joins the words of a line, but not across a gap as wide as that between columns."""
    phrases: list[_Box] = []
    for word in words:
        last = phrases[-1] if phrases else word
        # In a typewriter font, a space is as wide as a letter.
        space = max(COLUMN_GAP * (word.top - word.bottom), 1.5 * (word.right - word.left) / len(word.text))
        is_near = last.gap_to(word) < space or _LIST_MARK.fullmatch(last.text)
        if phrases and is_near and last.bottom < (word.bottom + word.top) / 2 < last.top:
            last.add(word)
        else:
            phrases.append(word)
    return phrases


def _rows(phrases: Sequence[_Box]) -> list[_Row]:
    """Groups phrases into rows of cells. A line of prose is a row of one cell."""
    rows: list[_Row] = []
    for phrase in phrases:
        row, height = rows[-1] if rows else [], phrase.top - phrase.bottom
        is_beside = row and phrase.left > row[-1].right and phrase.top < row[-1].top + TALLEST_ROW * height
        if is_beside and phrase.top > min(cell.bottom for cell in row) + height / 4:
            # The first cell may have wrapped, and its earlier lines were then taken for prose.
            while len(rows) > 1 and len(rows[-1]) == len(rows[-2]) == 1 and rows[-2][0].wraps_to(rows[-1][0], phrase):
                below = rows.pop()[0]
                rows[-1][0].add(below)
            rows[-1].append(phrase)
        elif len(row) > 1 and phrase.left > row[-2].right and 0 < row[-1].bottom - phrase.bottom < 2 * height:
            row[-1].add(phrase)
        else:
            rows.append([phrase])
    return rows


def _blocks(rows: Sequence[_Row]) -> list[list[_Row]]:
    """Parts tables from prose. A table goes on past a line or two, such as a subheading or a page's number."""
    blocks: list[list[_Row]] = []
    for block in (list(group) for _, group in groupby(rows, lambda row: len(row) > 1)):
        if len(blocks) > 1 and len(blocks[-1]) <= 2 and _width(blocks[-2]) == _width(block) > 1:
            between = blocks.pop()
            # After an empty row, `intake` looks for new column names.
            blocks[-1] += [[], *between, *block]
        else:
            blocks.append(block)
    return blocks


def _width(rows: Sequence[_Row]) -> int:
    """Counts the columns. One line with wide gaps, such as a page's header or a justified line, makes no table."""
    *_, second, most = sorted([0, *map(len, rows)])
    return most if 2 * second > most else 1


def _table(rows: Sequence[_Row]) -> str:
    width, lines = _width(rows), []
    columns = [
        _Box("", min(cell.left for cell in cells), 0, max(cell.right for cell in cells), 0)
        for cells in zip(*(row for row in rows if len(row) == width), strict=True)
    ]
    for row in rows:
        texts = [""] * width
        for at, cell in enumerate(row):
            gaps = [column.gap_to(cell) for column in columns]
            texts[at if len(row) in (1, width) else gaps.index(min(gaps))] += " " + cell.text.replace("|", r"\|")
        lines.append(f"|{'|'.join(texts)}|")
    return "\n".join([lines[0], "|" + "---|" * width, *lines[1:]])


def _prose(rows: Sequence[_Row]) -> Iterator[str]:
    for row, below in zip(rows, [*rows[1:], None], strict=True):
        yield " ".join(cell.text for cell in row)
        if below:
            yield "\n" if abs(row[0].bottom - below[0].top) < PARAGRAPH_GAP * (row[0].top - row[0].bottom) else "\n\n"
