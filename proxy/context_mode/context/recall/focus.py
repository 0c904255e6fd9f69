"""Leaves the filler out once a question is settled.

A budget is a ceiling. When a few chunks hold the whole of a simple question, or in a short history are the only ones to
hold any of it, the rest is wanted only if something of its own ties it to them.
"""

from collections.abc import Sequence

import numpy as np

from context_mode.context.recall.chunks import text_to_embed
from context_mode.context.recall.clues import Clue
from context_mode.context.recall.gate import AKIN, ALIKE, MOST, NEARLY_ALL, PART
from context_mode.context.recall.index import RecallIndex
from context_mode.context.recall.intent import Intent, is_elliptical
from context_mode.context.recall.postings import Rows
from context_mode.context.recall.profiles import profiles_of
from context_mode.context.recall.ranking import Ranking
from context_mode.context.text import sentences
from context_mode.context.transcript import Transcript

FEW_CHUNKS = 4
# Among more chunks than this, a lone word is there by chance as often as not.
SHORT_HISTORY = 300
NEARBY = 0.3
# Anything longer may hold a question's words without answering it.
STATEMENT_CHARACTERS = 300


def in_focus(
    index: RecallIndex, transcript: Transcript, ranking: Ranking, clues: Sequence[Clue], intent: Intent, shown: str
) -> Rows:
    everything = np.ones(len(index), bool)
    if ranking.names_speaker or intent.at_the_start or intent.just_now or intent.about_people:
        return everything
    if not intent.wants_several and _stated_in_tail(index, transcript, clues):
        return ranking.coverage > NEARLY_ALL
    best = _settling(ranking, clues, intent)
    if not 0 < len(best) <= FEW_CHUNKS:
        return everything
    chunks = index.chunks
    # What stands beside a chunk is quoted to make sense of it, so not if the head has the chunk itself.
    fresh = [row for row in best if not _is_shown(text_to_embed(transcript, index.chunk(row)), shown)]
    whole = ranking.held[best].max() == len({clue.key for clue in clues if clue.is_topical and clue.found})
    if whole and not fresh and not intent.wants_several:
        return ranking.coverage >= min(MOST, ranking.coverage[best].min())
    beside = np.isin(chunks["turn"], chunks["turn"][fresh])
    informs = chunks["names"] | chunks["personal"] | (chunks["debuts"] > 1)
    nearby = ranking.worded & (ranking.context > NEARBY) & informs
    if not whole:
        # A name may be in one message, and what is asked of it in a later one that has none of the words.
        nearby |= informs & (ranking.context > NEARBY)
    own = chunks["by_user"] & informs & ((ranking.links > 0) | ((ranking.meaning > AKIN) & chunks["personal"]))
    rows: Rows = beside | nearby | own | (ranking.coverage > PART)
    rows[best] = True
    return rows


def _settling(ranking: Ranking, clues: Sequence[Clue], intent: Intent) -> list[int]:
    holds = ranking.held > 0
    if len(holds) > SHORT_HISTORY:
        holds = (ranking.coverage > NEARLY_ALL) & (ranking.held > 1) & (not intent.wants_several)
        # Meaning must confirm it, which in Chinese it cannot.
        holds &= (ranking.meaning[holds] > ALIKE).any() and all(clue.is_topical for clue in clues)
    elif holds.sum() > FEW_CHUNKS and not intent.wants_several:
        holds = ranking.coverage > NEARLY_ALL
    rows: list[int] = np.flatnonzero(holds).tolist()
    return rows


def _is_shown(text: str, shown: str) -> bool:
    return bool(shown) and any(span.of(text) in shown for span in sentences(text))


def _stated_in_tail(index: RecallIndex, transcript: Transcript, clues: Sequence[Clue]) -> bool:
    """A short statement of the user's, still in the prompt, has every word of a question that stands alone."""
    if transcript.question is None or is_elliptical(transcript.messages[transcript.question].text):
        return False
    keys = {clue.key for clue in clues if clue.is_topical}
    for message in transcript.messages[index.stop : transcript.question] if len(keys) > 1 else ():
        if message.role == "user" and len(message.text) <= STATEMENT_CHARACTERS and not {"?", "？"} & {*message.text}:
            for profile in message.derive(profiles_of, transcript.tokenizer):
                if keys.issubset(f"{profile.words} {profile.entities}".split()):
                    return True
    return False
