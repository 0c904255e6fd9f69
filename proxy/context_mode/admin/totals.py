"""Turns the journal's counters into totals. Summaries are on the bill, and a loss is a negative saving."""

import math
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress

from context_mode.admin.caveats import caveats_of
from context_mode.admin.shadow import shadow_totals
from context_mode.admin.stats_types import Totals

FALLBACK = "fallback:"


def counters_in(stored: Mapping[str, bytes]) -> dict[str, float]:
    counters = {}
    for name, data in stored.items():
        with suppress(ValueError):
            if math.isfinite(amount := float(data)):
                counters[name] = amount
    return counters


def totals_of(counters: Mapping[str, float]) -> Totals:
    count = Counter({name: int(amount) for name, amount in counters.items()})
    side_cost, unaided = counters.get("side_cost", 0), counters.get("cost_without_proxy", 0)
    cost, priced = counters.get("cost", 0) + side_cost, count["priced_requests"] > 0
    side_prompt_tokens = count["side_tokens"] - count["side_completion_tokens"]
    relative = counters.get("relative_cost", 0), counters.get("relative_cost_without_proxy", 0)
    return Totals(
        requests=count["requests"],
        compactions=count["compactions"],
        recalls=count["recalls"],
        tokens_before=count["tokens_before"],
        tokens_after=count["tokens_after"],
        prompt_tokens=count["tokens_after"] + count["surplus_after"] + side_prompt_tokens,
        prompt_tokens_without_proxy=count["tokens_before"] + count["surplus_before"],
        completion_tokens=count["completion_tokens"] + count["side_completion_tokens"],
        cached_tokens=count["cached_tokens"],
        cache_hit=count["cached_tokens"] / count["reported_tokens"] if count["reported_tokens"] else None,
        side_calls=count["side_calls"],
        side_tokens=count["side_tokens"],
        side_cost=side_cost,
        cost=cost if priced else None,
        cost_without_proxy=unaided if priced else None,
        saved=round(unaided - cost, 9) if priced else None,
        cost_share=share(cost, unaided) if priced else share(*relative),
        estimated=count["estimated_requests"] + count["estimated_side_calls"] > 0,
        caveats=caveats_of(counters),
        with_documents=count["with_documents"],
        shadow=shadow_totals(counters),
        trimmed=count["trimmed"],
        fallbacks={name.removeprefix(FALLBACK): count[name] for name in sorted(count) if name.startswith(FALLBACK)},
    )


def share(part: float, whole: float) -> float | None:
    return round(part / whole, 4) if whole else None
