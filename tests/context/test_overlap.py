import pytest
from hypothesis import given
from hypothesis import strategies as st

from context_mode.context.overlap import Overlap, longest_overlap, place_in_history

HISTORY = "aAbBcCdDeEfF"
"""Each letter is a message, and a capital is a reply."""


def whole(sent, history=HISTORY):
    overlap = place_in_history(history, sent, last_question=len(history) - 2)
    return overlap and history[: overlap.start] + sent[overlap.skipped :]


@given(st.text("ab", max_size=12), st.text("ab", max_size=6), st.integers(0, 12))
def test_the_longest_overlap_is_the_one_that_trying_every_place_finds(history, run, reach):
    places = [Overlap(length, start) for start in range(len(history)) for length in range(1, len(run) + 1)]
    found = [each for each in places if history[each.start : each.stop] == run[: each.length] and each.stop >= reach]
    assert longest_overlap(history, run, reach) == max(found, default=None)


@pytest.mark.parametrize("kept", range(1, len(HISTORY) + 1))
def test_any_end_of_a_history_is_made_whole(kept):
    assert whole(HISTORY[-kept:] + "x") == HISTORY + "x"


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        pytest.param("DeEx", "aAbBcCdDeEx", id="an edit of the last question"),
        pytest.param("BcCx", "aAbBcCx", id="an edit of an earlier one"),
        pytest.param("eEf", HISTORY[:-1], id="a regeneration"),
        pytest.param("afFx", HISTORY + "x", id="a greeting that is always sent"),
        pytest.param("aAfFx", HISTORY + "x", id="a first exchange that is always sent"),
        pytest.param("aAbBeEfFx", "aAbBeEfFx", id="messages deleted from a whole history"),
        pytest.param("eEfZx", HISTORY[:-1] + "Zx", id="the client's own copy of the reply"),
        pytest.param("x", None, id="nothing in common"),
        pytest.param("Bx", None, id="one old message in common"),
    ],
)
def test_a_request_is_placed_in_its_history(sent, expected):
    assert whole(sent) == expected


def test_an_exchange_that_was_also_had_long_ago_does_not_rewind_the_history():
    assert whole("Ry", history="sRyNaAbBnR") == "sRyNaAbBnRy"
