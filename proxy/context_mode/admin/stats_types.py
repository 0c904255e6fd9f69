"""Describes what the admin API answers about all traffic in a period."""

import math
from collections.abc import Iterable
from typing import Literal

from context_mode.admin import Schema
from context_mode.costs.totals import Totals
from context_mode.costs.verdict import CostComparison, Verdict
from context_mode.sessions.records import Lost

TrafficKind = Literal["live", "shadow"]


class Distribution(Schema):
    count: int
    least: float
    median: float
    p90: float
    most: float

    @classmethod
    def of(cls, values: Iterable[float | None]) -> "Distribution | None":
        """Describes the known values by nearest rank, so that each figure is one that occurred."""
        if not (ordered := sorted(value for value in values if value is not None)):
            return None
        median, p90 = (ordered[math.ceil(share * len(ordered)) - 1] for share in (0.5, 0.9))
        return cls(len(ordered), ordered[0], median, p90, ordered[-1])


class Distributions(Schema):
    """Describes how long sessions run. All but `recall_scores` have one value for each session."""

    turns: Distribution | None
    tokens: Distribution | None
    window_share: Distribution | None
    """The size of the whole history over the window."""
    topic_changes: Distribution | None
    compactions: Distribution | None
    recall_scores: Distribution | None
    """The best score of each request that recalled something."""


class Group(Schema):
    mode: str
    policy: str | None
    """None for all of the mode's policies together."""
    totals: Totals
    tokens_per_request: int
    ratings: int
    mean_rating: float | None


class Suggestion(Schema):
    code: str
    message: str
    policy: str | None = None
    setting: str | None = None
    value: str | None = None


class Finding(Schema):
    """A request that is worth a look."""

    request: str
    session: str
    title: str
    turn: int
    messages: int
    """The number of its newest message."""
    time: float
    lost: tuple[Lost, ...] = ()
    error: str = ""


class CostlySession(Schema):
    session: str
    title: str
    requests: int
    cost: float


class Traffic(Schema):
    """Either the live requests of a period or those in shadow mode. The two are never added up."""

    kind: TrafficKind
    verdict: Verdict
    totals: Totals
    comparison: CostComparison
    by_day: dict[str, CostComparison]
    by_model: dict[str, CostComparison]
    added_ms: Distribution | None
    """How long requests waited for the proxy before they went upstream."""
    failed: list[Finding]
    rescued: list[Finding]
    costliest: list[CostlySession]


class Stats(Schema):
    """Totals count every request of the last `days` UTC days. Lists come from the `sessions` last used in them."""

    days: int
    running: TrafficKind | None
    """What this server does with a request that asks for nothing else. None if it only serves the inspector."""
    traffic: list[Traffic]
    """The kind that had the newest request comes first."""
    totals: Totals
    """Those of the live traffic, with the trials under `shadow`. With no live traffic, those of shadow mode."""
    by_mode: list[Group]
    by_policy: list[Group]
    sessions: int
    spreads: Distributions
    suggestions: list[Suggestion]
    may_have_lost: list[Finding]
    """The newest turns in shadow mode that may have lost something."""
