"""A note: one thing that a summary could say, and what saying it is worth."""

import re
from dataclasses import dataclass

from context_mode.context.literals import identifiers, numbers
from context_mode.context.shrink.output import one_line
from context_mode.context.summary.sections import Section
from context_mode.context.text import width

QUOTE_WIDTH = 320
MOST_QUOTES = 40
LINE_COST = 8

_STAMP = re.compile(r"^(?:[\[(][^\])]{0,30}\d:\d\d[^\])]{0,30}[\])] ?)?(?:[A-Z][a-z]{1,15}: (?=[A-Z][a-z' ]))?")
_LIST_MARK = re.compile(r"^(?:[-*•>#]+ |\d{1,2}[.)] )+")
# A capital inside a sentence, or a title in Chinese quotation marks.
_NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-zÀ-ÿ]+[A-Za-z]*|(?<=[《「“])[^《》「」“”\n]{2,20}(?=[》」”])")


@dataclass(frozen=True, slots=True, eq=False)
class Note:
    section: Section
    text: str
    worth: float
    """In tokens: a note is as good a buy as its worth is to its length."""
    position: int = -1
    """Of the message that it comes from; -1 for a line that a model wrote."""
    literals: frozenset[str] = frozenset()
    """If these are all it is wanted for, it is skipped once other notes hold them."""


@dataclass(frozen=True, slots=True, eq=False)
class Found(Note):
    """An id or a path. It is listed after the step that turned it up, if that is shown, and else in its section."""

    step: Note | None = None
    label: str = ""
    details: str = ""
    is_bystander: bool = False
    """A path that only ever stood in output. A listing has hundreds."""


def literals_of(text: str) -> frozenset[str]:
    """Its numbers, dates, codes, paths and names. A number is spelled one way, however it was written."""
    figures = (max(meanings, key=lambda value: (len(value), value)) for meanings in numbers(text))
    return frozenset((*figures, *identifiers(text), *_NAME.findall(text)))


def unstamped(text: str) -> str:
    """Some apps put a time or a speaker's name before each message. That makes it no more worth keeping."""
    return _STAMP.sub("", text)


def quoted(sentence: str) -> str:
    """On one line. A long sentence keeps its first clause and those that hold a literal."""
    text = _LIST_MARK.sub("", " ".join(sentence[: 20 * QUOTE_WIDTH].replace("**", "").split()))
    if width(text) <= QUOTE_WIDTH:
        return text
    first, *clauses = re.split(r"(?<=[,;] )|(?<=[，；])", text)
    kept = first + "".join(clause if literals_of(clause) else "…" for clause in clauses)
    return one_line(re.sub("…+", "… ", kept), QUOTE_WIDTH * len(text) // width(text))
