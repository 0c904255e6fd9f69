"""Finds what a reply took from its conversation, and whether a prompt held it. It needs no labels and no model.

A reply *borrows* an id, a path or an exact number that an earlier message holds, or the uncommon words of an earlier
sentence. Only wording is compared, so a paraphrase or a rule that is obeyed in silence goes unseen, and a reply may
match by chance.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import filterfalse
from typing import NamedTuple

from context_mode.context.transcript import Transcript
from context_mode.formats.events import decode_json
from context_mode.formats.message import Message, valid_text
from context_mode.text.languages import topic_words
from context_mode.text.literals import identifiers
from context_mode.text.sentences import sentences
from context_mode.text.words import LONGEST_WORD, stem, terms

# A word weighs 1 if one message holds it, and next to nothing if all do.
LEAST_BORROWED = 0.5
LEAST_SHARED = 1.5
"""The least weight of the borrowed words together with those that tie the earlier sentence to the question."""
LEAST_OVERLAP = 0.5
"""The share of either sentence that the other one and the question account for."""
LEAST_ASKED = 0.5
"""A model repeats its own phrases unprompted, so a sentence of its own must also hold this share of the question."""
LONGEST_SENTENCE = 400
NEARBY = 60
MOST_READ = 20_000
"""The most characters that are read of a question or a reply."""

_THOUSANDS_MARK = re.compile(r"(?<=\d)[,\u00a0\u202f](?=\d{3}(?!\d))")
# In JSON; the second backslash of a Windows path there is no escape.
_ESCAPED_BREAK = re.compile(r"(?<!\\)\\[nrt]")
# A year, or a round number or a range of them, turns up by chance.
_COMMON_NUMBER = re.compile(r"(?:19|20)\d\d|(?:\d\.?\d?0*\b[.-]?){1,2}")
_NUMBER = re.compile(r"(?<![A-Za-z\d.])\d{1,20}(?:[.-]\d{1,20}){0,4}(?![A-Za-z\d])")


@dataclass(frozen=True)
class Borrowed:
    text: str
    """The id or the number, or the borrowed words as the reply has them."""
    position: int
    """The position of the earlier message."""
    source: str
    """The earlier sentence that holds the words."""
    terms: frozenset[str] = frozenset()
    """Empty for an id or a number, which counts only as it is written."""

    def is_in(self, messages: Sequence[Message]) -> bool:
        """Says whether one sentence of these messages holds all the words, in any order and form."""
        if not self.terms:
            return any(_find(self.text, message.derive(_text)) for message in messages)
        texts = [_written(message) for message in messages if self.terms <= message.derive(_terms)]
        if any(self.source in text for text in texts):
            return True
        return any(
            self.terms.issubset(terms(_without_thousands_marks(piece))) for text in texts for piece in _pieces(text)
        )


class _Sentence(NamedTuple):
    text: str
    terms: frozenset[str]


def lost(transcript: Transcript, sent: Sequence[Message], reply: Message) -> list[Borrowed]:
    """Returns what `reply`, the real answer to `transcript`, borrowed from it and would not have found in `sent`."""
    return [one for one in borrowed(transcript, reply) if not one.is_in(sent)]


def borrowed(transcript: Transcript, reply: Message) -> list[Borrowed]:
    """Lists the ids and numbers that a reply borrowed, and then the words that do more than restate them."""
    literals = list(_borrowed_literals(transcript, reply))
    found = {one.terms: one for one in _borrowed_words(transcript, reply)}.values()
    return [*literals, *(one for one in found if not any(literal.source in one.source for literal in literals))]


def _borrowed_literals(transcript: Transcript, reply: Message) -> Iterator[Borrowed]:
    text = reply.derive(_text)[:MOST_READ]
    # A call needs its names exactly. In prose, a name from code may be common knowledge.
    names = identifiers(text, symbols=bool(reply.calls))
    numbers = [number for number in _NUMBER.findall(text) if not any(number in name for name in names)]
    for literal in filterfalse(_COMMON_NUMBER.fullmatch, dict.fromkeys([*names, *numbers])):
        for position in reversed(range(len(transcript))):
            message = transcript.messages[position]
            if _find(literal, message.derive(_text)):
                yield Borrowed(literal, position, _sentence_with(literal, message))
                break


def _sentence_with(literal: str, message: Message) -> str:
    """Returns the sentence that holds a literal, or the part of a long sentence that does."""
    lines = (line for line in _written(message).split("\n") if literal in _without_thousands_marks(line))
    for sentence in (span.of(line) for line in lines for span in sentences(line)):
        if found := _find(literal, _without_thousands_marks(sentence)):
            is_long = len(sentence) > LONGEST_SENTENCE
            return found.string[max(0, found.start() - NEARBY) : found.end() + NEARBY] if is_long else sentence
    return literal


def _borrowed_words(transcript: Transcript, reply: Message) -> Iterator[Borrowed]:
    """Yields, for each sentence of the reply, the earlier one that shares the most with it, if that is enough."""
    spoken = _split(_written(reply)[:MOST_READ])
    weights = _WordWeights(transcript, len(spoken))
    for said in spoken:
        candidates = (
            (weights.support(said, source, message.role), position, source)
            for position, message in enumerate(transcript.messages)
            if weights.is_enough(said, message.derive(_terms))
            for source in message.derive(_sentences)
        )
        support, position, source = max(candidates, key=lambda found: found[:2], default=(0.0, 0, said))
        if support:
            taken = (said.terms & source.terms) - weights.asked
            words = dict.fromkeys(
                word for word in topic_words(_without_thousands_marks(said.text)) if stem(word) in taken
            )
            yield Borrowed(" ".join(words), position, source.text, taken)


class _WordWeights:
    """Weighs shared words by how few of the conversation's messages hold them."""

    def __init__(self, transcript: Transcript, reply_sentences: int) -> None:
        self._held = [message.derive(_terms) for message in transcript.messages]
        self._weight_of = cache(self._rarity)
        question = transcript.question
        self.asked = _topic("" if question is None else transcript.messages[question].derive(_text)[:MOST_READ])
        # Each sentence of a reply is one more chance of a match.
        self._margin = self._log(reply_sentences)

    def is_enough(self, said: _Sentence, held: frozenset[str]) -> bool:
        taken = said.terms & held
        # No word weighs more than 1, so counting rules most out.
        if not taken or len(shared := taken | (self.asked & held)) < LEAST_SHARED + self._margin:
            return False
        has_enough_new = self._weight(taken - self.asked) >= LEAST_BORROWED + self._margin
        return has_enough_new and self._weight(shared) >= LEAST_SHARED + self._margin

    def support(self, said: _Sentence, source: _Sentence, role: str) -> float:
        """Returns the weight of what ties `source` to this turn, or 0 if chance may explain it."""
        if not self.is_enough(said, source.terms):
            return 0
        if role == "assistant" and self._share(self.asked, source.terms) < LEAST_ASKED:
            return 0
        turn = said.terms | self.asked
        overlap = max(self._share(said.terms, source.terms | self.asked), self._share(source.terms, turn))
        return self._weight(source.terms & turn) if overlap >= LEAST_OVERLAP else 0

    def _share(self, whole: frozenset[str], found: frozenset[str]) -> float:
        return self._weight(whole & found) / self._weight(whole) if whole else 0

    def _weight(self, shared: frozenset[str]) -> float:
        return math.fsum(map(self._weight_of, shared))

    def _rarity(self, term: str) -> float:
        return 1 - self._log(sum(term in held for held in self._held))

    def _log(self, count: int) -> float:
        return math.log(max(1, count), len(self._held) + 2)


