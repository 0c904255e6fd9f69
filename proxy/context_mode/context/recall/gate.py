"""Decides how much recall a question is worth.

Recall is paid for uncached. A question that leans on earlier material gets the whole budget; one that earlier material
merely bears on gets a part, for close matches only; an unrelated one gets none. In a long conversation nearly any word
has come up by chance, so a match is close only if it is nearly whole, or if words and meaning agree.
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
from context_mode.context.recall.words import is_character
from context_mode.context.transcript import Transcript

Rows = NDArray[np.bool_]

# Coverage, the share of a question's clues that a chunk holds.
MOST = 0.55
PART = 0.3
SOME = 0.12
# Likeness, as a cosine. By chance the likest of a thousand chunks reaches about 0.3, or three standard deviations.
ALIKE = 0.4
ALIKE_DEVIATIONS = 3.5
AKIN = 0.2
AGREES = 0.1
RARE_CHUNKS = 8
RARE_SHARE = 0.01
RECENT_MESSAGES = 4
RECENT_CHUNKS = 16
NEW_TOPIC_SHARE = 0.4
FOLLOW_UP_SHARE = 0.15
UNRELATED = "nothing earlier is related"


class Allowance(NamedTuple):
    share: float
    """Of the policy's `max_tokens`."""
    rows: Rows
    reason: str


def searching(ranking: Ranking) -> Allowance:
    """The model has asked, so any tie will do."""
    if ranking.worded.any() or ranking.names_speaker or ranking.likeness.max() > AKIN:
        return Allowance(1, ranking.related, "earlier messages match")
    return _nothing(ranking)


def allowance_for(
    index: RecallIndex, transcript: Transcript, ranking: Ranking, clues: Sequence[Clue], intent: Intent, gated: bool
) -> Allowance:
    """Ungated, whatever is related at all gets the whole budget."""
    if reason := _leans(ranking, intent):
        timed = intent.at_the_start or intent.just_now
        return Allowance(1, ranking.related, reason) if timed or searching(ranking).share else _nothing(ranking)
    recent = _recent_keys(index, transcript) if gated else set()
    close = _close(index, ranking, clues, recent)
    rows = close | _bearing(index, ranking, intent)
    if not (clues and rows.any()):
        return _nothing(ranking)
    if not gated:
        return Allowance(1, ranking.related, "earlier messages match")
    topical = [clue for clue in clues if not is_character(clue.key)]
    covered = sum(clue.key in recent for clue in topical) / max(len(topical), 1)
    if covered > max(ranking.coverage.max(), PART):
        share = NEW_TOPIC_SHARE if intent.asks_fact else FOLLOW_UP_SHARE
        return Allowance(share, rows, "the latest turns cover most of the question")
    if intent.asks_fact and close.any():
        return Allowance(1, ranking.related, "the question is about something in earlier messages")
    return Allowance(NEW_TOPIC_SHARE, rows, "earlier messages bear on the request")


def _nothing(ranking: Ranking) -> Allowance:
    return Allowance(0, np.zeros_like(ranking.related), UNRELATED)


def _leans(ranking: Ranking, intent: Intent) -> str:
    """Why the answer can only be in the conversation, if so."""
    if intent.refers_back or (intent.asks_fact and intent.at_the_start):
        return "the question refers back"
    if intent.asks_own_fact:
        return "the question is about the user's own facts"
    if ranking.names_speaker and (intent.asks_fact or intent.requests):
        return "the question is about someone in the conversation"
    return ""


def _close(index: RecallIndex, ranking: Ranking, clues: Sequence[Clue], recent: set[str]) -> Rows:
    coverage, likeness = ranking.coverage, ranking.likeness
    close = (coverage > MOST) | (likeness > max(ALIKE, ALIKE_DEVIATIONS * likeness.std()))
    names = [clue for clue in clues if clue.is_entity and clue.key.isalpha() and clue.key not in recent]
    if names and not any(name.found for name in names):
        # It is about something that the conversation never met.
        return close
    agrees = (likeness > AGREES) | (not likeness.any())
    close |= (coverage > PART) & agrees
    # One rare clue is enough if it is a name, or if the user was the one to say it.
    for key, found, _, is_entity in clues:
        if found and len(found.chunks) <= max(RARE_CHUNKS, RARE_SHARE * len(index)) and key not in recent:
            rows = found.chunks
            # Outside English a small embedder's disagreement means little.
            telling = is_entity | (index.chunks["by_user"][rows] & (agrees[rows] | (not key.isascii())))
            close[rows] |= telling & (coverage[rows] > SOME) & (not is_character(key))
    return close


def _bearing(index: RecallIndex, ranking: Ranking, intent: Intent) -> Rows:
    """What the user said of themselves bears on advice from further off."""
    own = index.chunks["by_user"] & index.chunks["personal"] & intent.about_user
    shares_words = (ranking.coverage > SOME) & ((ranking.likeness > AGREES) | (not ranking.likeness.any()))
    rows: Rows = own & (shares_words | (ranking.likeness > max(AKIN, 2 * ranking.likeness.std())))
    return rows


def _recent_keys(index: RecallIndex, transcript: Transcript) -> set[str]:
    """The words and entities of the exchanges just before the question, where those are still in the tail."""
    stop = transcript.question or 0
    keys: set[str] = set()
    for message in transcript.messages[max(index.stop, stop - RECENT_MESSAGES) : stop]:
        for profile in message.derive(profiles_of, transcript.tokenizer)[:RECENT_CHUNKS]:
            keys.update(profile.words.split(), profile.entities.split())
    return keys
