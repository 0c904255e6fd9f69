"""The official clients in Messages and Responses: before a server that speaks the format, and one that only chats."""

import uuid
from types import SimpleNamespace

import agents
import openai
import pytest

from tests.support.anthropic import ScriptedAnthropic
from tests.support.app import USELESS_SUMMARY, write_policies
from tests.support.conversations import exchange, small_talk
from tests.support.gateways import entry, routes_file
from tests.support.loopback import calling, eventually, refusal
from tests.support.model import ScriptedModel
from tests.support.proxy import Proxy
from tests.support.responses import ScriptedResponses
from tests.support.talks import TALKS

WINDOW = 4096
SYSTEM = "You look after a boathouse."
TOOL = "recall_conversation"
SECRET = "It nests under the eaves of the boathouse."
POLICIES = {
    "lookups": {"recall": {"tool": True, "tool_rounds": 2}},
    "polite": {"fallback_reply": "Please try again later."},
}
MODELS = {"messages": "claude-opus-5-5", "responses": "gpt-5.6"}
both_forms = pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")
    with ScriptedAnthropic() as claude, ScriptedResponses() as gpt, ScriptedModel() as local:
        stated = {"max_input_tokens": WINDOW}
        routes = routes_file(
            folder,
            entry("claude-*", "anthropic/claude-*", stated, api_base=claude.url, api_key=claude.key),
            entry("gpt-*", "openai/gpt-*", stated, api_base=gpt.url, api_key="none"),
            entry("local-*", "hosted_vllm/*", stated, api_base=local.url),
        )
        with Proxy(folder, "--routes", routes, "--policies", write_policies(folder / "policies", **POLICIES)) as proxy:
            yield proxy, {"messages": claude, "responses": gpt}, local


@pytest.fixture(params=["messages-native", "responses-native", "messages-bridged", "responses-bridged"])
def way(running, request):
    """Each test has a model of its own, so that no other learns its window."""
    proxy, native, local = running
    format_name, how = request.param.split("-")
    server = native[format_name] if how == "native" else local
    model = f"{MODELS[format_name] if how == 'native' else 'local'}-t{uuid.uuid4().hex[:6]}"

    def is_clients(call):
        return model in call.text and "Now write the notes" not in call.text[-400:]

    way = SimpleNamespace(proxy=proxy, server=server, format_name=format_name, is_native=how == "native")
    way.answer = lambda call: "Noted."
    way.talk = lambda **options: TALKS[format_name](proxy, model=model, system=f"{SYSTEM} {model}", **options)
    way.calls = lambda: [call for call in server.calls if is_clients(call)]
    server.script = lambda call: way.answer(call) if is_clients(call) else USELESS_SUMMARY
    server.window, server.overflow_delay = WINDOW, None if format_name == "messages" else 0
    server.calls.clear()
    return way


def long_history(seed):
    return [*exchange(f"My locker code is 7741. Where does swallow {seed} nest?", SECRET), *small_talk(60, seed=seed)]


def in_turn(*answers):
    remaining = iter(answers)
    return lambda call: next(remaining)


def thinking(message, thought="Let me see."):
    return ({"content": message} if isinstance(message, str) else message) | {"reasoning_content": thought}


@both_forms
@pytest.mark.parametrize("mode", ["full", "compressed", "retrieval", "hybrid"])
def test_a_history_longer_than_the_window_is_answered_and_its_usage_is_the_rewritten_prompts(way, mode, stream):
    heard = way.talk(stream=stream, mode=mode).recall(long_history(1)).say("What is my locker code?")
    [call] = way.calls()
    assert (heard.text, heard.header("mode"), way.server.faults) == ("Noted.", mode, [])
    assert "7741" in call.text
    assert heard.prompt_tokens == call.tokens < WINDOW < int(heard.header("tokens-before"))


@both_forms
def test_mode_off_forwards_and_the_overflow_reaches_the_client(way, stream):
    assert way.talk(stream=stream, mode="off").say("Hello").text == "Noted."
    with pytest.raises(Exception, match=r"too long|context") as raised:
        way.talk(stream=stream, mode="off").recall(long_history(2)).say("Well?")
    assert raised.value.status_code == 400


@both_forms
@pytest.mark.parametrize("policy", ["default", "coding-agent"])
def test_a_tool_loop_with_reasoning_runs_through_several_compactions(way, policy, stream):
    way.answer = lambda call: thinking(calling("run", {"command": "make"}, content="Building."), "Build again.")
    talk = way.talk(stream=stream, tools=["run"], policy=policy)
    heard = talk.say(f"Mend the build of {talk.model}.")
    for step in range(14):
        assert (heard.text, [call[1:] for call in heard.calls]) == ("Building.", [("run", {"command": "make"})])
        heard = talk.give_results("\n".join(f"compiled src/unit_{step}_{n}.c" for n in range(60)))
        assert f"unit_{step}_0.c" in way.calls()[-1].text
        assert "Mend the build" in way.calls()[-1].text
    sizes = [call.tokens for call in way.calls()]
    assert "Build again." in way.calls()[1].text
    assert sizes != sorted(sizes)
    assert not way.server.faults


