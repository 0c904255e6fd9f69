"""What a bill estimates and what it leaves out. The API, the commands and the inspector all show these words."""

from collections import Counter
from collections.abc import Mapping

from context_mode.admin.stats_types import Caveat

# By counter. A count of requests or calls takes the place of the braces.
_WORDING = {
    "estimated_requests": "The provider reported no usage for {} request, so tokens and cache hits are estimates.",
    "estimated_side_calls": "The provider reported no usage for {} summary or check, so the tokens are estimates.",
    "unpriced_requests": "Not in the cost: {} request to a model with no listed price. Give one in the routes file.",
    "unpriced_side_calls": "Not in the cost: {} summary or check by a model with no listed price.",
    "failed_requests": "Not in the tokens or the cost: {} request that failed.",
    "fallback:history_not_managed": "Not in the tokens or the cost: {} request whose history the provider holds.",
    "fallback:shadow_skipped": "Not in the tokens or the cost: {} request that shadow mode was too busy to record.",
    "remote_embeddings": "Not in the cost: the remote embeddings for {} request.",
    "beyond_window": "Without the proxy, {} request would have been too long. The comparison is with a larger window.",
}
_PLURALS = {" request": " requests", " summary or check": " summaries and checks", " summary call": " summary calls"}
LIST_PRICES = (
    "Costs are at list prices. The one without the proxy is an estimate, from a model of the provider's cache."
)
FAMILY_PRICES = "This model's prices are not listed, so its cost is a share, estimated from its family's prices."


def caveats_of(counters: Mapping[str, float]) -> list[Caveat]:
    count = Counter({name: int(amount) for name, amount in counters.items()})
    found = []
    if count["priced_requests"]:
        found.append(Caveat("list_prices", count["priced_requests"], LIST_PRICES))
    elif counters.get("relative_cost_without_proxy"):
        found.append(Caveat("family_prices", count.pop("unpriced_requests", 0), FAMILY_PRICES))
        del count["unpriced_side_calls"]
    for name, wording in _WORDING.items():
        if count[name]:
            found.append(Caveat(name.removeprefix("fallback:"), count[name], counted_in(wording, count[name])))
    return found


def counted_in(wording: str, count: int) -> str:
    for one, many in _PLURALS.items() if count != 1 else ():
        wording = wording.replace(f"{{}}{one}", f"{{}}{many}")
    return wording.format(f"{count:,}")
