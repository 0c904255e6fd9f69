"""Chooses what to recall for a question: look it up, rank, gate, pack, write.

The block counts at most its budget. `select` reads nothing after the newest user message, so its result stays the same
through that message's tool loop.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from context_mode.context.recall.chunks import Chunk
from context_mode.context.recall.clues import clues_for
from context_mode.context.recall.corrections import Passage
from context_mode.context.recall.focus import in_focus
from context_mode.context.recall.gate import UNRELATED, Allowance, allowance_for, is_strange, searching
from context_mode.context.recall.index import RecallIndex
from context_mode.context.recall.intent import Intent, is_elliptical, may_change_subject, topic_of
from context_mode.context.recall.layout import Corrected, Hit, arranged, written
from context_mode.context.recall.packing import Offer, Packing, Result
from context_mode.context.recall.preferences import ranked_pins
from context_mode.context.recall.ranking import Ranking, rank
from context_mode.context.recall.settings import RecallSettings
from context_mode.context.recall.vectors import Floats
from context_mode.context.recall.words import topic_terms
from context_mode.context.transcript import Transcript

__all__ = ["Hit", "Recall", "query_of", "search", "select"]

# A long message asks its question at the start or at the end.
QUERY_EDGE = 600
ELLIPTICAL_TERMS = 2
LONGEST_ELLIPSIS = 100
FRAME_TOKENS = 36
PIN_SHARE = 0.1
LEAST_ROOM = 250
MOST_OFFERS = 300
WHOLE_MESSAGES = 6
WHOLE_MESSAGE_TOKENS = 700


class Recall(NamedTuple):
    hits: tuple[Hit, ...] = ()
    """In the order of the block."""
    block: str = ""
    reason: str = ""


def query_of(transcript: Transcript) -> str:
    """The newest user message, after the one before it if it makes no sense alone."""
    if transcript.question is None:
        return ""
    question = _edges(transcript.messages[transcript.question].text)
    previous = transcript.user_before(transcript.question) if len(question) <= LONGEST_ELLIPSIS else None
    if previous is not None and is_elliptical(question) and len(topic_terms(topic_of(question))) <= ELLIPTICAL_TERMS:
        return f"{transcript.messages[previous].text[-QUERY_EDGE:]}\n{question}"
    return question


def select(
    index: RecallIndex,
    transcript: Transcript,
    query_vector: Floats | None,
    *,
    budget: int,
    settings: RecallSettings,
    shown: str = "",
    spare_pins: Sequence[tuple[int, str]] = (),
    gated: bool = True,
) -> Recall:
    """`shown` is the head, and `spare_pins` are the pins that it had no room for, each with its position."""
    question = transcript.question
    if question is None or not (index := index.before(question)):
        return Recall(reason="nothing earlier is folded")
    query, asked = query_of(transcript), _edges(transcript.messages[question].text)
    if query != asked and _opens_a_subject(asked, index, transcript, settings):
        query, query_vector = asked, None
    intent = Intent.of(query)
    clues = clues_for(query, intent, index, transcript, settings)
    ranking = rank(index, transcript, clues, intent, query_vector)
    allowance = allowance_for(index, transcript, ranking, clues, intent, gated)
    if allowance.share:
        allowance = allowance._replace(rows=allowance.rows & in_focus(index, transcript, ranking, clues, intent, shown))
    corrected = _corrected(index, transcript, question + 1)
    packing = Packing(transcript, range(index.stop, question + 1), shown, corrected, budget - FRAME_TOKENS)
    # What the question itself corrects may share no word with it.
    stale = sorted(old for pairs in corrected.values() for old, new in pairs if new.position == question)
    asides = [(old, 0.0) for old in stale if old.position < index.stop]
    asides += ranked_pins(index, transcript, ranking, intent, spare_pins)
    offers = (Offer(*aside) for aside in asides if aside[0].position >= _oldest(transcript, settings))
    kept = packing.filled(offers, min(int(PIN_SHARE * settings.max_tokens), packing.room // 2))
    found = packing.filled(_offers(index, transcript, ranking, allowance, settings), _room(allowance, settings))
    reason = allowance.reason if found or not kept else "the user's earlier statements may bear on it"
    return _finished([*found[:1], *kept, *found[1:]], packing, budget, settings, reason)


def search(
    index: RecallIndex,
    transcript: Transcript,
    query: str,
    query_vector: Floats | None,
    *,
    budget: int,
    settings: RecallSettings,
) -> Recall:
    """For the model's own searches, which also reach the folded part of the current tool loop."""
    if not index:
        return Recall(reason="nothing earlier is folded")
    query = _edges(query)
    intent = Intent.of(query)
    clues = clues_for(query, intent, index, transcript, settings)
    ranking = rank(index, transcript, clues, intent, query_vector)
    allowance = searching(ranking)
    allowance = allowance._replace(rows=allowance.rows & (index.chunks["position"] != transcript.question))
    corrected = _corrected(index, transcript, len(transcript))
    packing = Packing(transcript, range(index.stop, index.stop), "", corrected, budget - FRAME_TOKENS)
    found = packing.filled(_offers(index, transcript, ranking, allowance, settings), budget)
    return _finished(found, packing, budget, settings, allowance.reason)


