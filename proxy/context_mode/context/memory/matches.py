"""The chunks that match a question, in the order in which they are offered a place."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import regex

from context_mode.context.memory.index import Index
from context_mode.text.languages import Cue, has_cue
from context_mode.text.search.dialogue import QUIET_SHARE, Ranking, rank
from context_mode.text.search.keys import is_code
from context_mode.text.search.matching import match
from context_mode.text.search.query import Query
from context_mode.text.search.vectors import Floats
from context_mode.text.words import terms

MOST_MATCHES = 200
# The share of a query's words that a chunk holds, plus its cosine. The person's own words need less.
RELATED = 0.62
RELATED_IF_OWN = 0.52
# A general question needs more as memory grows past a few chunks, since more of it then matches by chance.
FEW_CHUNKS = 30
BY_CHANCE = 0.1
MOST_BY_CHANCE = 4
OFFERED_IF_OWN = 0.15
# Where replies are most of the text, those after the best few say little that the model could not say again.
BEST_FEW = 4
OWN_WORDS = 6.0
# The best few bring the rest of their exchange, as far as this many chunks on either side.
AROUND = 2
MOST_FOR_A_NAME = 2

_NAME = regex.compile(r"(?<=[\w,] )\p{Lu}\p{Ll}+")


class Matches(NamedTuple):
    scores: dict[int, float]
    """By row, best first."""
    share: float
    """Of the budget. With none, the matches get the least room that there is."""


def matches(index: Index, query: Query, vector: Floats | None, recent: Collection[str]) -> Matches:
    ranking = rank(index.dialogue, query, vector, recent=recent)
    if not ranking.share or not (query.looks_back or vector is None or _is_related(index, query, ranking)):
        return Matches(dict.fromkeys(_naming(index, query), 0), 0)
    best = ranking.order[:BEST_FEW].tolist()
    rows = [*best, *(row for each in best for row in _around(each, index)), *_the_rest(index, ranking)]
    return Matches({row: ranking.scores.item(row) for row in rows}, ranking.share)


def _is_related(index: Index, query: Query, ranking: Ranking) -> bool:
    """A new conversation is mostly about something new, so memory asks for more than recall within one does."""
    names = _names(query)
    knows_names = bool(names) and all(index.words.holders(name)[0].size for name in names)
    is_particular = knows_names or any(map(is_code, query.words))
    if not is_particular and len(query.words) <= 1 + has_cue(query.text, Cue.SMALL_TALK):
        return False
    found = match(query, index.words)
    held = np.zeros(len(index.chunks))
    for clue in found.clues:
        held[clue.chunks] += clue.credit / clue.worth
    # One shared word may be chance, even if it is the whole question.
    evidence = ranking.nearness - found.coverage * (1 - np.minimum(held / 2, 1))
    if not (is_particular or has_cue(query.text, Cue.FIRST_PERSON)):
        evidence -= BY_CHANCE * np.clip(np.log(len(index.chunks) / FEW_CHUNKS), 0, MOST_BY_CHANCE)
    return bool((evidence >= np.where(index.chunks["by_user"], RELATED_IF_OWN, RELATED)).any())


def _names(query: Query) -> list[str]:
    return terms(" ".join(_NAME.findall(query.text)))


def _naming(index: Index, query: Query) -> Iterator[int]:
    """What the person last said of somebody or something that the query names."""
    for name in _names(query):
        rows = index.words.holders(name)[0]
        yield from rows[index.chunks["by_user"][rows]][::-1][:MOST_FOR_A_NAME].tolist()


def _around(row: int, index: Index) -> Iterator[int]:
    messages = index.dialogue.messages
    question = messages[row] - (not index.chunks["by_user"][row])
    nearby = range(max(0, row - AROUND), min(len(messages), row + AROUND + 1))
    return (each for each in nearby if question <= messages[each] <= question + 1)


def _the_rest(index: Index, ranking: Ranking) -> list[int]:
    by_user, tokens = index.chunks["by_user"], index.chunks["tokens"]
    rows = ranking.order
    if tokens[by_user].sum() < QUIET_SHARE * tokens.sum():
        is_offered = by_user & (ranking.nearness >= OFFERED_IF_OWN)
        is_offered[rows] = True
        rows = np.flatnonzero(is_offered)[::-1]
        rows = rows[np.argsort(-(ranking.scores + OWN_WORDS * by_user)[rows], kind="stable")]
    return list(rows[:MOST_MATCHES].tolist())
