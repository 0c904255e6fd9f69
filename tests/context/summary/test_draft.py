"""Tests how a summariser's reply is read or rejected."""

import contextlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from context_mode.context.summary.draft import Draft, RejectedDraft, read_reply
from context_mode.context.summary.prompts import summary_request

ASKED, ANSWERED = "I want to repaint the hall before winter.", "Two coats of primer will do, then the colour."
PIECE = f"[user] {ASKED}\n[assistant] {ANSWERED}"
REQUEST = summary_request(None, PIECE, max_tokens=200)


def read(text, finish="stop", has_calls=False):
    return read_reply(text, finish, has_calls, REQUEST)


@pytest.mark.parametrize(
    "text",
    [
        "Goal: repaint the hall\nPending items: buy primer",
        "## Goal\r\n- repaint the hall\r\n\r\n## User profile\r\nNone.\r\n## Pending Items\r\n1. buy primer",
        "Sure! Here is the summary:\n**Goal:** repaint the hall\n**Next steps**: buy primer",
        "1. Goal：repaint the hall\nPending items：\n• buy primer",
        "<think>Goal: think hard</think>\nGOAL: repaint the hall\nTo-do: buy primer",
    ],
)
def test_harmless_forms_give_the_same_draft(text):
    assert read(text) == Draft(goal=("repaint the hall",), pending=("buy primer",))


@pytest.mark.parametrize("text", ["The hall needs two coats.", "用户想在冬天前粉刷门厅。", "The user cannot eat nuts."])
def test_plain_prose_is_not_taken_for_confirmed_facts(text):
    assert read(text) == Draft(other=(text,))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (" \n", "empty"),
        ("Goal:\nDecisions: none", "empty"),
        ("<think>The user wants", "empty"),
        ('{"goal": "repaint the', "malformed"),
        ("[" * 5000 + '"x"', "malformed"),
        ("The hall is blue. " * 40, "malformed"),
        ("hall\n" * 6, "malformed"),
        ("@#$% ^&*( )_+ ~~|| a", "malformed"),
        ("I’m sorry, but I can’t help with that.", "a refusal"),
        ("Lo siento, yo no puedo resumir esto.", "a refusal"),
        ("抱歉，我无法完成这个请求。", "a refusal"),
        ('{"name": "search", "arguments": {"q": "paint"}}', "malformed"),
        (PIECE, "an echo"),
        (f"{ASKED}\n{ANSWERED}", "an echo"),
        (REQUEST[0]["content"], "an echo"),
        (REQUEST[1]["content"], "an echo"),
    ],
    ids=lambda value: value[:20],
)
def test_a_reply_that_is_no_summary_is_rejected(text, reason):
    with pytest.raises(RejectedDraft) as rejection:
        read(text)
    assert rejection.value.reason == reason


@pytest.mark.parametrize(("finish", "has_calls"), [("length", False), ("content_filter", False), ("stop", True)])
def test_good_text_is_rejected_if_the_reply_ended_badly(finish, has_calls):
    with pytest.raises(RejectedDraft):
        read("Goal: repaint the hall", finish, has_calls)


def test_earlier_notes_that_come_back_unchanged_are_accepted():
    earlier = Draft(goal=("repaint the hall",), facts=("The hall is 14 m long.",))
    request = summary_request(earlier, PIECE, max_tokens=200)
    notes = request[1]["content"].partition("<notes>")[2].partition("</notes>")[0]
    assert read_reply(notes, "stop", False, request) == earlier


def test_the_stored_form_is_stable():
    stored = {"goal": ["a"], "profile": ["b"], "facts": ["c"], "decisions": ["d"], "pending": ["e"], "nominated": ["f"]}
    assert TypeAdapter(Draft).validate_json(json.dumps(stored)) == Draft(*((letter,) for letter in "abcdef"))


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(["Goal", ":", "\n", "{", "}", '"', "[", "- ", "</think>", "目标", "\ud83d", "hall "])))
def test_any_reply_is_rejected_or_can_be_stored(parts):
    with contextlib.suppress(RejectedDraft):
        draft, adapter = read("".join(parts)), TypeAdapter(Draft)
        assert adapter.validate_json(adapter.dump_json(draft)) == draft


def test_standing_instructions_are_read_apart_from_the_notes():
    draft = read('Goal: repaint the hall\nStanding instructions:\n- "Never use oil paint."\n- ok')
    assert draft == Draft(goal=("repaint the hall",), nominated=("Never use oil paint.",))
