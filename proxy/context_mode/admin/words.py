"""Finds an operator's words in a text, however the text spells them."""

import json
import unicodedata
from dataclasses import dataclass

import regex

from context_mode.errors import RequestError

LONGEST_QUERY = 200
EXCERPT = 140
BEFORE_A_MATCH = 40

_LOOK_ALIKE = ("'’‘ʼ", '"“”„«»', "-‐‑–—")
_IN_WORD = r"[\p{Latin}\p{Cyrillic}\p{Greek}\d]"
_EDGE = rf"(?:(?<!{_IN_WORD})|(?!{_IN_WORD})|(?<=\\[nrt]))"
_SPACE = r"(?:\s|\\[nrt])+"


@dataclass(frozen=True)
class Words:
    """The words of a search. Letter case, the shape of a quotation mark and JSON's escapes make no difference."""

    patterns: dict[str, regex.Pattern[str]]
    phrase: regex.Pattern[str]

    @classmethod
    def of(cls, query: str, *, whole: bool = False) -> "Words":
        """Reads a query. A word also matches a part of a longer one, unless `whole` is set."""
        if len(query) > LONGEST_QUERY:
            raise RequestError(f"A search takes at most {LONGEST_QUERY} characters.", param="q")
        words = unicodedata.normalize("NFC", query).split()
        return cls({word: _pattern([word], whole) for word in words}, _pattern(words, whole))

    def found_in(self, text: str) -> set[str]:
        return {word for word, pattern in self.patterns.items() if pattern.search(text)}

    def all_in(self, text: str) -> bool:
        return all(pattern.search(text) for pattern in self.patterns.values())

    def closeness(self, text: str) -> int:
        """Returns 3 if the text has the phrase, 2 if one line has all the words, 1 if the text has, and else 0."""
        if not self.all_in(text):
            return 0
        return 3 if self.phrase.search(text) else 2 if any(map(self.all_in, text.split("\n"))) else 1

    def spans(self, text: str) -> list[tuple[int, int]]:
        """Returns where the phrase is, or failing that where each word is."""
        patterns = [self.phrase] if self.phrase.search(text) else self.patterns.values()
        return sorted(match.span() for pattern in patterns for match in pattern.finditer(text))

    def excerpt(self, text: str) -> str:
        """Returns a line of the text around the phrase, or around the longest of the words that it holds."""
        start, _ = max(self.spans(text), key=lambda span: span[1] - span[0], default=(0, 0))
        return excerpt(text, max(0, start - BEFORE_A_MATCH))


def excerpt(text: str, start: int = 0) -> str:
    line = " ".join(text[start : start + 4 * EXCERPT].split())
    is_cut = len(line) > EXCERPT or start + 4 * EXCERPT < len(text)
    return f"{'…' * (start > 0)}{line[:EXCERPT].rstrip()}{'…' * is_cut}"


def _pattern(words: list[str], whole: bool) -> regex.Pattern[str]:
    phrase = _SPACE.join("".join(map(_spellings, word)) for word in words)
    return regex.compile(f"{_EDGE}{phrase}{_EDGE}" if whole else phrase, regex.IGNORECASE)


def _spellings(letter: str) -> str:
    if letter.isascii() and letter.isalnum():
        return letter
    alike = {*next((group for group in _LOOK_ALIKE if letter in group), letter), letter.lower(), letter.upper()}
    escaped = {json.dumps(each)[1:-1] for each in alike} | ({"&lt;"} if letter == "<" else set())
    forms = sorted({*alike, *escaped, unicodedata.normalize("NFD", letter)}, key=len, reverse=True)
    return f"(?:{'|'.join(map(regex.escape, forms))})"
