"""`ContextManager` builds requests that fit, in any thread, loop or forked process."""

import asyncio
import subprocess
import sys
import tempfile

import openai
import pytest

from context_mode import ContextManager, ContextModeError
from tests.support.commands import EXAMPLES
from tests.support.conversations import exchange, small_talk, user
from tests.support.model import ScriptedModel, calling, refusal, structure_fault
from tests.support.proxy import clean_environment
from tests.support.servers import RedisServer, is_on_disk

RULE = "Never use emoji in your answers."
HISTORY = [*exchange(RULE), *small_talk(14)]
TOOLS = [{"type": "function", "function": {"name": "run", "parameters": {"type": "object"}}}]


def filled(history=HISTORY, **settings):
    context = ContextManager(**{"window": 1024} | settings)
    for message in history:
        context.add_message(message)
    return context


def summarised(**settings):
    return filled([*exchange(RULE), *small_talk(30)], window=2048, **settings)


def python(*arguments, folder):
    environment = clean_environment(TMPDIR=str(folder), HOME=str(folder))
    command = [sys.executable, "-W", "error::ResourceWarning", *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)


@pytest.fixture(scope="module", autouse=True)
def _one_engine_for_most_tests():
    with ContextManager(window=1024):
        yield


def test_with_no_arguments_a_short_history_goes_as_it_is_and_the_prompt_is_not_kept():
    with ContextManager() as context:
        context.add_message("System", "Be brief.")
        request = context.build_request("Hello", temperature=0)
    system = {"role": "system", "content": "Be brief."}
    assert request == {"model": "gpt-4o", "messages": [system, user("Hello")], "temperature": 0}
    assert context.messages == [system]


@pytest.mark.parametrize("mode", [None, "FULL", "Compressed", "retrieval", "hybrid"])
def test_a_long_history_is_fitted_and_keeps_its_rule(mode):
    messages = filled().build_request("What next?", mode)["messages"]
    assert len(messages) < len(HISTORY) and structure_fault(messages) is None
    assert RULE in messages[0]["content"]


def test_changing_a_request_or_a_message_leaves_the_history_alone():
    context, message = filled(), user([{"type": "text", "text": "Look."}])
    context.add_message(message)
    message["content"].clear()
    context.build_request(mode="off")["messages"][0]["content"] = "changed"
    context.messages.clear()
    assert context.messages == [*HISTORY, user([{"type": "text", "text": "Look."}])]


def test_a_tool_loop_runs_through_the_openai_client():
    context = filled()
    with ScriptedModel(1024) as model, openai.OpenAI(base_url=model.url, api_key="sk-test") as client:
        model.script = lambda call: calling("run") if call.messages[-1]["role"] == "user" else "Built."
        context.add_message("user", "Build it.")
        for _ in range(12):
            reply = (
                client.chat.completions.create(**context.build_request(tools=TOOLS, max_tokens=50)).choices[0].message
            )
            context.add_message(reply)
            if reply.tool_calls:
                context.add_message("tool", "compiled " * 100, tool_call_id=reply.tool_calls[0].id)
            else:
                context.add_message("user", "Again.")
    assert not model.faults and len(model.calls) == 12
    assert context.messages[len(HISTORY) + 1] == calling("run")


async def test_both_forms_work_in_a_running_loop_and_agree():
    async with filled() as context:
        awaited = await asyncio.gather(*(filled().abuild_request("What next?") for _ in range(20)))
        assert awaited == [context.build_request("What next?")] * 20


