"""The `context-mode stats` command."""

from collections.abc import Iterable, Iterator, Mapping

import click

from context_mode.admin.stats_types import Finding, Group, Stats, Traffic
from context_mode.cli.api import Api, through_api
from context_mode.cli.printing import counted, opening, section, table
from context_mode.cli.totals import losses, totals
from context_mode.costs.verdict import CostComparison, difference, dollars

_MEASURES = {
    "turns": ("turns", ",.0f"),
    "tokens": ("tokens", ",.0f"),
    "window_share": ("share of the window", ".0%"),
    "topic_changes": ("topic changes", ",.0f"),
    "compactions": ("compactions", ",.0f"),
    "recall_scores": ("best match of a recall", ".2f"),
}
_TITLES = {"live": "Live traffic", "shadow": "Shadow traffic"}
_RUNNING = {"live": "This server is running live.", "shadow": "This server is running in shadow mode."}
_POINTS = {"least": "least", "median": "median", "p90": "90% within", "most": "most"}
_COMPARED = ("requests", "rescued", "with proxy", "without", "difference")
FINDINGS_SHOWN = 5


def _report(stats: Stats) -> Iterator[str]:
    yield str(stats.traffic[0].verdict) if stats.traffic else "No requests have been recorded in this period."
    if stats.running:
        yield _RUNNING[stats.running]
    for traffic in stats.traffic:
        verdict = [] if traffic is stats.traffic[0] else [str(traffic.verdict)]
        title = f"{_TITLES[traffic.kind]} in the last {counted(stats.days, 'day')}"
        yield from section(title, [*verdict, *_traffic(traffic, stats.may_have_lost)])
    if stats.traffic:
        rows = (
            (label, *(format(getattr(found, point), form) for point in _POINTS))
            for name, (label, form) in _MEASURES.items()
            if (found := getattr(stats.spreads, name))
        )
        title = f"Distribution over {counted(stats.sessions, 'session')}"
        yield from section(title, table(("measure", *_POINTS.values()), rows, "-"))
        headings = ("mode", "policy", *_COMPARED, "tokens a request", "ratings", "mean")
        yield from section("By mode and policy", table(headings, map(_group_row, stats.by_policy), "-"))
    if advice := [f"- {each.message}" for each in stats.suggestions if each.code != "no_traffic"]:
        yield from section("Suggestions", advice)


def _traffic(traffic: Traffic, may_have_lost: list[Finding]) -> Iterator[str]:
    trials = traffic.totals.shadow
    yield from totals(traffic.totals)
    if waits := traffic.added_ms:
        yield f"time added to a request: {waits.median:,.0f} ms at the median, and 90% within {waits.p90:,.0f} ms"
    yield from _split("day", traffic.by_day)
    yield from _split("model", traffic.by_model)
    yield from _findings("Failed requests", traffic.failed, traffic.totals.failed - (trials.rescued if trials else 0))
    yield from _findings("Rescued requests", traffic.rescued, traffic.comparison.rescued)
    if trials:
        yield from _findings("Requests that may have lost something", may_have_lost, trials.may_have_lost)
    if costliest := [f"{each.session}  {dollars(each.cost)}  {opening(each.title, 50)}" for each in traffic.costliest]:
        yield from section("Costliest sessions", costliest)


def _split(name: str, parts: Mapping[str, CostComparison]) -> Iterable[str]:
    rows = [(label, *_cells(compared)) for label, compared in parts.items()]
    return section(f"By {name}", table((name, *_COMPARED), rows, "-")) if rows else ()


def _findings(title: str, findings: list[Finding], count: int) -> Iterable[str]:
    lines, shown, count = [], findings[:FINDINGS_SHOWN], max(count, len(findings))
    for finding in shown:
        lines.append(f"{finding.request}, message {finding.messages}  {opening(finding.error)}")
        lines += (f"  {line}" for line in losses(finding.lost))
    return section(title + (f": the newest {len(shown)} of {count:,}" * (count > len(shown))), lines) if shown else ()


def _cells(compared: CostComparison) -> tuple[object, ...]:
    costs = (None if cost is None else dollars(cost) for cost in (compared.cost, compared.cost_without_proxy))
    result = "no known price" if compared.cost_share is None else difference(compared.cost_share)
    return compared.requests, compared.rescued, *costs, result


def _group_row(group: Group) -> tuple[object, ...]:
    cells = _cells(CostComparison.of(group.totals))
    return group.mode, group.policy, *cells, group.tokens_per_request, group.ratings, group.mean_rating


@click.command("stats")
@click.option("--days", type=click.IntRange(1, 400), default=30, show_default=True, help="UTC days, today included.")
@click.option("--sessions", type=click.IntRange(1, 10_000), default=500, show_default=True, help="How many to sample.")
@through_api(_report)
def command(api: Api, **query: int) -> Stats:
    """Say whether the proxy is worth it, with its traffic, cost and suggested settings."""
    return api.ask(Stats, "GET", "stats", query=query)
