"""Says what a request or a summary call adds to the totals. These names are part of the stored format."""

from urllib.parse import quote, unquote

from context_mode.costs.totals import TRIAL, Counters, summed
from context_mode.sessions.records import RequestRecord, Spending, Trial


def day_fields(mode: str, model: str, policy: str, counters: Counters) -> dict[str, float]:
    """Names the counters as a day's totals hold them. A model that gave no answer may not exist, and is left out."""
    is_unanswered = counters.get("failed_requests") and not counters.get(f"{TRIAL}rescued")
    group = mode if is_unanswered else f"{mode}@{quote(model, errors='replace')}"
    return {f"{group}|{policy}|{name}": amount for name, amount in counters.items()}


def split_day_field(field: str) -> tuple[str, str, str, str]:
    """Returns the mode, the model, the policy and the counter's name."""
    group, _, rest = field.partition("|")
    mode, _, model = group.partition("@")
    policy, _, name = rest.rpartition("|")
    return mode, unquote(model), policy, name


def of_request(record: RequestRecord) -> dict[str, float]:
    counters: dict[str, float] = {
        "requests": 1,
        "compactions": int(record.compacted),
        "recalls": int(bool(record.view.recalled or record.view.remembered)),
        "with_documents": int(bool(record.view.cited)),
        **{f"fallback:{name}": 1 for name in record.fallbacks},
    }
    counters |= _of_trial(record.trial) if record.trial else {}
    return counters | (_billed(record) if record.spending.prompt_tokens else {"failed_requests": 1})


def _billed(record: RequestRecord) -> dict[str, float]:
    spending = record.spending
    return {
        "tokens_before": record.tokens_before,
        "tokens_after": record.layers.total,
        # What the provider counts beyond us. Totals that were stored without these two still add up.
        "surplus_before": spending.prompt_tokens_without_proxy - record.tokens_before,
        "surplus_after": spending.prompt_tokens - record.layers.total,
        "reported_tokens": spending.prompt_tokens if spending.reported else 0,
        "cached_tokens": spending.cached_tokens,
        "completion_tokens": spending.completion_tokens,
        "estimated_requests": int(not spending.reported),
        "priced_requests": int(spending.cost is not None),
        "unpriced_requests": int(spending.cost is None),
        "beyond_window": int(spending.baseline == "too_long"),
        "client_compacts": int(spending.baseline == "client_compaction"),
        "cost": spending.cost or 0,
        "cost_without_proxy": spending.cost_without_proxy or 0,
        "relative_cost": spending.relative_cost,
        "relative_cost_without_proxy": spending.relative_cost_without_proxy,
    }


def of_summary_call(spending: Spending) -> dict[str, float]:
    return {
        "side_calls": 1,
        "side_tokens": spending.prompt_tokens + spending.completion_tokens,
        "side_completion_tokens": spending.completion_tokens,
        "cached_tokens": spending.cached_tokens,
        "estimated_side_calls": int(not spending.reported),
        "unpriced_side_calls": int(spending.cost is None),
        "side_cost": spending.cost or 0,
        "relative_cost": spending.relative_cost,
    }


def _of_trial(trial: Trial) -> dict[str, float]:
    spending = trial.spending
    counters: dict[str, float] = {
        "requests": 1,
        "changed": int(trial.changed),
        "compactions": int(trial.compacted),
        "recalls": int(bool(trial.view and trial.view.recalled)),
        "too_long": int(trial.too_long),
        "rescued": int(trial.rescued),
        "rescued_cost": trial.rescued * sum(each.cost or 0 for each in (spending, *trial.summaries)),
        "refused": int(bool(trial.refusal)),
        "checked": int(trial.lost is not None),
        "may_have_lost": int(bool(trial.lost)),
        "unpriced" if spending.cost is None else "priced": int(spending.prompt_tokens > 0),
        **{f"fallback:{name}": 1 for name in trial.fallbacks},
        **_compared(spending),
    }
    own = {TRIAL + name: amount for name, amount in counters.items()}
    return summed([own, *map(of_trial_call, trial.summaries)])


def of_trial_call(spending: Spending) -> dict[str, float]:
    """Counts a summary call, made or only estimated, as part of what the policy would have cost."""
    call = {"summary_calls": 1, "summary_cost": spending.cost or 0, "unpriced_summaries": int(spending.cost is None)}
    return {TRIAL + name: amount for name, amount in (call | _compared(spending)).items()}


def _compared(spending: Spending) -> dict[str, float]:
    return {
        "tokens": spending.prompt_tokens,
        "tokens_as_sent": spending.prompt_tokens_without_proxy,
        "cost": spending.cost or 0,
        "cost_as_sent": spending.cost_without_proxy or 0,
        "relative_cost": spending.relative_cost,
        "relative_cost_as_sent": spending.relative_cost_without_proxy,
    }