@both_forms
def test_an_overflow_is_cured_even_if_it_comes_late_in_the_stream(way, stream):
    way.server.window, way.server.overflow_delay = 1500, 0.05
    heard = way.talk(stream=stream).recall(small_talk(22)).say("And owls?")
    assert (heard.text, bool(way.server.faults)) == ("Noted.", True)
    assert "overflow_refitted" in heard.header("degraded").replace("-", "_")


@both_forms
def test_the_recall_tool_is_answered_out_of_sight_and_the_answer_can_be_sent_back(way, stream):
    way.answer = in_turn(
        thinking(calling(TOOL, {"query": "swallow nest"}, content="I will look. "), "First thought."),
        thinking(calling("run", {"command": "ls"}, content="The boathouse."), "Second thought."),
        thinking("Done."),
    )
    talk = way.talk(stream=stream, tools=["run"], policy="lookups").recall(long_history(3))
    heard = talk.say("Go on.")
    first, second = way.calls()
    assert (heard.text, [call[1] for call in heard.calls]) == ("I will look. The boathouse.", ["run"])
    assert second.text.count(SECRET) > first.text.count(SECRET)
    assert heard.prompt_tokens == first.tokens
    assert TOOL not in heard.reply.model_dump_json()
    assert ["First thought." in str(talk.history), "Second thought." in str(talk.history)] == [True, False]
    assert talk.give_results("a.txt").text == "Done."
    assert (way.server.faults, way.calls()[-1].dropped_reasoning) == ([], 0)

    def billed():
        return way.proxy.admin.get(f"/requests/{heard.header('request')}").json().get("spending")

    assert eventually(billed)["prompt_tokens"] == first.tokens + second.tokens


@both_forms
def test_reasoning_that_led_only_to_a_hidden_call_leaves_a_valid_history(way, stream):
    way.answer = in_turn(thinking(calling(TOOL, {"message": 2})), thinking("The boathouse."), "Goodbye.")
    talk = way.talk(stream=stream, policy="lookups").recall(long_history(4))
    assert [talk.say("Go on.").text, talk.say("Thanks.").text] == ["The boathouse.", "Goodbye."]
    assert not way.server.faults


@both_forms
def test_a_model_that_keeps_searching_is_asked_to_stop_and_then_stopped(way, stream):
    def answer(call):
        may_search = TOOL in str(call.body["tools"]) and "none" not in str(call.body.get("tool_choice"))
        return thinking(calling(TOOL, {"query": "comets"})) if may_search else "From memory."

    way.answer = answer
    heard = way.talk(stream=stream, tools=["run"], policy="lookups").recall(long_history(5)).say("Go on.")
    answered = [call for call in way.calls() if not call.fault]
    assert (heard.text, heard.calls) == ("From memory.", [])
    assert [call.text.count("No more lookups") for call in answered] == [0, 0, 1, 2]
    assert len({str(call.body["tools"]) for call in answered[:3]}) == 1
    # Only bound thinking keeps the model from the client's tools in the last round.
    assert ("tool_choice" in answered[-1].body) == (way.is_native and way.format_name == "messages")


@both_forms
def test_beside_the_clients_own_call_a_hidden_one_is_dropped(way, stream):
    calls = [*calling(TOOL, {"query": "x"})["tool_calls"], *calling("run", id="call_2")["tool_calls"]]
    way.answer = in_turn(thinking({"tool_calls": calls}), "Done.")
    talk = way.talk(stream=stream, tools=["run"], policy="lookups").recall(long_history(6))
    assert [call[1] for call in talk.say("Go on.").calls] == ["run"]
    assert (talk.give_results("ok").text, way.server.faults) == ("Done.", [])


@both_forms
@pytest.mark.parametrize("failure", [refusal(503, "Down."), thinking("")], ids=["refused", "silent"])
def test_the_fixed_reply_is_a_valid_answer(way, failure, stream):
    way.answer = in_turn(failure, "Back again.")
    talk = way.talk(stream=stream, policy="polite")
    assert [talk.say("Hello").text, talk.say("Now?").text] == ["Please try again later.", "Back again."]


@both_forms
@pytest.mark.parametrize("way", ["responses-native", "responses-bridged"], indirect=True)
async def test_the_agents_sdk_works_through_a_task_longer_than_the_window(way, stream):
    @agents.function_tool
    def run(command: str) -> str:
        return "\n".join(f"compiled src/{command}_{n}.c" for n in range(60))

    steps = (thinking(calling("run", {"command": f"unit_{step}"}, id=f"call_{step}")) for step in range(12))
    way.answer = in_turn(*steps, "Built.")
    talk = way.talk()
    async with openai.AsyncOpenAI(base_url=way.proxy.url, api_key="sk-caller", max_retries=0) as client:
        agent = agents.Agent(name="builder", instructions=talk.system, model=talk.model, tools=[run])
        config = agents.RunConfig(model_provider=agents.OpenAIProvider(openai_client=client), tracing_disabled=True)
        if stream:
            result = agents.Runner.run_streamed(agent, "Mend the build.", max_turns=20, run_config=config)
            assert [event async for event in result.stream_events()]
        else:
            result = await agents.Runner.run(agent, "Mend the build.", max_turns=20, run_config=config)
    assert (result.final_output, way.server.faults) == ("Built.", [])
    assert all("Mend the build." in call.text for call in way.calls())
    assert "unit_11_59.c" in way.calls()[-1].text
    assert "unit_0_30.c" not in way.calls()[-1].text
