"""Finds sentences by Unicode's rules (UAX #29, as ICU has them), tailored to what people type, in linear time."""

from collections.abc import Iterator
from typing import NamedTuple

import regex
from icu4py.breakers import SentenceBreaker

from context_mode.text.languages import LANGUAGES, languages_in
from context_mode.text.pauses import pausing

NEARBY = 80

_ABBREVIATIONS = frozenset(word for language in LANGUAGES for word in language.abbreviations.split())
# Half a surrogate pair; a mark within code, as in `?page=2` and `a != b`; or a dot before a space, with its word.
_DOUBTFUL_MARK = regex.compile(r"\p{Cs}|[?!](?=[A-Za-z\d=(\[.&/:_-])|\.(?= )(?<=(?<![\w'’./-])(\w{1,8})\.)?")
_MAY_BE_ORDINAL = regex.compile(r"\d{1,2}|[IVX]{2,}")


class Span(NamedTuple):
    start: int
    stop: int

    def of(self, text: str) -> str:
        return text[self.start : self.stop]


def sentences(text: str) -> Iterator[Span]:
    """Yields sentences and lines, without the space around them."""
    start = 0
    # ICU counts in UTF-16, so the lengths of its pieces are used, and not its offsets.
    for piece in pausing(SentenceBreaker(_DOUBTFUL_MARK.sub(_settled, text), "und")):
        if stripped := piece.strip():
            first = start + len(piece) - len(piece.lstrip())
            yield Span(first, first + len(stripped))
        start += len(piece)


def _settled(mark: regex.Match[str]) -> str:
    """Returns a mark that leaves ICU in no doubt. It would not end a sentence at a dot before a small letter."""
    return "!" if mark[0] == "." and _ends_sentence(mark.string, mark.start(), mark[1] or "") else "-"


def _ends_sentence(text: str, dot: int, word: str) -> bool:
    before = text[max(0, dot - NEARBY) : dot]
    if _MAY_BE_ORDINAL.fullmatch(word):
        numbers_a_list = before.rpartition("\n")[2].strip(" \t#*-(") == word
        around = before + text[dot : dot + NEARBY]
        return not numbers_a_list and not any(
            language.ordinal_dot for language in languages_in(around) if language.script == "latin"
        )
    is_initial = len(word) == 1 and word.lower() != word.upper()
    # The end of "e.g.", "p.m." or an ellipsis.
    is_dotted = "." in before[-2:] and not before[-1].isdigit()
    return not (is_initial or is_dotted or word.lower() in _ABBREVIATIONS)