def _opens_a_subject(asked: str, index: RecallIndex, transcript: Transcript, settings: RecallSettings) -> bool:
    """After a question on the venue, "what about parking?" asks more of it only if parking has come up."""
    return may_change_subject(asked) and is_strange(clues_for(asked, Intent.of(asked), index, transcript, settings))


def _edges(text: str) -> str:
    return text if len(text) <= 2 * QUERY_EDGE else f"{text[:QUERY_EDGE]}\n{text[-QUERY_EDGE:]}"


def _corrected(index: RecallIndex, transcript: Transcript, stop: int) -> Corrected:
    by_position: dict[int, list[tuple[Passage, Passage]]] = defaultdict(list)
    for old, new in index.ledger_to(transcript, stop).latest(stop).items():
        by_position[old.position].append((old, new))
    return by_position


def _oldest(transcript: Transcript, settings: RecallSettings) -> int:
    """The first position that may be recalled."""
    if settings.max_age_turns is None:
        return 0
    return bisect_left(transcript.turns, transcript.turns[-1] - settings.max_age_turns)


def _room(allowance: Allowance, settings: RecallSettings) -> int:
    return max(int(allowance.share * settings.max_tokens), min(LEAST_ROOM, settings.max_tokens))


def _offers(
    index: RecallIndex, transcript: Transcript, ranking: Ranking, allowance: Allowance, settings: RecallSettings
) -> Iterator[Offer]:
    rows = np.flatnonzero(allowance.rows & (index.chunks["position"] >= _oldest(transcript, settings)))
    rows = rows[np.argsort(-ranking.scores[rows], kind="stable")][:MOST_OFFERS]
    chunks = index.chunks[list(Chunk._fields)][rows].tolist()
    offered: set[int] = set()
    for place, (row, chunk) in enumerate(zip(rows.tolist(), chunks, strict=True)):
        # The code in a user's message seldom has the words of the question beside it, but is part of what was said.
        whole = place < WHOLE_MESSAGES and _is_brief_and_the_users(index, row)
        for part in (row, *(index.rows_of(chunk[0]) if whole else ())):
            if part not in offered:
                offered.add(part)
                position, start, stop, tokens = chunk if part == row else index.chunk(part)
                yield Offer(Passage(position, start, stop), ranking.scores.item(row), tokens)


def _is_brief_and_the_users(index: RecallIndex, row: int) -> bool:
    return bool(index.chunks["by_user"][row] and index.chunks["message_tokens"][row] <= WHOLE_MESSAGE_TOKENS)


def _finished(results: list[Result], packing: Packing, budget: int, settings: RecallSettings, reason: str) -> Recall:
    results = results[: settings.max_results]
    while results:
        best, supporting = arranged([hit for result in results for hit in result], packing.corrected)
        text = written(best, supporting, packing.transcript, packing.corrected)
        tokens = packing.transcript.tokenizer.count(text)
        if tokens <= budget:
            return Recall((*best, *supporting), text, reason)
        # Packing goes by an estimate, which escapes and long turn numbers can pass.
        results = results[: len(results) * budget // tokens]
    return Recall(reason=reason if reason == UNRELATED else "no match fits or is new to the prompt")
