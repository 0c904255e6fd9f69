"""The sentences that a person typed, each read once for its words and cues."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from context_mode.context.speakers import own_words
from context_mode.context.speakers.prose import stamp_of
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

_BARE_NUMBER = re.compile(r"\s{0,4}([#$€£¥+]?\d[\d .,:/-]{0,24}?)\s{0,4}")
_CLAUSE_END = re.compile(r"[,;，；、،] ?")


class Sentence(NamedTuple):
    """A place in the text of the message at `position`."""

    position: int
    start: int
    stop: int

    def of(self, transcript: Transcript) -> str:
        return transcript.messages[self.position].text[self.start : self.stop]


@dataclass(frozen=True, slots=True)
class Wording:
    text: str
    length: int
    """In words."""
    subject: frozenset[str]
    """The stems of the words that say what it is about."""
    cues: frozenset[Cue]
    asks: bool


class Statement(NamedTuple):
    position: int
    span: Span
    wording: Wording

    @property
    def sentence(self) -> Sentence:
        return Sentence(self.position, *self.span)


def statements(transcript: Transcript, positions: Iterable[int]) -> list[Statement]:
    """Returns the sentences that a person typed in the messages at these positions."""
    spoken = filter(transcript.is_speech, positions)
    return [Statement(at, span, wording) for at in spoken for span, wording in sentences_of(transcript.messages[at])]


def sentences_of(message: Message) -> tuple[tuple[Span, Wording], ...]:
    return message.derive(_sentences_of)


@lru_cache(maxsize=4096)
def wording_of(text: str) -> Wording:
    found = cues_of(text, (*_FRAMING, *_OTHER_CUES))
    framing = terms(" ".join(phrase for cue in _FRAMING for phrase in found.get(cue, ())))
    subject = frozenset(topic_terms(text)).difference(framing)
    return Wording(text, len(words(text)), subject, frozenset(found), is_question(text))


def _sentences_of(message: Message) -> tuple[tuple[Span, Wording], ...]:
    text = message.text
    _, opening = stamp_of(text)
    if number := _BARE_NUMBER.fullmatch(text, opening):
        # It has no word in it, and still answers a question.
        return ((Span(*number.span(1)), wording_of(number[1])),)
    unstamped = (Span(max(start, opening), stop) for start, stop in own_words(message) if stop > opening)
    spans = [piece for span in unstamped for piece in _within_limit(text, span)]
    del spans[MOST_SENTENCES // 2 : -MOST_SENTENCES // 2]
    return tuple((span, wording_of(span.of(text))) for span in spans)


def _within_limit(text: str, span: Span) -> Iterator[Span]:
    """A run-on sentence is read in stretches that end between clauses, or failing that between words."""
    start = span.start
    while span.stop - start > LONGEST_SENTENCE:
        limit = start + LONGEST_SENTENCE // 2
        ends = [end.end() for end in _CLAUSE_END.finditer(text, start, limit)]
        stop = ends[-1] if ends else text.rfind(" ", start, limit) + 1 or limit
        if piece := text[start:stop].rstrip():
            yield Span(start, start + len(piece))
        start = stop
    yield Span(start, span.stop)
