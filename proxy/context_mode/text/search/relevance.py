"""Judges whether a document's passage bears on a query, by shared words and by meaning.

Both are measured on a fixed scale, not against the other passages, so that a collection of one sentence is judged as
a large one is, and the best of a bad lot is not taken for an answer.
"""

import numpy as np
from numpy.typing import NDArray

from context_mode.text.languages import LANGUAGES
from context_mode.text.search.keys import is_code
from context_mode.text.search.matching import Match, Scores
from context_mode.text.search.query import Query
from context_mode.text.search.vectors import Floats

THRESHOLD = 0.3
PLEASANTRY_THRESHOLD = 0.35
PARAPHRASE = 0.22
# Of the best passage's score. Weaker passages only cost tokens.
SHARE_OF_BEST = 0.65
# What all of a query's words are worth alone, and beside a vector that can speak against them.
WORDS_ALONE = 0.95
WORDS = 0.45
# The surprise at which shared words are taken at their face value.
SURE = 1.5
# A code in more passages than this, and than a hundredth of them, is a mere word, like "utf-8".
MOST_HOLDERS_OF_A_CODE = 10
CODE = 0.8

# Embedders differ in how alike they find unrelated texts: about 0 for some, 0.7 for others. These measure it.
_SAMPLES = [language.samples for language in LANGUAGES if language.samples]
UNRELATED = [sample for samples in _SAMPLES for sample in samples]


def by_words(found: Match) -> Scores:
    """Scores each passage by its words, from 0 to 1. A rare code is nearly enough by itself."""
    scores = found.coverage * np.minimum(0.5 + found.surprise / (2 * SURE), 1)
    scores = 0.9 * scores + 0.1 * found.strength / (sum(clue.worth for clue in found.clues) or 1)
    for clue in found.clues:
        if is_code(clue.word) and len(clue.chunks) <= max(MOST_HOLDERS_OF_A_CODE, len(scores) / 100):
            scores[clue.chunks] = np.maximum(scores[clue.chunks], CODE + (1 - CODE) * found.coverage[clue.chunks])
    return scores


def by_meaning(query: Floats, passages: Floats, unrelated: Floats) -> Scores:
    """Scores each passage by cosine similarity: 0 is what unrelated texts get, and 1 is the same text."""
    ends = np.cumsum([len(samples) for samples in _SAMPLES])[:-1]
    languages = np.stack([rows.mean(axis=0) for rows in np.split(unrelated.astype(np.float64), ends)])
    chance = np.minimum(languages @ query, passages @ languages.T).max(axis=1).clip(0, 0.95)
    return np.asarray(((passages.astype(np.float64) @ query - chance) / (1 - chance)).clip(0, 1))


def relevance(query: Query, words: Scores, meaning: Scores | None, trust: float, named: NDArray[np.bool_]) -> Scores:
    """Scores passages from 0 to 1, with 0 for those that do not bear on the query.

    Either kind of evidence is enough if it is strong. `trust` is what the embedder's likeness is worth. A passage
    with a row that the query has `named` comes first.
    """
    if query.is_pleasantry:
        # "Thanks for your support!" has every word of the page on support.
        words = np.zeros_like(words)
    scores = WORDS_ALONE * words if meaning is None else 1 - (1 - WORDS * words) * (1 - trust * meaning)
    # A paraphrase may share no word with its answer.
    is_paraphrase = query.asks and meaning is not None and trust * meaning >= PARAPHRASE
    least = PLEASANTRY_THRESHOLD if query.is_pleasantry else THRESHOLD
    scores = np.where((scores >= least) | is_paraphrase, scores, 0)
    return np.where(named, min(scores.max(initial=THRESHOLD) + 0.01, 1), scores).round(4)
