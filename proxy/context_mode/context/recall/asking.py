"""What the newest message asks, and whose words it points at."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import OSA

from context_mode.context.policy import RecallSettings
from context_mode.context.recall.index import SHORTEST_SPELLING, RecallIndex
from context_mode.context.speakers import Kind, kind_at, own_words, stamp_of
from context_mode.context.transcript import Transcript
from context_mode.formats.message import Message
from context_mode.text.languages import Cue, has_cue, topic_words
from context_mode.text.search.dialogue import Marks
from context_mode.text.search.keys import literal_key, literals
from context_mode.text.search.query import Query
from context_mode.text.words import stem, terms, words

RECENT_MESSAGES = 4
RECENT_CHARACTERS = 10_000
MOST_RESPELLINGS = 6
OPENING_TURNS = 2
# A person's words are searched for without what surrounds them, if they name this many things.
STANDS_ALONE = 2


def query_of(transcript: Transcript) -> Query:
    """Of the newest message that a person spoke."""
    if transcript.question is None:
        return Query()
    return transcript.messages[transcript.question].derive(_query, typed_last(transcript)[1])


def typed_last(transcript: Transcript) -> tuple[str, str]:
    """The newest message that a person spoke and the one before it, without their client's template."""
    messages = transcript.messages
    if transcript.question is None:
        return "", ""
    earlier = (at for at in reversed(range(transcript.question)) if kind_at(messages, at) is Kind.SPEECH)
    before = next(earlier, None)
    return messages[transcript.question].derive(_typed), "" if before is None else messages[before].derive(_typed)


def widened(query: Query, index: RecallIndex, settings: RecallSettings) -> Query:
    """With the policy's other names for what it mentions, and with its slips put right."""
    weights = dict(query.words)
    said = f" {' '.join(terms(query.text))} " if settings.synonyms else ""
    for group in settings.synonyms:
        if any(f" {' '.join(terms(name))} " in said or literal_key(name) in weights for name in group if words(name)):
            weights |= {word: 1.0 for name in group for word in (*topic_words(name), *literals(name))}
    unknown = [word for word in weights if _may_be_a_slip(word, index)]
    for word in unknown[:MOST_RESPELLINGS]:
        if near := _nearest(word, index.spellings, settings.fuzzy_threshold):
            weights[near[0]] = weights.pop(word) * near[1] ** 2
    return replace(query, words=weights)


def pointed(query: Query, index: RecallIndex, transcript: Transcript) -> tuple[Query, Marks | None]:
    """The chunks that a query points at by their speaker or their place, and what is left to search for."""
    if query.asks_fact and has_cue(query.text, Cue.OUTSET) and len(query.words) <= 2 * STANDS_ALONE:
        turns = np.array(transcript.turns[: index.stop], np.intp)[index.dialogue.messages]
        return query, turns <= OPENING_TURNS
    named = [name for name in index.speakers if (parts := set(words(name))) and parts <= query.words.keys()]
    if not named or len(index.speakers) < 2 or not (query.asks or query.looks_back):
        return query, None
    # The others greet a speaker by name, so the name as a word would point at the wrong side.
    names = set(words(" ".join(named)))
    rest = {word: weight for word, weight in query.words.items() if word not in names}
    marks: Marks = np.logical_or.reduce([index.speakers[name] for name in named])
    return replace(query, words=rest), marks


def recent_stems(transcript: Transcript, start: int) -> set[str]:
    """Of the exchanges just before the question, as far as they are after `start`."""
    stop = transcript.question or 0
    recent = transcript.messages[max(start, stop - RECENT_MESSAGES) : stop]
    return {term for message in recent for term in message.derive(_stems).split()}


def _query(message: Message, before: str) -> Query:
    return Query.of(message.derive(_typed), before)


def _typed(message: Message) -> str:
    """A paste counts only if the words around it, such as "fix this", name too little."""
    text = message.text
    _, opening = stamp_of(text)
    typed = "\n".join(text[max(start, opening) : stop] for start, stop in own_words(message))
    return typed if len(topic_words(typed[:RECENT_CHARACTERS])) >= STANDS_ALONE else text[opening:]


def _stems(message: Message) -> str:
    text = message.full_text[:RECENT_CHARACTERS]
    return " ".join({*terms(text), *map(stem, literals(text))})


def _may_be_a_slip(word: str, index: RecallIndex) -> bool:
    """A number that is nearly right is another number."""
    return len(word) >= SHORTEST_SPELLING and word.isalpha() and not index.dialogue.words.holders(stem(word))[0].size


def _nearest(word: str, spellings: Sequence[str], threshold: float) -> tuple[str, float, int] | None:
    """Few slips are in the first letter, so that must match."""
    rivals = spellings[bisect_left(spellings, word[0]) : bisect_left(spellings, chr(ord(word[0]) + 1))]
    return process.extractOne(word, rivals, scorer=OSA.normalized_similarity, score_cutoff=threshold)
