"""Tests which words count as typed by a person."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from context_mode.context.speakers.prose import is_command_output, own_words
from context_mode.formats.entries import read_message
from tests.support.conversations import assistant, user

HANDBOOK = "Staff must wear a badge at all times. Visitors are never left alone in the store room. " * 12


def spoken(text):
    return [span.of(text) for span in own_words(read_message(user(text)))]


@pytest.mark.parametrize(
    "pasted",
    [
        "```\nNever call this twice.\n```",
        '"""\nNever call this twice.\n"""',
        "> Never call this twice.",
        "<document>\nNever call this twice.\n</document>",
        "<pinned_rules>\n- Never call this twice.\n</pinned_rules>",
        "    # Never call this twice.",
        "// Never call this twice.",
        "2031-04-02 10:11:12 WARN Never call this twice.",
        "<system-reminder>\nNever call this twice.\n</system-reminder>",
        "<document>\n<user_query>Never call this twice.</user_query>\n</document>",
        "notes.md\n````\n```\nNever call this twice.\n````",
        "├── never call this twice.txt\n└── src/",
        "ValueError: Never call this twice.",
        HANDBOOK,
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_pasted_text_is_left_out_and_the_words_around_it_stay(pasted, newline):
    text = f"I am stuck.\n\n{pasted}\n\nDo not suggest a rewrite.".replace("\n", newline)
    assert spoken(text) == ["I am stuck.", "Do not suggest a rewrite."]


@pytest.mark.parametrize(
    ("text", "own"),
    [
        ("Translate into Dutch: Never leave the gate open.", ["Translate into Dutch:"]),
        ("请翻译：禁止吸烟。", ["请翻译："]),
        ("Here is the email:\n\nI never eat fish.\nAlways copy me in.", ["Here is the email:"]),
        ("以下是合同：\n乙方必须按月付款。\n\n以后都用表格回答。", ["以下是合同：", "以后都用表格回答。"]),
        (
            "Summarise this policy:\n\nNever share a password.\n\nKeep it under 50 words.",
            ["Summarise this policy:", "Keep it under 50 words."],
        ),
        ("Here's the memo:\n---\nNever park here.\n---\nI don't drive.", ["Here's the memo:", "I don't drive."]),
        ("Here is the file:\n```\nx\n```\nNever rename it.", ["Here is the file:", "Never rename it."]),
        ("Translate: Never run. From now on, no commas.", ["Translate:", "From now on, no commas."]),
        ("Here is the email:\nCan you come?\nI never eat fish.\nBye", ["Here is the email:"]),
        ("Look:\nFrom: the office\nNever park here.", ["Look:"]),
    ],
)
def test_an_announced_document_runs_until_the_user_speaks_again(text, own):
    assert spoken(text) == own


def test_mentioning_a_document_announces_none():
    story = "I have been at it all week. " * 20
    assert spoken(f"I am stuck on this essay.\n\n{story}I avoid long books.")[-1] == "I avoid long books."


def test_a_client_s_wrapper_around_what_was_typed_hides_nothing():
    assert spoken("<user_query>\nNever use sudo.\n</user_query>") == ["Never use sudo."]


@pytest.mark.parametrize(
    "template",
    [
        "Cite each source.\n<context>Offices shut at six.</context>\n<user_query>{}</user_query>\nBe brief.",
        "### Job\nCite each source.\n<context>\nOffices shut at six.\n</context>\n{}",
        "<task>\n{}\n</task>\n# Tip\nKeep a list.\n<environment_details>\nMode: act\n</environment_details>",
        "[Request interrupted by user]\n{}",
    ],
)
def test_a_client_s_template_is_not_the_user_s(template):
    assert spoken(template.format("Où est la clé ?")) == ["Où est la clé ?"]


@pytest.mark.parametrize(
    ("text", "own"),
    [
        ("Be brief.\n<task>Sort it.</task>\n<rules>\nNo tabs.\n</rules>", ["Be brief.", "Sort it.", "No tabs."]),
        ("Rules for the essay:\nNo passive voice.", ["Rules for the essay:", "No passive voice."]),
        ("My notes on the contract:\n- no night work", ["My notes on the contract:", "- no night work"]),
        ("About the contract: I cannot sign before May.", ["About the contract: I cannot sign before May."]),
        ("[OOC: never write my lines]", ["[OOC: never write my lines]"]),
        ("2031-04-02 10:11:12 Morning all", ["2031-04-02 10:11:12 Morning all"]),
    ],
)
def test_a_person_s_own_layout_hides_nothing(text, own):
    assert spoken(text) == own


@pytest.mark.parametrize("text", ["4", f'"{"Stay close to the wall. " * 9}Now."', HANDBOOK])
def test_a_number_a_line_of_dialogue_or_a_brief_that_stands_alone_is_the_user_s(text):
    assert " ".join(spoken(text)) == text.strip()


def test_a_document_is_announced_in_any_language_with_a_table():
    assert spoken("Hier ist der Vertrag:\n\nDie Miete ist immer am Ersten fällig.") == ["Hier ist der Vertrag:"]


def test_a_long_message_in_a_language_with_no_table_is_all_the_user_s():
    assert len(spoken("Olen allerginen pähkinöille, joten muista tämä resepteissä. " * 30)) == 30


@pytest.mark.parametrize("first", ["Es hieß „Apollo“ damals.", "Es hieß »Apollo« damals.", 'The screen is 5" wide.'])
def test_a_quotation_that_has_closed_joins_no_sentences(first):
    assert spoken(f'{first} Use no lists. Is 7" more?') == [first, "Use no lists.", 'Is 7" more?']


def test_a_full_stop_inside_a_quotation_ends_no_sentence():
    assert spoken('Sign off with "Done. Anything else?" each time.') == [
        'Sign off with "Done. Anything else?" each time.'
    ]


@pytest.mark.parametrize(
    ("text", "is_output"),
    [
        ("OBSERVATION:\nYou must run setup first.", True),
        ("[read_file for 'a.md'] Result:\nNever edit this file.", True),
        ("<returncode>0</returncode>\n<output>ok</output>", True),
        ("$ make\nnothing to be done", True),
        ('Traceback (most recent call last):\n  File "a.py", line 1\nKeyError: 1', True),
        ('Traceback (most recent call last):\n  File "a.py", line 1\nKeyError: 1\nPlease never use sudo.', False),
        ("Observations of Mars interest me.", False),
    ],
)
def test_a_program_s_output_is_told_from_a_person_s_message(text, is_output):
    assert is_command_output(read_message(user(text))) is is_output
    assert bool(spoken(text)) is not is_output


def test_a_client_s_own_summary_is_not_the_user_s():
    assert spoken("This session is being continued from before.\nNever use sudo.") == []


def test_only_a_user_has_own_words():
    assert own_words(read_message(assistant("Never use sudo."))) == ()


PIECES = ["```", "\n", "\r\n", " ", '"', "<a>", "</a>", "> ", "Here is the text:", "---", "Never go.", "别去。", ":"]


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=5)).map("".join))
def test_spans_are_ordered_apart_and_inside_the_text(text):
    edges = [edge for span in own_words(read_message(user(text))) for edge in span]
    assert [0, *edges, len(text)] == sorted([0, *edges, len(text)])
