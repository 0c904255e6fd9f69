"""The admin API's answers about shadow mode. All that is in them would have happened, and did not."""

from dataclasses import dataclass

from context_mode.sessions.records import Layers, Lost


@dataclass(frozen=True)
class ShadowTotals:
    """Tokens and costs are of the requests that the model answered and the policy would have taken."""

    requests: int
    changed: int
    compactions: int
    recalls: int
    too_long: int
    """Requests that the model refused as too long, or silently cut."""
    rescued: int
    """Those of them that the policy would have made fit."""
    refused: int
    """Requests that the policy would have refused."""
    checked: int
    """Replies to a history that the policy would have cut."""
    may_have_lost: int
    """Those of them that share wording with something that it would have left out."""
    tokens_as_sent: int
    tokens_with_policy: int
    """Summaries included, as in the cost."""
    cost_as_sent: float | None
    cost_with_policy: float | None
    saved: float | None
    cost_share: float | None
    rescued_cost: float | None
    """Of the rescued requests' prompts and summaries. The length of their answers is not known."""
    fallbacks: dict[str, int]
    notes: list[str]
    """Each estimate and gap, in words."""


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


@dataclass(frozen=True)
class Finding:
    """A turn that may have lost something."""

    request: str
    session: str
    title: str
    turn: int
    time: float
    lost: tuple[Lost, ...]
