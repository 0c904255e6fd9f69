"""Tests who is taken to have written each message."""

import pytest

from context_mode.context.speakers import Kind, kind_at
from context_mode.context.speakers.output import written_call
from context_mode.formats.message import Call
from tests.support.agents import EDITOR, called, editor_opening, listing, parts, reminder, with_picture
from tests.support.conversations import assistant, exchange, transcript_of, user

COMMAND = "Let me look.\n```bash\nls src\n```"
TREE = "/app/\n├───src/\n│   └───till.py\n└───README.md"


def kinds(*messages):
    read = transcript_of(list(messages)).messages
    return [kind_at(read, at) for at in range(len(read))]


def kind_after(reply, text):
    return kinds(user("Go."), assistant(reply), user(text))[-1]


@pytest.mark.parametrize("text", ['{"order_id": "A-17"}', "Found it.\nbash-$", "Listing:\nsrc/a.py\nsrc/b.py"])
def test_unlabelled_output_is_known_by_the_command_before_it(text):
    assert kind_after(COMMAND, text) is Kind.RESULT
    assert kind_after("What do you have?", text) is Kind.SPEECH


@pytest.mark.parametrize("text", ["Now add tests.", "src/a.py\nsrc/b.py\nsrc/c.py\n¿Cuál abro?", ""])
def test_a_person_who_answers_a_block_of_code_is_no_program(text):
    assert kind_after(COMMAND, text) is Kind.SPEECH


def test_a_label_in_any_language_that_names_the_tool_marks_a_result():
    reply = "<read_file>\n<path>a.md</path>\n</read_file>"
    assert kind_after(reply, "Ergebnis von read_file:\nNiemals sudo benutzen.") is Kind.RESULT
    assert kind_after(reply, "Why did you use read_file for that?") is Kind.SPEECH


@pytest.mark.parametrize(
    ("reply", "call"),
    [
        (COMMAND, Call("shell", "ls src")),
        ("Thought: look.\nAction: ls src", Call("shell", "ls src")),
        ("Action: search\nAction Input: tides", Call("search", "tides")),
        ("<execute_bash>\nls src\n</execute_bash>", Call("execute_bash", "ls src")),
        ("<read_file>\n<path>a.md</path>\n</read_file>", Call("read_file", '{"path": "a.md"}')),
        (
            '<calls><invoke name="ls"><parameter name="dir">src</parameter></invoke></calls>',
            Call("ls", '{"dir": "src"}'),
        ),
        ("That is all.", None),
    ],
)
def test_a_call_is_found_in_its_usual_wrappings(reply, call):
    assert written_call(transcript_of([assistant(reply)]).messages[0]) == call


def test_an_editor_s_examples_and_reference_files_are_not_the_user_s():
    opening = editor_opening()
    assert kinds(*opening, user("Fix the cart.")) == [Kind.INJECTED] * len(opening) + [Kind.SPEECH]


def test_turns_that_are_named_as_examples_are_not_the_user_s():
    example = [user("2 + 2") | {"name": "example_user"}, assistant("4") | {"name": "example_assistant"}]
    assert kinds(*example, user("3 + 3")) == [Kind.INJECTED, Kind.INJECTED, Kind.SPEECH]


def test_an_opening_folder_tree_is_the_client_s_unless_a_rule_comes_with_it():
    assert kinds(*exchange(f"The folder holds:\n{TREE}"), user("Go."))[0] is Kind.INJECTED
    assert kinds(*exchange(f"Never touch src.\n{TREE}"), user("Go."))[0] is Kind.SPEECH


@pytest.mark.parametrize(
    "opening",
    [
        [*exchange("Write a loop.", "```python\nfor n in x: ...\n```"), *exchange("Always use tabs.", "Ok.")],
        exchange("Is this valid?\n" + listing("a.yml", "a: 1"), "Yes."),
        exchange("<issue>\nThe till crashes.\n</issue>"),
    ],
)
def test_a_person_s_opening_stays_speech(opening):
    assert Kind.INJECTED not in kinds(*opening, user("Go."))


def test_a_message_is_injected_only_if_all_of_it_is_the_client_s():
    rules = "# AGENTS.md instructions for /app\n\n<INSTRUCTIONS>\nNo tabs.\n</INSTRUCTIONS>"
    assert kinds(parts(rules, EDITOR), parts(reminder("Hurry."), "Go.")) == [Kind.INJECTED, Kind.SPEECH]


def test_a_tool_s_picture_is_injected_and_a_person_s_is_not():
    step = [user("Go."), *called("screenshot", {}, "Taken.")]
    assert kinds(*step, with_picture(""))[-1] is Kind.INJECTED
    assert kinds(*step, with_picture("Make it look like this."))[-1] is Kind.SPEECH
