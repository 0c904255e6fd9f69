"""Scores a prompt or an answer, and adds the results up. Figures are in per cent, or None if nothing was measured."""

import html
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from context_mode.text.words import terms

NORMAL_95 = 1.96

_SENTENCE_END = re.compile(r"[.!?]\s|[。！？]")
_NUMBER_DRESSING = re.compile(r"(?<=\d)(?:,(?=\d{3})|(?:st|nd|rd|th)\b)")
_FILLERS = frozenset({"a", "an", "the", "and", "or", "of", "to"})


@dataclass(frozen=True)
class Result:
    """The result of one probe, or of one turn of a plain conversation. A request that failed keeps nothing."""

    case: str
    probe: int
    question: str
    kept: float = 0
    lost: Sequence[str] = ()
    """The evidence that did not reach the model whole."""
    stale_only: bool = False
    tokens: int | None = None
    answer: str | None = None
    answered: float | None = None
    fallbacks: tuple[str, ...] = ()
    error: str | None = None
    turn: str | None = None
    """Its name in `replay`. Only a plain conversation's results have one."""
    flagged: bool | None = None
    """With `--agreement`, whether the reply alone shows that something was lost."""


@dataclass(frozen=True)
class Score:
    """One contender's row in the report."""

    name: str
    baseline: bool
    kept: float | None
    kept_interval: list[float] | None
    answered: float | None
    tokens: float | None
    cache_hit: float | None
    missed: int
    stale_only: int
    failed: int
    probes: list[Result]

    @classmethod
    def of(cls, name: str, is_baseline: bool, results: list[Result], cached: int, replayed: int) -> "Score":
        kept = _mean(result.kept for result in results)
        return cls(
            name,
            is_baseline,
            kept,
            kept_interval=None if kept is None else _interval(kept / 100, len(results)),
            answered=_mean(result.answered for result in results),
            tokens=_mean(result.tokens for result in results),
            cache_hit=round(100 * cached / replayed, 2) if replayed else None,
            missed=sum(result.kept < 100 for result in results),
            stale_only=sum(result.stale_only for result in results),
            failed=sum(result.error is not None for result in results),
            probes=results,
        )


def _mean(figures: Iterable[float | None]) -> float | None:
    return round(fmean(measured), 2) if (measured := [figure for figure in figures if figure is not None]) else None


def _interval(share: float, count: int) -> list[float]:
    """Returns Wilson's 95% interval, as if the results were independent. Those of one conversation are not quite."""
    pull = NORMAL_95**2 / count
    reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return [abs(round(100 * (share + pull / 2 + side * reach) / (1 + pull), 2)) for side in (-1, 1)]


def share_kept(evidence: Sequence[str], prompt: str) -> float:
    """Returns the share of the evidence that is there word for word. An item's sentences count by their length."""
    seen, shares = _plain_text(prompt), []
    for item in evidence:
        sentences = [_plain_text(line) for line in _SENTENCE_END.sub("\\g<0>\n", item).split("\n")]
        lost = sum(len(sentence) for sentence in sentences if sentence not in seen)
        shares.append(1 - lost / max(1, sum(map(len, sentences))))
    return fmean(shares)


def _plain_text(text: str) -> str:
    """Removes differences in spacing, and the escapes that keep quoted text inside its block."""
    return " ".join(html.unescape(text).split())


def share_answered(key_points: Sequence[str], answer: str) -> float:
    """Returns the share of the key points' words in the answer. A point that lacks a number counts nothing."""
    said, shares = _words(answer), []
    for point in key_points:
        wanted = _words(point) - _FILLERS or _words(point)
        if any(character.isdigit() for word in wanted - said for character in word):
            shares.append(0.0)
        else:
            shares.append(len(wanted & said) / len(wanted) if wanted else float(point.strip() in answer))
    return fmean(shares)


def _words(text: str) -> set[str]:
    return set(terms(_NUMBER_DRESSING.sub("", text)))
