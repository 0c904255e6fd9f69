"""What the person said later, in any conversation, that may end a statement. It is a guess, so both are quoted."""

from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from context_mode.context.changes import Changes
from context_mode.context.changes.statements import Statement as Sentence
from context_mode.context.memory.index import Index
from context_mode.text.sentences import Span

MOST_COMPARED = 4
# Cosines of the local embedder's. "I'm vegetarian" and "I eat meat again" are near, with no word in common.
COMPARED = 0.15
NEAR_NEWS = 0.1
MOST_NEWS = 2


def later_than(rows: Sequence[int], index: Index, weighty: Collection[int]) -> dict[int, list[int]]:
    """For each of these statements, those that may change it.

    A `weighty` one is likely to shape the answer. For it, nearness in meaning is enough, and a change is followed on.
    """
    sequels = {row: _sequels(row, index, row in weighty) for row in rows}
    found = sorted({later for row in rows if row in weighty for later in sequels[row]} - sequels.keys())
    sequels |= {row: _sequels(row, index, is_weighty=False) for row in found}
    return {row: sorted({last for later in sequels[row] for last in (later, *sequels.get(later, ()))}) for row in rows}


def _sequels(row: int, index: Index, is_weighty: bool) -> list[int]:
    vectors, times = index.statement_vectors, index.statements["time"]
    is_later = times > times[row]
    is_later[row + 1 :] |= times[row + 1 :] == times[row]
    if not is_later.any():
        return []
    first = int(is_later.argmax())
    cosines = np.zeros(len(times), np.float32)
    cosines[first:] = np.einsum("ij,j->i", vectors[first:], vectors[row])

    def nearest(among: NDArray[np.bool_], least: float, count: int) -> list[int]:
        """Among equals the newest comes first."""
        near = np.flatnonzero(among & (cosines >= least))
        if len(near) > count:
            near = near[cosines[near] >= np.partition(cosines[near], -count)[-count]]
        return list(near[np.lexsort((-times[near], -cosines[near]))][:count].tolist())

    compared = nearest(is_later, COMPARED, MOST_COMPARED)
    pool = sorted({*compared, *index.statements_after(row)}, key=lambda each: (times[each], each))
    news = nearest(is_later & index.statements["is_news"], NEAR_NEWS, MOST_NEWS) if is_weighty else []
    return sorted({*news, *_on_its_subject(row, pool, index)})


def _on_its_subject(row: int, pool: Sequence[int], index: Index) -> list[int]:
    subject = set(index.stated[row].statement.subject)
    later = ((each, index.stated[each].statement) for each in pool)
    pool = [each for each, statement in later if statement.changes or not subject.isdisjoint(statement.subject)]
    if not pool:
        return []
    said = [_sentence(index, each, position) for position, each in enumerate([row, *pool])]
    return [pool[at - 1] for at in Changes(said).sequels(said[0].wording, 0)]


def _sentence(index: Index, row: int, position: int) -> Sentence:
    item, statement = index.stated[row]
    return Sentence(position, Span(statement.start, statement.stop), statement.wording(item.text))
