"""Reads what the newest message asks, and whose words it points at."""

from bisect import bisect_left
from dataclasses import replace

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import OSA

from context_mode.context.policy import RecallSettings
from context_mode.context.recall.index import SHORTEST_SPELLING, RecallIndex
from context_mode.context.speakers import own_words, stamp_of
from context_mode.context.transcript import Transcript
from context_mode.formats.message import Message
from context_mode.text.languages import Cue, has_cue, topic_words
from context_mode.text.search.dialogue import Mask
from context_mode.text.search.postings import literal_key, literals
from context_mode.text.search.query import FEW_WORDS, Query
from context_mode.text.words import stem, terms, words

RECENT_MESSAGES, RECENT_CHARACTERS = 4, 10_000
MOST_RESPELLINGS = 6
OPENING_TURNS = 2


def query_of(transcript: Transcript) -> Query:
    """Returns the query of the newest message that a person spoke."""
    question = transcript.question
    return Query() if question is None else transcript.messages[question].derive(_query, typed_last(transcript)[1])


def typed_last(transcript: Transcript) -> tuple[str, str]:
    """Returns the newest message that a person spoke and the one before it, without their client's template."""
    spoken = filter(transcript.is_speech, range(-1 if transcript.question is None else transcript.question, -1, -1))
    typed = (transcript.messages[at].derive(_typed) for at in spoken)
    return next(typed, ""), next(typed, "")


def recent_stems(transcript: Transcript, start: int) -> set[str]:
    """Returns the stems of the exchanges just before the question, as far as they are after `start`."""
    stop = transcript.question or 0
    recent = transcript.messages[max(start, stop - RECENT_MESSAGES) : stop]
    return {term for message in recent for term in message.derive(_stems).split()}


def widened(query: Query, index: RecallIndex, settings: RecallSettings) -> Query:
    """Adds the policy's other names for what a query mentions, and puts its slips right."""
    weights = dict(query.words)
    said = f" {' '.join(terms(query.text))} " if settings.synonyms else ""
    for group in settings.synonyms:
        if any(f" {' '.join(terms(name))} " in said or literal_key(name) in weights for name in group if words(name)):
            weights |= {word: 1.0 for name in group for word in (*topic_words(name), *literals(name))}
    # A number that is nearly right is another number, and few slips are in the first letter.
    spelled = (word for word in weights if len(word) >= SHORTEST_SPELLING and word.isalpha())
    for word in [word for word in spelled if not index.dialogue.words.holders(stem(word)).size][:MOST_RESPELLINGS]:
        start, stop = (bisect_left(index.spellings, chr(ord(word[0]) + step)) for step in (0, 1))
        rivals, least = index.spellings[start:stop], settings.fuzzy_threshold
        if near := process.extractOne(word, rivals, scorer=OSA.normalized_similarity, score_cutoff=least):
            weights[near[0]] = weights.pop(word) * near[1] ** 2
    return replace(query, words=weights)


def pointed(query: Query, index: RecallIndex, transcript: Transcript) -> tuple[Query, Mask | None]:
    """Returns what is left to search for, and the chunks that a query points at by their speaker or their place."""
    if query.asks_fact and len(query.words) <= 2 * FEW_WORDS and has_cue(query.text, Cue.OUTSET):
        return query, np.array(transcript.turns[: index.stop], np.intp)[index.dialogue.messages] <= OPENING_TURNS
    named = [name for name in index.speakers if (parts := set(words(name))) and parts <= query.words.keys()]
    if not named or len(index.speakers) < 2 or not (query.asks or query.looks_back):
        return query, None
    # The others greet a speaker by name, so the name as a word would point at the wrong side.
    names = words(" ".join(named))
    rest = {word: weight for word, weight in query.words.items() if word not in names}
    return replace(query, words=rest), np.logical_or.reduce([index.speakers[name] for name in named])


def _query(message: Message, before: str) -> Query:
    return Query.of(message.derive(_typed), before)


def _typed(message: Message) -> str:
    """Returns the person's own words. A paste counts only if those, such as "fix this", name too little."""
    text, opening = message.text, stamp_of(message.text)[1]
    typed = "\n".join(text[max(start, opening) : stop] for start, stop in own_words(message))
    return typed if len(topic_words(typed[:RECENT_CHARACTERS])) >= FEW_WORDS else text[opening:]


def _stems(message: Message) -> str:
    text = message.full_text[:RECENT_CHARACTERS]
    return " ".join({*terms(text), *map(stem, literals(text))})
