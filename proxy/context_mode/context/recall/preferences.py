"""Ranks the pins that the head had no room for.

A preference seldom shares a word with the request that it bears on ("I can't stand heights", "what to do in Peru?"), so
a request gets the nearest ones however far they are. Any other question gets only those that are related.
"""

from collections.abc import Sequence

import numpy as np

from context_mode.context.recall.corrections import Passage
from context_mode.context.recall.index import RecallIndex
from context_mode.context.recall.intent import Intent
from context_mode.context.recall.ranking import Ranking
from context_mode.context.transcript import Transcript

MOST_PINS = 24
LOOSELY = 0.12
CLOSELY = 0.3


def ranked_pins(
    index: RecallIndex, transcript: Transcript, ranking: Ranking, intent: Intent, pins: Sequence[tuple[int, str]]
) -> list[tuple[Passage, float]]:
    located = [
        Passage(position, start, start + len(sentence))
        for position, sentence in pins
        if position < index.stop and (start := transcript.messages[position].text.find(sentence)) >= 0 and sentence
    ]
    if not located:
        return []
    # A pin is as near as the chunk that it starts in.
    starts = (index.chunks["position"].astype(np.int64) << 32) + index.chunks["start"]
    rows = np.searchsorted(starts, [(pin.position << 32) + pin.start for pin in located], side="right") - 1
    nearness = (ranking.likeness + ranking.coverage)[rows].round(4).tolist()
    ranked = sorted(zip(located, nearness, strict=True), key=lambda pair: (-pair[1], -pair[0].position))
    least = CLOSELY if intent.asks_fact and not intent.about_user else LOOSELY
    return [pair for pair in ranked[:MOST_PINS] if intent.requests or pair[1] > least]
