"""Checks a new document, and splits it into passages that read on their own. No word is lost."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import PurePosixPath

from context_mode.errors import RequestError
from context_mode.knowledge.records import MOST_CHARACTERS
from context_mode.knowledge.tables import row_keys, table_parts, tables_and_prose
from context_mode.text.languages import is_question
from context_mode.text.search.chunks import chunks
from context_mode.text.search.postings import postings_of
from context_mode.text.sentences import sentences
from context_mode.text.words import width

MOST_PASSAGES = 25_000
NAME_CHARACTERS, TITLE_CHARACTERS = 255, 160
# A passage is near 200 tokens in English and in Chinese.
PASSAGE_BYTES, TABLE_BYTES, OVERLAP_BYTES = 800, 600, 160

_COLLECTION = re.compile(r"\w[\w.-]{0,63}")
_HEADING_OR_FENCE = re.compile(r"^(?:(#{1,6})[ \t]([^\n]{1,200})$| {0,3}(?:```|~~~)[^`\n]*$)", re.MULTILINE)
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def document_name(name: str) -> str:
    # macOS writes accents in file names as separate characters.
    return unicodedata.normalize("NFC", name.strip())


def collection_name(name: str) -> str:
    return document_name(name).lower()


def check_document(collection: str, name: str, text: str) -> None:
    if not _COLLECTION.fullmatch(collection):
        raise RequestError(
            "A collection's name is 1 to 64 letters, digits or underscores, with dots or dashes after the first.",
            param="collection",
        )
    if not name or len(name) > NAME_CHARACTERS or _CONTROL.search(name):
        raise RequestError(f"A document's name is one line of 1 to {NAME_CHARACTERS} characters.", param="name")
    if len(text) > MOST_CHARACTERS:
        raise RequestError(f"{name!r} has over {MOST_CHARACTERS:,} characters. Split it.", status=413, param="text")


def passages_of(name: str, text: str) -> list[str]:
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
    return postings_of((f"{title}\n{passage}" for passage in passages), row_keys)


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
