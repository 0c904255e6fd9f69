"""Answers "is the proxy worth it?" for live or for shadow traffic, and says what to do next."""

from dataclasses import dataclass
from typing import Literal

from context_mode.costs.totals import ShadowTotals, Totals

# The cost without the proxy is an estimate, so a smaller difference decides nothing.
LEAST_DIFFERENCE = 0.05
ENOUGH_REQUESTS = 20

Code = Literal["worth_it", "not_worth_it", "costs_more", "check_first", "too_early", "no_price"]


@dataclass(frozen=True)
class CostComparison:
    """The cost with the proxy and without it. In shadow mode, the first is what the policy would have cost."""

    requests: int
    rescued: int
    cost: float | None
    cost_without_proxy: float | None
    cost_share: float | None
    summary_calls: int
    summary_cost: float

    @classmethod
    def of(cls, totals: Totals) -> "CostComparison":
        if trials := totals.shadow:
            costs = trials.cost_with_policy, trials.cost_as_sent, trials.cost_share
            return cls(trials.requests, trials.rescued, *costs, trials.summary_calls, trials.summary_cost)
        costs = totals.cost, totals.cost_without_proxy, totals.cost_share
        return cls(totals.requests, totals.rescued, *costs, totals.side_calls, totals.side_cost)

    @property
    def saves(self) -> bool:
        return self.cost_share is not None and self.cost_share <= 1 - LEAST_DIFFERENCE

    @property
    def costs_more(self) -> bool:
        return self.cost_share is not None and self.cost_share >= 1 + LEAST_DIFFERENCE


@dataclass(frozen=True)
class Verdict:
    code: Code
    answer: str
    figures: str
    next_step: str

    def __str__(self) -> str:
        return f"{self.answer} {self.figures} {self.next_step}"


def dollars(amount: float) -> str:
    """Writes an amount in cents, or with three significant digits if it is under a dollar."""
    places = next((places for places in range(2, 10) if amount >= 99.95 * 10**-places), 2)
    return f"${amount:,.{places}f}"


def difference(cost_share: float) -> str:
    points = round(100 * abs(1 - cost_share))
    return f"{points}% {'less' if cost_share < 1 else 'more'}" if points else "the same"


def live_verdict(totals: Totals) -> Verdict:
    compared = CostComparison.of(totals)
    figures = _figures(compared, "cost", "It rescued")
    if compared.saves or (compared.rescued and not compared.costs_more):
        return Verdict("worth_it", "The proxy is worth it.", figures, "Keep it on.")
    if compared.rescued:
        return Verdict("costs_more", "The proxy rescues requests, at a price.", figures, "Keep it on if you need them.")
    if compared.cost_share is None:
        return Verdict("no_price", "The saving is not known.", figures, "Give the model's prices in the routes file.")
    if compared.costs_more:
        step = "See the suggestions for the cause. Unless you want what it adds, set `mode: off` in the policy."
        return Verdict("costs_more", "The proxy costs more than it saves.", figures, step)
    step = "Leave it on if conversations may outgrow the window. Otherwise you can do without it."
    return Verdict("not_worth_it", "The proxy has made little difference so far.", figures, step)


def shadow_verdict(totals: Totals, trials: ShadowTotals, how_to_switch: str) -> Verdict:
    """`how_to_switch` completes the sentence "To switch it on, …"."""
    compared = CostComparison.of(totals)
    figures = _figures(compared, "would have cost", "It would have rescued")
    switch = f"To switch it on, {how_to_switch}."
    if compared.saves or compared.rescued:
        if not (trials.may_have_lost or trials.refused):
            return Verdict("worth_it", "Switch the proxy on.", figures, switch)
        doubts = {"that may have lost something": trials.may_have_lost, "that it would have refused": trials.refused}
        listed = " and ".join(f"the {_requests(count)} {what}" for what, count in doubts.items() if count)
        answer = "The proxy would help, but check before you switch it on."
        return Verdict("check_first", answer, figures, f"First read {listed}. {switch}")
    if compared.cost_share is None:
        step = f"Give the model's prices in the routes file, and stay in shadow mode. {switch}"
        return Verdict("no_price", "It is not known whether to switch the proxy on.", figures, step)
    if compared.requests < ENOUGH_REQUESTS:
        step = f"Stay in shadow mode for at least {ENOUGH_REQUESTS} requests, and a few long conversations. {switch}"
        return Verdict("too_early", "It is too early to say whether to switch the proxy on.", figures, step)
    step = f"Stay in shadow mode if conversations may grow longer. {switch}"
    return Verdict("not_worth_it", "Do not switch the proxy on for this traffic.", figures, step)


def _figures(compared: CostComparison, cost: str, rescued: str) -> str:
    requests = _requests(compared.requests)
    if compared.cost_share is None:
        money = f"Of {requests}, none was answered by a model with a known price."
    elif compared.cost is None or compared.cost_without_proxy is None:
        money = f"With it, {requests} {cost} about {difference(compared.cost_share)}."
    else:
        against = f"against about {dollars(compared.cost_without_proxy)} without it: {difference(compared.cost_share)}"
        money = f"With it, {requests} {cost} {dollars(compared.cost)}, {against}."
    if not compared.rescued:
        return f"{money} No request needed rescuing."
    return f"{money} {rescued} {_requests(compared.rescued)} that did not fit the model."


def _requests(count: int) -> str:
    return f"{count:,} request{'' if count == 1 else 's'}"
