"""Words the totals of a session, a run or a period for a terminal."""

from collections.abc import Iterator

from context_mode.cli.printing import counted, indented
from context_mode.costs.totals import ShadowTotals, Totals
from context_mode.costs.verdict import difference, dollars


def totals(figures: Totals) -> Iterator[str]:
    counts = {"request": figures.requests, "compaction": figures.compactions, "recall": figures.recalls}
    rescued = [f"{figures.rescued:,} rescued"] if figures.rescued else []
    yield ", ".join([*(counted(count, noun) for noun, count in counts.items()), *rescued])
    about = "about " if figures.estimated else ""
    cached = "" if figures.cache_hit is None else f"; {about}{figures.cache_hit:.0%} read from the provider's cache"
    alone = f"{figures.prompt_tokens_without_proxy:,} without the proxy"
    yield f"prompt tokens: {about}{figures.prompt_tokens:,} sent, against {alone}{cached}"
    if figures.side_calls:
        price = f" and {dollars(figures.side_cost)}" if figures.side_cost else ""
        yield f"included: {counted(figures.side_calls, 'summary call')}, for {figures.side_tokens:,} tokens{price}"
    if figures.requests:
        yield f"cost: {_cost(figures.cost, figures.cost_without_proxy, figures.cost_share, about)}"
    if figures.fallbacks:
        yield "fallbacks: " + ", ".join(f"{name} {count}" for name, count in figures.fallbacks.items())
    yield from (f"note: {caveat.message}" for caveat in figures.caveats)
    if figures.shadow:
        yield "in shadow mode, where every request went as it came, the policy would have:"
        yield from indented(_shadow_totals(figures.shadow))


def _cost(cost: float | None, alone: float | None, share: float | None, about: str) -> str:
    if cost is not None and cost == alone:
        return f"{about}{dollars(cost)}, the same as without the proxy"
    if share is None:
        return "unknown, since no answer came from a model with a known price"
    if cost is None or alone is None:
        return f"about {share:.0%} of that without the proxy"
    return f"{about}{dollars(cost)}, against about {dollars(alone)} without the proxy: {difference(share)}"


def _shadow_totals(figures: ShadowTotals) -> Iterator[str]:
    work = f"{counted(figures.compactions, 'compaction')} and {counted(figures.recalls, 'recall')}"
    yield f"changed {figures.changed:,} of {counted(figures.requests, 'request')}, with {work}"
    rescued = f"rescued {figures.rescued:,} of the {counted(figures.too_long, 'request')} that did not fit the model"
    yield rescued if figures.too_long else "rescued none, since no request was too long for the model"
    if figures.refused:
        yield f"refused {counted(figures.refused, 'request')}"
    yield f"sent about {figures.tokens_with_policy:,} prompt tokens in place of {figures.tokens_as_sent:,}"
    if figures.cost_share is not None:
        yield f"cost {_cost(figures.cost_with_policy, figures.cost_as_sent, figures.cost_share, 'about ')}"
    shortened = counted(figures.checked, "answered turn")
    yield f"shortened {shortened}, of which {figures.may_have_lost:,} may have lost something"
    if figures.fallbacks:
        yield "taken the fallbacks " + ", ".join(f"{name} {count}" for name, count in figures.fallbacks.items())
    yield from (f"note: {note}" for note in figures.notes)
