"""Chooses what to recall for a question. The block counts at most its budget.

`select` reads nothing after the newest message that a person spoke, so its result stays the same through a tool loop.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from context_mode.context.policy import RecallSettings
from context_mode.context.recall.asking import pointed, query_of, recent_stems, widened
from context_mode.context.recall.index import Passage, RecallIndex
from context_mode.context.recall.layout import LEAD_IN, OPERATOR_PREVAILS, WIDE_LEAD_IN, Hit, merged, written
from context_mode.context.recall.packing import Packing, Prompt
from context_mode.context.speakers import Kind, kind_at
from context_mode.context.transcript import Transcript
from context_mode.text.pauses import pausing
from context_mode.text.search.dialogue import Ranking, rank
from context_mode.text.search.need import COVERED
from context_mode.text.search.query import Query
from context_mode.text.search.vectors import Floats

NOTHING_FOLDED = "nothing before the question is folded"
ABOUT_EVERYTHING = "the request is about the whole conversation, so it gets all that fits"
FRAME_TOKENS = 40
LEAST_ROOM = 200
MOST_OFFERS = 300
# Packing ends once this many offers in a row have not fitted.
MOST_MISSES = 12
SPARE_SHARE = 0.05
SPARE_NEARNESS = 0.12

_WIDE_ORDER = (Kind.SPEECH, Kind.REPLY, Kind.RESULT, Kind.INJECTED)


class Recall(NamedTuple):
    hits: tuple[Hit, ...] = ()
    """In the order of the block."""
    block: str = ""
    reason: str = ""


def select(
    index: RecallIndex,
    transcript: Transcript,
    vector: Floats | None,
    prompt: Prompt,
    *,
    budget: int,
    settings: RecallSettings,
    gated: bool = True,
) -> Recall:
    """`index` ends at or before the question, and `vector` is that of its query's text."""
    if transcript.question is None or not index.passages:
        return Recall(reason=NOTHING_FOLDED)
    recent = recent_stems(transcript, index.stop) if gated else set()
    query = query_of(transcript)
    ranking = _ranked(index, transcript, query, vector, settings, recent, gated)
    packing = Packing(index, transcript, prompt, query, range(index.stop, transcript.question + 1))
    oldest = _oldest(transcript, settings)
    free = budget - FRAME_TOKENS
    is_request = ranking.reason != COVERED and (query.looks_back or not query.asks_fact)
    spare = _spare(index, transcript, ranking, prompt) if is_request else []
    kept, used = _filled(packing, spare, oldest, min(int(SPARE_SHARE * settings.max_tokens), free // 2))
    room = min(max(int(ranking.share * settings.max_tokens), LEAST_ROOM), settings.max_tokens, free - used)
    found, _ = _filled(packing, _offers(index, ranking), oldest, room)
    reason = "what the user said earlier may bear on it" if kept and not found else ranking.reason
    return _finished([*found[:1], *kept, *found[1:]][: settings.max_results], packing, budget, reason, ranking)


def select_widely(
    index: RecallIndex,
    transcript: Transcript,
    vector: Floats | None,
    prompt: Prompt,
    *,
    budget: int,
    settings: RecallSettings,
) -> Recall:
    """Fills the budget for a request about the whole conversation.

    The person's turns come first if all of them fit, then the best passages, then whole messages, the closest first.
    """
    query = replace(query_of(transcript), asks_fact=True, looks_back=True)
    ranking = _ranked(index, transcript, query, vector, settings, set(), gated=False)
    packing = Packing(index, transcript, prompt, query, range(index.stop, len(transcript)))
    oldest, room = _oldest(transcript, settings), budget - FRAME_TOKENS
    scores = np.zeros(index.stop)
    np.maximum.at(scores, index.dialogue.messages, ranking.scores)
    hidden = [at for at in range(oldest, index.stop) if at not in prompt.whole and transcript.messages[at].full_text]
    kinds = {at: kind_at(transcript.messages, at) for at in hidden}
    results: list[list[Hit]] = []

    def take(positions: Iterable[int]) -> None:
        nonlocal room
        for at in positions:
            if (size := transcript.tokens(at, at + 1) + 2) <= room and (parts := packing.whole(at)):
                packing.keep(parts)
                results.append([Hit(*part, scores.item(at)) for part in parts])
                room -= size
                del kinds[at]

    turns = [at for at in hidden if kinds[at] is Kind.SPEECH and transcript.tokens(at, at + 1) <= room // 4]
    take(turns if sum(transcript.tokens(at, at + 1) + 2 for at in turns) <= room else ())
    passages, used = _filled(packing, _offers(index, ranking), oldest, min(room, settings.max_tokens))
    results, room = results + passages, room - used
    take(sorted(kinds, key=lambda at: (at in prompt.older, _WIDE_ORDER.index(kinds[at]), -scores[at], -at)))
    return _finished(results, packing, budget, ABOUT_EVERYTHING, ranking)


def search(
    index: RecallIndex,
    transcript: Transcript,
    query: Query,
    vector: Floats | None,
    prompt: Prompt,
    *,
    budget: int,
    settings: RecallSettings,
) -> Recall:
    """For the model's own searches, which also reach the folded part of the current tool loop."""
    if not index.passages:
        return Recall(reason=NOTHING_FOLDED)
    asked = replace(query, asks_fact=True, looks_back=True)
    ranking = _ranked(index, transcript, asked, vector, settings, set(), gated=False)
    question = transcript.question
    packing = Packing(index, transcript, prompt, query, range(0) if question is None else range(question, question + 1))
    found, _ = _filled(packing, _offers(index, ranking), _oldest(transcript, settings), budget - FRAME_TOKENS)
    return _finished(found[: settings.max_results], packing, budget, ranking.reason, ranking)


def _ranked(
    index: RecallIndex,
    transcript: Transcript,
    query: Query,
    vector: Floats | None,
    settings: RecallSettings,
    recent: set[str],
    gated: bool,
) -> Ranking:
    def text_of(row: int) -> str:
        return index.passages[row].of(transcript)

    query, favoured = pointed(query, index, transcript)
    query = widened(query, index, settings)
    return rank(index.dialogue, query, vector, recent=recent, favoured=favoured, text_of=text_of, gated=gated)


def _offers(index: RecallIndex, ranking: Ranking) -> Iterator[Hit]:
    for row in ranking.order[:MOST_OFFERS].tolist():
        yield Hit(*index.passages[index.repeated.get(row, row)], ranking.scores.item(row))


def _spare(index: RecallIndex, transcript: Transcript, ranking: Ranking, prompt: Prompt) -> list[Hit]:
    """A preference seldom shares a word with the request that it bears on, so little nearness is asked of it."""
    hits = []
    for pin in (pin for pin in prompt.spare if 0 <= pin.position < index.stop):
        if (start := transcript.messages[pin.position].text.find(pin.text)) >= 0:
            row = bisect_right(index.passages, (pin.position, start), key=lambda chunk: chunk[:2]) - 1
            hits.append(Hit(pin.position, start, start + len(pin.text), round(ranking.nearness.item(row), 4)))
    return sorted((hit for hit in hits if hit.score > SPARE_NEARNESS), key=lambda hit: -hit.score)


def _oldest(transcript: Transcript, settings: RecallSettings) -> int:
    """The first position that may be recalled."""
    if settings.max_age_turns is None:
        return 0
    return bisect_left(transcript.turns, transcript.turns[-1] - settings.max_age_turns)


def _filled(packing: Packing, offers: Iterable[Hit], oldest: int, room: int) -> tuple[list[list[Hit]], int]:
    """Each offer that still fits, with what goes with it; and the room that they take."""
    results = []
    used = 0
    misses = 0
    for offer in pausing(offer for offer in offers if offer.position >= oldest):
        parts = packing.quoting(Passage(*offer[:3]), room - used)
        misses = misses + 1 if parts is None else 0
        if misses > MOST_MISSES:
            break
        if parts:
            used += packing.cost(parts)
            packing.keep(parts)
            results.append([Hit(*part, offer.score) for part in parts])
    return results, used


def _finished(results: list[list[Hit]], packing: Packing, budget: int, reason: str, ranking: Ranking) -> Recall:
    transcript, prompt = packing.transcript, packing.prompt
    lead_in = (
        WIDE_LEAD_IN if reason == ABOUT_EVERYTHING else LEAD_IN
    ) + f" {OPERATOR_PREVAILS}" * prompt.has_operator_pins
    versions = {at: f"an OLDER version of message {newest + 1}" for at, newest in prompt.older.items()}
    while results:
        hits = merged([hit for result in results for hit in result], transcript)
        text = written(hits, lead_in, packing.index, transcript, versions)
        tokens = transcript.tokenizer.count(text)
        if tokens <= budget:
            return Recall(tuple(hits), text, reason)
        # Packing goes by an estimate, which dates, names and escapes can pass.
        results = results[: len(results) * budget // tokens]
    return Recall(reason="no match fits or is new to the prompt" if ranking.share else ranking.reason)
