"""Exports, logs and transcripts are read as conversations."""

import json
import random

import pytest

from context_mode.errors import ConfigError
from context_mode.evaluation.reading.shapes import Reading
from context_mode.formats.entries import read_message
from tests.support import transcripts
from tests.support.conversations import assistant, exchange, user
from tests.support.exports import CURRENT, chatgpt, claude, open_webui, zipped
from tests.support.transcripts import ITEMS, call, item, result, text


def save(path, records):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


@pytest.fixture
def read(tmp_path):
    return lambda *records: list(Reading([save(tmp_path / "file", records)]))


def said(conversation):
    return [read_message(entry).full_text for entry in conversation.messages]


def body_of(conversation):
    return conversation.request(conversation.messages, model="any").body


def talk(name, turns):
    return [message for n in range(turns) for message in exchange(f"{name} asks {n}", f"{name} hears {n}")]


def requests_of(messages, **fields):
    return [{"model": "gpt-4o", "messages": messages[:stop], **fields} for stop in range(1, len(messages), 2)]


@pytest.mark.parametrize("export", [chatgpt, claude, open_webui])
def test_an_export_keeps_its_id_title_and_dates(read, export):
    (conversation,) = read([export()])
    assert (conversation.id, conversation.heading, conversation.messages) == ("ferry", "Ferries", CURRENT)
    assert f"{conversation.updated:%F}" == "2025-06-15"


def test_sharegpt_is_read_with_its_calls_and_without_its_empty_records(read):
    lines = [
        ("Human", "Rain?"),
        ("function_call", '{"name": "sky", "arguments": {"day": 1}}'),
        ("observation", "wet"),
        ("gpt", "Yes."),
    ]
    record = {"id": 7, "system": "Be brief.", "tools": '[{"name": "sky"}]'}
    record["conversations"] = [{"from": speaker, "value": value} for speaker, value in lines]
    first, second = read([record, {"conversations": []}, {"conversation_id": "c", "conversation": CURRENT}])
    assert (first.id, said(first)) == ("7", ["Be brief.", "Rain?", 'sky {"day":1}', "wet", "Yes."])
    assert first.messages[3]["tool_call_id"] == first.messages[2]["tool_calls"][0]["id"]
    assert first.tools == [{"type": "function", "function": {"name": "sky"}}]
    assert (second.id, second.messages) == ("c", CURRENT)


def test_the_examples_of_a_fine_tuning_file_stay_apart(read):
    preference = {"input": {"messages": CURRENT[:1]}, "preferred_output": CURRENT[1:2], "non_preferred_output": []}
    found = read({"messages": CURRENT[:2]}, {"messages": CURRENT}, preference)
    assert [one.messages for one in found] == [CURRENT[:2], CURRENT, CURRENT[:2]]


@pytest.mark.parametrize("seed", range(4))
def test_logged_requests_join_into_their_conversations_in_any_order(read, seed):
    talks = [[*exchange("Hi", "Hello."), *talk(name, 3)] for name in ("Ann", "Bo")]
    requests = [request for messages in talks for request in requests_of(messages)] * 2
    random.Random(seed).shuffle(requests)
    for clock, request in enumerate(list(requests)):
        requests[clock] = request | {"messages": [{"role": "system", "content": str(clock)}, *request["messages"]]}
    assert sorted((one.messages[1:] for one in read(*requests)), key=str) == [messages[:-1] for messages in talks]


def test_a_reworded_question_gives_way_but_other_people_and_shared_examples_do_not(read):
    messages = talk("Ann", 4)
    abandoned = {"model": "gpt-4o", "messages": [*messages[:4], user("Never mind")]}
    assert [one.messages for one in read(*requests_of(messages), abandoned)] == [messages[:-1]]
    assert len(read(*requests_of(messages, user="ann"), *requests_of(messages, user="bo"))) == 2
    assert len(read(*({"model": "gpt-4o", "messages": [*messages, user(word)]} for word in ("one", "two")))) == 2


CHAT_REPLY = {"choices": [{"message": assistant("Yes.")}]}
MESSAGES_REPLY = {"type": "message", "role": "assistant", "content": [text("Yes.")]}
RESPONSES_REPLY = {"id": "r1", "output": [item("assistant", "Yes.")]}
STREAM = "".join(f"data: {json.dumps({'choices': [{'delta': {'content': piece}}]})}\n\n" for piece in ("Ye", "s."))
ASKED = {"model": "gpt-4o", "messages": [user("Rain?")]}


