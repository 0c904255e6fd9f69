"""What a contender scored. Shares are in per cent, and None where nothing was measured."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from statistics import fmean

from context_mode.context.message import Json


@dataclass(frozen=True)
class Result:
    """One probe. A request that failed keeps nothing."""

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


@dataclass
class Score:
    name: str
    is_baseline: bool
    results: list[Result] = field(default_factory=list)
    replayed_tokens: int = 0
    cached_tokens: int = 0

    @property
    def kept(self) -> float:
        return fmean(result.kept for result in self.results)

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
            "missed": len(self.missed),
            "stale_only": self.stale_only,
            "failed": self.failed,
            "probes": [asdict(result) for result in self.results],
        }


def _mean(figures: Iterable[float | None]) -> float | None:
    return fmean(measured) if (measured := [figure for figure in figures if figure is not None]) else None
