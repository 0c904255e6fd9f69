"""Tests what refusals and usage figures teach about a model."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from context_mode.context.limits import Limits, Sample, ratio_after, script_of, window_after
from tests.support.conversations import exchange, small_talk, transcript_of
from tests.support.strategies import seeded


@pytest.mark.parametrize(
    ("ratio", "reported", "learned"),
    [
        (1.0, [1005, 1005, 1005], 1.0),
        (1.0, [1120, 1120, 1120], 1.2),
        (1.0, [3000, 3000], 1.0),
        (1.0, [3000, 1120, 2400], 1.2),
        (1.2, [1090, 1090, 1090], 1.2),
        (3.0, [1100, 1000, 1050], 1.1),
    ],
)
def test_a_ratio_moves_in_coarse_steps_and_only_as_far_as_three_samples_agree(ratio, reported, learned):
    assert ratio_after([Sample(1000, size) for size in reported], ratio) == learned


@pytest.mark.parametrize("sample", [Sample(40, 90), Sample(1000, 0), Sample(9000, 300)])
def test_a_tiny_prompt_or_a_figure_that_leaves_out_the_cache_teaches_nothing(sample):
    assert not sample.is_telling(4096)


@pytest.mark.parametrize(("reported", "window"), [([3900, 4050], 4050), ([4050], None), ([1100, 4050], None)])
def test_two_prompts_that_were_cut_to_one_size_tell_the_window(reported, window):
    assert window_after([Sample(20_000, size) for size in reported]) == window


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
