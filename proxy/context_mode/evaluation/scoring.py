"""Measures, from 0 to 1, the evidence that a prompt holds and the key points that an answer makes."""

import html
import re
from collections.abc import Sequence
from statistics import fmean

from context_mode.text.words import terms

_SENTENCE_END = re.compile(r"[.!?]\s|[。！？]")
_NUMBER_DRESSING = re.compile(r"(?<=\d)(?:,(?=\d{3})|(?:st|nd|rd|th)\b)")
_FILLERS = frozenset({"a", "an", "the", "and", "or", "of", "to"})


def plain_text(text: str) -> str:
    """Removes differences in spacing, and the escapes that keep quoted text inside its block."""
    return " ".join(html.unescape(text).split())


def share_kept(evidence: Sequence[str], prompt: str) -> float:
    """Returns the share of the evidence that is there word for word. An item's sentences count by their length."""
    seen, shares = plain_text(prompt), []
    for item in evidence:
        sentences = [plain_text(line) for line in _SENTENCE_END.sub("\\g<0>\n", item).split("\n")]
        lost = sum(len(sentence) for sentence in sentences if sentence not in seen)
        shares.append(1 - lost / max(1, sum(map(len, sentences))))
    return fmean(shares)


def share_answered(key_points: Sequence[str], answer: str) -> float:
    """Returns the share of the key points' words in the answer. A point that lacks a number counts nothing."""
    said, shares = _words(answer), []
    for point in key_points:
        wanted = _words(point) - _FILLERS or _words(point)
        if not wanted:
            shares.append(float(point.strip() in answer))
        elif any(character.isdigit() for word in wanted - said for character in word):
            shares.append(0.0)
        else:
            shares.append(len(wanted & said) / len(wanted))
    return fmean(shares)


def _words(text: str) -> set[str]:
    return set(terms(_NUMBER_DRESSING.sub("", text)))
