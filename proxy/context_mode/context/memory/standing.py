"""The preferences that bear on a question. They seldom share a word with it, so search would not find them.

Among many statements some are near any question by chance. So the more there are of a sort, the nearer one must be.
"""

import math

import numpy as np

from context_mode.context.memory.index import Index
from context_mode.context.memory.items import Sort
from context_mode.context.pins.lasting import bears_on
from context_mode.text.languages import Cue, has_cue
from context_mode.text.search.dialogue import Marks
from context_mode.text.search.query import Query
from context_mode.text.search.vectors import Floats

MOST_OF_A_SORT = 4
# The spread that chance is taken to give the local embedder's cosines. It is set low where a miss would cost most.
FOR_ONESELF = {Sort.AVERSION: 0.04, Sort.PREFERENCE: 0.08, Sort.PERSONAL: 0.09}
IN_GENERAL = {Sort.AVERSION: 0.1, Sort.PREFERENCE: 0.12}
# For a general question, a lone statement is judged as one of several.
IMAGINED = 2


def standing(index: Index, query: Query, vector: Floats) -> dict[int, float]:
    """Rows of statements, the surest first, each with its cosine. `vector` is the local embedder's."""
    is_small_talk = len(query.words) <= 1 and has_cue(query.text, Cue.SMALL_TALK)
    if is_small_talk or not len(index.statements):
        return {}
    cosines = np.einsum("ij,j->i", index.statement_vectors, vector)
    is_general = not (has_cue(query.text, Cue.FIRST_PERSON) or has_cue(query.text, Cue.ADVICE))
    rows = _best(index, index.of_sort(Sort.MANNER), index.statements["time"])
    for sort, spread in (IN_GENERAL if is_general else FOR_ONESELF).items():
        of_sort = index.of_sort(sort)
        by_chance = spread * math.sqrt(2 * math.log(max(1, of_sort.sum() + IMAGINED * is_general)))
        rows += _best(index, of_sort & (cosines >= by_chance), cosines)
    bearing = [row for row in rows if bears_on(index.stated[row].text, query.text, cosines.item(row))]
    return {row: cosines.item(row) for row in bearing}


def _best(index: Index, among: Marks, scores: Floats) -> list[int]:
    """A statement that was made many times counts once, as it was last made."""
    rows = np.flatnonzero(among)[::-1]
    best: dict[str, int] = {}
    for row in rows[np.argsort(-scores[rows], kind="stable")].tolist():
        best.setdefault(index.stated[row].text, row)
        if len(best) == MOST_OF_A_SORT:
            break
    return list(best.values())
