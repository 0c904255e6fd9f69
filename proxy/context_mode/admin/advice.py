"""Suggests settings from the traffic that was seen. Each suggestion states the figures that it rests on."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from statistics import median

from context_mode.admin.request_types import FALLBACK_WORDS
from context_mode.admin.stats_types import Distribution, Group, Suggestion
from context_mode.context.agent.tasks import opens_turn
from context_mode.context.policy import Mode, Policy
from context_mode.costs.totals import Totals
from context_mode.costs.verdict import dollars
from context_mode.fallbacks import Fallback
from context_mode.formats.message import Message
from context_mode.text.languages import topic_terms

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
TOPIC_CHARACTERS = 1000
TOPIC_MESSAGES = 4
# "Why?" and "Go on" bring no topic of their own.
FEWEST_TOPIC_TERMS = 3
LEAST_SHARED_TERMS = 0.2


@dataclass(frozen=True)
class SessionSample:
    """The figures of one session."""

    policy: str
    mode: str
    turns: int
    tokens: int
    window_share: float | None
    compactions: int
    topic_changes: int | None
    """It is None if the session's messages were not read."""


def topic_changes(messages: Sequence[Message]) -> int:
    """Counts the user's turns whose words hardly occur in the few messages before."""
    said = [frozenset(topic_terms(message.full_text[:TOPIC_CHARACTERS])) for message in messages]
    changes = 0
    for at, terms in enumerate(said):
        if opens_turn(messages, at) and len(terms) >= FEWEST_TOPIC_TERMS:
            before = frozenset[str]().union(*said[max(0, at - TOPIC_MESSAGES) : at])
            changes += len(before) >= FEWEST_TOPIC_TERMS and len(terms & before) < LEAST_SHARED_TERMS * len(terms)
    return changes


def suggestions(
    samples: Sequence[SessionSample], groups: Sequence[Group], totals: Totals, policies: Mapping[str, Policy]
) -> list[Suggestion]:
    if not (samples or totals.requests or totals.fallbacks):
        return [Suggestion("no_traffic", "No requests have been recorded in this period.")]
    found = [*_on_length(samples, totals, policies), *chain(*map(_on_group, groups))]
    for name, count in totals.fallbacks.items():
        if count >= COMMON_FALLBACK * totals.requests and name != Fallback.WINDOW_UNKNOWN:
            message = f"{count:,} of the requests took the fallback {name}. {FALLBACK_WORDS.get(name, '')}"
            found.append(Suggestion("fallback", message))
    # A session in mode `shadow` is never compacted, whatever the thresholds.
    samples = [sample for sample in samples if sample.mode != Mode.SHADOW]
    for name, policy in policies.items():
        if len(own := [sample for sample in samples if sample.policy == name]) >= ENOUGH_SESSIONS:
            found += _on_policy(name, policy, own)
    if totals.shadow and totals.shadow.may_have_lost:
        message = "To keep more of what replies use, raise compaction.threshold or recall.max_tokens."
        found.append(Suggestion("shadow_losses", message))
    if not totals.shadow and len(samples) < ENOUGH_SESSIONS:
        message = f"Thresholds are suggested once a policy has {ENOUGH_SESSIONS} sessions; there are {len(samples)}."
        found.append(Suggestion("few_sessions", message))
    return found or [Suggestion("settings_fit", "Nothing in this traffic calls for another setting.")]


def _on_length(samples: Sequence[SessionSample], totals: Totals, policies: Mapping[str, Policy]) -> list[Suggestion]:
    shares = [sample.window_share for sample in samples]
    if unknown := shares.count(None):
        message = f"{unknown} of {len(samples)} sessions used a model whose window is not known. Set it with --window."
        return [Suggestion("window_unknown", message)]
    needed = totals.compactions or totals.trimmed or totals.with_documents or (totals.shadow and totals.shadow.changed)
    longest = max(filter(None, shares), default=0)
    thresholds = (policies[sample.policy].compaction.threshold for sample in samples if sample.policy in policies)
    is_long = any(sample.tokens >= LARGE_PROMPT for sample in samples) or any(longest >= each for each in thresholds)
    if needed or is_long or not samples:
        return []
    message = f"The longest session filled {longest:.0%} of its window, and none was compacted."
    return [Suggestion("too_short", f"This traffic is too short to need the proxy. {message}")]


