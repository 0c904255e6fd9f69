import copy
import json

import pytest

from context_mode.context.shrink.stubs import stub, stubbed
from context_mode.formats.entries import read_message
from tests.support.conversations import assistant, tokenizer, tool_round, transcript_of, user

NOISE = "compiling a module\n" * 200
LOG = f"build started\n{NOISE}wrote /srv/out/app.tar for job JB-4417\nerror: linker ran out of memory\n{NOISE}"


def stubs_of(messages):
    return stubbed(transcript_of(messages), 0, len(messages))


def test_a_stub_keeps_errors_ids_and_paths_and_names_its_message():
    assert stubs_of([user("Build."), *tool_round(LOG)])[2]["content"].splitlines() == [
        "build started",
        "error: linker ran out of memory",
        "/srv/out/app.tar, JB-4417",
        "[The rest of message 3 is left out.]",
    ]


@pytest.mark.parametrize("limit", [5, 30, 120])
@pytest.mark.parametrize("text", [LOG, "错误：磁盘已满" * 500, " " * 200_000 + "a", "A1b2 " * 9000], ids=range(4))
def test_a_stub_keeps_to_its_limit(text, limit):
    assert 0 < tokenizer().count(stub(read_message({"role": "tool", "content": text}), tokenizer(), limit)) <= limit


def test_a_list_of_records_keeps_every_id():
    rows = [{"sku": f"SK-{n:04}", "about": "a plain glazed cup with a handle, sold in boxes " * 2} for n in range(40)]
    text = stubs_of([user("List."), *tool_round(json.dumps(rows))])[2]["content"]
    assert all(row["sku"] in text for row in rows)


def test_repeated_output_appears_once_and_short_output_stays():
    replaced = stubs_of([user("Build."), *tool_round(LOG), *tool_round("ok"), *tool_round(LOG)])
    assert sorted(replaced) == [2, 6]
    assert replaced[6]["content"] == "[Same output as message 3.]"


def test_command_output_from_the_user_is_stubbed_and_the_users_own_words_are_not():
    assert list(stubs_of([user("I like long walks. " * 99), assistant("make"), user(f"Observation:\n{LOG}")])) == [2]


def test_long_arguments_shrink_to_valid_json_and_other_fields_survive():
    call, result = tool_round("", arguments={"path": "/srv/a.py", "text": 'print("row")\n' * 400}, x_tag=1)
    result["content"] = [{"type": "text", "text": LOG, "cache_control": {"type": "ephemeral"}}]
    messages = [user("Write."), call, result]
    before = copy.deepcopy(messages)
    replaced = stubs_of(messages)
    arguments = json.loads(replaced[1]["tool_calls"][0]["function"]["arguments"])
    assert (arguments["path"], replaced[1]["x_tag"], replaced[2]["tool_call_id"]) == ("/srv/a.py", 1, "call_0")
    assert "message 2" in arguments["text"]
    assert replaced[2]["content"][0]["cache_control"] == {"type": "ephemeral"}
    assert messages == before


def test_a_later_stop_leaves_earlier_stubs_as_they_were():
    transcript = transcript_of([user("Build."), *tool_round(LOG), *tool_round(LOG + "x"), *tool_round(LOG)])
    assert stubbed(transcript, 0, 5).items() <= stubbed(transcript, 0, 7).items()


def test_results_that_come_out_of_order_find_their_calls():
    call, first, second = tool_round("a", "b")
    call["tool_calls"][1]["function"] = {"name": "other", "arguments": "{}"}
    transcript = transcript_of([user("Go."), call, second, first])
    assert [transcript.call_of(at).name for at in (2, 3)] == ["other", "run"]
