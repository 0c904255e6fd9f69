"""What shadow mode's trials came to: in total, and for one request."""

from collections import Counter
from collections.abc import Mapping

from context_mode.admin.caveats import counted_in
from context_mode.admin.shadow_shapes import ShadowTotals, TrialRow
from context_mode.sessions.counters import TRIAL
from context_mode.sessions.records import RequestRecord

ESTIMATE = "The policy's tokens and cost are estimates, for replies of the same length."
BY_CHANCE = "“May have lost” compares wording only: it misses a paraphrase, and a long reply may match by chance."
_NOTES = {
    "summary_calls": "They include {} summary call, not made, and priced at the longest reply allowed.",
    "rescued": "They leave out {} request that did not fit the model as sent.",
    "refused": "They leave out {} request that the policy would have refused.",
}
_NOTES_ON_PRICES = {
    "unpriced": "The costs leave out {} request to a model with no listed price.",
    "unpriced_summaries": "The costs leave out {} summary call to a model with no listed price.",
}


def shadow_totals(all_counters: Mapping[str, float]) -> ShadowTotals | None:
    counters = {name.removeprefix(TRIAL): amount for name, amount in all_counters.items() if name.startswith(TRIAL)}
    count = Counter({name: int(amount) for name, amount in counters.items()})
    if not count["requests"]:
        return None
    priced = count["priced"] > 0
    as_sent, with_policy = counters.get("cost_as_sent", 0), counters.get("cost", 0)
    relative = counters.get("relative_cost", 0), counters.get("relative_cost_as_sent", 0)
    part, whole = (with_policy, as_sent) if priced else relative
    wordings = _NOTES | _NOTES_ON_PRICES if priced else _NOTES
    notes = [counted_in(wording, count[name]) for name, wording in wordings.items() if count[name]]
    return ShadowTotals(
        requests=count["requests"],
        changed=count["changed"],
        compactions=count["compactions"],
        recalls=count["recalls"],
        too_long=count["too_long"],
        rescued=count["rescued"],
        refused=count["refused"],
        checked=count["checked"],
        may_have_lost=count["may_have_lost"],
        tokens_as_sent=count["tokens_as_sent"],
        tokens_with_policy=count["tokens"],
        cost_as_sent=as_sent if priced else None,
        cost_with_policy=with_policy if priced else None,
        saved=round(as_sent - with_policy, 9) if priced else None,
        cost_share=round(part / whole, 4) if whole else None,
        rescued_cost=counters.get("rescued_cost"),
        fallbacks={name.removeprefix("fallback:"): n for name, n in sorted(count.items()) if "fallback:" in name},
        notes=[ESTIMATE, *notes, *([BY_CHANCE] if count["checked"] else [])],
    )


def trial_row(record: RequestRecord) -> TrialRow | None:
    if (trial := record.trial) is None:
        return None
    costs = [each.cost for each in (trial.spending, *trial.summaries)]
    return TrialRow(
        mode=trial.mode,
        route=trial.route,
        reason=trial.reason,
        recall_reason=trial.recall_reason,
        fallbacks=trial.fallbacks,
        changed=trial.changed,
        compacted=trial.compacted,
        rescued=trial.rescued,
        refusal=trial.refusal,
        layers=trial.layers,
        tokens=trial.layers.total,
        cost=None if trial.spending.cost is None else sum(filter(None, costs)),
        lost=trial.lost,
    )
