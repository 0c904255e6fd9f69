"""How much of its budget a query deserves. What is brought sits after the cached prompt, so it is paid for in full.

In a long conversation nearly any word has come up by chance. So the share grows with the evidence that the past holds
the query, and falls with the part of it that the latest turns hold already. Wording only lowers the evidence needed.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from context_mode.text.search.matching import Match, Scores, rarity
from context_mode.text.search.query import Query
from context_mode.text.words import stem

UNRELATED = "nothing earlier is related"
A_FEW_WORDS = "a few earlier words bear on the request"
COVERED = "the latest turns cover the question"


class Scale(NamedTuple):
    """The share is 0 at `least` evidence, and grows to `most_share` at `ample`."""

    least: float
    ample: float
    surprise: tuple[float, float]
    """A match counts for nothing at the first of these, and at its face value from the second."""
    most_share: float
    overtaken: tuple[float, float]
    """It falls to 0 again as the latest turns' lead over the past goes from the first of these to the second."""
    reason: str


LOOKS_BACK = Scale(0.1, 0.3, (0, 1), 1, (0.1, 0.4), "the question looks back, and earlier messages match")
ASKS_FACT = Scale(0.18, 0.38, (0.5, 1.7), 1, (-0.1, 0.2), "earlier messages match the question")
ASKS_ADVICE = Scale(0.2, 0.5, (0.2, 1.5), 0.6, (-0.15, 0.15), "earlier messages bear on the request")
OTHER = Scale(0.22, 0.5, (0.7, 1.9), 0.5, (-0.15, 0.15), "earlier messages bear on the message")
# A match that is weak, or beside the point of a follow-up, gets this share, for its close chunks only.
LITTLE = 0.05
# A question of fact gets this much if it has a close chunk, since the answer may be a step away from that.
SOME = 0.15
# Whoever said them, rare words that are this much of the question are as good as a close chunk.
NAMED = 0.25
# Likeness, as a cosine. By chance the likest of a thousand chunks reaches about 0.3.
ALIKE = 0.3
AGREES = 0.1
# The surprise of a few words that are worth a little, and the share of the query that they must be.
RARE = 0.62
TELLING = 0.08
TELLING_IN_FOLLOW_UP = 0.25
# The latest turns hold the first of these shares of any query by chance, and the second of a follow-up.
FOLLOWS_UP = (0.15, 0.45)


class Need(NamedTuple):
    share: float
    reason: str
    only: NDArray[np.bool_] | None = None
    """The chunks that may be quoted, if not all."""


def need_of(
    query: Query,
    found: Match,
    meaning: Scores | None,
    by_user: NDArray[np.bool_],
    recent: Collection[str],
    *,
    is_pointed: bool,
) -> Need:
    """`meaning` is None where it cannot be judged. A query `is_pointed` if it names a speaker or a place."""
    if not by_user.size or not (query or is_pointed) or (query.is_pleasantry and not query.looks_back):
        return Need(0, UNRELATED)
    scale = LOOKS_BACK if query.looks_back else ASKS_FACT if query.asks_fact else ASKS_ADVICE if query.asks else OTHER
    # Shared words may be chance, even if they are the whole question.
    evidence = found.coverage * np.interp(found.surprise, scale.surprise, (0, 1))
    if meaning is not None:
        evidence = np.maximum(evidence, np.where(meaning > ALIKE, (evidence + meaning) / 2, 0))
    best = 1 if is_pointed else evidence.max()
    worth = sum(clue.worth for clue in found.clues) or 1
    covered = sum(clue.worth for clue in found.clues if stem(clue.word) in recent) / worth
    fresh = 1 - _ramp(covered - best, *scale.overtaken)
    share = scale.most_share * _ramp(best, scale.least, scale.ample) * fresh
    close = _telling(found, meaning, by_user, recent)
    close &= found.coverage > np.interp(covered, FOLLOWS_UP, (TELLING, TELLING_IN_FOLLOW_UP))
    named = (found.coverage * np.minimum(found.surprise, 1) > NAMED) & (meaning is None or meaning > AGREES)
    if query.asks_fact and (close | named).any():
        share = max(share, SOME * (1 - _ramp(covered, *FOLLOWS_UP)))
    if share > LITTLE:
        return Need(share, scale.reason)
    if query.looks_back:
        close |= evidence > max(scale.ample, covered / 2)
    if close.any():
        return Need(LITTLE, A_FEW_WORDS, close)
    return Need(0, COVERED if covered > best else UNRELATED)


def _telling(
    found: Match, meaning: Scores | None, by_user: NDArray[np.bool_], recent: Collection[str]
) -> NDArray[np.bool_]:
    """The chunks with rare words that the latest turns lack: literals, or words of the user's own."""
    agrees = by_user if meaning is None else by_user & (meaning > AGREES)
    credit = np.zeros(len(by_user))
    for clue in found.clues:
        if stem(clue.word) not in recent:
            credit[clue.chunks] += clue.credit * (agrees[clue.chunks] | clue.word.startswith("#"))
    return credit > RARE * rarity(1, len(by_user))


def _ramp(value: float, start: float, stop: float) -> float:
    return min(max((value - start) / (stop - start), 0), 1)
