"""What a request or a side call adds to the totals. These names are part of the stored format."""

from collections import Counter, defaultdict

from context_mode.sessions.records import RequestRecord, Spending, Trial

# What would have happened is counted under names of its own.
TRIAL = "trial:"


def request_counters(record: RequestRecord) -> dict[str, float]:
    counters: dict[str, float] = {
        "requests": 1,
        "compactions": int(record.compacted),
        "recalls": int(bool(record.view.recalled or record.view.remembered)),
        "with_documents": int(bool(record.view.cited)),
        **{f"fallback:{name}": 1 for name in record.fallbacks},
    }
    counters |= trial_counters(record.trial) if record.trial else {}
    return counters | (_billed(record) if record.spending.prompt_tokens else {"failed_requests": 1})


def _billed(record: RequestRecord) -> dict[str, float]:
    spending = record.spending
    unaided = spending.prompt_tokens_without_proxy
    is_past_window = record.window is not None and spending.prompt_tokens < unaided > record.window
    return {
        "tokens_before": record.tokens_before,
        "tokens_after": record.layers.total,
        # What the provider counts beyond us. Totals that were stored without these two still add up.
        "surplus_before": unaided - record.tokens_before,
        "surplus_after": spending.prompt_tokens - record.layers.total,
        "reported_tokens": spending.prompt_tokens if spending.reported else 0,
        "cached_tokens": spending.cached_tokens if spending.reported else 0,
        "completion_tokens": spending.completion_tokens,
        "estimated_requests": int(not spending.reported),
        "priced_requests": int(spending.cost is not None),
        "unpriced_requests": int(spending.cost is None),
        "beyond_window": int(is_past_window),
        "cost": spending.cost or 0,
        "cost_without_proxy": spending.cost_without_proxy or 0,
        "relative_cost": spending.relative_cost,
        "relative_cost_without_proxy": spending.relative_cost_without_proxy,
    }


def side_call_counters(spending: Spending) -> dict[str, float]:
    return {
        "side_calls": 1,
        "side_tokens": spending.prompt_tokens + spending.completion_tokens,
        "side_completion_tokens": spending.completion_tokens,
        "estimated_side_calls": int(not spending.reported),
        "unpriced_side_calls": int(spending.cost is None),
        "side_cost": spending.cost or 0,
        "relative_cost": spending.relative_cost,
    }


def trial_counters(trial: Trial) -> dict[str, float]:
    counters: Counter[str] = Counter(
        requests=1,
        changed=int(trial.changed),
        compactions=int(trial.compacted),
        recalls=int(bool(trial.view and trial.view.recalled)),
        too_long=int(trial.too_long),
        rescued=int(trial.rescued),
        refused=int(bool(trial.refusal)),
        checked=int(trial.lost is not None),
        may_have_lost=int(bool(trial.lost)),
        summary_calls=len(trial.summaries),
    )
    counters.update(f"fallback:{name}" for name in trial.fallbacks)
    amounts = defaultdict[str, float](float, counters)
    spent = [trial.spending, *trial.summaries]
    if trial.rescued:
        amounts["rescued_cost"] = sum(each.cost or 0 for each in spent)
        spent = []
    elif trial.spending.prompt_tokens:
        amounts["priced" if trial.spending.cost is not None else "unpriced"] = 1
    amounts["unpriced_summaries"] = sum(each.cost is None for each in trial.summaries)
    for each in spent:
        for name, amount in _compared(each).items():
            amounts[name] += amount
    return {TRIAL + name: amount for name, amount in amounts.items()}


def trial_side_call_counters(spending: Spending) -> dict[str, float]:
    """A call that a trial does pay for is also part of what the policy would have cost."""
    return {TRIAL + name: amount for name, amount in _compared(spending).items()}


def _compared(spending: Spending) -> dict[str, float]:
    return {
        "tokens": spending.prompt_tokens,
        "tokens_as_sent": spending.prompt_tokens_without_proxy,
        "cost": spending.cost or 0,
        "cost_as_sent": spending.cost_without_proxy or 0,
        "relative_cost": spending.relative_cost,
        "relative_cost_as_sent": spending.relative_cost_without_proxy,
    }
