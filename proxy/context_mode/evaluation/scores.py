"""Holds what each contender scored. Shares are in per cent, and None where nothing was measured."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from statistics import fmean

from context_mode.formats.message import Json

NORMAL_95 = 1.96


@dataclass(frozen=True)
class Result:
    """The result of one probe, or of one turn of a plain conversation. A request that failed keeps nothing."""

    case: str
    probe: int
    question: str
    kept: float = 0
    lost: tuple[str, ...] = ()
    """The evidence that did not reach the model whole."""
    stale_only: bool = False
    tokens: int | None = None
    answer: str | None = None
    answered: float | None = None
    fallbacks: tuple[str, ...] = ()
    error: str | None = None
    turn: str | None = None
    """As `replay` names it. Only a plain conversation's results have one."""
    flagged: bool | None = None
    """With `--agreement`: going by the reply alone, something was lost."""


@dataclass
class Score:
    name: str
    is_baseline: bool
    results: list[Result] = field(default_factory=list)
    replayed_tokens: int = 0
    cached_tokens: int = 0

    @property
    def kept(self) -> float | None:
        return _mean(result.kept for result in self.results)

    @property
    def likely_kept(self) -> tuple[float, float] | None:
        """Wilson's 95% interval, as if the results were independent. Those of one conversation are not quite."""
        if self.kept is None:
            return None
        share = self.kept / 100
        pull = NORMAL_95**2 / len(self.results)
        reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4)
        low, high = (100 * (share + pull / 2 + side * reach) / (1 + pull) for side in (-1, 1))
        return max(0, low), min(100, high)

    @property
    def answered(self) -> float | None:
        return _mean(result.answered for result in self.results)

    @property
    def tokens(self) -> float | None:
        return _mean(result.tokens for result in self.results)

    @property
    def cache_hit(self) -> float | None:
        return 100 * self.cached_tokens / self.replayed_tokens if self.replayed_tokens else None

    @property
    def missed(self) -> list[Result]:
        return [result for result in self.results if result.kept < 100]

    @property
    def stale_only(self) -> int:
        return sum(result.stale_only for result in self.results)

    @property
    def failed(self) -> int:
        return sum(result.error is not None for result in self.results)

    @property
    def fallbacks(self) -> Counter[str]:
        return Counter(name for result in self.results for name in result.fallbacks)

    def as_json(self) -> Json:
        figures = {"kept": self.kept, "answered": self.answered, "tokens": self.tokens, "cache_hit": self.cache_hit}
        return {
            "name": self.name,
            "baseline": self.is_baseline,
            **{name: None if figure is None else round(figure, 2) for name, figure in figures.items()},
            "kept_interval": self.likely_kept and [round(bound, 2) for bound in self.likely_kept],
            "missed": len(self.missed),
            "stale_only": self.stale_only,
            "failed": self.failed,
            "probes": [asdict(result) for result in self.results],
        }


@dataclass
class Coverage:
    """Counts how much of the plain conversations their replies could judge."""

    turns: int = 0
    """Requests that have a real reply."""
    folded: int = 0
    """Those of which a policy left something out."""
    with_evidence: int = 0
    swapped: int = 0
    """Folded turns that were measured again, with other conversations in place of their folded text."""
    by_chance: int = 0
    """Those that seemed to have evidence even so."""


@dataclass(frozen=True)
class Agreement:
    """Counts labelled prompts by what their labels say, and by whether the reply alone shows a loss."""

    lost: int
    lost_and_flagged: int
    whole: int
    whole_but_flagged: int

    @classmethod
    def of(cls, scores: Iterable[Score]) -> "Agreement":
        judged = [result for score in scores for result in score.results if result.flagged is not None]
        lost = [bool(result.flagged) for result in judged if result.kept < 100]
        whole = [bool(result.flagged) for result in judged if result.kept == 100]
        return cls(len(lost), sum(lost), len(whole), sum(whole))


def _mean(figures: Iterable[float | None]) -> float | None:
    return fmean(measured) if (measured := [figure for figure in figures if figure is not None]) else None
