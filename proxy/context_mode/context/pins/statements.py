"""Reads the sentences that a person typed, each once, for its words and cues."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from context_mode.context.speakers import own_words, stamp_of
from context_mode.context.transcript import Transcript
from context_mode.formats.message import Message
from context_mode.text.languages import Cue, cues_of, is_question, topic_terms
from context_mode.text.sentences import Span
from context_mode.text.words import terms, words

LONGEST_SENTENCE = 600
# Of a message with more sentences than this, the first and the last are read.
MOST_SENTENCES = 400

# The words of these cues say how a thing is meant, and not what it is.
_FRAMING = (Cue.STANDING, Cue.CHANGE, Cue.PREFERENCE, Cue.AVERSION, Cue.FORGET, Cue.PROPOSAL)
_OTHER_CUES = (Cue.FIRST_PERSON, Cue.NEGATION, Cue.ANSWERS, Cue.POINTER)
# A run-on sentence is read in stretches that end between clauses, or failing that between words.
_STRETCH = re.compile(r"\S.{0,299}$|\S.{0,298}[,;，；、،]|\S.{0,299}(?<=\S)(?=\s)|\S{1,300}")
CLAUSE = re.compile(r"[^,;，；]+")


class Sentence(NamedTuple):
    """Points at a place in the text of the message at `position`."""

    position: int
    start: int
    stop: int

    def of(self, transcript: Transcript) -> str:
        return transcript.messages[self.position].text[self.start : self.stop]


class Wording(NamedTuple):
    text: str
    length: int
    """The number of its words."""
    subject: frozenset[str]
    """The stems of the words that say what it is about."""
    cues: frozenset[Cue]
    asks: bool


def statements(transcript: Transcript, positions: Iterable[int]) -> list[tuple[Sentence, Wording]]:
    """Returns the sentences that a person typed in the messages at these positions."""
    spoken = filter(transcript.is_speech, positions)
    return [(Sentence(at, *span), wording) for at in spoken for span, wording in sentences_of(transcript.messages[at])]


def sentences_of(message: Message) -> list[tuple[Span, Wording]]:
    return message.derive(_sentences_of)


@lru_cache(maxsize=4096)
def wording_of(text: str) -> Wording:
    found = cues_of(text, (*_FRAMING, *_OTHER_CUES))
    framing = terms(" ".join(phrase for cue in _FRAMING for phrase in found.get(cue, ())))
    subject = frozenset(topic_terms(text)).difference(framing)
    return Wording(text, len(words(text)), subject, frozenset(found), is_question(text))


def _sentences_of(message: Message) -> list[tuple[Span, Wording]]:
    spans: list[Span] = []
    opening = stamp_of(message.text)[1]
    for span in (Span(max(start, opening), stop) for start, stop in own_words(message) if stop > opening):
        is_long = span.stop - span.start > LONGEST_SENTENCE
        spans += [Span(*found.span()) for found in _STRETCH.finditer(message.text, *span)] if is_long else [span]
    del spans[MOST_SENTENCES // 2 : -MOST_SENTENCES // 2]
    return [(span, wording_of(span.of(message.text))) for span in spans]
