"""The newest caches, which write only at markers, and the newest models, which bind reasoning to its past."""

import json
import time
import uuid
from types import SimpleNamespace

import pytest

from tests.support.anthropic import ScriptedAnthropic
from tests.support.app import USELESS_SUMMARY, write_policies
from tests.support.conversations import exchange, small_talk
from tests.support.gateways import entry, routes_file
from tests.support.loopback import calling
from tests.support.proxy import Proxy
from tests.support.responses import ScriptedResponses
from tests.support.talks import TALKS

WINDOW = 16_384
MODELS = {"messages": "claude-opus-5-5", "responses": "gpt-5.6"}
SECRET = "The heron landed on the old mill at dusk."
EARLY = {"compaction": {"early": 3000}, "summary": {"max_tokens": 200}}
POLICIES = {
    "early": EARLY,
    "never": {"compaction": {"early": None}},
    "brief": EARLY | {"cache_lifetime": "1s", "summary": {"writer": "extractive"}},
}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("caches")
    with ScriptedAnthropic(WINDOW) as claude, ScriptedResponses(WINDOW) as gpt:
        stated = {"max_input_tokens": WINDOW}
        routes = routes_file(
            folder,
            entry("claude-*", "anthropic/claude-*", stated, api_base=claude.url, api_key=claude.key),
            entry("gpt-*", "openai/gpt-*", stated, api_base=gpt.url, api_key="none"),
        )
        with Proxy(folder, "--routes", routes, "--policies", write_policies(folder / "policies", **POLICIES)) as proxy:
            yield proxy, {"messages": claude, "responses": gpt}


def asks_for_notes(call):
    return "This message is from the software that manages this conversation" in call.text


def way_to(running, format_name, model):
    proxy, server = running[0], running[1][format_name]
    person = uuid.uuid4().hex[:8]
    way = SimpleNamespace(proxy=proxy, server=server, answer=lambda call: "Noted.")
    options = {"model": f"{model}-t{person}", "system": f"You serve {person}.", "user": person}
    way.talk = lambda **more: TALKS[format_name](proxy, **options, **more)
    way.calls = lambda: [call for call in server.calls if person in call.text and not asks_for_notes(call)]
    way.record = lambda heard: proxy.admin.get(f"/requests/{heard.header('request')}").json()
    server.script = lambda call: way.answer(call) if call in way.calls() else USELESS_SUMMARY
    server.calls.clear()
    return way


@pytest.fixture(params=MODELS)
def way(running, request):
    return way_to(running, request.param, MODELS[request.param])


def reasoned(call):
    return {"role": "assistant", "content": "Noted.", "reasoning_content": f"Thought {call.number}."}


def long_history():
    return [*exchange("Where did the heron land?", SECRET), *small_talk(130)]


def work(talk, way, task, steps):
    """A tool loop of about 150 tokens a step, to its closing reply."""
    way.answer = lambda call: calling("run", {"command": "make"})
    heard = talk.say(task)
    for step in range(steps):
        if step == steps - 1:
            way.answer = lambda call: "Done."
        talk.give_results("\n".join(f"compiled unit {len(talk.history)} part {n} cleanly" for n in range(16)))
    return heard


def test_the_cache_is_read_up_to_a_recall_block_that_is_gone_on_the_next_turn(way):
    talk = way.talk(mode="retrieval").recall(long_history())
    heard = [talk.say(f"Where did you say the heron landed, {name}?") for name in ("friend", "sir", "madam")]
    *_, before, last = way.calls()
    assert last.text.count("<recalled_messages>") == 1
    assert last.cached_tokens > 0.9 * (before.tokens - way.record(heard[1])["layers"]["recall"])


def test_a_block_stays_where_reasoning_rests_on_it_and_no_reasoning_is_lost(way):
    way.answer = reasoned
    talk = way.talk(mode="retrieval").recall(long_history())
    talk.say("Where did you say the heron landed?")
    talk.say("Translate 'quark'.")
    heard = talk.say("Once more: where did you say the heron landed?")
    first, second, third = way.calls()
    assert SECRET in first.text and third.text.startswith(second.text) and second.text.startswith(first.text)
    assert third.text.count(SECRET) == 1
    assert (third.fault, third.dropped_reasoning) == (None, 0)
    assert len(signed_in(third)) == 2
    assert third.cached_tokens >= second.tokens
    shown = [block["text"] for seen in way.record(heard)["seen"] for block in seen["blocks"]]
    assert any(SECRET in text for text in shown)


def signed_in(call):
    messages = call.body.get("input") or [block for turn in call.messages for block in turn["content"]]
    return [item for item in messages if isinstance(item, dict) and item.get("type") in ("thinking", "reasoning")]


def test_after_a_compaction_the_old_reasoning_is_gone_and_new_reasoning_holds(way):
    way.answer = lambda call: calling("run", {"command": "make"}) | {"reasoning_content": f"Thought {call.number}."}
    talk = way.talk(tools=["run"])
    talk.say("Mend the build.")
    made = []
    for step in range(14):
        heard = talk.give_results("\n".join(f"compiled unit {step} part {n} cleanly" for n in range(130)))
        made.append(way.record(heard)["compacted"])
    counts = [len(signed_in(call)) for call in way.calls()]
    assert any(made) and not all(made)
    assert counts[1:] == [0 if compacted else before + 1 for compacted, before in zip(made, counts, strict=False)]
    assert not any(call.fault or call.dropped_reasoning for call in way.calls())


