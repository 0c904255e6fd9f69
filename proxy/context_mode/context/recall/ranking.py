"""Scores every chunk for one question.

Words, entities and vectors are each measured in standard deviations, so that they can be added with no regard to their
scales. Every other constant here is in the same unit.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from context_mode.context.recall.clues import Clue
from context_mode.context.recall.index import RecallIndex
from context_mode.context.recall.intent import Intent
from context_mode.context.recall.links import links_from
from context_mode.context.recall.postings import Rows, Scores
from context_mode.context.recall.vectors import Floats
from context_mode.context.text import terms
from context_mode.context.transcript import Transcript

WORDS = 0.5
CONTEXT = 1.0
MEANING = 1.0
LINKS = 6.0
# A topic, once named, is taken as read for a while: this much of a clue is left one chunk later, or earlier.
CARRIED_ON = 0.9
CARRIED_BACK = 0.8
# What a message gains of the match of the ones 1 and 2 before it (an answer follows its question), and after it.
FROM_EARLIER = (0.5, 0.35)
FROM_LATER = (0.35, 0.2)
FROM_SAME_MESSAGE = 0.5
USER = 5.0
QUIET_SHARE = 0.35
SPEAKER = 4.0
NEWS = 0.7
LENGTH = 1.0
RECENCY = 0.3
TIME_ASKED_FOR = 4.0
LONG_MESSAGE_TOKENS = 130
# A name that opens this share of the chunks is a speaker's.
SPEAKER_SHARE = 0.1
COMPLETE = 0.55
RELATED_LIKENESS = 0.15
RELATED_CONTEXT = 0.1


@dataclass(frozen=True, eq=False)
class Ranking:
    """Arrays have an item for each chunk."""

    scores: Scores
    related: Rows
    """Something ties the chunk to the question, however loosely."""
    worded: Rows
    """It holds a clue."""
    coverage: Scores
    """The share of the question's clues, by weight, that the chunk holds."""
    held: NDArray[np.int64]
    """How many different clues those are."""
    likeness: Scores
    meaning: Scores
    """Likeness that holds from zero as well as from the conversation's centre."""
    context: Scores
    """From 0 to 1, how near the clues are."""
    links: Scores
    names_speaker: bool


def rank(
    index: RecallIndex, transcript: Transcript, clues: Sequence[Clue], intent: Intent, vector: Floats | None
) -> Ranking:
    speakers = _speakers_named(index, clues)
    spoken = np.isin(index.chunks["speaker"], list(speakers.values())) if speakers else np.zeros(len(index), bool)
    # The others greet a speaker by name, so the name as a word would point at the wrong side.
    clues = [clue for clue in clues if not any(name.startswith(clue.key) for name in speakers)]
    weights, counts = _table(clues, len(index))
    worded = counts.sum(axis=0) > 0
    coverage, held = _coverage(clues, len(index))
    likeness = meaning = np.zeros(len(index))
    if cosines := index.vectors and index.vectors.cosines(vector):
        likeness = cosines[0].astype(np.float64)
        meaning = np.minimum(likeness, cosines[1])
    match = WORDS * _standard(_bm25(index, weights, counts)) + MEANING * _standard(likeness)
    context, timely = _context(weights, counts), _timely(index, intent)
    prior = _prior(index, intent) + SPEAKER * spoken + TIME_ASKED_FOR * timely
    # A question that names a speaker has no one left to identify.
    holders = np.zeros_like(worded) if speakers else held > 0 if held.any() else worded
    links = links_from(match + prior, holders, coverage, index, transcript, clues)
    scores = _with_neighbours(index, match) + CONTEXT * _standard(context) + LINKS * links + prior
    if intent.refers_back and not intent.about_user:
        # If one chunk alone holds what is referred to, it is the best match, whoever wrote it.
        complete = (held > 1) & (held == held.max()) & (coverage > COMPLETE)
        scores[complete & (complete.sum() == 1)] = scores.max() + RECENCY
    context /= context.max() or 1
    related = worded | (context > RELATED_CONTEXT) | (likeness > RELATED_LIKENESS)
    related |= spoken | (links > 0) | (timely > 0.5)
    return Ranking(scores.round(4), related, worded, coverage, held, likeness, meaning, context, links, bool(speakers))


def _speakers_named(index: RecallIndex, clues: Sequence[Clue]) -> dict[str, int]:
    keys = {clue.key for clue in clues}
    return {name: number for name, number in index.derive(_speakers).items() if not keys.isdisjoint(terms(name))}


def _speakers(index: RecallIndex) -> dict[str, int]:
    shares = np.bincount(index.chunks["speaker"]) / len(index)
    frequent = np.flatnonzero(shares >= SPEAKER_SHARE).tolist()
    return {name: number for number in frequent if (name := index.speakers[number])}


