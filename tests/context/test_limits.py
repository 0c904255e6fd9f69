import pytest
from hypothesis import given
from hypothesis import strategies as st

from context_mode.context.limits import Limits, script_of
from tests.support.conversations import exchange, small_talk, transcript_of
from tests.support.strategies import seeded


@pytest.mark.parametrize(
    ("ratio", "counted", "reported", "learned"),
    [
        (1.0, 1000, 1005, 1.0),
        (1.0, 1000, 1120, 1.2),
        (1.2, 1000, 1090, 1.2),
        (2.0, 1000, 1100, 1.1),
        (1.0, 40, 90, 1.0),
        (1.5, 1000, 0, 1.5),
    ],
)
def test_a_ratio_moves_in_coarse_steps_and_only_on_good_evidence(ratio, counted, reported, learned):
    assert Limits(4096, ratio=ratio).after_usage(counted, reported).ratio == learned


def test_an_overflow_teaches_the_window_and_the_ratio():
    assert Limits(8192).after_overflow(3000, 100, limit=2048, reported=6000) == Limits(2048, ratio=2.0)


def test_an_overflow_caused_by_the_output_limit_teaches_that_it_counts():
    assert Limits(8192, includes_output=False).after_overflow(5000, 4000, 8192, 5000) == Limits(8192)


@seeded
@given(
    st.none() | st.integers(1000, 9000), st.integers(600, 3000), st.integers(0, 300), st.none() | st.integers(600, 2400)
)
def test_after_an_overflow_the_same_prompt_no_longer_seems_to_fit(window, counted, output, limit):
    limit = limit and min(limit, 3 * counted)
    assert not Limits(window).after_overflow(counted, output, limit, None).holds(counted, output)


def test_each_script_has_its_own_ratio():
    chinese = exchange("请介绍一下杭州的西湖。" * 9, "西湖位于杭州市西部。" * 9)
    scripts = [script_of(transcript_of(history)) for history in (small_talk(2), small_talk(2) + chinese, chinese)]
    assert scripts == ["latin", "mixed", "han"]
