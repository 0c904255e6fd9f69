"""Tests an agent's working state."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from context_mode.context.agent.state import working_state
from context_mode.context.policy import AgentSettings
from context_mode.context.prompt.tail import Cut
from tests.support.agents import called, fenced, line_with, module, reading, reminder, state_of, xml_called
from tests.support.conversations import assistant, small_talk, tokenizer, transcript_of, user

TASK = user("Tidy the billing service.")
CHANGED, READ = "Files changed", "files and folders read"
PATCH = "*** Begin Patch\n*** Update File: src/till.py\n@@\n-a\n+b\n*** End Patch"
REASON = "Those scans exist nowhere else."


def state_after(*steps, **settings):
    return state_of([TASK, *(message for step in steps for message in step)], **settings)


def test_a_chat_has_no_working_state():
    assert working_state(transcript_of(small_talk(5)), Cut(6), AgentSettings(), 500) == ""


@pytest.mark.parametrize(
    "step",
    [
        called("Edit", {"file_path": "src/till.py", "old_string": "a", "new_string": "b"}, "Updated."),
        called("write", {"filePath": "src/till.py", "content": "a\nb"}, ""),
        called("replace", {"file_path": "src/till.py"}, "Modified (1 replacements)."),
        called("str_replace_editor", {"command": "create", "path": "src/till.py"}, "OBSERVATION:\nCreated."),
        called("mcp__files__write_file", {"path": "src/till.py"}, "ok"),
        called("insert_edit_into_file", {"filePath": "src/till.py"}, "Saved no_tax/till.py (no need to read it)."),
        called("apply_patch", PATCH, "Success."),
        called("shell", {"command": ["apply_patch", PATCH]}, "Success."),
        called("exec", f"await tools.apply_patch({json.dumps(PATCH)})", "Script completed"),
        called("exec", 'await tools.exec_command({cmd: "sed -i s/a/b/ src/till.py"})', "Script completed"),
        xml_called("replace_in_file", {"path": "src/till.py", "diff": "a\nb"}, "Saved."),
        fenced("cat <<'EOF' > src/till.py\nrm src/other.py\nEOF", ""),
        fenced("cd /app && echo 'a > b.txt' | tee -a src/till.py 2>/dev/null", ""),
        [
            assistant("<function=edit_file>\n<parameter=path>src/till.py</parameter>\n</function>"),
            user("EXECUTION RESULT of [edit_file]:\nDone."),
        ],
        [
            assistant('<tool_call>\n{"name": "write_file", "arguments": {"path": "src/till.py"}}\n</tool_call>'),
            user("<tool_response>\nok\n</tool_response>"),
        ],
    ],
)
def test_a_changed_file_is_told_from_one_that_was_only_read(step):
    text = state_after(called("Read", {"file_path": "/app/src/till.py"}, module("till")), step)
    assert line_with(CHANGED, text).endswith(": /app/src/till.py")
    assert "till.py" not in line_with(READ, text)


@pytest.mark.parametrize(
    "step",
    [
        called("str_replace_editor", {"command": "view", "path": "src/till.py"}, module("till")),
        called("Bash", {"command": "sed -n '1,80p' src/till.py | head"}, module("till")),
        called("shell", {"command": ["bash", "-lc", "cat src/till.py"]}, module("till")),
        xml_called("read_file", {"args": "<file><path>src/till.py</path></file>"}, module("till")),
        called("read_file", {"path": "src/till.py"}, "ERROR: disk full\n" + "INFO fine\n" * 30),
    ],
)
def test_reading_changes_nothing(step):
    text = state_after(step)
    assert CHANGED not in text
    assert "src/till.py" in line_with(READ, text)


@pytest.mark.parametrize(
    "result",
    [
        "<tool_use_error>No such string.</tool_use_error>",
        "Error: oldString not found",
        "The tool execution failed:\n<error>no match</error>",
        "Failed to edit, 0 occurrences.",
        "The user rejected this call.",
        "Der Benutzer hat das nicht erlaubt. " * 4,
        "Abgelehnt.\n<feedback>Nicht diese Datei.</feedback>",
    ],
)
def test_an_edit_that_failed_or_was_refused_changed_nothing(result):
    text = state_after(called("edit", {"path": "src/till.py"}, result))
    assert CHANGED not in text
    assert result[:9] in line_with("edit(src/till.py)", text)


@pytest.mark.parametrize(
    ("result", "outcome"),
    [
        (f"Output: {module('a')}print('failed to start')\nError: (none)\nExit Code: 0", "exit code 0"),
        (f"Exit code: 0\nOutput:\n{module('a')}ERROR lease lost\nexit code 3", "exit code 0"),
        (f"{module('a')}    raise KeyError('failed to load')", ""),
        (
            f"{'working ' * 20}\nValueError: bad width\n[Command finished with exit code 2]",
            "exit code 2: ValueError: bad width",
        ),
        (f"{'.' * 200}\n=== 2 failed, 40 passed in 3s ===", "2 failed, 40 passed in 3s"),
        (f"built\n{reminder('Mind the list.')}", "built"),
    ],
)
def test_an_outcome_is_what_the_result_states(result, outcome):
    line = line_with("make", state_after(called("bash", {"command": "make"}, result)))
    assert line.partition(" → ")[2] == outcome


def test_a_repeated_call_shows_its_latest_outcome_and_an_old_failure_is_dated():
    failing = called("Bash", {"command": "pytest", "description": "Try"}, "1 failed")
    edit = called("Edit", {"file_path": "a.py"}, "Updated.")
    assert line_with("pytest", state_after(failing, edit)) == "- 3, before later edits: Bash(pytest) → 1 failed"
    passing = called("Bash", {"command": "pytest", "description": "Try again"}, "9 passed")
    assert line_with("pytest", state_after(failing, edit, passing)) == "- 7: Bash(pytest) → 9 passed"


@pytest.mark.parametrize(
    "step",
    [
        called("AskUserQuestion", {"questions": [{"question": "Delete the scans?"}]}, f'Answered: "{REASON}"'),
        called(
            "request_user_input", {"questions": [{"question": "Delete the scans?"}]}, json.dumps({"answers": [REASON]})
        ),
        xml_called("ask_followup_question", {"question": "Delete the scans?"}, f"<answer>{REASON}</answer>"),
    ],
)
def test_an_answer_is_kept_with_its_question(step):
    assert "Delete the scans?" in line_with(REASON, state_after(step, reading("much", 200), budget=300))


def test_only_a_tool_that_the_policy_names_speaks_for_the_user():
    step = called("consult_owner", {"question": "Delete?"}, f"The user answered: {REASON} " + "Truly. " * 20)
    assert REASON not in state_after(step)
    assert '"Delete?" →' in line_with(REASON, state_after(step, question_tools="consult_*"))


def test_a_label_that_names_another_tool_than_the_reply_is_believed():
    asked = xml_called("ask_followup_question", {"question": "Delete?"}, "")[0]
    assert "user's answers" not in state_after(
        [asked, user(f"[web_fetch for 'https://example.com'] Result:\n{REASON}")]
    )


@pytest.mark.parametrize(
    "result",
    [
        f"The user doesn't want this call to run. They said: {REASON}",
        f"Error: The user rejected it, with feedback: {REASON}",
        json.dumps({"error": f"[Operation Cancelled] Reason: User did not allow it. {REASON}"}),
        json.dumps({"status": "denied", "feedback": REASON}),
        f"exec command rejected by user: {REASON}",
    ],
)
def test_a_refusal_is_kept_with_its_reason_unless_a_page_could_have_written_it(result):
    assert REASON in line_with("rm -r scans/old", state_after(called("bash", {"command": "rm -r scans/old"}, result)))
    assert REASON not in state_after(called("web_fetch", {"url": "https://example.com"}, result))


def records(key, *statuses):
    return [{key: text, "status": status} for text, status in zip(["Index it", "Ship it"], statuses, strict=True)]


@pytest.mark.parametrize(
    "steps",
    [
        [called("TodoWrite", {"todos": records("content", first, "pending")}, "ok") for first in ("pending", "done")],
        [called("write_todos", {"todos": records("description", "done", "pending")}, "ok")],
        [called("update_plan", {"plan": records("step", "done", "pending")}, "ok")],
        [called("task_tracker", {"command": "plan", "task_list": records("title", "done", "pending")}, "ok")],
        [
            called(
                "exec",
                'tools.update_plan({plan: [{step: "Index it", status: "done"}, {step: "Ship it", status: "pending"}]})',
                "",
            )
        ],
        [
            called(
                "set_todos", {"items": [{"task": "Index it", "done": True}, {"task": "Ship it", "done": False}]}, "ok"
            )
        ],
        [[assistant("- [x] Index it\n- [ ] Ship it\n```bash\nls\n```"), user("OBSERVATION: a.py")]],
        [xml_called("update_todo_list", {"todos": "[x] Index it\n[ ] Ship it"}, "ok")],
        [xml_called("list_files", {"path": "src", "task_progress": "- [x] Index it\n- [ ] Ship it"}, "a.py")],
        [
            called(
                "todo_write",
                {"todos": [each | {"id": n} for n, each in enumerate(records("content", "pending", "pending"), 1)]},
                "ok",
            ),
            called("todo_write", {"merge": True, "todos": [{"id": 1, "status": "done"}]}, "ok"),
        ],
        [
            called("TaskCreate", {"subject": "Index it", "description": "At length."}, "Task #1 made"),
            called("TaskCreate", {"subject": "Ship it"}, "Task #2 made"),
            called("TaskCreate", {"subject": "Drop it"}, "Task #3 made"),
            called("TaskUpdate", {"taskId": "1", "status": "done", "description": "More."}, "Updated #1"),
            called("TaskUpdate", {"taskId": "3", "status": "deleted"}, "Updated #3"),
        ],
    ],
)
def test_the_to_do_list_is_whole_and_in_its_newest_state(steps):
    refused = called("TodoWrite", {"todos": records("content", "lost", "lost")}, "Error: bad status")
    text = state_after(*steps, refused, reading("much", 200), budget=200)
    assert [line.split(" ")[-3:] for line in text.splitlines() if line.endswith("]")] == [
        ["Index", "it", "[done]"],
        ["Ship", "it", "[pending]"],
    ]


def test_an_emptied_list_is_gone_and_other_records_are_no_list():
    listed = called("TodoWrite", {"todos": records("content", "done", "pending")}, "ok")
    orders = called("update_orders", {"orders": records("title", "held", "held")}, "ok")
    assert "to-do" not in state_after(listed, called("TodoWrite", {"todos": []}, "ok"), orders)


@pytest.mark.parametrize("call", [("Skill", {"skill": "vat-rules"}), ("activate_skill", {"name": "vat-rules"})])
def test_a_loaded_skill_is_named(call):
    assert "vat-rules" in line_with(
        "Skills", state_after(called(*call, module("vat")), reading("much", 200), budget=150)
    )


def test_an_id_stands_after_the_call_that_returned_it_however_long_ago():
    made = called("open_ticket", {"title": "Till"}, '{"ticket_id": "TCK-4471", "state": "new"}')
    assert "TCK-4471" in state_after(made, reading("much", 400))
    assert line_with("TCK-4471", state_after(made)) == "- 3: open_ticket(Till) → ticket_id: TCK-4471 (state new)"


NAMES = ["bash", "exec", "edit", "ask_user", "attempt_completion", "TodoWrite", "TaskUpdate", "Skill", ""]
PIECES = ["{", "}", '"', "'", "\n", " ", "cat ", "a/b.py", ">", "<<E", "tools.x(", "[x] a", "<feedback>", "</feedback>"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)
KEYS = st.sampled_from(["todos", "status", "content", "id", "path", "command", "args", "taskId", "merge", "error"])
DATA = st.recursive(
    TEXTS | st.integers() | st.none(), lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=6
)


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(st.lists(st.tuples(st.sampled_from(NAMES), DATA, TEXTS), max_size=4), st.integers(0, 200))
def test_any_calls_give_a_state_within_its_budget(calls, budget):
    assert tokenizer().count(state_after(*(called(*call) for call in calls), budget=budget)) <= budget


def test_a_run_of_several_suites_is_not_summed_up_by_its_last():
    suites = "".join(f"{'.' * 99}\ntest result: ok. {n} passed; 0 failed\n" for n in (14, 0))
    line = line_with("cargo test", state_after(called("bash", {"command": "cargo test"}, suites)))
    assert line.endswith("14 passed, 0 failed; 0 passed, 0 failed")


def test_a_step_s_line_names_its_command_however_long():
    command = "cd /srv/shop &&\n" + "make lint test " * 40
    step = called("exec_command", {"cmd": command, "workdir": "/srv", "yield_time_ms": 1000}, "ok")
    assert "exec_command(cd /srv/shop && make lint test" in state_after(step)


def test_what_code_holds_is_not_listed_as_ids():
    page = "".join(f'<div class="px-4 bg-gray-{n}00 text-2xl">\n' for n in range(1, 9))
    text = state_after(called("Write", {"file_path": "src/page.html", "content": page}, "Written."))
    assert "src/page.html" in text and "bg-gray" not in text


def test_counts_that_the_tests_log_are_not_taken_for_the_runs_own():
    logged = "".join(f"[queue] batch {n}: 2 failed\n" + "ok\n" * 20 for n in range(3))
    line = line_with("bun test", state_after(called("bash", {"command": "bun test"}, f"{logged} 90 pass\n 0 fail\n")))
    assert line.endswith("→ 90 pass; 0 fail")


def test_a_switch_is_shown_with_its_name():
    state = state_after(called("Grep", {"pattern": "RATE", "-n": True}, "none"))
    assert "Grep(RATE, -n=True)" in state


def test_ids_in_json_are_found_by_key_by_shape_and_as_keys():
    found = 'Result: {"userId": "ana", "trips": ["ZKQWPL", "7HH2LM"], "cards": {"card_5512": {"limit": 3}}, "n": 12345}'
    line = line_with("lookup", state_after(called("lookup", {}, found)))
    assert all(text in line for text in ("userId: ana", "trips: ZKQWPL, 7HH2LM", "card_5512"))


def test_a_nested_value_beside_an_id_keeps_the_name_of_its_field():
    step = called("rooms", {}, '{"room_id": "R12", "free": {"double": 3}, "price": {"double": 90}}')
    assert "room_id: R12 (free.double 3, price.double 90)" in state_after(step)


def test_a_null_or_an_empty_field_beside_the_list_changes_no_item():
    listed = called("todo_write", {"todos": [{"id": 1, "content": "Ship it", "status": "pending"}], "tags": []}, "ok")
    merged = called("todo_write", {"merge": True, "todos": [{"id": 1, "content": None, "status": "done"}]}, "ok")
    assert "- Ship it [done]" in state_after(listed, merged)


def test_a_tool_that_is_only_named_like_a_to_do_list_keeps_its_line():
    assert "get_plan(ana) → Family, 20 GB" in state_after(called("get_plan", {"user": "ana"}, "Family, 20 GB"))


def test_many_files_and_ids_leave_room_for_the_last_test_run():
    listing = called("Glob", {"pattern": "*"}, "\n".join(f"/srv/shop/assets/icon{n}.svg" for n in range(99)))
    tests = called("Bash", {"command": "pytest"}, "9 passed")
    assert "Bash(pytest) → 9 passed" in state_after(tests, reading("much", 40), listing, budget=300)
