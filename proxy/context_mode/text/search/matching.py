"""How much of a query each chunk holds. A word counts for more the fewer chunks hold it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from context_mode.text.languages import stems_of_forms
from context_mode.text.search.keys import is_code, parts_of
from context_mode.text.search.postings import Numbers, WordIndex
from context_mode.text.search.query import Query

Scores = NDArray[np.float64]

# What a word is worth where only its parts are found.
PARTIAL = 0.7
COMPOUND = 0.7
# A part of this many letters stands for all the others.
TELLING_PART = 6
# The weight of a small number or a lone character, which is as often a scrap of a name as it is a word.
SLIGHT = 0.6
# In a tiny index every word is common, so rarity is judged as if it had this many more chunks.
IMAGINED_CHUNKS = 10
# BM25's k1 and b.
SATURATION = 0.9
LENGTH_SHARE = 0.4


class Clue(NamedTuple):
    """One word of a query, looked up."""

    word: str
    worth: float
    """Its weight times its rarity. It is greatest for a word that is found nowhere."""
    chunks: Numbers
    credit: Scores
    """The part of its worth that each of those chunks earns."""
    counts: Numbers


@dataclass(frozen=True, eq=False)
class Match:
    """Arrays have an item for each chunk."""

    clues: Sequence[Clue]
    strength: Scores
    """BM25."""
    coverage: Scores
    """From 0 to 1, the share of the query's worth that the chunk holds."""
    surprise: Scores
    """How unlikely it is to hold those words by chance. A word that no other chunk holds gives 1."""


def match(query: Query, index: WordIndex) -> Match:
    clues = clues_for(query, index)
    strength, covered = np.zeros((2, index.size))
    if index.postings.size:
        lengths = SATURATION * (1 - LENGTH_SHARE + LENGTH_SHARE * index.lengths * (index.size / index.postings.size))
        for _, _, chunks, credit, counts in clues:
            strength[chunks] += credit * counts / (counts + lengths[chunks])
            covered[chunks] += credit
    return Match(clues, strength, covered / (sum(clue.worth for clue in clues) or 1), covered / rarity(1, index.size))


def clues_for(query: Query, index: WordIndex) -> list[Clue]:
    forms = {word: _forms_of(word) for word in (*query.words, *query.compounds)}
    parts = {word: parts_of(word) for word in query.words}
    held = index.holders_of(chain(*forms.values(), *parts.values()))

    def clue_of(word: str, weight: float, parts: Sequence[str]) -> Clue:
        whole, counts = _merged([held[form] for form in forms[word]])
        worth = rarity(len(whole), index.size)
        found = [(held[part][0], 1 if len(part) > TELLING_PART else len(parts)) for part in parts]
        chunks, credit, counts = _credited(whole, counts, worth, found, index.size)
        if len(word) <= 2 and (word.isdigit() or (len(word) == 1 and word.isalpha())):
            weight *= SLIGHT
        return Clue(word, weight * worth, chunks, weight * credit, counts)

    clues = [clue_of(word, weight, parts[word]) for word, weight in query.words.items()]
    # A literal that is no code has its words among the others, so its absence says nothing more.
    clues = [clue for clue in clues if clue.chunks.size or not clue.word.startswith("#") or is_code(clue.word)]
    compounds = (word for word in query.compounds if any(held[form][0].size for form in forms[word]))
    return clues + [clue_of(word, COMPOUND * query.compounds[word], ()) for word in compounds]


def _forms_of(word: str) -> list[str]:
    return list(dict.fromkeys((*stems_of_forms(word), word, f"#{word}")))


def _merged(forms: Sequence[tuple[Numbers, Numbers]]) -> tuple[Numbers, Numbers]:
    """The chunks that hold any form of a word, and how often each holds the first form that it has."""
    found = [form for form in forms if form[0].size] or forms[:1]
    if len(found) == 1:
        return found[0]
    whole, firsts = np.unique(np.concatenate([chunks for chunks, _ in found]), return_index=True)
    return whole, np.concatenate([counts for _, counts in found])[firsts]


def _credited(
    whole: Numbers, counts: Numbers, worth: float, parts: Sequence[tuple[Numbers, int]], size: int
) -> tuple[Numbers, Scores, Numbers]:
    """A chunk earns all of a word's worth if it holds the word, and else some for each part that it holds.

    Each part comes with its holders, and the number of parts that share the credit.
    """
    if not any(chunks.size for chunks, _ in parts):
        return whole, np.full(len(whole), worth), counts
    credit = np.zeros(size)
    for chunks, sharers in parts:
        credit[chunks] += rarity(len(chunks), size) / sharers
    credit = PARTIAL * np.minimum(credit, worth)
    credit[whole] = worth
    chunks = (credit > 0).nonzero()[0]
    all_counts = np.ones(size, np.intp)
    all_counts[whole] = counts
    return chunks, credit[chunks], all_counts[chunks]


def rarity(holders: int, size: int) -> float:
    return math.log((size + IMAGINED_CHUNKS) / max(holders, 1))
