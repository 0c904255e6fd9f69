"""Splits a document into passages that read on their own. No word is lost, and time is linear in the text."""

import re
from collections.abc import Iterator

from context_mode.text.languages import is_question
from context_mode.text.search.chunks import chunks
from context_mode.text.search.tables import table_parts, tables_and_prose
from context_mode.text.sentences import sentences
from context_mode.text.words import width

# Near 200 tokens in English and in Chinese.
PASSAGE_BYTES = 800
OVERLAP_BYTES = 160
TABLE_BYTES = 600
TITLE_CHARACTERS = 160

_HEADING_OR_FENCE = re.compile(r"^(?:(#{1,6})[ \t]([^\n]{1,200})$| {0,3}(?:```|~~~)[^`\n]*$)", re.MULTILINE)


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
    for block in tables_and_prose(body):
        if isinstance(block, str):
            caption = block.strip() if width(block) <= OVERLAP_BYTES else ""
            yield from () if caption else _packed(block)
        else:
            yield from (f"{caption}\n\n{part}".strip() for part in table_parts(block, TABLE_BYTES))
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
