"""The totals that the admin API gives for a session, a policy or a period."""

from dataclasses import dataclass

from context_mode.admin.shadow_shapes import ShadowTotals


@dataclass(frozen=True)
class Caveat:
    """An estimate in the totals, or a gap in them."""

    code: str
    count: int
    message: str


@dataclass(frozen=True)
class Totals:
    """Costs are None where no request had a known price. A request that failed adds no tokens and no cost."""

    requests: int
    compactions: int
    recalls: int
    tokens_before: int
    tokens_after: int
    """These two are the proxy's own counts, of requests alone."""
    prompt_tokens: int
    """As the provider counts them, summaries and checks included."""
    prompt_tokens_without_proxy: int
    completion_tokens: int
    cached_tokens: int
    cache_hit: float | None
    """The share of the prompt tokens that providers reported which they read from their cache."""
    side_calls: int
    side_tokens: int
    side_cost: float
    cost: float | None
    """Summaries and checks included."""
    cost_without_proxy: float | None
    saved: float | None
    """Negative for a loss."""
    cost_share: float | None
    """The cost over that without the proxy. It is known also where only the proportions of the prices are."""
    estimated: bool
    """Some of what was spent was not reported. What would have been spent without the proxy is always an estimate."""
    caveats: list[Caveat]
    fallbacks: dict[str, int]
    trimmed: int = 0
    """Requests whose client had dropped the start of the history."""
    with_documents: int = 0
    """Requests that were given passages from documents."""
    shadow: ShadowTotals | None = None
