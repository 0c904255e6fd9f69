"""Tests how an operator's correction carries over to later summaries."""

import pytest

from context_mode.context.summary.corrections import ADDED, amended, amendments_between

ORIGINAL = "Facts:\n- The flight leaves on Tuesday from gate 4. It is full.\n- The budget is 500 euros."


@pytest.mark.parametrize(
    ("old", "new", "later", "expected"),
    [
        (
            "Tuesday",
            "Friday",
            "- The flight leaves on Tuesday from gate 9.",
            "- The flight leaves on Friday from gate 9.",
        ),
        (
            "Tuesday",
            "Friday",
            "- The flight leaves on Friday from gate 9.",
            "- The flight leaves on Friday from gate 9.",
        ),
        ("500 euros", "500 euros a night", "- The budget is 650 euros.", "- The budget is 650 euros a night."),
        ("on Tuesday ", "", "- The flight leaves on Tuesday from gate 9.", "- The flight leaves from gate 9."),
        ("500", "700", "- Nothing on money.", f"- Nothing on money.\n\n{ADDED}\n- The budget is 700 euros."),
        (" It is full.", "", "- It is full. It is late.", "- It is late."),
        ("\n- The budget is 500 euros.", "", "Facts:\n- The budget is 500 euros.\n- More.", "Facts:\n- More."),
        ("\n- The budget is 500 euros.", "", "- The budget is 600 euros.", "- The budget is 600 euros."),
        ("Facts:", "Facts:\n- Bring a coat.", "", f"{ADDED}\n- Bring a coat."),
    ],
)
def test_only_what_the_operator_changed_carries_over(old, new, later, expected):
    assert amended(later, amendments_between(ORIGINAL, ORIGINAL.replace(old, new))) == expected


def test_a_word_is_changed_in_a_script_without_spaces():
    amendments = amendments_between("会议定在北京，预算是500元。", "会议定在上海，预算是500元。")
    assert amended("会议定在北京，预算是900元。", amendments) == "会议定在上海，预算是900元。"
