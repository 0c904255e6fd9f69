"""Decides how much recall a question is worth.

Recall is paid for uncached. A question that leans on earlier material gets the whole budget; one that earlier material
merely bears on gets a part, for close matches only; an unrelated one gets none. In a long conversation nearly any word
has come up by chance, so a match is close only if it is nearly whole, or if words and meaning agree.
"""

from collections.abc import Sequence, Sized
from string import punctuation, whitespace
from typing import NamedTuple

import numpy as np

from context_mode.context.recall.chunks import text_to_embed
from context_mode.context.recall.clues import Clue
from context_mode.context.recall.index import RecallIndex
from context_mode.context.recall.intent import Intent
from context_mode.context.recall.postings import Rows, Scores
from context_mode.context.recall.ranking import Ranking
from context_mode.context.text import is_chinese, plain
from context_mode.context.transcript import Transcript

# Coverage, the share of a question's clues that a chunk holds.
NEARLY_ALL = 0.7
MOST = 0.55
PART = 0.3
SOME = 0.12
# Likeness, as a cosine. By chance the likest of a thousand chunks reaches about 0.3, or three standard deviations.
ALIKE = 0.4
ALIKE_DEVIATIONS = 3.5
NEAR = 0.3
AKIN = 0.2
AGREES = 0.1
RARE_CHUNKS = 8
RARE_SHARE = 0.01
RECENT_MESSAGES = 4
RECENT_CHARACTERS = 10_000
SHORTEST_STEM = 3
NEW_TOPIC_SHARE = 0.4
FOLLOW_UP_SHARE = 0.15
UNRELATED = "nothing earlier is related"

_TO_SPACES = bytes.maketrans((punctuation + whitespace).encode(), b" " * len(punctuation + whitespace))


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
    meaning = _meaning(index, transcript, ranking, clues)
    if reason := _leans(ranking, intent):
        has_lead = _has_lead(index, ranking, meaning, clues, intent)
        return Allowance(1, ranking.related, reason) if has_lead else _nothing(ranking)
    recent = _recent_keys(index, transcript, clues) if gated else set()
    close = _close(index, ranking, meaning, clues, recent)
    if intent.asks_fact:
        close |= index.chunks["by_user"] & (ranking.held > 1) & (ranking.coverage > SOME) & (ranking.meaning > AKIN)
    rows = close | _bearing(index, ranking, meaning, intent)
    if not (clues and rows.any()):
        return _nothing(ranking)
    if not gated:
        return Allowance(1, ranking.related, "earlier messages match")
    topical = [clue for clue in clues if clue.is_topical]
    covered = sum(clue.key in recent for clue in topical) / max(len(topical), 1)
    if covered > max(ranking.coverage.max(), PART):
        share = NEW_TOPIC_SHARE if intent.asks_fact else FOLLOW_UP_SHARE
        if intent.asks_fact:
            rows |= index.chunks["by_user"] & (ranking.coverage > PART)
        return Allowance(share, rows, "the latest turns cover most of the question")
    sure = index.chunks["by_user"] | (ranking.held > 1) | (not is_strange(clues))
    if intent.asks_fact and (close & sure).any():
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


def is_strange(clues: Sequence[Clue]) -> bool:
    """Most of what the question mentions has never come up. Pairs of characters straddle words, so singles tell."""
    if characters := [clue for clue in clues if not clue.is_topical]:
        known = sum(clue.is_topical and bool(clue.found) for clue in clues)
        return known < 2 and 2 * sum(not clue.found for clue in characters) >= len(characters)
    return 2 * sum(clue.weight for clue in clues if not clue.found) > sum(clue.weight for clue in clues)


def _meaning(index: RecallIndex, transcript: Transcript, ranking: Ranking, clues: Sequence[Clue]) -> Scores:
    """To a small embedder all Chinese is alike, so there it is believed only where most of the characters agree."""
    characters = [clue for clue in clues if not clue.is_topical]
    if not characters:
        return ranking.meaning
    shared = np.zeros(len(index))
    for clue in characters:
        if clue.found:
            shared[clue.found.chunks] += 1 / len(characters)
    meaning = np.where(shared > MOST, np.maximum(ranking.meaning, ALIKE), 0)
    for row in np.argsort(-ranking.meaning, kind="stable")[:RARE_CHUNKS].tolist():
        if not is_chinese(text_to_embed(transcript, index.chunk(row))):
            meaning[row] = ranking.meaning[row]
    return meaning


