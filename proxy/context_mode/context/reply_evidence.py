"""Finds what a reply took from its conversation, and whether a prompt held it. It needs no labels and no model.

A reply *borrows* an id, a path or an exact number that an earlier message holds, or the uncommon words of an earlier
sentence. Only wording is compared, so a paraphrase or a rule that is obeyed in silence goes unseen, and a reply may
match by chance.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial

from context_mode.context.speakers.output import json_in, leaves
from context_mode.context.transcript import Transcript
from context_mode.formats.message import Message
from context_mode.text.languages import topic_terms, topic_words
from context_mode.text.literals import identifiers
from context_mode.text.sentences import sentences
from context_mode.text.words import stem, terms

# The least weight of the borrowed words, and of them together with those that tie their sentence to the question.
LEAST_BORROWED, LEAST_SHARED = 0.5, 1.5
# The share of either sentence that the other one and the question must account for.
LEAST_OVERLAP = 0.5
# A model repeats its own phrases unprompted, so a sentence of its own must also hold this share of the question.
LEAST_ASKED = 0.5
# The most characters that are read of a question or a reply, and that are taken for one sentence.
MOST_READ, LONGEST_SENTENCE = 20_000, 400

_without_thousands_marks = partial(re.compile(r"(?<=\d)[,\u00a0\u202f](?=\d{3}(?!\d))").sub, "")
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
            return any(_holds(message.derive(_plain), self.text) for message in messages)
        texts = [_written(message) for message in messages if self.terms <= message.derive(_terms)]
        pieces = (_without_thousands_marks(piece) for text in texts for piece in _pieces(text))
        return any(self.source in text for text in texts) or any(self.terms.issubset(terms(each)) for each in pieces)


def lost(transcript: Transcript, sent: Sequence[Message], reply: Message) -> list[Borrowed]:
    """Returns what `reply`, the real answer to `transcript`, borrowed from it and would not have found in `sent`."""
    return [one for one in borrowed(transcript, reply) if not one.is_in(sent)]


def borrowed(transcript: Transcript, reply: Message) -> list[Borrowed]:
    """Lists the ids and numbers that a reply borrowed, and then the words that do more than restate them."""
    literals = list(_borrowed_literals(transcript.messages, reply))
    found = {one.terms: one for one in _borrowed_words(transcript, reply)}.values()
    return [*literals, *(one for one in found if not any(literal.source in one.source for literal in literals))]


def _borrowed_literals(messages: Sequence[Message], reply: Message) -> Iterator[Borrowed]:
    text = _plain(reply)[:MOST_READ]
    # A call needs its names exactly. In prose, a name from code may be common knowledge.
    names = identifiers(text, symbols=bool(reply.calls))
    numbers = [number for number in _NUMBER.findall(text) if not any(number in name for name in names)]
    for literal in (each for each in dict.fromkeys([*names, *numbers]) if not _COMMON_NUMBER.fullmatch(each)):
        holders = (at for at in reversed(range(len(messages))) if _holds(messages[at].derive(_plain), literal))
        if (at := next(holders, None)) is not None:
            lines = (line for line in _written(messages[at]).split("\n") if literal in _without_thousands_marks(line))
            pieces = (piece for line in lines for piece in _pieces(line))
            sources = (piece for piece in pieces if _holds(_without_thousands_marks(piece), literal))
            yield Borrowed(literal, at, next(sources, literal))


def _borrowed_words(transcript: Transcript, reply: Message) -> Iterator[Borrowed]:
    """Yields, for each sentence of the reply, the earlier one that shares the most with it, if that is enough."""
    messages, spoken = transcript.messages, list(_pieces(_written(reply)[:MOST_READ]))
    held = [message.derive(_terms) for message in messages]
    asked = _topic("" if transcript.question is None else _written(messages[transcript.question])[:MOST_READ])
    # A word weighs 1 if one message holds it, and next to nothing if all do.
    rarity = cache(lambda term: 1 - math.log(max(1, sum(term in each for each in held)), len(held) + 2))
    # Each sentence of a reply is one more chance of a match.
    margin = math.log(max(1, len(spoken)), len(held) + 2)

    def weight(words: frozenset[str]) -> float:
        return math.fsum(map(rarity, words))

    def share(whole: frozenset[str], found: frozenset[str]) -> float:
        return weight(whole & found) / weight(whole) if whole else 0

    def is_enough(said: frozenset[str], source: frozenset[str]) -> bool:
        taken, shared = (said - asked) & source, (said | asked) & source
        return bool(taken) and weight(taken) >= LEAST_BORROWED + margin and weight(shared) >= LEAST_SHARED + margin

    for sentence, said in zip(spoken, map(_topic, spoken), strict=True):
        candidates = [
            (weight(source & (said | asked)), at, text, (said - asked) & source)
            for at in range(len(messages))
            if is_enough(said, held[at])
            for text, source in messages[at].derive(_sentences)
            if is_enough(said, source)
            and max(share(said, source | asked), share(source, said | asked)) >= LEAST_OVERLAP
            if messages[at].role != "assistant" or share(asked, source) >= LEAST_ASKED
        ]
        if candidates:
            _, at, text, taken = max(candidates, key=lambda found: found[:2])
            words = (word for word in topic_words(_without_thousands_marks(sentence)) if stem(word) in taken)
            yield Borrowed(" ".join(dict.fromkeys(words)), at, text, taken)


def _holds(text: str, literal: str) -> bool:
    return literal in text and bool(re.search(rf"(?<![A-Za-z\d]){re.escape(literal)}(?![A-Za-z\d])", text))


def _written(message: Message) -> str:
    """Returns a message's text and its calls' values. Their names and keys are in every prompt's tool definitions."""
    parsed = [json_in(text) or text if text.lstrip().startswith("{") else text for _, text in message.calls]
    values = (str(value) for _, value, _ in leaves(parsed) if not isinstance(value, bool))
    return "\n".join([_ESCAPED_BREAK.sub("\n", message.text), *values])


def _plain(message: Message) -> str:
    return _without_thousands_marks(_written(message))


def _terms(message: Message) -> frozenset[str]:
    return frozenset(terms(message.derive(_plain)))


def _sentences(message: Message) -> list[tuple[str, frozenset[str]]]:
    return [(piece, _topic(piece)) for piece in _pieces(_written(message))]


def _topic(text: str) -> frozenset[str]:
    return frozenset(topic_terms(_without_thousands_marks(text)))


def _pieces(text: str) -> Iterator[str]:
    """Yields sentences. One that runs on, as JSON does, is cut into lengths."""
    for start, stop in sentences(text):
        yield from (text[at : min(stop, at + LONGEST_SENTENCE)] for at in range(start, stop, LONGEST_SENTENCE))