def _table(clues: Sequence[Clue], size: int) -> tuple[Floats, Floats]:
    """A column of weights, and a row of counts for each clue that was found."""
    found = [(clue.weight, clue.found) for clue in clues if clue.found]
    counts = np.zeros((len(found), size), np.float32)
    for row, (_, occurrences) in zip(counts, found, strict=True):
        row[occurrences.chunks] = occurrences.counts
    return np.array([weight for weight, _ in found], np.float32).reshape(-1, 1), counts


def _coverage(clues: Sequence[Clue], size: int) -> tuple[Scores, NDArray[np.int64]]:
    """Weights are evened out, or the conversation's main topic would count for nothing beside one unknown word."""
    topical = [clue for clue in clues if clue.is_topical]
    coverage = np.zeros(size)
    # A word may be a clue twice over, as a name or in its other forms.
    numbers = {clue.key: number for number, clue in enumerate(topical)}
    holds = np.zeros((len(topical), size), bool)
    for clue in topical:
        if clue.found:
            coverage[clue.found.chunks] += math.sqrt(clue.weight)
            holds[numbers[clue.key], clue.found.chunks] = True
    return coverage / (sum(math.sqrt(clue.weight) for clue in topical) or 1), holds.sum(axis=0)


def _bm25(index: RecallIndex, weights: Floats, counts: Floats) -> Scores:
    lengths = index.chunks["words"]
    saturation = (0.6 + 0.4 * lengths / max(lengths.mean(), 1)).astype(np.float32)
    scores: Scores = (weights * counts / (counts + saturation)).sum(axis=0, dtype=np.float64)
    return scores


def _context(weights: Floats, counts: Floats) -> Scores:
    """Each clue counts once, by its nearest occurrence: "the phone is ..." then gains from the name just before it."""
    rows = np.arange(counts.shape[1], dtype=np.float32)
    far = np.float32(200)

    def distance(held: Rows) -> Floats:
        gaps: Floats = np.minimum(rows - np.maximum.accumulate(np.where(held, rows, -far), axis=1), far)
        return gaps

    onward = distance(counts > 0) * np.float32(np.log(CARRIED_ON))
    backward = distance(counts[:, ::-1] > 0)[:, ::-1] * np.float32(np.log(CARRIED_BACK))
    scores: Scores = (weights * np.exp(np.maximum(onward, backward))).sum(axis=0, dtype=np.float64)
    return scores


def _messages(index: RecallIndex) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Each message's first row, and each row's message."""
    opens = np.diff(index.chunks["position"], prepend=-1) > 0
    return np.flatnonzero(opens), np.cumsum(opens) - 1


def _with_neighbours(index: RecallIndex, match: Scores) -> Scores:
    firsts, owners = index.derive(_messages)
    best = np.maximum.reduceat(match, firsts)
    lent = np.zeros(len(best))
    for gap, (earlier, later) in enumerate(zip(FROM_EARLIER, FROM_LATER, strict=True), 1):
        lent[gap:] = np.maximum(lent[gap:], earlier * best[:-gap])
        lent[:-gap] = np.maximum(lent[:-gap], later * best[gap:])
    scores: Scores = match + FROM_SAME_MESSAGE * (best[owners] - match) + lent[owners]
    return scores


def _prior(index: RecallIndex, intent: Intent) -> Scores:
    """How likely a chunk is to be wanted, whatever the topic."""
    # "Which port does the server use?" names no one, but it was the user who knew.
    by_user = intent.about_user or (not intent.about_assistant and index.derive(_is_drowned_out))
    return index.derive(_prior_for, by_user, intent.just_now)


def _prior_for(index: RecallIndex, by_user: bool, just_now: bool) -> Scores:
    """News names things, dates them and brings new words."""
    chunks = index.chunks
    novelty = np.log1p(np.minimum(chunks["debuts"], 4)) * (not just_now)
    news = novelty + chunks["personal"] + chunks["dated"] + chunks["names"]
    bulk = np.log(np.maximum(chunks["message_tokens"] / LONG_MESSAGE_TOKENS, 1))
    recency = RECENCY * np.linspace(0, 1, len(index))
    prior: Scores = USER * by_user * chunks["by_user"] + NEWS * news - LENGTH * bulk + recency
    return prior


def _is_drowned_out(index: RecallIndex) -> bool:
    """Long replies hold a question's words by their bulk alone."""
    tokens = index.chunks["tokens"]
    return bool(tokens[index.chunks["by_user"]].sum() < QUIET_SHARE * tokens.sum())


def _timely(index: RecallIndex, intent: Intent) -> Scores:
    """Near 1 for the turns that "what I just said" or "my first question" points at."""
    if not (intent.just_now or intent.at_the_start):
        return np.zeros(len(index))
    turns = index.chunks["turn"]
    timely: Scores = intent.just_now * 0.93 ** (turns[-1] - turns) + intent.at_the_start * 0.6 ** (turns - turns[0])
    return timely


def _standard(scores: Scores) -> Scores:
    centred = scores - scores.sum() / len(scores)
    spread = math.sqrt(np.square(centred).sum() / len(scores))
    return centred / spread if spread > 1e-6 else np.zeros(len(scores))
