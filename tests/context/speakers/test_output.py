"""Tests what a tool's output is taken to state."""

import pytest

from context_mode.context.speakers.output import read_output, reports_error
from context_mode.formats.entries import read_message
from context_mode.formats.message import Message


def output_of(text):
    return read_output(read_message({"role": "tool", "content": text}))


@pytest.mark.parametrize(
    "line",
    [
        "12:00:03 ERROR lease lost",
        "ValueError: bad width",
        "src/a.c:4:2: error: expected ';'",
        "error[E0382]: borrow of moved value",
        "FAILED tests/test_a.py::test_b",
        "2 failed, 40 passed",
        "bash: jq: command not found",
        "Process exited with code 137",
        '{"level":"error","msg":"lease lost"}',
        '{"error": {"message": "no stock"}}',
        "连接数据库失败",
    ],
)
def test_errors_are_recognised(line):
    assert reports_error(line)


@pytest.mark.parametrize(
    "line",
    [
        "0 failed, 40 passed",
        "exit code 0",
        "Error: (none)",
        "    log.warning('failed to connect')",
        "12 | throw new Error('x')",
        '{"error": null}',
        "    except KeyError:",
        "src/error.py",
        "  12\tlog('ERROR')",
    ],
)
def test_talk_of_errors_is_not_one(line):
    assert not reports_error(line)


def test_a_failed_command_is_told_by_its_last_error():
    text = "".join(f"ERROR retry {n}\n" for n in range(50)) + "giving up\nexit code 3"
    assert output_of(text).failure == "exit code 3: ERROR retry 49"


@pytest.mark.parametrize(
    ("text", "failure"),
    [
        ("Exit code 1\nno such table", "exit code 1"),
        ("<returncode>127</returncode>\nbash: jq: command not found", "exit code 127: bash: jq: command not found"),
        ('{"output": "", "metadata": {"exit_code": 2}}', "exit code 2"),
        ('{"error": "no stock"}', '{"error": "no stock"}'),
        ("OBSERVATION:\nERROR:\nno such table", "ERROR: no such table"),
        ("错误：找不到文件", "错误：找不到文件"),
        ('{"error": null, "note": "the last run failed"}', ""),
        ("Error: (none)\nSignal: (none)", ""),
        ("Exit code: 0\nOutput:\nERROR lease lost", ""),
        ("Starting.\nERROR lease lost\nRecovered.", ""),
    ],
)
def test_a_call_failed_only_if_its_result_says_so(text, failure):
    assert output_of(text).failure == failure


def test_a_result_that_its_client_marked_has_failed_in_any_words():
    assert read_output(Message("tool", "Ei löydy.", (), "digest", failed=True)).failure == "error: Ei löydy."
