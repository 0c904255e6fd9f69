"""Finds the chunks that a question may need: those that match it, the preferences that bear on it, and later news."""

import math
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any

import numpy as np
import regex
from numpy.typing import NDArray

from context_mode.memory.index import MemoryIndex
from context_mode.memory.records import Sort
from context_mode.memory.rule_wording import bears_on
from context_mode.memory.wordings import details_in
from context_mode.text.languages import Cue, has_cue, topic_words
from context_mode.text.search.dialogue import QUIET_SHARE, Marks, Ranking, rank
from context_mode.text.search.keys import is_code
from context_mode.text.search.matching import match
from context_mode.text.search.query import Query
from context_mode.text.search.vectors import Floats
from context_mode.text.words import terms

MOST_MATCHES = 200
# The share of a query's words that a chunk holds, plus its cosine. The person's own words need less.
RELATED, RELATED_IF_OWN, OFFERED_IF_OWN = 0.62, 0.52, 0.15
# A general question needs more as memory grows past a few chunks, since more of it then matches by chance.
FEW_CHUNKS = 30
# Where replies are most of the text, those after the best few say little that the model could not say again.
BEST_FEW = 4
OWN_WORDS = 6.0
MOST_OF_A_SORT = 4
SUBJECT_WORDS = 16
# The spread that chance is taken to give cosines. It is set low where a miss would cost most.
FOR_ONESELF = {(Sort.AVERSION,): 0.04, (Sort.PREFERENCE,): 0.08, (Sort.PERSONAL, Sort.NEWS): 0.09}
IN_GENERAL: dict[tuple[Sort, ...], float] = {(Sort.AVERSION,): 0.1, (Sort.PREFERENCE,): 0.12}
# How near a later statement must be, in words and meaning together. "I eat meat again" is news to "I'm vegetarian".
NEAR_NEWS, NEAR_REMARK = 0.12, 0.8
NEWS_TOKENS = 40

_NAME = regex.compile(r"(?<=[\w,] )\p{Lu}\p{Ll}+")


def matches(
    index: MemoryIndex, query: Query, vector: Floats | None, recent: Collection[str]
) -> tuple[dict[int, float], float]:
    """Returns the scores of the matching chunks, best first, and the share of the budget that they deserve."""
    ranking = rank(index.dialogue, query, vector, recent=recent)
    by_user, names = index.chunks["by_user"], terms(" ".join(_NAME.findall(query.text)))
    if not ranking.share or not (query.looks_back or vector is None or _is_related(index, query, names, ranking)):
        # What the person last said of somebody or something that the query names.
        holders = (index.words.holders(name)[0] for name in names)
        return {row: 0 for rows in holders for row in rows[by_user[rows]][::-1][:2].tolist()}, 0
    best, rest = ranking.order[:BEST_FEW].tolist(), ranking.order
    if index.chunks["tokens"][by_user].sum() < QUIET_SHARE * index.chunks["tokens"].sum():
        rest = np.union1d(rest, np.flatnonzero(by_user & (ranking.nearness >= OFFERED_IF_OWN)))[::-1]
        rest = rest[np.argsort(-(ranking.scores + OWN_WORDS * by_user)[rest], kind="stable")]
    rows = [*best, *(row for each in best for row in _exchange_of(each, index)), *rest[:MOST_MATCHES].tolist()]
    return {row: ranking.scores.item(row) for row in rows}, ranking.share


def preferences(index: MemoryIndex, query: Query, vector: Floats | None) -> list[int]:
    """Returns the statements that bear on a question without sharing its words.

    Among many statements some are near any question by chance. So the more there are, the nearer one must be.
    """
    if len(query.words) <= 1 and has_cue(query.text, Cue.SMALL_TALK):
        return []
    cosines = index.cosines(vector)
    is_general = not (has_cue(query.text, Cue.FIRST_PERSON) or has_cue(query.text, Cue.ADVICE))
    rows = best_of(index, index.of_sort(Sort.MANNER), index.chunks["time"])
    for sorts, spread in (IN_GENERAL if is_general else FOR_ONESELF).items():
        among = index.of_sort(*sorts) & ((index.chunks["personal"] > 0) | (Sort.NEWS not in sorts))
        by_chance = spread * math.sqrt(2 * math.log(max(1, among.sum() + 2 * is_general))) * (vector is not None)
        rows += best_of(index, among & (cosines >= by_chance), cosines)
    return [row for row in rows if bears_on(index.text(row), query.text, None if vector is None else cosines.item(row))]


def later_than(row: int, index: MemoryIndex, near_news: float = NEAR_NEWS, count: int = 2) -> list[int]:
    """Returns the later statements that may end this one. That is a guess, so both are quoted."""
    times, messages = index.chunks["time"], index.dialogue.messages
    is_later = index.of_sort(*Sort) & ((times > times[row]) | ((times == times[row]) & (messages > messages[row])))
    if not index.chunks["sort"][row] or not is_later.any():
        return []
    is_news = ~index.of_sort(Sort.PERSONAL, Sort.OTHER)
    subject = Query(words=dict.fromkeys(topic_words(index.text(row))[:SUBJECT_WORDS], 1.0))
    nearness = match(subject, index.words).coverage
    nearness[is_later] += np.einsum("ij,j->i", index.vectors[is_later], index.vectors[row])
    # "Actually, make it 12" names no subject, and comes straight after what it corrects.
    for each in np.flatnonzero(is_later & (messages > messages[row]) & (messages <= messages[row] + 2)).tolist():
        nearness[each] += has_cue(index.text(each), Cue.CHANGE)
    nearness -= np.where(is_news & (index.chunks["tokens"] <= NEWS_TOKENS), near_news, NEAR_REMARK)
    for detail in details_in(index.text(row), "told") if index.chunks["personal"][row] else ():
        nearness[list(islice(index.telling(detail, among_newest=1000), 1))] += 2
    return best_of(index, is_later & (nearness >= 0), nearness, count)


def best_of(index: MemoryIndex, among: Marks, scores: NDArray[Any], count: int = MOST_OF_A_SORT) -> list[int]:
    """Returns the rows that score highest. Words that were said many times count once, as they were last said."""
    rows = np.flatnonzero(among)[::-1]
    best: dict[str, int] = {}
    for row in rows[np.argsort(-scores[rows], kind="stable")].tolist():
        best.setdefault(index.text(row), row)
        if len(best) == count:
            break
    return list(best.values())


def _is_related(index: MemoryIndex, query: Query, names: list[str], ranking: Ranking) -> bool:
    """A new conversation is mostly about something new, so memory asks for more than recall within one does."""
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
        evidence -= np.clip(np.log(len(index.chunks) / FEW_CHUNKS), 0, 4) / 10
    return bool((evidence >= np.where(index.chunks["by_user"], RELATED_IF_OWN, RELATED)).any())


def _exchange_of(row: int, index: MemoryIndex) -> Iterator[int]:
    """Yields the chunks of the same question and reply, as far as two on either side."""
    messages = index.dialogue.messages
    question = messages[row] - (not index.chunks["by_user"][row])
    nearby = range(max(0, row - 2), min(len(messages), row + 3))
    return (each for each in nearby if question <= messages[each] <= question + 1)
