"""The suggestions of Stats follow from the traffic."""

import pytest

from context_mode.admin.advice import SessionSample, suggestions, topic_changes
from context_mode.admin.stats_types import Distribution, Group
from context_mode.context.policy import Policy
from context_mode.costs.totals import counters_in, totals_of
from context_mode.formats.entries import read_message
from tests.support.conversations import exchange


def advise(sample, count=6, **counters):
    totals = totals_of({"requests": 100, "compactions": count * sample.compactions, **counters})
    groups = [Group(sample.mode, "default", totals, 0, 0, None)]
    found = suggestions([sample] * count, groups, totals, {"default": Policy()})
    return [(each.code, each.setting, each.value) for each in found]


def sample(tokens, *, turns=60, window=10_000, compactions=0, mode="hybrid", topic_changes=0):
    return SessionSample("default", mode, turns, tokens, window and tokens / window, compactions, topic_changes)


@pytest.mark.parametrize(
    ("session", "expected"),
    [
        (sample(900), ("too_short", None, None)),
        (sample(900, window=None), ("window_unknown", None, None)),
        (sample(7800, compactions=1), ("threshold", "compaction.threshold", "80%")),
        (sample(8000, compactions=1), ("threshold", "compaction.threshold", "85%")),
        (sample(50_000, compactions=10), ("frequent_compactions", "compaction.threshold", "85%")),
        (sample(300_000, window=1_000_000), ("large_prompts", "max_context", "100k")),
        (sample(20_000, compactions=2, mode="compressed", topic_changes=20), ("many_topics", "mode", "hybrid")),
        (sample(20_000, compactions=2), ("settings_fit", None, None)),
    ],
)
def test_the_suggestion_follows_the_traffic(session, expected):
    assert advise(session) == [expected]


def test_no_threshold_is_suggested_from_a_few_sessions():
    assert advise(sample(7800, compactions=1), count=2) == [("few_sessions", None, None)]


def test_no_traffic_is_not_called_too_short():
    assert [each.code for each in suggestions([], [], totals_of({}), {})] == ["no_traffic"]


def test_a_loss_is_blamed_on_summaries_only_if_they_explain_it():
    long, bill = sample(20_000, compactions=2), {"priced_requests": 100, "cost_without_proxy": 1.0}
    assert advise(long, cost=0.9, side_cost=0.3, **bill) == [("loss", "summary.writer", "extractive")]
    assert advise(long, cost=1.5, side_cost=0.1, **bill) == [("loss", None, None)]
    assert advise(long, cost=0.5, side_cost=0.1, **bill) == [("settings_fit", None, None)]


def test_losses_in_one_mode_are_told_apart_by_their_policies():
    totals = totals_of({"requests": 9, "priced_requests": 9, "cost": 2, "cost_without_proxy": 1})
    groups = [Group("hybrid", policy, totals, 0, 0, None) for policy in ("default", "memory")]
    first, second = (each.message for each in suggestions([], groups, totals, {}) if each.code == "loss")
    assert "policy default" in first and "policy memory" in second


def test_a_help_centre_is_never_steered_away_from_its_documents():
    totals = totals_of({"requests": 9, "with_documents": 8, "priced_requests": 9, "cost": 2, "cost_without_proxy": 1})
    group = Group("retrieval", "default", totals, 0, 0, None)
    (found,) = suggestions([sample(200, mode="retrieval")] * 9, [group], totals, {"default": Policy()})
    assert (found.code, found.setting) == ("documents", None)
    assert "8 of 9 requests were given passages" in found.message


def test_only_a_common_fallback_is_named():
    fallbacks = {"fallback:summary_late": 20, "fallback:embedder_failed": 1}
    assert advise(sample(20_000, compactions=2), **fallbacks) == [("fallback", None, None)]


def test_a_damaged_counter_is_left_out():
    assert counters_in({"requests": b"3", "cost": b"nan", "recalls": b"\xff"}) == {"requests": 3}


def test_a_distribution_holds_only_values_that_occurred():
    assert Distribution.of(range(10, 0, -1)) == Distribution(10, 1, 5, 9, 10) and Distribution.of([]) is None


@pytest.mark.parametrize(
    ("turns", "changes"),
    [
        (["How do I prune apple trees?", "Why?", "Which saw suits pruning old apple trees?"], 0),
        (["How do I prune apple trees?", "Explain Python list sorting.", "Is Python sorting stable?"], 1),
        (["苹果树应该怎么修剪？", "苹果树修剪用什么工具？", "明天去上海的火车几点出发？"], 1),
    ],
)
def test_a_topic_changes_when_a_turn_shares_few_words_with_those_before(turns, changes):
    assert topic_changes([read_message(message) for turn in turns for message in exchange(turn)]) == changes
