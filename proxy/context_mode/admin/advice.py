"""Suggests settings from the traffic that was seen. Each suggestion states the figures that it rests on."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from context_mode.admin.stats_types import Distribution, Group, Suggestion
from context_mode.context.policy import Mode, Policy
from context_mode.costs.totals import ShadowTotals, Totals
from context_mode.costs.verdict import dollars
from context_mode.fallbacks import Fallback

ENOUGH_SESSIONS = 5
ENOUGH_TRIMMED = 3
# Above this, too little of the window is left for an answer.
HIGHEST_THRESHOLD = 0.9
RAISED_THRESHOLD = 0.85
FEW_TURNS_BETWEEN = 10
SHORT_TOPIC_TURNS = 10
LARGE_PROMPT = 100_000
COMMON_FALLBACK = 0.05
# In dollars.
LEAST_LOSS = 0.00005


@dataclass(frozen=True)
class SessionSample:
    """The figures of one session. Its scores and topic changes are read only while the sample is small."""

    policy: str
    mode: str
    turns: int
    tokens: int
    window: int | None
    compactions: int
    topic_changes: int | None = None
    recall_scores: tuple[float, ...] = ()

    @property
    def window_share(self) -> float | None:
        return round(self.tokens / self.window, 3) if self.window else None


def suggestions(
    samples: Sequence[SessionSample], groups: Sequence[Group], totals: Totals, policies: Mapping[str, Policy]
) -> list[Suggestion]:
    if not (samples or totals.requests or totals.fallbacks):
        return [Suggestion("no_traffic", "No requests have been recorded in this period.")]
    found = [*_on_length(samples, totals, policies), *_on_trimming(groups), *_on_losses(groups), *_on_fallbacks(totals)]
    # A session in mode `shadow` is never compacted, whatever the thresholds.
    samples = [sample for sample in samples if sample.mode != Mode.SHADOW]
    for name, policy in policies.items():
        if len(own := [sample for sample in samples if sample.policy == name]) >= ENOUGH_SESSIONS:
            found += [*_on_threshold(name, policy, own), *_on_size(name, policy, own), *_on_topics(name, own)]
    if totals.shadow:
        found += _on_shadow(totals.shadow)
    elif len(samples) < ENOUGH_SESSIONS:
        message = f"Thresholds are suggested once a policy has {ENOUGH_SESSIONS} sessions; there are {len(samples)}."
        found.append(Suggestion("few_sessions", message))
    return found or [Suggestion("settings_fit", "The present thresholds suit this traffic.")]


def _on_length(
    samples: Sequence[SessionSample], totals: Totals, policies: Mapping[str, Policy]
) -> Iterator[Suggestion]:
    shares = [sample.window_share for sample in samples]
    if unknown := shares.count(None):
        message = f"{unknown} of {len(samples)} sessions used a model whose window is not known. Set it with --window."
        yield Suggestion("window_unknown", message)
    elif (
        shares
        and not (
            totals.compactions or totals.trimmed or totals.with_documents or (totals.shadow and totals.shadow.changed)
        )
        and max(sample.tokens for sample in samples) < LARGE_PROMPT
    ):
        longest = max(share or 0 for share in shares)
        used = [policies[name] for name in {sample.policy for sample in samples} if name in policies]
        if all(longest < policy.compaction.threshold for policy in used):
            message = f"The longest session filled {longest:.0%} of its window, and none was compacted."
            yield Suggestion("too_short", f"This traffic is too short to need the proxy. {message}")


def _on_threshold(name: str, policy: Policy, samples: Sequence[SessionSample]) -> Iterator[Suggestion]:
    compacted, threshold = [sample for sample in samples if sample.compactions], policy.compaction.threshold
    if not (shares := Distribution.of(sample.window_share for sample in compacted if sample.window_share)):
        return
    needed = math.floor(20 * shares.p90 + 1) / 20
    between = sum(sample.turns for sample in compacted) / sum(sample.compactions for sample in compacted)
    if threshold < needed <= HIGHEST_THRESHOLD:
        message = f"Nine in ten of the sessions that were compacted stayed within {shares.p90:.0%} of the window."
        yield _setting("threshold", f"{message} They could go whole.", name, "compaction.threshold", f"{needed:.0%}")
    elif between < FEW_TURNS_BETWEEN and threshold < RAISED_THRESHOLD:
        message = f"A compaction comes every {between:.1f} turns, and each one misses the provider's cache."
        yield _setting("frequent_compactions", message, name, "compaction.threshold", f"{RAISED_THRESHOLD:.0%}")


def _on_size(name: str, policy: Policy, samples: Sequence[SessionSample]) -> Iterator[Suggestion]:
    """Suggests `max_context` where long sessions are paid for whole, and never reach the threshold."""
    large = [sample for sample in samples if sample.tokens > LARGE_PROMPT and not sample.compactions]
    if policy.max_context is None and 10 * len(large) >= len(samples):
        message = f"{len(large)} of {len(samples)} sessions send over {LARGE_PROMPT:,} tokens a request, uncompacted."
        yield _setting("large_prompts", message, name, "max_context", f"{LARGE_PROMPT // 1000}k")


def _on_topics(name: str, samples: Sequence[SessionSample]) -> Iterator[Suggestion]:
    lengths = [
        sample.turns / (sample.topic_changes + 1)
        for sample in samples
        if sample.mode == Mode.COMPRESSED and sample.compactions and sample.topic_changes is not None
    ]
    if lengths and (length := median(lengths)) < SHORT_TOPIC_TURNS:
        message = f"The topic changes every {length:.1f} turns. A summary cannot keep so many, but recall finds them."
        yield _setting("many_topics", message, name, "mode", Mode.HYBRID.value)


def _on_shadow(shadow: ShadowTotals) -> Iterator[Suggestion]:
    if "window_unknown" in shadow.fallbacks:
        yield Suggestion("shadow_window", "Shadow mode can cut nothing to fit a window that is not known.")
    if shadow.refused:
        message = f"The policy would have refused {shadow.refused} of {shadow.requests} requests. Their pages say why."
        yield Suggestion("shadow_refused", message)
    if shadow.may_have_lost:
        message = "To keep more of what replies use, raise compaction.threshold or recall.max_tokens."
        yield Suggestion("shadow_losses", message)
    elif shadow.changed:
        yield Suggestion(
            "shadow_clean", "No reply in shadow mode was found to use what the policy would have left out."
        )


def _on_trimming(groups: Sequence[Group]) -> Iterator[Suggestion]:
    for group in groups:
        if (trimmed := group.totals.trimmed) >= ENOUGH_TRIMMED:
            message = (
                f"In {trimmed} of {group.totals.requests} requests under the policy {group.policy}, the client had "
                "dropped the start of the conversation, so the model could not see it. The policy memory puts it back: "
                "send X-Context-Policy: memory, or set memory.whole_history to true."
            )
            yield Suggestion("trimming_client", message, group.policy, "memory.whole_history", "true")


def _on_losses(groups: Sequence[Group]) -> Iterator[Suggestion]:
    """Names the cause for each policy that cost more. Passages from documents are bought on purpose."""
    for group in groups:
        totals = group.totals
        if (loss := -(totals.saved or 0)) < LEAST_LOSS or group.mode == Mode.SHADOW:
            continue
        message = (
            f"Mode {group.mode} under the policy {group.policy} cost about {dollars(loss)} more "
            "than sending every request as it came."
        )
        if totals.side_cost >= loss:
            message += f" Summary calls took {dollars(totals.side_cost)}."
            yield _setting("loss", message, group.policy, "summary.writer", "extractive")
        elif totals.with_documents:
            message += (
                f" {totals.with_documents} of {totals.requests} requests were given passages from your documents, "
                "which the model would otherwise lack. knowledge.max_tokens limits them."
            )
            yield Suggestion("documents", message, group.policy)
        elif not totals.compactions:
            yield Suggestion("loss", f"{message} Nothing was compacted, so it paid for what was added.", group.policy)
        else:
            message += (
                " Cache misses and recall outweigh the tokens saved. A higher compaction.threshold compacts later."
            )
            yield Suggestion("loss", message, group.policy)


def _on_fallbacks(totals: Totals) -> Iterator[Suggestion]:
    for name, count in totals.fallbacks.items():
        if name == Fallback.HISTORY_NOT_MANAGED:
            message = (
                f"{count} requests were not managed, since their provider holds the history. "
                "Have the client send it whole, without previous_response_id or conversation."
            )
            yield Suggestion("not_managed", message)
        elif count >= COMMON_FALLBACK * totals.requests and name != "window_unknown":
            yield Suggestion("fallback", f"{count} of {totals.requests} requests took the fallback {name}.")


def _setting(code: str, message: str, policy: str | None, setting: str, value: str) -> Suggestion:
    return Suggestion(code, f"{message} In the policy {policy}, set {setting} to {value}.", policy, setting, value)
