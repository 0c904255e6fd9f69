"""What the grammar of one sentence says about keeping it, and the means of writing that grammar down.

Every gap in a pattern is bounded, so that reading takes time in line with the text.
"""

import re
from typing import NamedTuple

EXPLICIT = 1.0
"""It says that it lasts ("from now on", "never"), or ignoring it does harm (an allergy)."""
FIRM = 0.88
"""A stated preference, a decision, a rule about answers."""
STRONG = 0.78
"""A ban, an order about form, something that the user does not do."""
LIKELY = 0.7
"""An instruction that may have been meant for one task only."""
POSSIBLE = 0.62
"""As often a passing remark as a rule."""
FAINT = 0.5
"""It speaks of the answers or to the assistant, and may be asking for something."""
HINT = 0.4
"""A liking, a habit or a plan, mentioned in passing."""

CLAUSE = "¦"
"""Stands before each clause of a sentence that is being read."""


class Reading(NamedTuple):
    weight: float
    kind: str


class Sign(NamedTuple):
    """A sentence in which every pattern is found has this reading."""

    reading: Reading
    patterns: tuple[re.Pattern[str], ...]


def one_of(alternatives: str) -> str:
    """A group of alternatives, parted by `|` or by line breaks."""
    return f"(?:{'|'.join(line.strip() for line in alternatives.strip().splitlines())})"


def signs(weight: float, kind: str, *rows: str | tuple[str, ...]) -> tuple[Sign, ...]:
    """A sign for each row: a pattern, or several that must all be found."""
    patterns = ((row,) if isinstance(row, str) else row for row in rows)
    return tuple(Sign(Reading(weight, kind), tuple(map(re.compile, row))) for row in patterns)


def first_reading(grammar: tuple[Sign, ...], clauses: str) -> Reading | None:
    for reading, patterns in grammar:
        for pattern in patterns:
            if not pattern.search(clauses):
                break
        else:
            return reading
    return None


def strongest(*readings: Reading | None) -> Reading | None:
    return max(filter(None, readings), default=None)
