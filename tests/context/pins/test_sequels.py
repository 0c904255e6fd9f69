"""Tests which later statements may change an earlier one."""

import pytest

from context_mode.context.pins.changes import Changes
from tests.support.conversations import exchange, small_talk, transcript_of


def later(text, position, *said):
    transcript = transcript_of([message for each in said for message in (*exchange(each), *small_talk(1))])
    return [sentence.of(transcript) for sentence in Changes.of(transcript, len(transcript)).later(text, position)]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("The van is in bay 3.", "The van is in bay 9."),
        ("Das Treffen ist am Montag.", "Das Treffen ist doch am Freitag."),
        ("The rent is €900.", "Correction: €950."),
    ],
)
def test_a_later_statement_on_the_same_subject_is_found_and_an_earlier_one_is_not(first, second):
    assert later(first, 0, first, "I like figs.", second) == [second]
    assert later(second, 8, first, "I like figs.", second) == []


def test_the_assistants_echo_has_the_same_sequel():
    assert later("So $300 it is.", 1, "My budget is $300.", "Actually, make it $450.") == ["Actually, make it $450."]


def test_questions_and_other_subjects_change_nothing():
    assert later("The van is in bay 3.", 0, "The van is in bay 3.", "Is the van in bay 9?", "I have 9 hens.") == []


def test_of_many_later_statements_only_the_newest_come():
    transcript = transcript_of([message for n in range(400) for message in exchange(f"The van is in bay {n}.")])
    changes = Changes.of(transcript, len(transcript))
    found = [sentence.of(transcript) for sentence in changes.later("The van is in bay 0.", 0)]
    assert found == ["The van is in bay 398.", "The van is in bay 399."]
