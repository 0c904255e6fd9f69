"""`context-mode replay`."""

import json
import re

import pytest

from tests.support.commands import EXAMPLES, invoke
from tests.support.conversations import SYSTEM, assistant, small_talk, tool_round, user
from tests.support.exports import chatgpt
from tests.support.proxy import run_command
from tests.support.transcripts import claude_code, codex

EXAMPLE = EXAMPLES / "conversation.json"


@pytest.fixture
def replay(tmp_path):
    def replay(conversation, *flags):
        (tmp_path / "talk.json").write_text(json.dumps(conversation))
        return invoke("replay", tmp_path / "talk.json", *flags)

    return replay


def test_the_example_shows_compactions_pins_and_recall_inside_its_window():
    report = json.loads(invoke("replay", EXAMPLE, "--json").stdout)
    turns = report["turns"]
    assert turns[-1]["tokens_before"] > report["window"] >= max(turn["tokens_after"] for turn in turns)
    assert sum(turn["compacted"] for turn in turns) >= 3
    assert all(word in " ".join(turns[-1]["pins"]) for word in ("health claims", "Shopify"))
    assert any(turn["recalled_turns"] for turn in turns)
    assert all(sum(turn["layers"].values()) == turn["tokens_after"] for turn in turns)


def test_one_turn_prints_its_whole_prompt_with_the_corrected_number():
    prompt = invoke("replay", EXAMPLE, "--turn", 29).stdout
    assert "<user_quotes>" in prompt and "1499 yuan" in prompt
    assert prompt.endswith("include the price of the gift set.\n")


def test_the_real_command_prints_a_table_and_leaves_nothing_behind(tmp_path):
    variables = dict.fromkeys(("HOME", "TMPDIR", "CONTEXT_MODE_DATA_DIR"), str(tmp_path))
    variables["PYTHONIOENCODING"] = "cp1252"
    done = run_command("replay", EXAMPLE, env=variables, encoding="utf-8")
    assert (done.returncode, done.stderr) == (0, "")
    assert "COMPACTION" in done.stdout and "仓库" in done.stdout
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("mode", "route"), [("Compressed", "compressed"), ("retrieval", "retrieval"), ("OFF", "off")])
def test_flags_choose_the_mode_and_the_window(replay, mode, route):
    last = json.loads(replay(small_talk(14), "--window", "1k", "--mode", mode, "--json").stdout)["turns"][-1]
    assert last["route"] == route
    assert (last["tokens_after"] > 1000) == (mode == "OFF")


def test_in_a_narrow_terminal_the_figures_fit_and_the_messages_are_left_out(replay, monkeypatch):
    monkeypatch.setattr("click.testing._NamedTextIOWrapper.isatty", lambda stream: stream.name == "<stdout>")
    monkeypatch.setenv("COLUMNS", "80")
    for records in ([chatgpt()], [chatgpt(), chatgpt("second")]):
        heading = next(line for line in replay(records).stdout.splitlines() if "before" in line)
        assert len(heading) <= 80 and "title" not in heading and "message" not in heading


def test_a_policy_from_a_folder_is_used(replay, tmp_path):
    (tmp_path / "strict.yaml").write_text("rules: [Answer in rhyme.]")
    assert "Answer in rhyme." in replay(small_talk(1), "--policies", tmp_path, "--policy", "Strict", "--turn", 1).stdout


def test_a_request_body_brings_its_model_and_so_its_window(replay):
    assert json.loads(replay({"model": "gpt-4", "messages": small_talk(1)}, "--json").stdout)["window"] == 8192


def test_each_request_of_a_tool_loop_has_a_name(replay):
    messages = [user("Build"), *tool_round("first"), *tool_round("second"), assistant("Done."), user("Thanks")]
    assert [turn["turn"] for turn in json.loads(replay(messages, "--json").stdout)["turns"]] == ["1", "1.2", "1.3", "2"]
    assert json.loads(replay(messages, "--turn", "1.2", "--json").stdout)["messages"] == messages[:3]


@pytest.mark.parametrize("flags", [(), ("--turn", 1)])
def test_markup_and_terminal_codes_print_as_text(replay, flags):
    printed = replay([user("[/b]:x: \x1b[2J\ud800")], *flags).stdout
    assert "[/b]:x: \\u001b[2J?" in printed and "\x1b" not in printed


def test_a_turn_that_the_policy_refuses_is_shown_as_refused(replay, tmp_path):
    (tmp_path / "default.yaml").write_text("mode: full\nfull: {on_overflow: error}")
    turns = json.loads(replay(small_talk(8), "--policies", tmp_path, "--window", 512, "--json").stdout)["turns"]
    assert (turns[0]["route"], turns[-1]["route"]) == ("full", "refused")
    assert "watermark" in turns[-1]["reason"]


@pytest.mark.parametrize(
    ("messages", "flags", "cause"),
    [
        (small_talk(2), ("--turn", 3), "1 to 2"),
        (small_talk(2), ("--model", "home-made"), "Give it with --window"),
        (small_talk(2), ("--policy", "suport"), "did you mean 'support'"),
        ([SYSTEM], (), "no user message"),
        ([{"role": "system", "content": "word " * 5000}, user("Hi")], (), "--window"),
    ],
)
def test_a_mistake_names_its_fix(replay, messages, flags, cause):
    result = replay(messages, *flags)
    assert result.exit_code == 1 and cause in result.stderr


def test_several_conversations_get_a_row_each_and_one_can_be_chosen(replay):
    records = [chatgpt(), {"id": "long", "model": "home-made", "messages": small_talk(14)}, chatgpt("third")]
    rows = json.loads(replay(records, "--window", "1k", "--limit", 2, "--json").stdout)["conversations"]
    assert [(row["id"], row["requests"], bool(row["compactions"])) for row in rows] == [
        ("ferry", 2, False),
        ("third", 2, False),
    ]
    printed = replay(records).stdout
    assert re.search(r"ferry +2025-06-15 +Ferries +2 ", printed) and "Conversations: 3. Requests: 18." in printed
    assert replay(records, "--case", "third").stdout.startswith("third, 2025-06-15, Ferries\n")
    assert "no conversation with the id 'fourth'" in replay(records, "--case", "fourth").stderr


@pytest.mark.parametrize("transcript", [claude_code, codex])
def test_a_coding_agents_transcript_is_replayed(replay, transcript):
    turns = json.loads(replay(transcript(), "--json").stdout)["turns"]
    assert [turn["turn"] for turn in turns] == ["1", "1.2", "2"]
