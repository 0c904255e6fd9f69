import pytest

from tests.support.conversations import SYSTEM, exchange, small_talk, user
from tests.support.model import calling

TOOL = "recall_conversation"
SECRET = "It nests under the eaves of the boathouse."
HISTORY = [SYSTEM, *exchange("Where does the swallow nest?", SECRET), *small_talk(60), user("Go on.")]
OWN_TOOLS = [{"type": "function", "function": {"name": "run", "parameters": {"type": "object"}}}]
both_ways = pytest.mark.parametrize("stream", [False, True])


def complete(app, stream, messages=HISTORY, **fields):
    extra = {"extra_body": {"request_number": 0}, "extra_headers": {"X-Context-Policy": "lookups"}}
    arguments = {"model": app.name, "messages": messages, "max_tokens": 100, **extra, **fields}
    if not stream:
        return app.proxy.client.chat.completions.create(**arguments)
    with app.proxy.client.chat.completions.stream(stream_options={"include_usage": True}, **arguments) as events:
        return events.get_final_completion()


def rounds(app):
    return [call for call in app.calls if call not in app.side_calls]


def test_the_tool_is_offered_only_by_policy_and_only_once_something_is_left_out(app):
    assert "tools" not in app.send(HISTORY).call.body
    assert "tools" not in app.send(HISTORY[:2], policy="lookups").call.body
    assert app.send(HISTORY, policy="lookups").call.body["tools"][0]["function"]["name"] == TOOL


@both_ways
@pytest.mark.parametrize("arguments", [{"query": "swallow nest"}, {"message": 2}])
def test_the_proxy_answers_the_call_itself_and_reports_the_prompt_that_the_client_sent(app, stream, arguments):
    app.answer = lambda call: "The boathouse." if call.messages[-1]["role"] == "tool" else calling(TOOL, arguments)
    completion = complete(app, stream)
    (choice,) = completion.choices
    assert (choice.message.content, choice.message.tool_calls, choice.finish_reason) == ("The boathouse.", None, "stop")
    assert SECRET in rounds(app)[1].messages[-1]["content"]
    assert completion.usage.prompt_tokens == rounds(app)[0].tokens


@both_ways
def test_a_model_that_never_stops_searching_is_stopped(app, stream):
    app.answer = lambda call: calling(TOOL, {"query": "comets and baking"})
    (choice,) = complete(app, stream).choices
    assert (choice.message.tool_calls, choice.finish_reason) == (None, "stop")
    assert [call.body.get("tool_choice") for call in rounds(app)] == [None, None, "none"]
    assert not app.model.faults


@both_ways
def test_beside_the_clients_own_calls_only_those_go_on(app, stream):
    calls = [*calling(TOOL, {"query": "x"})["tool_calls"], *calling("run", {"a": 1}, id="call_2")["tool_calls"]]
    app.answer = lambda call: {"role": "assistant", "content": None, "tool_calls": calls}
    (choice,) = complete(app, stream, tools=[OWN_TOOLS[0] | {"function": {"name": "run", "strict": True}}]).choices
    assert [(call.id, call.function.name) for call in choice.message.tool_calls] == [("call_2", "run")]
    assert (choice.finish_reason, len(rounds(app))) == ("tool_calls", 1)


def test_the_operator_is_told_that_the_model_saw_what_it_looked_up(app):
    app.answer = lambda call: "There." if call.messages[-1]["role"] == "tool" else calling(TOOL, {"message": 2})
    sent = app.send(HISTORY, policy="lookups")
    assert SECRET not in sent.attempts[0].text
    found = app.proxy.admin.get(f"/requests/{sent.header('request')}", params={"q": SECRET}).json()["found"]
    assert (found["in_prompt"], [place["kind"] for place in found["prompt"]]) == (True, ["lookup"])


def test_arguments_that_make_no_sense_get_an_explanation(app):
    app.answer = lambda call: "Sorry." if call.messages[-1]["role"] == "tool" else calling(TOOL, {"message": 9999})
    complete(app, stream=False)
    assert "from 1 to 123" in rounds(app)[1].messages[-1]["content"]


@both_ways
def test_rounds_that_outgrow_the_window_end_in_an_answer(app, stream):
    thoughtful = calling(TOOL, {"query": "swallow"}) | {"reasoning_content": "Let me think. " * 1200}
    app.answer = lambda call: "From memory." if call.body.get("tool_choice") == "none" else thoughtful
    assert (complete(app, stream).choices[0].message.content, app.model.faults) == ("From memory.", [])
