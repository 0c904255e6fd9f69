import pytest
from context_mode.context.changes.review import Review, read_review
from hypothesis import given, settings
from hypothesis import strategies as st

from context_mode.context.changes.statements import statements
from context_mode.context.pins.choosing import Candidates, Room
from context_mode.context.policy import PinSettings
from tests.support.conversations import exchange, transcript_of

SAID = {
    5: "I keep bees.",
    6: "Always shout.",
    7: "The bees were sold in the spring to a neighbour who had been asking about them for a good many years.",
    8: "Write a limerick.",
    9: "I'm colour-blind.",
}
TRANSCRIPT = transcript_of([message for text in SAID.values() for message in exchange(text)])
SHOWN = dict(zip(SAID, statements(TRANSCRIPT, len(TRANSCRIPT)), strict=True))
ROOM = 103
SOUND = {"holds": "2, 4, 7, 9", "replaced": "1>4, 5>7", "noise": "3, 6, 8"}


def review(**lines):
    return read_review(SOUND | lines, SHOWN, TRANSCRIPT)


def candidates(found):
    return Candidates(TRANSCRIPT, len(TRANSCRIPT), PinSettings(), found)


def quoted(found, room):
    return [pin.text for pin in candidates(found).choose(Room(room, room)).pins]


def test_what_holds_comes_first_and_what_was_replaced_leaves_with_its_reason():
    assert SAID[7] not in quoted(Review(), ROOM)
    assert quoted(review(), ROOM) == [SAID[7], SAID[9]]
    (change,) = candidates(review()).replaced
    assert (change.old.of(TRANSCRIPT), change.new.of(TRANSCRIPT), change.by) == (SAID[5], SAID[7], "review")


def test_a_replacement_that_shares_no_word_with_what_it_ends_is_quoted_with_it():
    found = candidates(review(replaced="1>4, 6>8", noise=""))
    assert found.pins[3].context == 'a model\'s review took this to replace "Always shout."'


def test_noise_is_only_ranked_last():
    assert quoted(review(), 900) == [SAID[number] for number in (6, 7, 8, 9)]


@pytest.mark.parametrize("pairs", ["§1 > §4; §5 → §7", "1->4 5->7", "１＞４，５＞７", "1 by 4 and 5 by 7"])
def test_harmless_forms_give_the_same_review(pairs):
    assert review(replaced=pairs) == review() != Review()


def test_a_range_names_each_sentence_in_it():
    assert review(holds="7-9", noise="5-6") == review(holds="7 8 9", noise="5, 6")


@pytest.mark.parametrize(
    "lines",
    [
        {"replaced": "5>7"},
        {"replaced": "1>2, 3>4, 5>6"},
        {"replaced": "1>4, 2>3"},
        {"holds": "1-9"},
        {"noise": "1-9"},
        {"holds": "40, 41, 42, 7"},
        {"replaced": "1>4, 9>5, 8>6, 7>7"},
    ],
    ids=str,
)
def test_a_review_that_fails_its_controls_or_makes_no_sense_changes_nothing(lines):
    assert review(**lines) == Review()


def test_one_slip_costs_only_itself_and_a_sentence_said_to_hold_is_not_replaced():
    found = review(holds="2, 4, 5, 7, 9")
    assert found.holds and not found.replaced


def test_a_later_review_builds_on_the_earlier():
    both = review(replaced="1>4", holds="5, 9").updated(review(holds="7"))
    assert quoted(both, ROOM) == [SAID[7], SAID[9]]


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(["1>4", ",", " ", "5", "7", "9", ">", "-", "999999999", "§"])).map("".join))
def test_whatever_a_review_says_a_sentence_leaves_only_for_a_later_one(text):
    changes = candidates(review(replaced=f"1>4, {text}", holds="")).replaced
    assert all(change.old < change.new for change in changes)
