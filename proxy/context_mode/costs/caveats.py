"""Says what the totals estimate and what they leave out. The API, the commands and the inspector show these words."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

# Each is under the name of its counter, whose value takes the place of the braces.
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


def caveats_of(counts: Counter[str]) -> list[Caveat]:
    found, counts = [], counts.copy()
    if counts["priced_requests"]:
        found.append(Caveat("list_prices", counts["priced_requests"], LIST_PRICES))
    elif counts["relative_cost_without_proxy"]:
        found.append(Caveat("family_prices", counts.pop("unpriced_requests", 0), FAMILY_PRICES))
        del counts["unpriced_side_calls"]
    return [*found, *_worded(_LIVE, counts)]


def shadow_notes(counts: Counter[str]) -> list[str]:
    notes = (each.message for each in _worded(_SHADOW, counts) if counts["priced"] or "unpriced" not in each.code)
    return [SHADOW_ESTIMATE, *notes, *([BY_CHANCE] if counts["checked"] else [])]


def _worded(wordings: Mapping[str, str], counts: Counter[str]) -> Iterator[Caveat]:
    for name, wording in wordings.items():
        if count := counts[name]:
            plural = wording.replace("{} request", "{} requests").replace("{} summary call", "{} summary calls")
            message = (wording if count == 1 else plural).format(f"{count:,}")
            yield Caveat(name.removeprefix("fallback:"), count, message)
