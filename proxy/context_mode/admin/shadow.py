"""Describes what the policy would have done with one request in shadow mode."""

from dataclasses import dataclass

from context_mode.sessions.records import Layers, Lost, RequestRecord


@dataclass(frozen=True)
class TrialRow:
    mode: str
    route: str
    reason: str
    recall_reason: str
    fallbacks: tuple[str, ...]
    changed: bool
    compacted: bool
    rescued: bool
    refusal: str
    """The error that the client would have got. If there is one, no prompt was built."""
    layers: Layers
    tokens: int
    cost: float | None
    lost: tuple[Lost, ...] | None
    """None where there was no reply to check, or nothing would have been cut."""


def trial_row(record: RequestRecord) -> TrialRow | None:
    if (trial := record.trial) is None:
        return None
    costs = [each.cost for each in (trial.spending, *trial.summaries)]
    return TrialRow(
        mode=trial.mode,
        route=trial.route,
        reason=trial.reason,
        recall_reason=trial.recall_reason,
        fallbacks=trial.fallbacks,
        changed=trial.changed,
        compacted=trial.compacted,
        rescued=trial.rescued,
        refusal=trial.refusal,
        layers=trial.layers,
        tokens=trial.layers.total,
        cost=None if trial.spending.cost is None else sum(filter(None, costs)),
        lost=trial.lost,
    )
