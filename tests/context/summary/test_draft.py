import contextlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from context_mode.context.summary.draft import Draft, RejectedDraft, read_draft
from context_mode.context.summary.prompts import summary_request

PIECE = "[user] I want to repaint the hall before winter.\n[assistant] Two coats of primer will do, then the colour."
REQUEST = summary_request(None, PIECE, max_tokens=200, chinese=False)


def read(text, finish="stop", has_calls=False):
    return read_draft(text, finish, has_calls, REQUEST)


@pytest.mark.parametrize(
    "text",
    [
        "Goal: repaint the hall\nPending items: buy primer",
        "## Goal\r\n- repaint the hall\r\n\r\n## User profile\r\nNone.\r\n## Pending Items\r\n1. buy primer",
        "Sure! Here is the summary:\n**Goal:** repaint the hall\n**Next steps**: buy primer",
        "一、目标：repaint the hall\n【决定】无\n【待办事项】\n• buy primer",
        '{"goal": "repaint the hall", "decisions": null, "pendingItems": ["buy primer"]}',
        '```json\n{"summary": {"user_goal": ["repaint the hall"], "todo": "buy primer"}}\n```',
        "<think>Goal: think hard</think>\nGOAL: repaint the hall\nTo-do: buy primer",
    ],
)
def test_harmless_forms_give_the_same_draft(text):
    assert read(text) == Draft(goal=("repaint the hall",), pending=("buy primer",))


@pytest.mark.parametrize(
    "text", ["The hall needs two coats.", "用户想在冬天前粉刷门厅。", "I cannot eat nuts, she said."]
)
def test_plain_prose_is_taken_as_facts(text):
    assert read(text) == Draft(facts=(text,))


def test_nominated_quotes_lose_their_quotation_marks():
    assert read('Rules:\n- "Only matt paint."').nominated == ("Only matt paint.",)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (" \n", "empty"),
        ("Goal:\nDecisions: none", "empty"),
        ("<think>The user wants", "cut off"),
        ('{"goal": "repaint the', "malformed"),
        ("[" * 5000 + '"x"', "malformed"),
        ("The hall is blue. " * 40, "malformed"),
        ("hall\n" * 6, "malformed"),
        ("@#$% ^&*( )_+ ~~|| a", "malformed"),
        ("xkcdq wrtzp ghjkl mnbvc", "malformed"),
        ("I’m sorry, but I can’t help with that.", "a refusal"),
        ("As an AI model, I am unable to summarize this.", "a refusal"),
        ("抱歉，我无法完成这个请求。", "a refusal"),
        ('{"name": "search", "arguments": {"q": "paint"}}', "a tool call"),
        (PIECE, "an echo"),
        (PIECE.replace("[user] ", "").replace("[assistant] ", ""), "an echo"),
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
    request = summary_request(earlier, "[user] Thanks.", max_tokens=200, chinese=False)
    notes = request[1]["content"].partition("<notes>")[2].partition("</notes>")[0]
    assert read_draft(notes, "stop", False, request) == earlier


def test_the_stored_form_is_stable():
    stored = {"goal": ["a"], "profile": ["b"], "facts": ["c"], "decisions": ["d"], "pending": ["e"], "nominated": ["f"]}
    assert TypeAdapter(Draft).validate_json(json.dumps(stored)) == Draft(*((letter,) for letter in "abcdef"))


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(["Goal", ":", "\n", "{", "}", '"', "[", "- ", "</think>", "目标", "\ud83d", "hall "])))
def test_any_reply_is_rejected_or_can_be_stored(parts):
    with contextlib.suppress(RejectedDraft):
        draft, adapter = read("".join(parts)), TypeAdapter(Draft)
        assert draft != Draft()
        assert adapter.validate_json(adapter.dump_json(draft)) == draft
