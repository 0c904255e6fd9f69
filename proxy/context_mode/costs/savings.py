"""Adds up what recorded sessions cost, and what they would have cost through the proxy, by what was paid for."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from context_mode.costs.prices import PriceList, Tier
from context_mode.costs.totals import share, summed
from context_mode.costs.verdict import LEAST_DIFFERENCE, Code, Verdict, difference, dollars
from context_mode.formats.answer import Usage

PURPOSES = {
    "reading_prefix": "Reading the system text and tools",
    "reading_history": "Reading the history",
    "new_messages": "Sending new messages",
    "cache_misses": "Sending it all again, after a pause or a compaction",
    "replies": "Replies",
    "summaries": "Summaries",
    "reading_again": "Reading files again",
}
# A model that has lost a file's text reads the file again, in one more call.
USUAL_READ_TOKENS, USUAL_CALL_TOKENS = 2000, 100


@dataclass
class Account:
    """The cost of one session's calls, by purpose."""

    costs: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    prefix_tokens: int = 0
    last_prompt_tokens: int = 0

    def add_call(self, usage: Usage, price_list: PriceList, tier: Tier) -> None:
        prices = price_list.at(usage.prompt_tokens, tier)
        self.prefix_tokens = self.prefix_tokens or usage.prompt_tokens
        prefix, uncached = min(usage.cached_tokens, self.prefix_tokens), usage.prompt_tokens - usage.cached_tokens
        missed = max(0, min(self.last_prompt_tokens, usage.prompt_tokens) - usage.cached_tokens)
        replies = usage.completion_tokens * prices.output
        sending = prices.cost(usage) - usage.cached_tokens * prices.read - replies
        self.costs["reading_prefix"] += prefix * prices.read
        self.costs["reading_history"] += (usage.cached_tokens - prefix) * prices.read
        self.costs["cache_misses"] += sending * missed / max(1, uncached)
        self.costs["new_messages"] += sending * (1 - missed / max(1, uncached))
        self.costs["replies"] += replies
        self.last_prompt_tokens = usage.prompt_tokens

    def add_other(self, purpose: str, usage: Usage, price_list: PriceList, tier: Tier) -> None:
        self.costs[purpose] += price_list.at(usage.prompt_tokens, tier).cost(usage)

    def call_on_top(self, new_tokens: int, reply_tokens: int) -> Usage:
        """Returns the usage of a call that adds `new_tokens` to the last prompt, which is still cached."""
        return Usage(self.last_prompt_tokens + new_tokens, reply_tokens, self.last_prompt_tokens, new_tokens)


@dataclass
class SessionSavings:
    id: str
    title: str
    client: str
    has_subscription: bool
    in_dollars: bool = True
    """False if only the proportions of its prices are known."""
    priced_as: dict[str, str] = field(default_factory=dict)
    """For each of its models that has no listed price, the earlier version whose prices were used."""
    calls: int = 0
    paid: dict[str, float] = field(default_factory=dict)
    with_proxy: dict[str, float] = field(default_factory=dict)
    client_compactions: int = 0
    proxy_compactions: int = 0
    edits: int = 0
    """Edits whose old text the client's own prompt held."""
    edits_without_text: int = 0
    refused: int = 0
    """Calls that the policy could not have made fit. They are counted at what was paid."""

    @property
    def cost_share(self) -> float:
        return share(sum(self.with_proxy.values()), sum(self.paid.values())) or 1


@dataclass(frozen=True)
class Savings:
    verdict: Verdict
    paid: float | None
    with_proxy: float | None
    """These two are in US dollars, and None if no model has a listed price."""
    cost_share: float
    by_purpose: dict[str, tuple[float, float]]
    """What was paid, and what would have been, each as a share of all that was paid."""
    sessions: list[SessionSavings]
    """The costliest comes first."""
    left_out: int
    """Sessions with no recorded usage, or with a model whose price is not known."""

    @classmethod
    def of(cls, sessions: Sequence[SessionSavings], left_out: int) -> "Savings":
        """`sessions` must not be empty. Those without dollars count only if none has any."""
        counted = [each for each in sessions if each.in_dollars] or list(sessions)
        counted.sort(key=lambda each: -sum(each.paid.values()))
        paid, ours = summed(each.paid for each in counted), summed(each.with_proxy for each in counted)
        before, after = sum(paid.values()), sum(ours.values())
        old, new = (before, after) if counted[0].in_dollars else (None, None)
        by_purpose = {name: (paid.get(name, 0) / before, ours.get(name, 0) / before) for name in PURPOSES}
        verdict = _verdict(counted, after / before, old, new)
        return cls(verdict, old, new, after / before, by_purpose, counted, left_out + len(sessions) - len(counted))


def _verdict(sessions: Sequence[SessionSavings], cost_share: float, paid: float | None, cost: float | None) -> Verdict:
    these = "this session" if len(sessions) == 1 else f"these {len(sessions):,} sessions"
    amounts = "" if paid is None or cost is None else f"{dollars(cost)} in place of {dollars(paid)}: "
    figures = f"With it, {these} would have cost about {amounts}{difference(cost_share)}."
    if cost_share <= 1 - LEAST_DIFFERENCE:
        step = f"To use it, run `context-mode run -- {sessions[0].client}`."
        return Verdict("worth_it", "The proxy is worth it.", figures, step)
    is_short = not any(each.proxy_compactions for each in sessions)
    step = "None was long enough to compact. " * is_short + "Keep using your client as it is."
    code: Code = "costs_more" if cost_share >= 1 + LEAST_DIFFERENCE else "not_worth_it"
    return Verdict(code, "The proxy is not worth it for you.", figures, step)
