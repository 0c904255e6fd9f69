"""Decides how much recall a question is worth.

Recall is paid for uncached. A question that leans on earlier material gets the whole budget; one that earlier material
merely bears on gets a little, for close matches only; an unrelated one gets none.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from context_mode.context.recall.clues import Clue
from context_mode.context.recall.index import RecallIndex
from context_mode.context.recall.intent import Intent
from context_mode.context.recall.profiles import profiles_of
from context_mode.context.recall.ranking import Ranking
from context_mode.context.transcript import Transcript

# A chunk is close to a question that it holds this much of, or whose meaning it is this like.
CLOSE_COVERAGE = 0.3
CLOSE_LIKENESS = 0.35
LOOSE_LIKENESS = 0.2
RECENT_MESSAGES = 4
RECENT_CHUNKS = 16
NEW_TOPIC_SHARE = 0.3
FOLLOW_UP_SHARE = 0.1


class Allowance(NamedTuple):
    share: float
    """Of the policy's `max_tokens`."""
    rows: NDArray[np.bool_]
    reason: str


def open_allowance(ranking: Ranking, clues: Sequence[Clue], intent: Intent, eager: bool = False) -> Allowance:
    """For a policy or a model that has asked for recall: all of the budget, unless nothing is related."""
    if _touches(ranking, intent) and (eager or _leans(ranking, intent) or _close(ranking).any() or _names(clues)):
        return Allowance(1, ranking.related, "earlier messages match")
    return _nothing(ranking)


def gated_allowance(
    index: RecallIndex, transcript: Transcript, ranking: Ranking, clues: Sequence[Clue], intent: Intent
) -> Allowance:
    if not _touches(ranking, intent):
        return _nothing(ranking)
    if reason := _leans(ranking, intent):
        return Allowance(1, ranking.related, reason)
    close, recent = _close(ranking), _recent_keys(index, transcript)
    whole = sum(clue.weight for clue in clues) or 1.0
    follows_up = sum(clue.weight for clue in clues if clue.key in recent) / whole > max(ranking.coverage.max(), 0.3)
    names_folded = _names([clue for clue in clues if clue.key not in recent])
    if intent.asks_fact and not follows_up and (close.any() or names_folded):
        return Allowance(1, ranking.related, "the question is about something in earlier messages")
    own = index.chunks["by_user"] & ((ranking.likeness > LOOSE_LIKENESS) | (ranking.coverage > CLOSE_COVERAGE / 2))
    rows = close | (own & index.chunks["personal"] & (intent.requests | intent.about_user))
    for clue in clues:
        if clue.found and clue.is_entity and clue.key not in recent:
            rows[clue.found.chunks] = True
    if not rows.any():
        return _nothing(ranking)
    if follows_up and not names_folded:
        return Allowance(FOLLOW_UP_SHARE, rows, "the latest turns cover most of the question")
    return Allowance(NEW_TOPIC_SHARE, rows, "earlier messages bear on the request")


def _nothing(ranking: Ranking) -> Allowance:
    return Allowance(0, np.zeros_like(ranking.related), "nothing earlier is related")


def _touches(ranking: Ranking, intent: Intent) -> bool:
    if ranking.names_speaker or intent.at_the_start or intent.just_now:
        return True
    return bool(ranking.coverage.any() or ranking.likeness.max() > LOOSE_LIKENESS)


def _leans(ranking: Ranking, intent: Intent) -> str:
    """Why the answer can only be in the conversation, if so."""
    if intent.refers_back or (intent.asks_fact and intent.at_the_start):
        return "the question refers back"
    if intent.asks_own_fact:
        return "the question is about the user's own facts"
    if ranking.names_speaker and (intent.asks_fact or intent.requests):
        return "the question is about someone in the conversation"
    return ""


def _close(ranking: Ranking) -> NDArray[np.bool_]:
    return (ranking.coverage > CLOSE_COVERAGE) | (ranking.likeness > CLOSE_LIKENESS)


def _names(clues: Sequence[Clue]) -> bool:
    return any(clue.found and clue.is_entity for clue in clues)


def _recent_keys(index: RecallIndex, transcript: Transcript) -> set[str]:
    """The words and entities of the exchanges just before the question, where those are still in the tail."""
    stop = transcript.question or 0
    keys: set[str] = set()
    for message in transcript.messages[max(index.stop, stop - RECENT_MESSAGES) : stop]:
        for profile in message.derive(profiles_of, transcript.tokenizer)[:RECENT_CHUNKS]:
            keys.update(profile.words.split(), profile.entities.split())
    return keys
