"""The second step of a question that takes two.

"How old is Lin?" finds "Lin is my cousin", and the answer is in "my cousin turned 30", which shares no word with the
question. So the rare words of the best matches are followed to the other chunks that hold them.
"""

import math
from collections.abc import Sequence

import numpy as np

from context_mode.context.recall.clues import Clue, occurrences_of
from context_mode.context.recall.index import RecallIndex
from context_mode.context.recall.postings import Rows, Scores
from context_mode.context.recall.profiles import profiles_of
from context_mode.context.recall.thesaurus import people_in
from context_mode.context.recall.words import is_character
from context_mode.context.transcript import Transcript

LEADS = 4
WORDS_LEAD = 10.0
# A link this firm is followed one step further, for this much of the credit.
FIRM = 0.5
FURTHER = 0.8
TIE_BREAK = 1e-3
# A chunk that says more than this does not point anywhere in particular.
MOST_WORDS = 16
# It is sure where it points if it says this little.
FEW_WORDS = 6
RARE_CHUNKS = 16
MOST_PEOPLE = 2
FEW_MENTIONS = 8


def links_from(
    scores: Scores, holders: Rows, coverage: Scores, index: RecallIndex, transcript: Transcript, clues: Sequence[Clue]
) -> Scores:
    """From 0 to 1, how strongly each chunk is linked to the best of the `holders` of a clue."""
    if all(clue.is_topical for clue in clues):
        return _step(_best(scores, holders, LEADS), index, transcript, clues)
    # In Chinese the vectors mislead, so words choose the leads; and a person goes by a name and a relation in turn.
    leads = _best(scores + WORDS_LEAD * coverage / (coverage.max() or 1), holders, LEADS)
    links = _step(leads, index, transcript, clues)
    reached = (links >= FIRM) & ~holders & index.chunks["by_user"]
    further = _step(_best(links + TIE_BREAK * scores, reached, LEADS // 2), index, transcript, clues)
    return np.maximum(links, FURTHER * further)


def _best(scores: Scores, among: Rows, count: int) -> list[int]:
    rows = np.flatnonzero(among)
    best: list[int] = rows[np.argsort(-scores[rows], kind="stable")[:count]].tolist()
    return best


def _step(leads: Sequence[int], index: RecallIndex, transcript: Transcript, clues: Sequence[Clue]) -> Scores:
    """The rows `leads` come best first."""
    links, asked = np.zeros(len(index)), {clue.key for clue in clues}
    by_user, rare = index.chunks["by_user"], min(RARE_CHUNKS, len(index) / 4)
    for place, lead in enumerate(leads):
        trust = 1 / math.sqrt(place + 1)
        # A lead gains as much as it can lend, so that it stays ahead of what it leads to.
        links[lead] = max(links[lead], trust)
        said = _words_of(lead, index, transcript)
        # A person is worth following however often they come up, but less surely.
        for person in people_in(said)[:MOST_PEOPLE] if by_user[lead] else ():
            if found := occurrences_of(person, index):
                rows = found.chunks[by_user[found.chunks]]
                links[rows] = np.maximum(links[rows], trust * min(1, math.sqrt(FEW_MENTIONS / len(rows))))
        others = [word for word in said if word not in asked and not is_character(word)]
        for word in others if len(others) <= MOST_WORDS else ():
            if (found := index.words.find(word)) and len(found.chunks) <= rare:
                rows = found.chunks
                # One person's words for a thing are the likelier to mean the same thing.
                same_side = by_user[rows] == by_user[lead]
                strength = trust * min(1, FEW_WORDS / len(others))
                links[rows] = np.maximum(links[rows], strength * (1 + same_side) / 2)
    return links


def _words_of(row: int, index: RecallIndex, transcript: Transcript) -> list[str]:
    position = index.chunk(row).position
    profiles = transcript.messages[position].derive(profiles_of, transcript.tokenizer)
    return list(dict.fromkeys(profiles[row - index.rows_of(position).start].words.split()))
