"""Defines `context-mode stats`."""

from collections.abc import Iterator
from typing import Any

import click

from context_mode.admin.stats_types import Finding, Stats, Traffic
from context_mode.cli.api import Api, api_command
from context_mode.cli.printing import counted, opening, section, table
from context_mode.cli.reports import losses
from context_mode.cli.totals import totals
from context_mode.costs.verdict import CostComparison, difference, dollars

FINDINGS_SHOWN = 5
_MEASURES = {
    "turns": ("turns", ",.0f"),
    "tokens": ("tokens", ",.0f"),
    "window_share": ("share of the window", ".0%"),
    "topic_changes": ("topic changes", ",.0f"),
    "compactions": ("compactions", ",.0f"),
    "recall_scores": ("best match of a recall", ".2f"),
}
_COMPARED = ("requests", "rescued", "with proxy", "without", "difference")


@api_command(None, "stats")
@click.option("--days", type=click.IntRange(1, 400), default=30, show_default=True, help="UTC days, today included.")
@click.option("--sessions", type=click.IntRange(1, 10_000), default=500, show_default=True, help="How many to sample.")
def command(api: Api, **query: Any) -> Iterator[str]:
    """Say whether the proxy is worth it, with its traffic, cost and suggested settings."""
    stats = api.ask(Stats, "GET", "stats", **query)
    yield str(stats.traffic[0].verdict) if stats.traffic else "No requests have been recorded in this period."
    if stats.running:
        yield f"This server is running {'live' if stats.running == 'live' else 'in shadow mode'}."
    for traffic in stats.traffic:
        verdict = [] if traffic is stats.traffic[0] else [str(traffic.verdict)]
        title = f"{traffic.kind.title()} traffic in the last {counted(stats.days, 'day')}"
        yield from section(title, [*verdict, *_traffic(traffic, stats.may_have_lost)])
    distributions = (
        (label, *(format(figure, form) for figure in (found.least, found.median, found.p90, found.most)))
        for name, (label, form) in _MEASURES.items()
        if (found := getattr(stats.spreads, name))
    )
    headings = ["measure", "least", "median", "90% within", "most"]
    yield from section(f"Distribution over {counted(stats.sessions, 'session')}", table(headings, distributions))
    groups = []
    for group in stats.by_policy:
        costs = _cells(CostComparison.of(group.totals))
        groups.append((group.mode, group.policy, *costs, group.tokens_per_request, group.ratings, group.mean_rating))
    headings = ["mode", "policy", *_COMPARED, "tokens a request", "ratings", "mean"]
    yield from section("By mode and policy", table(headings, groups))
    yield from section("Suggestions", (f"- {each.message}" for each in stats.suggestions if each.code != "no_traffic"))


def _traffic(traffic: Traffic, may_have_lost: list[Finding]) -> Iterator[str]:
    trials = traffic.totals.shadow
    yield from totals(traffic.totals)
    if waits := traffic.added_ms:
        yield f"time added to a request: {waits.median:,.0f} ms at the median, and 90% within {waits.p90:,.0f} ms"
    for name, parts in (("day", traffic.by_day), ("model", traffic.by_model)):
        yield from section(f"By {name}", table((name, *_COMPARED), ((key, *_cells(parts[key])) for key in parts)))
    yield from _findings("Failed requests", traffic.failed, traffic.totals.failed - (trials.rescued if trials else 0))
    yield from _findings("Rescued requests", traffic.rescued, traffic.comparison.rescued)
    if trials:
        yield from _findings("Requests that may have lost something", may_have_lost, trials.may_have_lost)
    costliest = (f"{each.session}  {dollars(each.cost)}  {opening(each.title, 50)}" for each in traffic.costliest)
    yield from section("Costliest sessions", costliest)


def _findings(title: str, findings: list[Finding], count: int) -> list[str]:
    lines, shown, count = [], findings[:FINDINGS_SHOWN], max(count, len(findings))
    for finding in shown:
        lines += [f"{finding.request}, message {finding.messages}  {opening(finding.error)}", *losses(finding.lost)]
    return section(title + (f": the newest {len(shown)} of {count:,}" * (count > len(shown))), lines)


def _cells(compared: CostComparison) -> tuple[object, ...]:
    costs = (None if cost is None else dollars(cost) for cost in (compared.cost, compared.cost_without_proxy))
    result = "no known price" if compared.cost_share is None else difference(compared.cost_share)
    return compared.requests, compared.rescued, *costs, result
