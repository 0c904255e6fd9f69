"""Names of particular things: files, functions, URLs, proper nouns and numbers.

An entity is known by its key, which is the same however it is cased, spaced or punctuated.
"""

import re
from collections.abc import Iterator

from context_mode.context.text import plain

LONGEST_KEY = 100

# A word with an inner capital, digit or joiner, such as `userId`, `A100`, `src/app.py` or `1,999`.
_CODE = re.compile(
    r"\b(?:[A-Za-z0-9]++(?:(?:[-_./:@#=?&]{1,3}|(?<=\d),(?=\d{3}))[A-Za-z0-9]++)++"
    r"|[A-Za-z][a-z]*+[A-Z0-9]\w*+|\d\w*+)",
    re.ASCII,
)
# Capitals say nothing at the start of a sentence, so a name follows a word.
_PROPER_NOUN = re.compile(r" (?<=[a-z,;] )[\"'“(]?([A-Z][a-z]++(?: [A-Z][a-z]++){0,4})")
_TITLE = re.compile(r"[《「“`]([^《》「」“”`\n]{2,40})[》」”`]")
_PATH_STEP = re.compile(r"[/:@#=?&]+")
_PUNCTUATION = re.compile(r"[\W_]+")


def key_of(name: str) -> str:
    return _PUNCTUATION.sub("", plain(name).casefold())[:LONGEST_KEY]


def entities(text: str) -> list[str]:
    """The keys of the entities in `text`. A small number names nothing."""
    return [key for name in names(text) if len(key := key_of(name)) > (2 if key.isdigit() else 1)]


def names(text: str) -> Iterator[str]:
    """Entities as they are written. A path or URL also gives its steps, so that a file is found by its name."""
    text = plain(text)
    for code in _CODE.findall(text):
        yield code
        if len(steps := _PATH_STEP.split(code)) > 1:
            yield from (step for step in steps if not step.isalpha() or not step.islower())
    yield from _PROPER_NOUN.findall(text)
    yield from _TITLE.findall(text)