def _find(literal: str, text: str) -> re.Match[str] | None:
    return re.search(rf"(?<![A-Za-z\d]){re.escape(literal)}(?![A-Za-z\d])", text) if literal in text else None


def _written(message: Message) -> str:
    """Returns a message's text and its calls' values. Their names and keys are in every prompt's tool definitions."""
    values = (value for call in message.calls for value in _values(call.arguments))
    return "\n".join([_ESCAPED_BREAK.sub("\n", message.text), *values])


def _values(arguments: str) -> Iterator[str]:
    waiting: list[object] = [decode_json(arguments.encode()) or arguments]
    while waiting:
        if isinstance(value := waiting.pop(), dict | list):
            waiting += reversed(value.values() if isinstance(value, dict) else value)
        elif isinstance(value, str | int | float) and not isinstance(value, bool):
            yield valid_text(str(value))


def _without_thousands_marks(text: str) -> str:
    return _THOUSANDS_MARK.sub("", text)


def _text(message: Message) -> str:
    return _without_thousands_marks(_written(message))


def _terms(message: Message) -> frozenset[str]:
    return frozenset(terms(message.derive(_text)))


def _sentences(message: Message) -> list[_Sentence]:
    return _split(_written(message))


def _split(text: str) -> list[_Sentence]:
    return [_Sentence(piece, _topic(_without_thousands_marks(piece))) for piece in _pieces(text)]


def _topic(text: str) -> frozenset[str]:
    return frozenset(stem(word) for word in topic_words(text) if len(word) <= LONGEST_WORD)


def _pieces(text: str) -> Iterator[str]:
    """Yields sentences. One that runs on, as JSON does, is cut into lengths."""
    for start, stop in sentences(text):
        yield from (text[at : min(stop, at + LONGEST_SENTENCE)] for at in range(start, stop, LONGEST_SENTENCE))
