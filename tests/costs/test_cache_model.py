from dataclasses import replace

import pytest

from context_mode.costs.cache_model import Cache, Forecast, Habits, Outline, Written
from context_mode.formats.answer import Usage
from context_mode.formats.entries import read_message
from tests.support.conversations import assistant, user

SIZE = 1000
CACHE = Cache(Habits(), stated_minimum=1024)


def outline(turns, *, system="Be brief.", first=0, marks=None):
    """Every message has 1,000 tokens."""
    history = [entry for turn in range(first, turns) for entry in (user(f"Q{turn}"), assistant(f"A{turn}"))][:-1]
    messages = [read_message(entry) for entry in ({"role": "system", "content": system}, *history)]
    return Outline([], messages, [0, *[SIZE] * len(messages)], 1, marks and {len(messages): marks == "1h"})


def forecast(prompt, *earlier, warm=True):
    left = {each.names[stop]: Written(each.lead, warm) for each in earlier for stop in each.written_after({})}
    return Forecast.of(prompt, {stop: left[name] for stop, name in prompt.names.items() if name in left})


def test_a_prompt_reads_what_the_one_before_it_left_unless_that_has_gone_cold():
    assert CACHE.estimate(forecast(outline(30), outline(29)), 5) == Usage(60 * SIZE, 5, 58 * SIZE)
    assert CACHE.estimate(forecast(outline(30), outline(29), warm=False), 5).cached_tokens == 0


def test_another_conversation_shares_the_system_text_if_that_is_long_enough_to_cache():
    other = forecast(outline(9, first=8), outline(3))
    assert CACHE.estimate(other, 0).cached_tokens == 0
    assert replace(CACHE, stated_minimum=512).estimate(other, 0).cached_tokens == SIZE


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
        taught = CACHE.taught(before, Usage(58 * SIZE, 0, read), is_counted_exactly=True)
        assert taught.beside(compacted, Usage(4 * SIZE), whole, shared=SIZE).cached_tokens == expected


def test_a_report_teaches_the_scale_a_lower_minimum_and_a_cache_that_needs_no_markers():
    unmarked = replace(forecast(outline(2)), written_to=0)
    habits = CACHE.taught(unmarked, Usage(5 * SIZE, 0, 64), is_counted_exactly=True).habits
    assert (habits.scale, habits.shortest, habits.needs_no_markers) == (1.25, 64, True)
    assert CACHE.taught(unmarked, Usage(50 * SIZE), is_counted_exactly=True).habits == Habits()
