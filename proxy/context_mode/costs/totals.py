"""Turns stored counters into the totals of a session, a run or a period. Summary calls are part of every cost."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields
from typing import Any, TypeVar

Counters = Mapping[str, float]
Figures = TypeVar("Figures", "Totals", "ShadowTotals")

FALLBACK = "fallback:"
TRIAL = "trial:"
"""What would have happened in shadow mode is counted under names that start with this."""

# These say what the totals estimate or leave out. Each is under the name of the counter that fills its braces.
_LIVE = {
    "client_compacts": "Without the proxy, the client would have compacted its own history before {} request. "
    "The comparison is with that shorter history, and with the summaries that the client would have paid for.",
    "beyond_window": "Without the proxy, {} request would have been too long. "
    "The comparison is with a larger window or with dropping the oldest messages, whichever is cheaper.",
    "estimated_requests": "The provider reported no usage for {} request, so tokens and cache hits are estimates.",
    "estimated_side_calls": "The provider reported no usage for {} summary call, so the tokens are estimates.",
    "unpriced_requests": "Not in the cost: {} request to a model with no listed price. Give one in the routes file.",
    "unpriced_side_calls": "Not in the cost: {} summary call to a model with no listed price.",
    "failed_requests": "Not in the tokens or the cost: {} request that failed.",
    "fallback:history_not_managed": "Not in the tokens or the cost: {} request whose history the provider holds.",
    "fallback:shadow_skipped": "Not in the tokens or the cost: {} request that shadow mode was too busy to record.",
    "remote_embeddings": "Not in the cost: the remote embeddings for {} request.",
}
_SHADOW = {
    "summary_calls": "They include {} summary call that the policy would have made.",
    "rescued": "They include {} request that did not fit the model. "
    "The comparison is with a larger window or with dropping the oldest messages, whichever is cheaper.",
    "refused": "They leave out {} request that the policy would have refused.",
    "unpriced": "The costs leave out {} request to a model with no listed price.",
    "unpriced_summaries": "The costs leave out {} summary call to a model with no listed price.",
}
LIST_PRICES = "Costs are at list prices. The cost without the proxy is estimated from a model of the provider's cache."
FAMILY_PRICES = "This model's prices are not listed, so its cost is a share, estimated from its family's prices."
SHADOW_ESTIMATE = "The policy's tokens and cost are estimates, for replies of the same length."
BY_CHANCE = "“May have lost” compares wording only: it misses a paraphrase, and a long reply may match by chance."


@dataclass(frozen=True)
class Caveat:
    """An estimate in the totals, or a gap in them."""

    code: str
    count: int
    message: str


@dataclass(frozen=True)
class ShadowTotals:
    """What the policy would have done in shadow mode. Costs are None where no request had a known price."""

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
    summary_calls: int
    summary_cost: float
    cost_as_sent: float | None
    """The cost without the proxy, on the same basis as in live traffic: rescued requests count as answered."""
    cost_with_policy: float | None
    saved: float | None
    cost_share: float | None
    rescued_cost: float | None
    """The part of `cost_with_policy` that is for the rescued requests."""
    fallbacks: dict[str, int]
    notes: list[str]
    """Each estimate and gap, in words."""


@dataclass(frozen=True)
class Totals:
    """What was sent and spent. Costs are None where no request had a known price. A failed request adds nothing."""

    requests: int
    failed: int
    rescued: int
    """Requests that would have been too long without the proxy."""
    compactions: int
    recalls: int
    tokens_before: int
    tokens_after: int
    """These two are the proxy's own counts, of requests alone."""
    prompt_tokens: int
    """As the provider counts them, summary calls included."""
    prompt_tokens_without_proxy: int
    completion_tokens: int
    cached_tokens: int
    cache_hit: float | None
    """`cached_tokens` over `prompt_tokens`. None if nothing is known of the provider's cache."""
    side_calls: int
    """The proxy's own calls to a model, for summaries and conflict checks."""
    side_tokens: int
    side_cost: float
    cost: float | None
    cost_without_proxy: float | None
    saved: float | None
    """Negative if the proxy cost more."""
    cost_share: float | None
    """The cost over that without the proxy. It is known also where only the proportions of the prices are."""
    estimated: bool
    """Some usage was not reported. What would have been spent without the proxy is always an estimate."""
    caveats: list[Caveat]
    fallbacks: dict[str, int]
    trimmed: int
    """Requests whose client had dropped the start of the history."""
    with_documents: int
    """Requests that were given passages from documents."""
    shadow: ShadowTotals | None