def test_managers_share_a_folder_that_goes_with_the_last_of_them(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    first, second = filled(window=1111), filled(window="1,111")
    assert len(list(tmp_path.iterdir())) == 1
    first.close()
    first.close()
    assert second.build_request("Still there?")["messages"]
    second.close()
    assert list(tmp_path.iterdir()) == []
    with pytest.raises(ContextModeError, match="closed"):
        second.build_request("And now?")


def test_an_upstream_writes_the_summary_and_a_data_folder_keeps_it(tmp_path):
    with ScriptedModel(2048) as model:
        model.script = lambda call: "Goal:\n- The user wants to compare comets, baking and other hobbies."
        settings = {"upstream": model.url, "api_key": "sk-mine", "data_dir": tmp_path}
        with summarised(**settings) as context:
            first = context.build_request("What next?", "compressed")
        assert "other hobbies" in first["messages"][0]["content"]
        assert model.calls[0].headers["authorization"] == "Bearer sk-mine"
        model.calls.clear()
        with summarised(**settings) as context:
            assert context.build_request("What next?", "compressed") == first
        assert not model.calls and is_on_disk(tmp_path, "other hobbies")


def test_redis_keeps_a_summary_for_the_next_manager():
    with RedisServer() as redis, ScriptedModel(2048) as model:
        model.script = lambda call: "Goal:\n- The user wants to compare comets, baking and other hobbies."
        for settings in ({"upstream": model.url}, {}):
            with summarised(redis_url=redis.url, **settings) as context:
                assert "other hobbies" in context.build_request("What next?", "compressed")["messages"][0]["content"]


def test_a_failing_summariser_gives_a_warning_and_still_a_request(caplog):
    with ScriptedModel(2048) as model, summarised(upstream=model.url) as context:
        model.script = lambda call: refusal(401, "Wrong key.")
        assert RULE in context.build_request("What next?")["messages"][0]["content"]
    assert "summary_failed" in caplog.text and model.calls


def test_a_window_too_small_for_a_summarisers_instructions_gives_a_warning_and_no_call(caplog):
    with ScriptedModel(832) as model, filled(upstream=model.url, window=832) as context:
        assert RULE in context.build_request("What next?")["messages"][0]["content"]
    assert "summary_failed" in caplog.text and not model.calls


def test_the_recall_tool_is_not_offered_since_nobody_would_answer_it(tmp_path):
    (tmp_path / "default.yaml").write_text("recall: {tool: true}")
    with filled(policies=tmp_path) as context:
        assert "tools" not in context.build_request("What next?")
        assert context.build_request("What next?", tools=TOOLS)["tools"] == TOOLS


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda: filled(window="wide"), "such as 8192"),
        (lambda: filled(policy="suport"), "did you mean 'support'"),
        (lambda: filled(policies="no-such-folder"), "not a folder"),
        (lambda: filled(summary="short"), "'extractive' or 'model'"),
        (lambda: ContextManager("home-made").build_request("Hi"), "window=8192"),
        (lambda: ContextManager(window=1024).build_request(), "nothing to send"),
        (lambda: filled().build_request("Hi", "fast"), "the modes are"),
        (lambda: filled().build_request("Hi", 3), "the modes are"),
        (lambda: filled().build_request(7), "a string or a list"),
        (lambda: filled().build_request("Hi", messages=[]), "add_message"),
        (lambda: filled().build_request("Hi", tools=[{"text": "word " * 2000}]), "no room"),
        (lambda: filled().add_message("Hello"), "the roles are"),
        (lambda: filled().add_message("user"), "needs content"),
        (lambda: filled().add_message(HISTORY), "one whole message"),
        (lambda: filled().add_message("user", b"bytes"), "JSON values"),
    ],
)
def test_a_mistake_is_one_kind_of_error_that_names_its_fix(mistake, cause):
    with pytest.raises(ContextModeError, match=cause):
        mistake()


@pytest.mark.skipif(sys.platform == "win32", reason="there is no fork")
def test_a_program_that_forks_and_never_closes_exits_quietly_and_leaves_nothing(tmp_path):
    program = """
import os, sys, context_mode
assert "pydantic" not in sys.modules
context = context_mode.ContextManager(window=512)
context.build_request("Hello")
if not os.fork():
    try:
        context.build_request("Hi")
    except context_mode.ContextModeError as error:
        print(error, context_mode.ContextManager(window=512).build_request("Hi")["messages"])
    sys.exit()
os.wait()
assert context.build_request("Hi")
"""
    done = python("-W", "ignore::DeprecationWarning", "-c", program, folder=tmp_path)
    assert (done.returncode, done.stderr, list(tmp_path.iterdir())) == (0, "", [])
    assert "Make one in each worker" in done.stdout and "'Hi'" in done.stdout


def test_the_example_runs(tmp_path):
    done = python(EXAMPLES / "python.py", folder=tmp_path)
    assert (done.stderr, "never make health claims" in done.stdout) == ("", True)