def _has_lead(index: RecallIndex, ranking: Ranking, meaning: Scores, clues: Sequence[Clue], intent: Intent) -> bool:
    """The wording points at the conversation, so little is asked of the match: only that it be more than chance."""
    if ranking.names_speaker or intent.at_the_start or intent.just_now or intent.about_people:
        return True
    source = index.chunks["by_user"] | intent.refers_back | intent.about_assistant
    worded = (ranking.held > 1) | (ranking.worded & (not is_strange(clues)))
    owns = any(clue.found for clue in clues if clue.key in intent.owned)
    trusted = intent.wants_several or not ranking.likeness.any() or owns
    worded |= (ranking.held > 0) & trusted
    return bool((source & (worded | (meaning > NEAR))).any() or _mostly_held(ranking).any())


def _agrees(ranking: Ranking) -> Rows:
    """Without vectors, nothing disagrees."""
    rows: Rows = (ranking.meaning > AGREES) | (not ranking.likeness.any())
    return rows


def _mostly_held(ranking: Ranking) -> Rows:
    rows: Rows = ranking.coverage > np.where(ranking.held > 1, MOST, NEARLY_ALL)
    return rows


def _close(index: RecallIndex, ranking: Ranking, meaning: Scores, clues: Sequence[Clue], recent: set[str]) -> Rows:
    coverage, by_user = ranking.coverage, index.chunks["by_user"]
    agrees = _agrees(ranking)
    close: Rows = _mostly_held(ranking) & (agrees | by_user)
    close |= meaning >= max(ALIKE, ALIKE_DEVIATIONS * ranking.likeness.std())
    names = [clue for clue in clues if clue.is_entity and clue.key.isalpha() and clue.key not in recent]
    if names and not any(name.found for name in names):
        # It is about something that the conversation never met.
        return close & (coverage > PART)
    close |= (coverage > PART) & agrees & ((ranking.held > 1) | (meaning > NEAR))
    # One rare clue is enough if it is a name, or if the user was the one to say it.
    for clue in clues:
        if clue.found and clue.is_topical and clue.key not in recent and _is_rare(clue.found.chunks, index):
            rows = clue.found.chunks
            # Outside English a small embedder's disagreement means little.
            telling = by_user[rows] & (agrees[rows] | (not clue.key.isascii()))
            close[rows] |= (clue.is_entity | telling) & (coverage[rows] > SOME)
    return close


def _is_rare(rows: Sized, index: RecallIndex) -> bool:
    return len(rows) <= max(RARE_CHUNKS, RARE_SHARE * len(index))


def _bearing(index: RecallIndex, ranking: Ranking, meaning: Scores, intent: Intent) -> Rows:
    """What the user said of themselves bears on advice from further off."""
    own = index.chunks["by_user"] & index.chunks["personal"] & intent.about_user
    shares_words = (ranking.coverage > SOME) & _agrees(ranking)
    rows: Rows = own & (shares_words | (meaning > max(AKIN, 2 * ranking.likeness.std())))
    return rows


def _recent_keys(index: RecallIndex, transcript: Transcript, clues: Sequence[Clue]) -> set[str]:
    """The clues that the exchanges just before the question hold, where those are still in the tail.

    Looking for a few stems is far quicker than stemming every word of a long reply.
    """
    stop = transcript.question or 0
    recent = transcript.messages[max(index.stop, stop - RECENT_MESSAGES) : stop]
    text = " ".join(plain(message.full_text[:RECENT_CHARACTERS]) for message in recent).casefold()
    spaced = b" %b " % text.encode().translate(_TO_SPACES)
    joined = spaced.replace(b" ", b"")
    return {clue.key for clue in clues if _as_written(clue).encode() in (joined if clue.is_entity else spaced)}


def _as_written(clue: Clue) -> str:
    """How a word with this stem begins. The stemmer turns a final y into i."""
    if clue.is_entity or not clue.key.isascii():
        return clue.key
    return f" {clue.key} " if len(clue.key) < SHORTEST_STEM else f" {clue.key.removesuffix('i')}"