@pytest.mark.parametrize(
    ("record", "format"),
    [
        ({"request": ASKED, "response": CHAT_REPLY}, "chat"),
        ({"request": {"url": "/v1", "body": json.dumps(ASKED)}, "response": {"body": STREAM}}, "chat"),
        ({"custom_id": "1", "body": ASKED, "response": {"status_code": 200, "body": CHAT_REPLY}}, "chat"),
        (ASKED | {"id": "call-1", "response": CHAT_REPLY}, "chat"),
        ({"params": ASKED | {"system": "Be brief."}, "response": MESSAGES_REPLY}, "messages"),
        ({"request_body": {"model": "gpt-4o", "input": "Rain?"}, "response_body": RESPONSES_REPLY}, "responses"),
    ],
)
def test_a_wrapped_request_is_found_with_its_reply(read, record, format):
    (conversation,) = read(record)
    assert (conversation.format.name, conversation.model) == (format, "gpt-4o")
    assert said(conversation)[-2:] == ["Rain?", "Yes."]


def test_responses_that_name_their_predecessor_are_made_whole(tmp_path):
    first = {"request": {"model": "gpt-5", "input": "Rain?"}, "response": RESPONSES_REPLY}
    second, orphan = ({"model": "gpt-5", "input": "Snow?", "previous_response_id": name} for name in ("r1", "r0"))
    reading = Reading([save(tmp_path / "log", [first, second, orphan])])
    assert list(map(said, reading)) == [["Rain?", "Yes.", "Snow?"]]
    assert "line 3: the provider holds" in reading.passed_over[0]


def test_claude_code_gives_its_whole_current_branch_as_it_was_sent(read):
    (conversation,) = read(*transcripts.claude_code())
    assert (conversation.id, conversation.title, conversation.model) == ("s-1", "A broken import", "claude-sonnet-4-5")
    body = body_of(conversation)
    assert (body["system"], body["tools"][0]["name"]) == ([text("You write code.")], "Read")
    assert [message["content"] for message in body["messages"]] == [
        [text("Fix the import."), text("<system-reminder>It is Monday.</system-reminder>")],
        [call("a"), call("b")],
        [result("b"), result("a")],
        [text("Fixed.")],
        [text("Add a test.")],
        [text("Added.")],
    ]


def test_a_call_that_is_answered_before_its_reply_ends_stays_in_that_reply(read):
    steps = [("user", "Go", ""), *(("assistant", [call(name)], "m") for name in "ab"), ("user", [result("a")], "")]
    steps += [("assistant", [call("c")], "m"), ("user", [result("b"), result("c")], "")]
    (conversation,) = read(*(transcripts.line(str(at), str(at - 1), *step) for at, step in enumerate(steps)))
    _, calls, results = (message["content"] for message in body_of(conversation)["messages"])
    assert (calls, results) == (list(map(call, "abc")), list(map(result, "abc")))


def test_codex_gives_its_whole_history_without_what_was_rolled_back(read):
    (conversation,) = read(*transcripts.codex())
    assert (conversation.id, conversation.model, conversation.window) == ("s-2", "gpt-5", 32000)
    assert body_of(conversation) == {"model": "any", "instructions": "You write code.", "input": ITEMS}


def test_a_folder_gives_all_that_it_holds_and_names_what_it_passed_over(tmp_path):
    zipped(tmp_path / "a.zip", {"conversations.json": [chatgpt()], "user.json": {"email": "someone@example.com"}})
    save(tmp_path / "b" / "rollout.jsonl", transcripts.codex())
    for number, request in enumerate(requests_of(talk("Ann", 3))):
        save(tmp_path / "c" / f"{number}.json", [request])
    (tmp_path / "notes.txt").write_text("Not JSON")
    reading = Reading([tmp_path])
    assert [(one.id, len(one.messages)) for one in reading] == [("ferry", 4), ("s-2", 7), ("3", 5)]
    assert [note.removeprefix(str(tmp_path)) for note in reading.passed_over] == [
        "/a.zip/user.json, line 1: this is no conversation in a known shape. Its keys: 'email'."
    ]


@pytest.mark.parametrize(
    "record", [{"contents": [{"parts": []}]}, {"instruction": "Add", "input": "1, 2", "output": "3"}, "Hello", []]
)
def test_any_other_shape_is_shown_the_wanted_one(read, record):
    with pytest.raises(ConfigError) as raised:
        read(record)
    example = next(line for line in str(raised.value).splitlines() if line.startswith("  {"))
    assert said(read(json.loads(example))[0]) == ["Hello", "Hi"]


def test_a_logs_other_calls_are_left_out(read):
    others = [
        {"method": "GET", "path": "/v1/models"},
        {"request": {"url": "/v1/messages/count_tokens", "body": {"model": "m", "messages": [user("Count me")]}}},
        {"model": "text-embedding-3-small", "input": "Embed me"},
    ]
    assert list(map(said, read(*others, {"method": "POST", "path": "/v1/chat/completions", "body": ASKED}))) == [
        ["Rain?"]
    ]


def test_several_arrays_of_messages_are_several_conversations(read):
    talks = [talk("Ann", 1), talk("Bo", 2)]
    assert [one.messages for one in read(*talks)] == [one.messages for one in read(talks)] == talks
