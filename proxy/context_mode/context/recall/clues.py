"""Looks a question up. Each thing that it mentions becomes a clue: where it occurs, and what that is worth.

A clue is sought as written, then by synonym or another spelling, then as a near miss, and last in the text itself.
"""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from context_mode.context.recall.entities import entities, key_of
from context_mode.context.recall.index import RecallIndex
from context_mode.context.recall.intent import Intent, topic_of
from context_mode.context.recall.postings import Occurrences
from context_mode.context.recall.settings import RecallSettings
from context_mode.context.recall.thesaurus import Sense, everyone, senses_in
from context_mode.context.recall.words import is_character, topic_terms, words
from context_mode.context.text import plain, terms, width
from context_mode.context.transcript import Transcript

MOST_CLUES = 48
MOST_GUESSES = 6
MOST_SCANS = 3
MOST_SENSES = 6
# Short words are a slip away from many others.
SHORTEST_NAME = 4
SHORTEST_WORD = 6
SHORTEST_SCAN = 7
CHARACTER_WEIGHT = 0.5
# Most pairs of characters straddle two words, so one that is found nowhere says little.
STRADDLING_WEIGHT = 0.25
SENSE_WEIGHT = 0.8
SCAN_WEIGHT = 0.8
ASIDE_WEIGHT = 0.4
STANDS_ALONE = 3

_SPACED_WORD = re.compile(r"[A-Za-z0-9]+")
# What words and entities cannot hold: part of a hash or an id, `C++`, an operator, an emoji.
_LITERAL = re.compile(
    r"\b(?=[a-z]{0,40}\d)[a-z\d]{4,80}\b|\b[a-z]{1,20}[+#]{1,2}(?!\w)|[\u2600-\u27bf\U0001f300-\U0001faff]", re.ASCII
)


class Clue(NamedTuple):
    key: str
    found: Occurrences | None
    weight: float
    """Its rarity in the conversation, less for a doubtful match. It is greatest for a clue that is found nowhere."""
    is_entity: bool
    is_topical: bool
    """Single characters help to rank, but are too common to show that a chunk is on the topic."""


def clues_for(
    question: str, intent: Intent, index: RecallIndex, transcript: Transcript, settings: RecallSettings
) -> list[Clue]:
    topic = topic_of(question)
    topic = " , ".join([topic, *_synonyms(topic, settings.synonyms)])
    asked = list(dict.fromkeys(words(topic)))
    clues = [_word_clue(word, index) for word in asked]
    clues += [_clue(key, _spelled(key, index), index, is_entity=True) for key in dict.fromkeys(entities(topic))]
    known = {clue.key for clue in clues}
    for key in dict.fromkeys(_compounds(topic)):
        if key not in known and (found := _spelled(key, index)):
            clues.append(_clue(key, found, index, is_entity=True))
    for sense in (*senses_in(asked)[:MOST_SENSES], *([everyone()] if intent.about_people else ())):
        clues = _with_sense(clues, sense, index)
    clues += _scanned(topic, clues, index, transcript)
    unknown = [at for at, clue in enumerate(clues) if not clue.found and _guessable(clue)]
    for at in sorted(unknown, key=lambda at: not clues[at].is_entity)[:MOST_GUESSES]:
        clues[at] = _guessed(clues[at], index, settings.fuzzy_threshold)
    clues = _focused(clues, topic_of(intent.fact_questions), topic_of(question))
    return sorted(clues, key=lambda clue: (not clue.found, -clue.weight))[:MOST_CLUES]


def _focused(clues: list[Clue], asked: str, whole: str) -> list[Clue]:
    """What is said around a question counts for less than the question, if that can stand alone."""
    if asked.strip() == whole.strip() or len(topic_terms(asked)) < STANDS_ALONE:
        return clues
    asides = {*words(whole), *entities(whole)} - {*words(asked), *entities(asked)}
    return [clue._replace(weight=clue.weight * ASIDE_WEIGHT) if clue.key in asides else clue for clue in clues]


