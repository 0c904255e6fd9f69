"""The models of a provider's cache and of a client that compacts itself."""

from dataclasses import replace

import pytest

from context_mode.costs.cache_model import CacheModel, Outline
from context_mode.costs.client_compaction import ClientCompaction, compacts_itself, usual_window
from context_mode.costs.prices import Prices
from context_mode.formats.answer import Usage

SIZE = 1000
CACHE = CacheModel(minimum=1024)


def outline(turns, *, system="Be brief.", first=0, marks=None):
    """The system text and every message have 1,000 tokens."""
    history = [text for turn in range(first, turns) for text in (f"Q{turn}", f"A{turn}")][:-1]
    markers = marks and {0: marks == "1h", len(history): marks == "1h"}
    return Outline(system, SIZE, history, [SIZE] * len(history), range(1, len(history), 2), markers)


def forecast(prompt, before=None, warm=True):
    _, cache = before.sent_to({}, now=0, lifetime=300) if before else (None, {})
    return prompt.sent_to(cache, now=10 if warm else 400, lifetime=300)[0]


def test_a_prompt_reads_what_the_one_before_it_left_unless_that_has_gone_cold():
    assert CACHE.estimate(forecast(outline(30), outline(29)), 5) == Usage(60 * SIZE, 5, 58 * SIZE)
    assert CACHE.estimate(forecast(outline(30), outline(29), warm=False), 5).cached_tokens == 0


def test_another_conversation_shares_the_system_text_if_that_is_long_enough_to_cache():
    other = forecast(outline(9, first=8), outline(3))
    assert CACHE.estimate(other, 0).cached_tokens == 0
    assert replace(CACHE, minimum=512).estimate(other, 0).cached_tokens == SIZE


def test_a_marker_finds_a_write_only_within_reach_and_bills_the_rest():
    near = CACHE.estimate(forecast(outline(30, marks="1h"), outline(29, marks="1h")), 0)
    assert near == Usage(60 * SIZE, 0, 58 * SIZE, 2 * SIZE, 2 * SIZE)
    far = CACHE.estimate(forecast(outline(30, marks="5m"), outline(10, marks="5m")), 0)
    assert far == Usage(60 * SIZE, 0, 0, 60 * SIZE)


@pytest.mark.parametrize(("read", "expected"), [(8 * SIZE, 58 * SIZE), (8 * SIZE - 64, 58 * SIZE - 64), (0, 0)])
@pytest.mark.parametrize("system", ["Be brief.", "Be brief. It is noon."])
def test_the_other_prompt_fares_as_the_sent_one_did_whether_or_not_a_changed_system_text_is_noticed(
    read, expected, system
):
    sent = forecast(outline(30, first=25, system=system), outline(29, first=25))
    whole = forecast(outline(30, system=system), outline(29))
    assert CACHE.beside(sent, Usage(10 * SIZE, 0, read), whole, shared=0).cached_tokens == expected


def test_after_a_compaction_the_models_earlier_reports_decide():
    before, whole = forecast(outline(29), outline(28)), forecast(outline(30), outline(29))
    compacted = forecast(outline(30, first=28), outline(29))
    for read, expected in ((56 * SIZE, 58 * SIZE), (0, 0)):
        taught = CACHE.with_report(before, Usage(58 * SIZE, 0, read))
        assert taught.beside(compacted, Usage(4 * SIZE), whole, shared=SIZE).cached_tokens == expected


def test_a_report_teaches_the_scale_a_lower_minimum_and_a_cache_that_needs_no_markers():
    unmarked, reported = replace(forecast(outline(2)), written_to=0), Usage(5 * SIZE, 0, 64)
    model = CACHE.with_count(unmarked.total, reported).with_report(unmarked, reported)
    assert (model.scale, model.minimum, model.needs_no_markers) == (1.25, 64, True)
    assert CACHE.with_count(unmarked.total, Usage(50 * SIZE)) == CACHE


def test_a_hit_that_only_the_proxys_longer_lifetime_gave_is_not_the_clients():
    sent = forecast(outline(30, marks="1h"), outline(29, marks="1h"))
    clients = forecast(outline(30, marks="5m"), outline(29, marks="5m"), warm=False)
    alone = CACHE.beside(sent, Usage(60 * SIZE, 0, 58 * SIZE, 2 * SIZE, 2 * SIZE), clients, shared=60 * SIZE)
    assert alone == Usage(60 * SIZE, 0, 0, 60 * SIZE)


@pytest.mark.parametrize(("turns", "hit_rate", "tokens"), [(10, 1, 20 * SIZE), (10, 0, 8 * SIZE), (99, 1, 8 * SIZE)])
def test_a_prompt_past_the_window_is_compared_with_the_cheaper_of_a_larger_and_a_sliding_one(turns, hit_rate, tokens):
    model = replace(CACHE, hit_rate=hit_rate)
    assert model.cheaper_way_to_fit(forecast(outline(turns)), 8 * SIZE, Prices(read=0.1)).total == tokens


def test_a_client_that_compacts_itself_pays_once_for_each_summary_and_stays_under_its_limit():
    client, cache, sizes, summarised, read = ClientCompaction(20 * SIZE, 3 * SIZE, SIZE), {}, [], [], []
    for turns in range(8, 21):
        prompt, before = client.applied_to(outline(turns, marks="5m"), scale=1)
        found, cache = prompt.sent_to(cache, now=turns, lifetime=300)
        sizes.append(found.total // SIZE)
        read.append(found.warm // SIZE)
        summarised += [stretch.total // SIZE for stretch in before]
    assert sizes == [16, 18, 4, 6, 8, 10, 12, 14, 16, 18, 4, 6, 8]
    assert read == [0, 16, 1, 4, 6, 8, 10, 12, 14, 16, 1, 4, 6]
    assert summarised == [20, 20]


def test_a_history_that_is_first_seen_whole_is_charged_every_summary_that_it_needs():
    client, history = ClientCompaction(20 * SIZE, 3 * SIZE, SIZE), outline(20, marks="5m")
    prompt, summarised = client.applied_to(history, scale=1, is_new=True)
    assert [stretch.total // SIZE for stretch in summarised] == [20, 20]
    assert client.applied_to(history, scale=1) == (prompt, [])


@pytest.mark.parametrize(
    ("model", "betas", "limit"),
    [
        ("claude-opus-4-5-20251101", "", 167_000),
        ("claude-sonnet-4-20250514", "", 167_000),
        ("claude-opus-4-6", "context-1m-2025-08-07", 967_000),
        ("claude-opus-5-6", "", 967_000),
        ("gpt-5.5", "", 237_728),
    ],
)
def test_each_client_compacts_at_its_own_limit(model, betas, limit):
    assert ClientCompaction.usual(model, usual_window(model, betas)).limit == limit


def test_the_coding_agents_are_known_by_their_user_agents():
    agents = ["claude-cli/2.1.358 (external, sdk-cli)", "codex_exec/0.177.3", "OpenAI/Python 3.76.1", ""]
    assert list(map(compacts_itself, agents)) == [True, True, False, False]
