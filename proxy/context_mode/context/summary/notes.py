"""A note: one thing that a summary could say, and what saying it is worth."""

import re
from dataclasses import dataclass

from context_mode.context.literals import identifiers, numbers
from context_mode.context.summary.sections import Section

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


def literals_of(text: str) -> frozenset[str]:
    """Its numbers, dates, codes, paths and names. A number is spelled one way, however it was written."""
    figures = (max(meanings, key=lambda value: (len(value), value)) for meanings in numbers(text))
    return frozenset((*figures, *identifiers(text), *_NAME.findall(text)))