def _with_sense(clues: list[Clue], sense: Sense, index: RecallIndex) -> list[Clue]:
    """A word is one clue as written and another in any form, so that the very word counts for more."""
    if not (found := occurrences_of(sense, index)):
        return clues
    written = [clue for clue in clues if ("".join(terms(clue.key)) if clue.is_entity else clue.key) in sense.asked]
    if any(clue.found and len(clue.found.chunks) == len(found.chunks) and clue.is_topical for clue in written):
        return clues
    # That the word itself is absent no longer says that the topic is.
    absent = {clue.key: clue.is_entity for clue in written if not clue.found}
    kept = [clue for clue in clues if clue.key not in absent]
    key = next((clue.key for clue in written if clue.is_topical), sense.name)
    return [*kept, _clue(key, found, index, SENSE_WEIGHT, any(absent.values()))]


def occurrences_of(sense: Sense, index: RecallIndex) -> Occurrences | None:
    held = [found.chunks for word in sense.said if (found := _spelled(word, index))]
    if not held:
        return None
    rows = np.unique(np.concatenate(held))
    return Occurrences(rows, np.ones_like(rows))


def _word_clue(word: str, index: RecallIndex) -> Clue:
    found = index.words.find(word) or index.entities.find(word)
    if not found and len(word) <= 2 and width(word) >= 3 * len(word):
        return _clue(word, found, index, STRADDLING_WEIGHT)
    return _clue(word, found, index, CHARACTER_WEIGHT if is_character(word) else 1)


def _clue(
    key: str, found: Occurrences | None, index: RecallIndex, certainty: float = 1, is_entity: bool = False
) -> Clue:
    holders = len(found.chunks) if found else 0
    weight = certainty * math.log((len(index) + 1) / max(holders, 0.5))
    return Clue(key, found, weight, is_entity, not is_character(key))


def _spelled(key: str, index: RecallIndex) -> Occurrences | None:
    return index.entities.find(key) or index.words.find(key)


def _compounds(topic: str) -> Iterator[str]:
    """Neighbouring words run together, so that "user id" finds `userid` and "road trip" finds "roadtrip"."""
    spaced = _SPACED_WORD.findall(plain(topic).lower())[: 2 * MOST_CLUES]
    return (first + second for first, second in pairwise(spaced) if len(first) > 1 and len(second) > 1)


def _synonyms(topic: str, groups: Sequence[Sequence[str]]) -> Iterator[str]:
    said = f" {' '.join(terms(topic))} " if groups else ""
    keys = set(entities(topic)) if groups else set()
    for group in groups:
        if any(f" {' '.join(terms(name))} " in said or key_of(name) in keys for name in group if key_of(name)):
            yield from group


def _guessable(clue: Clue) -> bool:
    # A number that is nearly right is another number.
    return len(clue.key) >= (SHORTEST_NAME if clue.is_entity else SHORTEST_WORD) and not clue.key.isdigit()


def _guessed(clue: Clue, index: RecallIndex, threshold: float) -> Clue:
    near = [match for keys in (index.entities, index.words) if (match := keys.nearest(clue.key, threshold))]
    if not near:
        return clue
    found, likeness = max(near, key=lambda match: match[1])
    return _clue(clue.key, found, index, likeness**2, clue.is_entity)


def _scanned(topic: str, clues: Sequence[Clue], index: RecallIndex, transcript: Transcript) -> Iterator[Clue]:
    """Searches the folded text itself for what the index cannot hold, and for long words if it holds none of them."""
    found = {clue.key for clue in clues if clue.found}
    literals = [literal for literal in _LITERAL.findall(plain(topic).lower()) if literal not in found]
    if not found:
        literals += [word for word in topic_terms(topic) if len(word) >= SHORTEST_SCAN]
    if not literals:
        return
    texts = [message.full_text.lower() for message in transcript.messages[: index.stop]]
    for literal in list(dict.fromkeys(literals))[:MOST_SCANS]:
        holders = (index.rows_of(position) for position, text in enumerate(texts) if literal in text)
        chunks = ((row, index.chunk(row)) for rows in holders for row in rows)
        if rows := [row for row, chunk in chunks if literal in texts[chunk.position][chunk.start : chunk.stop]]:
            occurrences = Occurrences(np.array(rows, np.int32), np.ones(len(rows), np.int32))
            yield _clue(literal, occurrences, index, SCAN_WEIGHT, is_entity=True)