def test_reasoning_that_a_model_refuses_as_stale_is_left_out_from_then_on(running):
    way = way_to(running, "messages", "claude-sonnet-5")
    way.answer = reasoned
    talk = way.talk()
    talk.say("Name a bird.")
    talk.history[0]["content"] = "Name a fish."
    assert talk.say("Another.").header("degraded") == "reasoning_left_out"
    assert talk.say("A third.").header("degraded") is None
    assert [len(signed_in(call)) for call in way.calls() if not call.fault] == [0, 0, 1]


def test_thinking_stays_through_a_compaction_for_a_model_that_does_not_bind_it(running):
    way = way_to(running, "messages", "claude-sonnet-4-6")
    way.answer = reasoned
    talk = way.talk().recall(small_talk(5))
    talk.say("Name a bird.")
    talk.history[:0] = small_talk(130)
    assert way.record(talk.say("Another."))["compacted"]
    assert len(signed_in(way.calls()[-1])) == 1


def test_a_finished_task_is_folded_before_the_window_asks_for_it_and_the_bill_falls(way):
    def bill(policy):
        way.server.calls.clear()
        talk = way.talk(tools=["run"], policy=policy)
        work(talk, way, f"Mend the build under {policy}.", steps=40)
        record = way.record(work(talk, way, "Write the release notes for the harbour module.", steps=24))
        calls = way.server.calls
        return record, sum(c.tokens - 0.9 * c.cached_tokens + 0.25 * c.written_tokens for c in calls)

    (early, lower), (never, higher) = bill("early"), bill("never")
    assert (early["compacted"], early["reason"]) == (True, "a task was finished")
    assert early["cache_miss"] == "a compaction took effect: a task was finished"
    assert (never["compacted"], never["cache_miss"]) == (False, None)
    assert lower < higher


def test_a_cold_cache_is_a_cheap_moment_and_a_warm_one_is_not(way):
    warm = way.talk(policy="early").recall(small_talk(90, seed=1))
    cold = way.talk(policy="brief").recall(small_talk(90, seed=2))
    for talk in (warm, cold):
        assert not way.record(talk.say("Go on."))["compacted"]
    time.sleep(1.2)
    assert not way.record(warm.say("And then?"))["compacted"]
    record = way.record(cold.say("And then?"))
    assert (record["compacted"], record["reason"]) == (True, "the cache had gone cold")


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda talk: setattr(talk, "tools", ["run"]), "the client changed its tools"),
        (lambda talk: setattr(talk, "system", f"It is noon. {talk.system}"), "the client changed its system text"),
        (lambda talk: talk.history[0].update(content="Reworded."), "the client changed or removed an earlier message"),
    ],
)
def test_a_request_s_page_says_why_the_cache_was_missed(way, change, reason):
    talk = way.talk(session=uuid.uuid4().hex).recall(small_talk(20))
    assert way.record(talk.say("Go on."))["cache_miss"] == "it was the session's first request"
    assert way.record(talk.say("And then?"))["cache_miss"] is None
    change(talk)
    assert way.record(talk.say("And after that?"))["cache_miss"] == reason


def test_a_chat_request_to_such_a_model_gets_a_breakpoint_before_its_recall_block(app):
    history = [*exchange("Where did the heron land?", SECRET), *small_talk(60)]
    asked = [*history, {"role": "user", "content": "Where did you say the heron landed?"}]
    app.name = f"gpt-5.6-{app.name}"
    marked = ["prompt_cache_breakpoint" in json.dumps(m) for m in app.send(asked, mode="retrieval").messages]
    assert marked[-3:] == [True, False, False]
    assert "prompt_cache_breakpoint" not in json.dumps(app.send(asked[-3:]).call.body)


def test_tool_output_in_the_user_s_role_asks_for_no_recall(app):
    history = [
        *exchange("Where did the heron land?", SECRET),
        *small_talk(60),
        *exchange("Run the tests.", "```\nmake\n```"),
    ]
    output = {"role": "user", "content": "OBSERVATION:\ntests/heron/landed.py: where did the heron land? FAILED"}
    sent = app.send([*history, output])
    assert sent.messages[-1] == output
    assert "<recalled_messages>" not in sent.prompt


def note_at_depth(history, turn):
    return [*history[:-4], {"role": "system", "content": "[It is raining.]"}, *history[-4:]]


def lore_near_the_start(history, turn):
    lore = [{"role": "system", "content": f"[Door {turn} is made of oak.]"}] * (turn % 2)
    return [*history[:2], *lore, *history[2:]]


def lore_in_a_recent_message(history, turn):
    *earlier, dressed, reply, question = history
    return [*earlier, dressed | {"content": f"[Door {turn} is made of oak.]\n{dressed['content']}"}, reply, question]


@pytest.mark.parametrize("moved", [note_at_depth, lore_near_the_start, lore_in_a_recent_message])
def test_text_that_a_client_moves_on_every_turn_does_not_move_the_head(app, moved):
    app.model.strict = False
    history, heads = small_talk(50), set()
    for turn in range(6):
        history = [*history, {"role": "user", "content": f"I knock on door {turn}."}]
        request = moved(history, turn)
        sent = app.send(request, mode="compressed")
        heads.add(next(message["content"] for message in sent.messages if message["role"] == "user"))
        assert all(sent.prompt.count(m["content"]) == 1 for m in request if m["role"] == "system")
        history = [*history, {"role": "assistant", "content": "Nobody answers."}]
    assert len(heads) == 1
    assert len({call.text for call in app.side_calls}) == len(app.side_calls) <= 3
