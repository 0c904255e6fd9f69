"""Checks a new document, and makes its passages and their word index."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import islice
from pathlib import PurePosixPath

from context_mode.errors import RequestError
from context_mode.knowledge.records import MOST_CHARACTERS
from context_mode.text.search.documents import split_passages
from context_mode.text.search.postings import postings_of
from context_mode.text.search.tables import row_keys

MOST_PASSAGES = 25_000
NAME_CHARACTERS = 255

_COLLECTION = re.compile(r"\w[\w.-]{0,63}")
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
