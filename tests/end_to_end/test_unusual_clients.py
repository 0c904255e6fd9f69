"""Clients whose requests are not plain appends, and histories of unusual shape."""

from itertools import pairwise

import openai
import pytest

from tests.support.conversations import SYSTEM, assistant, exchange, own_talk, small_talk, tool_round, user
from tests.support.model import Delay

PIN = "Address the customer as Captain."
ENDINGS = {
    "a trailing system message": lambda question, turn: [question, {"role": "system", "content": f"Turn {turn}."}],
    "retrieved text": lambda question, turn: [user(f"Context: page {turn}.\n{question['content']}")],
    "a prefill": lambda question, turn: [question, assistant("Well,")],
}


def pin(app, sent):
    assert app.proxy.admin.post(f"/sessions/{sent.header('session')}/pins", json={"text": PIN}).is_success


@pytest.mark.parametrize("ending", ENDINGS)
def test_an_ending_that_changes_on_every_turn_keeps_its_compaction_session_and_pins(app, ending):
    app.model.strict, history, sent = False, small_talk(60), []
    for turn in range(4, 60):
        messages = [SYSTEM, *history[: 2 * turn], *ENDINGS[ending](history[2 * turn], turn)]
        sent.append(app.send(messages, mode="compressed"))
        if turn == 6:
            pin(app, sent[-1])
    assert sum(earlier.messages[1] != later.messages[1] for earlier, later in pairwise(sent)) <= 4
    assert len(app.side_calls) <= 8
    assert len({turn.header("session") for turn in sent}) == 1
    assert PIN in sent[-1].prompt


def test_people_behind_the_same_examples_share_no_session(app):
    examples = [SYSTEM, *own_talk(2, app.name)]
    first, second = (app.send([*examples, user(question)], user="") for question in ("Where is it?", "Cancel it."))
    pin(app, first)
    assert PIN in app.send([*examples, *exchange("Where is it?"), user("Well?")], user="").prompt
    assert PIN not in app.send([*examples, *exchange("Cancel it."), user("Well?")], user="").prompt
    assert first.header("session") != second.header("session")


@pytest.mark.parametrize("shape", ["reminders", "no user", "monologue"])
def test_a_history_of_unusual_shape_is_still_compacted(app, shape):
    app.model.strict = False
    steps = [tool_round(f"step {n} " + "went well " * 40) for n in range(70)]
    if shape == "reminders":
        steps = [[*step, {"role": "system", "content": "Mind the budget."}] for step in steps]
    elif shape == "monologue":
        steps = [[assistant(step[1]["content"])] for step in steps]
    opening = [SYSTEM] if shape == "no user" else [SYSTEM, user("Carry on alone.")]
    sent = app.send([*opening, *(message for step in steps for message in step)])
    assert ("step 69 " in sent.prompt, "left out" in sent.prompt, sent.degraded) == (True, True, set())
    seen = app.proxy.admin.get(f"/requests/{sent.header('request')}").json()["seen"]
    assert [entry["message"] for entry in seen] == sent.messages


def test_a_long_system_message_in_mid_history_stays_whole(app):
    app.model.strict = False
    handbook = {"role": "system", "content": "Greet every guest warmly. " * 280}
    oversized = [user("Go."), *tool_round("word " * 9000)]
    for messages in ([*small_talk(2), handbook, *small_talk(50), user("Go.")], [*oversized, handbook]):
        assert handbook["content"] in app.send([SYSTEM, *messages]).prompt


def test_an_agent_that_repeats_itself_is_not_taken_for_one_that_rewrites(app):
    messages = [SYSTEM, user("Fix the build.")]
    for step in range(70):
        messages += tool_round("fine " * 20, arguments={"command": ["fmt", "test", "status"][step % 3] * 40})
        assert "history_rewritten" not in app.send(messages).degraded


def test_a_retry_gets_the_summary_that_its_first_try_started(app):
    app.summarise = lambda call: Delay(0.7, "Goal: choose between comets and baking")
    body = {"model": app.name, "messages": [*small_talk(33), user("Go on.")], "extra_body": {"request_number": 0}}
    with pytest.raises(openai.APITimeoutError):
        app.proxy.client.with_options(timeout=0.5).chat.completions.create(user=app.person, **body)
    sent = app.send(body["messages"])
    assert ("choose between comets" in sent.prompt, sent.degraded) == (True, set())
    assert not any(call.abandoned for call in app.side_calls)


def test_a_long_answer_is_given_up_before_any_of_the_newest_message(app):
    essay = user(" ".join(message["content"] for message in small_talk(27)))
    sent = app.send([SYSTEM, essay], body={"max_tokens": 4000})
    assert (sent.messages, sent.degraded) == ([SYSTEM, essay], {"max_tokens_lowered"})


def test_a_conversation_goes_on_when_the_checkpoint_that_it_resumed_is_deleted(app):
    session = f"/sessions/{app.send([*exchange('Never use jargon.'), user('Go on.')]).header('session')}"
    checkpoint = app.proxy.admin.post(f"{session}/checkpoints").json()["id"]
    assert "jargon" in app.send([user("Hello.")], resume=checkpoint).prompt
    app.proxy.admin.delete(session)
    sent = app.send([*exchange("Hello."), user("Well?")], resume=checkpoint)
    assert ("jargon" in sent.prompt, sent.degraded) == (False, {"checkpoint_lost"})


def test_more_operator_pins_than_fit_are_named_in_the_header(app):
    opened = app.send([user("Hello.")], session="pinned")
    for number in range(8):
        text = f"Rule {number}: " + "mind the step and the door, " * 50
        app.proxy.admin.post(f"/sessions/{opened.header('session')}/pins", json={"text": text})
    assert app.send([*exchange("Hello."), user("Well?")], session="pinned").degraded == {"pins_left_out"}
