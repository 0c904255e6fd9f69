"""Fits a history as simpler products do. Each keeps the system text and the newest message, and fills the rest."""

import math
from collections import Counter
from collections.abc import Callable, Sequence

from context_mode.context.transcript import Transcript
from context_mode.formats.message import Message
from context_mode.text.search.postings import unspaced_parts
from context_mode.text.words import terms

Baseline = Callable[[Transcript, int], Sequence[int]]
"""The positions, before the newest message, to keep in so many tokens."""

# The defaults of the Anserini toolkit.
SATURATION = 0.9
LENGTH_WEIGHT = 0.4


def sliding_window(transcript: Transcript, room: int) -> Sequence[int]:
    newest = len(transcript) - 1
    return [at for at in range(newest) if transcript.tokens(at, newest) <= room]


def bm25(transcript: Transcript, room: int) -> Sequence[int]:
    """Chooses the messages that best match the newest one. Of equal matches, the later wins."""
    *history, query = (message.derive(_term_counts) for message in transcript.messages)
    scores, kept = _scores(history, query), []
    for at in sorted(range(len(history)), key=lambda at: (scores[at], at), reverse=True):
        if (size := transcript.tokens(at, at + 1)) <= room:
            room -= size
            kept.append(at)
    return sorted(kept)


def _term_counts(message: Message) -> Counter[str]:
    return Counter(terms(message.full_text) + unspaced_parts(message.full_text))


def _scores(documents: Sequence[Counter[str]], query: Counter[str]) -> list[float]:
    shared = [sorted(document.keys() & query.keys()) for document in documents]
    spread = Counter(term for found in shared for term in found)
    rarity = {term: math.log((len(documents) + 1) / (count + 0.5)) for term, count in spread.items()}
    lengths = [document.total() for document in documents]
    usual = max(1, sum(lengths)) / max(1, len(lengths))
    scores = []
    for document, found, length in zip(documents, shared, lengths, strict=True):
        damping = SATURATION * (1 + LENGTH_WEIGHT * (length / usual - 1))
        scores.append(sum(rarity[term] * document[term] / (document[term] + damping) for term in found))
    return scores
