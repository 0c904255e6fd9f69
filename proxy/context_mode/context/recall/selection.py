"""Chooses what to recall for a question, within a budget."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from context_mode.context.blocks import block
from context_mode.context.recall.chunks import text_to_embed
from context_mode.context.recall.index import RecallIndex
from context_mode.context.recall.settings import RecallSettings
from context_mode.context.text import terms
from context_mode.context.transcript import Transcript


class Hit(NamedTuple):
    position: int
    start: int
    stop: int
    score: float
    role: str
    turn: int


class Recall(NamedTuple):
    hits: tuple[Hit, ...] = ()
    block: str = ""
    reason: str = ""


def query_of(transcript: Transcript) -> str:
    return "" if transcript.question is None else transcript.messages[transcript.question].text[-2000:]


def select(
    index: RecallIndex,
    transcript: Transcript,
    query_vector: NDArray[np.float32] | None,
    *,
    budget: int,
    settings: RecallSettings,
    shown: str = "",
    spare_pins: Sequence[tuple[int, str]] = (),
    gated: bool = True,
) -> Recall:
    return search(index, transcript, query_of(transcript), query_vector, budget=budget, settings=settings)


def search(
    index: RecallIndex,
    transcript: Transcript,
    query: str,
    query_vector: NDArray[np.float32] | None,
    *,
    budget: int,
    settings: RecallSettings,
) -> Recall:
    asked = set(terms(query))
    scores = [len(asked & words) for words in index.words]
    hits, lines, room = [], [], budget - 20
    for at in sorted(range(len(scores)), key=lambda at: -scores[at]):
        chunk = index.chunks[at]
        if scores[at] and chunk.position != transcript.question and chunk.tokens + 12 <= room:
            room -= chunk.tokens + 12
            role, turn = transcript.messages[chunk.position].role, transcript.turns[chunk.position]
            hits.append(Hit(chunk.position, chunk.start, chunk.stop, scores[at], role, turn))
            lines.append(f"[{role} {turn}] {text_to_embed(transcript, chunk)}")
    if not hits:
        return Recall(reason="nothing earlier is related")
    return Recall(tuple(hits), block("recalled_messages", "\n".join(lines)), "shares words with earlier messages")
