"""Tests the files, plans and reports that an agent keeps whole."""

import pytest

from tests.support.agents import called, line_with, module, reading, reminder, xml_called
from tests.support.compacting import seen
from tests.support.conversations import assistant, user

PATH = "/app/till.py"
TEXT = "RATE = 19\n\n" + module("till")
NUMBERED = "".join(f"{n:6}→{line}\n" for n, line in enumerate(TEXT.splitlines(), 1))
NEWEST = TEXT.replace("RATE = 19", "RATE = 21").strip()


def building(steps=90):
    return [m for n in range(steps) for m in called("Bash", {"command": f"make part{n}"}, f"compiled unit {n} " * 30)]


def after(*steps):
    return seen([user("Raise the rate."), *(message for step in steps for message in step), *building()])


def read(result=NUMBERED, **arguments):
    return called("Read", {"file_path": PATH, **arguments}, result)


def edit(old="RATE = 19", new="RATE = 21", result="Updated."):
    return called("Edit", {"file_path": PATH, "old_string": old, "new_string": new}, result)


@pytest.mark.parametrize(
    "change",
    [
        edit(),
        called("MultiEdit", {"file_path": PATH, "edits": [{"old_string": "= 19", "new_string": "= 21"}]}, "Updated."),
        called("str_replace_editor", {"command": "str_replace", "path": PATH, "old_str": "19", "new_str": "21"}, "Ok."),
        called(
            "apply_patch", "*** Begin Patch\n*** Update File: till.py\n@@\n-RATE = 19\n+RATE = 21\n*** End Patch", "Ok"
        ),
        xml_called(
            "replace_in_file",
            {"path": PATH, "diff": "------- SEARCH\nRATE = 19\n=======\nRATE = 21\n+++++++ REPLACE"},
            "Saved.",
        ),
        called("Write", {"file_path": PATH, "content": NEWEST}, "Written."),
        read(NEWEST),
    ],
)
def test_a_file_in_use_is_whole_and_in_its_newest_state(change):
    text = after(read(), change)
    assert NEWEST in text and "RATE = 19" not in text


def test_an_edit_that_failed_is_not_merged():
    text = after(read(), edit(result="<tool_use_error>File has been modified.</tool_use_error>"))
    assert TEXT.strip() in text


def test_an_edit_that_cannot_be_placed_is_quoted_apart():
    text = after(read(), edit("return sorted", "return list"))
    assert TEXT.strip() in text and "only the new text of your edit in message 4" in text


def test_a_change_by_a_command_is_told():
    text = after(read(), called("Bash", {"command": f"sed -i s/19/21/ {PATH}"}, ""))
    assert text.index("RATE = 19") < text.index("changed after this by Bash(sed -i")


def test_a_read_that_only_says_unchanged_or_shows_a_part_leaves_the_whole():
    assert TEXT.strip() in after(read(), read("The file is unchanged."), read("a\nb\nc\n", offset=3, limit=3))


def test_a_file_that_has_no_room_is_left_out_whole_and_named():
    text = after(read(module("till", 500)))
    assert "till_0(" not in text and line_with(f"- {PATH} (", text).endswith("left out")


def test_a_subagent_s_report_and_rules_that_came_with_a_read_stay():
    report = "I followed the export.\n" * 20 + "The cache key leaves out the currency."
    rules = reminder("Contents of /app/AGENTS.md:\nMoney is whole cents.")
    text = seen([user("Fix it."), *called("Task", {"prompt": "Why?"}, report), *read(TEXT + rules), *reading("x", 150)])
    assert report in text and rules in text


def test_a_plan_stays_while_it_is_carried_out_and_not_long_after():
    plan = called("ExitPlanMode", {"plan": "1. Split the till in two."}, "Approved. You can now start coding.")
    assert "1. Split the till in two." in after(plan)
    later = [m for n in range(4) for m in (assistant("Done."), user(f"Now check part {n}."), *reading(f"p{n}", 3))]
    text = after(plan, later)
    assert "Split the till" not in text and "start coding" not in text


STEPS = "# Releasing\nTag the commit before you publish."


@pytest.mark.parametrize(
    "loading",
    [
        [*called("Skill", {"skill": "release"}, "Launching release."), user(STEPS)],
        called("skill", {"name": "release"}, STEPS),
    ],
    ids=["after the result", "as the result"],
)
def test_a_skill_stays_while_it_is_followed_and_not_long_after(loading):
    assert f"--- the skill release, which you loaded in message 2\n{STEPS}" in after(loading)
    later = [m for n in range(4) for m in (assistant("Done."), user(f"Now check part {n}."), *reading(f"p{n}", 3))]
    assert "Tag the commit" not in after(loading, later)
