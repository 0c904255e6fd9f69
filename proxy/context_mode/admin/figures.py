"""The answer of `stats`, sent as JSON field for field."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from context_mode.admin.shadow_shapes import Finding
from context_mode.admin.stats_types import Totals


@dataclass(frozen=True)
class Spread:
    count: int
    least: float
    median: float
    p90: float
    most: float

    @classmethod
    def of(cls, values: Iterable[float]) -> "Spread | None":
        """By nearest rank, so each figure is one that occurred. None if there are no values."""
        if not (ordered := sorted(values)):
            return None
        median, p90 = (ordered[math.ceil(share * len(ordered)) - 1] for share in (0.5, 0.9))
        return cls(len(ordered), ordered[0], median, p90, ordered[-1])


@dataclass(frozen=True)
class Spreads:
    """All but `recall_scores` have one value for each session."""

    turns: Spread | None
    tokens: Spread | None
    window_share: Spread | None
    """The size of the whole history over the window."""
    topic_changes: Spread | None
    compactions: Spread | None
    recall_scores: Spread | None
    """The best score of each request that recalled something."""


@dataclass(frozen=True)
class Group:
    mode: str
    policy: str | None
    """None for all of the mode's policies together."""
    totals: Totals
    tokens_per_request: int
    ratings: int
    mean_rating: float | None


@dataclass(frozen=True)
class Suggestion:
    code: str
    message: str
    policy: str | None = None
    setting: str | None = None
    value: str | None = None


@dataclass(frozen=True)
class Stats:
    """Totals count every request of the last `days` UTC days. Spreads are of the `sessions` last used in them."""

    days: int
    totals: Totals
    by_mode: list[Group]
    by_policy: list[Group]
    sessions: int
    spreads: Spreads
    suggestions: list[Suggestion]
    may_have_lost: list[Finding]
    """The newest turns in mode `shadow` that may have lost something."""