def _on_policy(name: str, policy: Policy, samples: Sequence[SessionSample]) -> Iterator[Suggestion]:
    """Suggests a threshold, a largest prompt and a mode for one policy, from its sessions."""
    compacted, threshold = [sample for sample in samples if sample.compactions], policy.compaction.threshold
    if shares := Distribution.of(sample.window_share for sample in compacted):
        needed = math.floor(20 * shares.p90 + 1) / 20
        between = sum(sample.turns for sample in compacted) / sum(sample.compactions for sample in compacted)
        if threshold < needed <= HIGHEST_THRESHOLD:
            message = f"Nine in ten of the sessions that were compacted stayed within {shares.p90:.0%} of the window."
            message += " They could go whole."
            yield _setting("threshold", message, name, "compaction.threshold", f"{needed:.0%}")
        elif between < FEW_TURNS_BETWEEN and threshold < RAISED_THRESHOLD:
            message = f"A compaction comes every {between:.1f} turns, and each one misses the provider's cache."
            yield _setting("frequent_compactions", message, name, "compaction.threshold", f"{RAISED_THRESHOLD:.0%}")
    large = sum(sample.tokens > LARGE_PROMPT and not sample.compactions for sample in samples)
    if policy.max_context is None and 10 * large >= len(samples):
        message = f"{large} of {len(samples)} sessions send over {LARGE_PROMPT:,} tokens a request, uncompacted."
        yield _setting("large_prompts", message, name, "max_context", f"{LARGE_PROMPT // 1000}k")
    summarised = (sample for sample in compacted if sample.mode == Mode.COMPRESSED)
    lengths = [each.turns / (each.topic_changes + 1) for each in summarised if each.topic_changes is not None]
    if lengths and (length := median(lengths)) < SHORT_TOPIC_TURNS:
        message = f"The topic changes every {length:.1f} turns. A summary cannot keep so many, but recall finds them."
        yield _setting("many_topics", message, name, "mode", Mode.HYBRID.value)


def _on_group(group: Group) -> Iterator[Suggestion]:
    """Points out a client that trims its history, and names the cause where a policy cost more than it saved."""
    totals, policy = group.totals, group.policy
    if totals.trimmed >= ENOUGH_TRIMMED:
        message = (
            f"In {totals.trimmed} of {totals.requests} requests under the policy {policy}, the client had "
            "dropped the start of the conversation, so the model could not see it. The policy memory puts it back: "
            "send X-Context-Policy: memory, or set memory.whole_history to true."
        )
        yield Suggestion("trimming_client", message, policy, "memory.whole_history", "true")
    if (loss := -(totals.saved or 0)) < LEAST_LOSS or group.mode == Mode.SHADOW:
        return
    message = f"Mode {group.mode} under the policy {policy} cost about {dollars(loss)} more than no proxy would have."
    if totals.side_cost >= loss:
        cause = f"Summary calls took {dollars(totals.side_cost)}."
        yield _setting("loss", f"{message} {cause}", policy, "summary.writer", "extractive")
    elif totals.with_documents:
        cause = f"{totals.with_documents} of {totals.requests} requests were given passages from your documents."
        yield Suggestion("documents", f"{message} {cause} knowledge.max_tokens limits them.", policy)
    elif not totals.compactions:
        yield Suggestion("loss", f"{message} Nothing was compacted, so it paid for what was added.", policy)
    else:
        cause = "Cache misses and recall outweigh the tokens saved. A higher compaction.threshold compacts later."
        yield Suggestion("loss", f"{message} {cause}", policy)


def _setting(code: str, message: str, policy: str | None, setting: str, value: str) -> Suggestion:
    return Suggestion(code, f"{message} In the policy {policy}, set {setting} to {value}.", policy, setting, value)