def counters_in(stored: Mapping[str, bytes]) -> dict[str, float]:
    """Reads stored counters, and leaves out any that is damaged."""
    counters = {}
    for name, data in stored.items():
        with suppress(ValueError):
            if math.isfinite(amount := float(data)):
                counters[name] = amount
    return counters


def summed(many: Iterable[Counters]) -> dict[str, float]:
    total = defaultdict[str, float](float)
    for counters in many:
        for name, amount in counters.items():
            total[name] += amount
    return dict(total)


def totals_of(counters: Counters) -> Totals:
    amounts, counts = defaultdict(float, counters), _whole(counters)
    cost, alone = amounts["cost"] + amounts["side_cost"], amounts["cost_without_proxy"]
    priced, relative = counts["priced_requests"] > 0, (amounts["relative_cost"], amounts["relative_cost_without_proxy"])
    prompt = counts["tokens_after"] + counts["surplus_after"] + counts["side_tokens"] - counts["side_completion_tokens"]
    knows_cache = counts["reported_tokens"] or counts["cached_tokens"]
    return _filled(
        Totals,
        counts,
        failed=counts["failed_requests"],
        rescued=counts["beyond_window"],
        prompt_tokens=prompt,
        prompt_tokens_without_proxy=counts["tokens_before"] + counts["surplus_before"],
        completion_tokens=counts["completion_tokens"] + counts["side_completion_tokens"],
        cache_hit=share(counts["cached_tokens"], prompt) if knows_cache else None,
        side_cost=amounts["side_cost"],
        cost=cost if priced else None,
        cost_without_proxy=alone if priced else None,
        saved=round(alone - cost, 9) if priced else None,
        cost_share=share(cost, alone) if priced else share(*relative),
        estimated=counts["estimated_requests"] + counts["estimated_side_calls"] > 0,
        caveats=_caveats(counts),
        shadow=_shadow_totals(counters),
    )


def share(part: float, whole: float) -> float | None:
    return round(part / whole, 4) if whole else None


def _shadow_totals(all_counters: Counters) -> ShadowTotals | None:
    counters = {name.removeprefix(TRIAL): amount for name, amount in all_counters.items() if name.startswith(TRIAL)}
    amounts, counts = defaultdict(float, counters), _whole(counters)
    if not counts["requests"]:
        return None
    cost, alone = amounts["cost"], amounts["cost_as_sent"]
    priced, relative = counts["priced"] > 0, (amounts["relative_cost"], amounts["relative_cost_as_sent"])
    notes = (each.message for each in _worded(_SHADOW, counts) if priced or "unpriced" not in each.code)
    return _filled(
        ShadowTotals,
        counts,
        tokens_with_policy=counts["tokens"],
        summary_cost=amounts["summary_cost"],
        cost_as_sent=alone if priced else None,
        cost_with_policy=cost if priced else None,
        saved=round(alone - cost, 9) if priced else None,
        cost_share=share(cost, alone) if priced else share(*relative),
        rescued_cost=counters.get("rescued_cost"),
        notes=[SHADOW_ESTIMATE, *notes, *([BY_CHANCE] if counts["checked"] else [])],
    )


def _whole(counters: Counters) -> Counter[str]:
    return Counter({name: int(amount) for name, amount in counters.items()})


def _filled(kind: type[Figures], counts: Counter[str], **given: Any) -> Figures:
    """Makes totals in which each field that is not given is the counter of the same name."""
    given["fallbacks"] = {key.removeprefix(FALLBACK): counts[key] for key in sorted(counts) if key.startswith(FALLBACK)}
    return kind(**{field.name: given.get(field.name, counts[field.name]) for field in fields(kind)})


def _caveats(counts: Counter[str]) -> list[Caveat]:
    found, counts = [], counts.copy()
    if counts["priced_requests"]:
        found.append(Caveat("list_prices", counts["priced_requests"], LIST_PRICES))
    elif counts["relative_cost_without_proxy"]:
        found.append(Caveat("family_prices", counts.pop("unpriced_requests", 0), FAMILY_PRICES))
        del counts["unpriced_side_calls"]
    return [*found, *_worded(_LIVE, counts)]


def _worded(wordings: Mapping[str, str], counts: Counter[str]) -> Iterator[Caveat]:
    for name, wording in wordings.items():
        if count := counts[name]:
            plural = wording.replace("{} request", "{} requests").replace("{} summary call", "{} summary calls")
            message = (wording if count == 1 else plural).format(f"{count:,}")
            yield Caveat(name.removeprefix(FALLBACK), count, message)
