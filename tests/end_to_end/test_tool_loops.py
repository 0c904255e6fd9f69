import json
from itertools import pairwise

import agents
import openai

from tests.support.conversations import SYSTEM, assistant, exchange, small_talk, tokenizer, tool_round, user
from tests.support.model import calling

TASK = "Move the parser into its own package, and keep the tests green."
TOOLS = [{"type": "function", "function": {"name": "run", "parameters": {"type": "object"}}}]


def output(step, lines=30):
    return f"result of step {step}\n" + "".join(
        f"checked item {step}.{line} and found it fine\n" for line in range(lines)
    )


def loop(app, rounds):
    messages, sent = [SYSTEM, user(TASK)], []
    for step in rounds:
        messages = [*messages, *step]
        sent.append(app.send(messages, body={"tools": TOOLS}))
    return sent


def test_one_long_task_keeps_its_message_and_its_newest_result(app):
    sent = loop(app, [tool_round(output(step)) for step in range(60)])
    assert not app.model.faults
    for step, turn in enumerate(sent):
        assert turn.messages[1]["content"].endswith(TASK)
        assert turn.messages[-1]["content"] == output(step)
    extending = [later.messages[: len(earlier.messages)] == earlier.messages for earlier, later in pairwise(sent)]
    assert extending.count(False) <= len(sent) / 5


def test_parallel_calls_with_reused_ids_stay_paired_by_position(app):
    sent = loop(app, [tool_round(*(output(f"{step}-{n}", 3) for n in range(8))) for step in range(20)])
    assert not app.model.faults
    assert [message["content"] for message in sent[-1].messages[-8:]] == [output(f"19-{n}", 3) for n in range(8)]


def test_a_folded_step_leaves_a_line_with_its_error(app):
    failure = "ERROR cannot import name Lexer from src/parser/lexer.py"
    failed = tool_round(f"{output(0, 50)}{failure}\nexit code 1", arguments={"command": "make parser"})
    last = loop(app, [failed, *(tool_round(output(step, 50)) for step in range(1, 6))])[-1]
    assert f"run(make parser) → exit code 1: {failure}" in last.prompt and output(0, 50) not in last.prompt


def test_a_result_larger_than_the_window_is_excerpted_the_same_way_each_time(app):
    lines = [f"INFO shard {n} copied" for n in range(4000)]
    lines[2345] = "FATAL checksum mismatch in shard-2345.bin"
    first, second = loop(app, [tool_round("\n".join(lines)), tool_round("ok")])
    assert lines[2345] in first.prompt
    assert second.messages[:4] == first.messages


def test_huge_arguments_stay_valid_json(app):
    (sent,) = loop(app, [tool_round("written", arguments={"path": "docs/big.md", "text": "A line of prose.\n" * 4000})])
    assert json.loads(sent.messages[2]["tool_calls"][0]["function"]["arguments"])["path"] == "docs/big.md"


def test_an_agent_that_sends_output_as_user_messages_keeps_its_task(app):
    messages = [SYSTEM, user(TASK)]
    for step in range(30):
        messages += [
            assistant(f"```bash\nmake step{step}\n```"),
            user(f"<returncode>0</returncode>\n<output>\n{output(step)}</output>"),
        ]
        sent = app.send(messages)
        assert sent.messages[1]["content"].endswith(TASK)
        assert output(step) in sent.prompt
    assert not app.model.faults


def test_recall_stays_fixed_through_a_tool_loop_and_is_gone_on_the_next_turn(app):
    history = [SYSTEM, *exchange("When did the heron land?", "It landed on the old mill at dusk."), *small_talk(60)]
    asked = [*history, user("Where did you say the heron landed?")]
    options = {"body": {"tools": TOOLS}, "mode": "retrieval"}
    first = app.send(asked, **options)
    second = app.send([*asked, *tool_round("nothing new")], **options)
    third = app.send(
        [*asked, *tool_round("nothing new"), assistant("The mill."), user("Translate 'quark'.")], **options
    )
    assert "old mill" in first.messages[-1]["content"]
    assert second.messages[:-2] == first.messages
    assert asked[-1] in third.messages


async def test_the_agents_sdk_runs_a_loop_past_three_windows(app):
    steps = []

    @agents.function_tool
    def inspect(step: int) -> str:
        """Inspects one step."""
        steps.append(step)
        return output(step)

    def act(call):
        if "tools" not in call.body:
            return "Goal: move the parser"
        return calling("inspect", {"step": len(steps)}, id=f"call_{len(steps)}") if len(steps) < 45 else "All done."

    app.summarise = act
    async with openai.AsyncOpenAI(base_url=app.proxy.url, api_key="sk-caller", max_retries=0) as client:
        model = agents.OpenAIChatCompletionsModel(app.name, client)
        agent = agents.Agent(name="mover", instructions="Work step by step.", model=model, tools=[inspect])
        result = await agents.Runner.run(agent, TASK, max_turns=50, run_config=agents.RunConfig(tracing_disabled=True))
    assert (result.final_output, steps, app.model.faults) == ("All done.", list(range(45)), [])
    assert tokenizer().count("".join(map(output, steps))) > 3 * 4096
    assert all(TASK in call.text for call in app.calls if "tools" in call.body)
