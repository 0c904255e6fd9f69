"""Finds the parts of a message that some other text repeats word for word."""

from collections.abc import Iterator

import regex
from propcache.api import cached_property

from context_mode.text.sentences import Span, sentences

# Shorter runs of words, and shorter sentences, are shared by chance.
SHORTEST_RUN = 6
SHORTEST_SENTENCE = 3

# Scripts without spaces are taken a character at a time.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
_WORD = regex.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+")


class Quotations:
    """Text that was sent. It may have closed up white space, and clipped a sentence."""

    def __init__(self, text: str) -> None:
        self._text = " ".join(text.split())

    @cached_property
    def _runs(self) -> set[tuple[str, ...]]:
        return set(_runs_of(_WORD.findall(self._text)))

    def in_message(self, text: str, shortest: int = SHORTEST_SENTENCE) -> list[Span]:
        """In order. Only a sentence of at least `shortest` words, or the whole message, counts by itself."""
        if not self._text:
            return []
        found: list[Span] = []
        for sentence in sentences(text):
            words = list(_WORD.finditer(text, *sentence))
            is_telling = len(words) >= shortest or sentence.of(text) == text.strip()
            if words and is_telling and self._holds(sentence.of(text)):
                found.append(sentence)
                continue
            runs = enumerate(_runs_of([word[0] for word in words]))
            found += [
                Span(words[at].start(), words[at + SHORTEST_RUN - 1].end()) for at, run in runs if run in self._runs
            ]
        return joined(found, text)

    def _holds(self, sentence: str) -> bool:
        """ "No" is not quoted by "Nobody"."""
        sentence = " ".join(sentence.split())
        at = self._text.find(sentence)
        while at >= 0:
            if not (self._is_within_word(at) or self._is_within_word(at + len(sentence))):
                return True
            at = self._text.find(sentence, at + 1)
        return False

    def _is_within_word(self, at: int) -> bool:
        pair = self._text[max(0, at - 1) : at + 1]
        return len(pair) == 2 and _WORD.fullmatch(pair) is not None


def joined(spans: list[Span], text: str) -> list[Span]:
    """Spans that overlap, or have only white space between them, become one."""
    merged: list[Span] = []
    for span in sorted(spans):
        if merged and not text[merged[-1].stop : span.start].strip():
            merged[-1] = Span(merged[-1].start, max(merged[-1].stop, span.stop))
        else:
            merged.append(span)
    return merged


def _runs_of(words: list[str]) -> Iterator[tuple[str, ...]]:
    return zip(*(words[at:] for at in range(SHORTEST_RUN)), strict=False)
