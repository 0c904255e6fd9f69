"""`context-mode eval` on conversations without labels."""

import json

import pytest

from tests.support.commands import invoke
from tests.support.conversations import SYSTEM, exchange, small_talk, user
from tests.support.model import ScriptedModel

FACT = "The spare key is in locker 4471."


def chat(fact=FACT, reply="It is in locker 4471.", seed=0, turns=14):
    return [SYSTEM, *exchange(fact), *small_talk(turns, seed), *exchange("Where is the spare key?", reply)]


@pytest.fixture
def evaluate(tmp_path):
    def evaluate(records, *flags):
        (tmp_path / "chats.json").write_text(json.dumps(records))
        return invoke("eval", tmp_path / "chats.json", "--window", 1024, "--turns", 1, *flags)

    return evaluate


def scores(result):
    return {score["name"]: score for score in json.loads(result.stdout)["scores"]}


@pytest.mark.parametrize(
    "record",
    [{"messages": chat()}, {"system": "Be brief.", "messages": chat()[1:]}, {"input": chat()}],
    ids=["chat", "messages", "responses"],
)
def test_what_the_real_reply_took_from_normalised_text_is_the_evidence(evaluate, record):
    found = scores(evaluate(record, "--json"))
    assert [score["kept"] for score in found.values()] == [100, 0, 100]
    (missed,) = found["sliding window"]["probes"]
    assert (missed["turn"], missed["lost"]) == ("16", [f"4471 (from: {FACT})"])


def test_the_report_says_how_far_it_can_be_trusted(evaluate):
    records = [{"messages": chat()}, {"messages": chat("The van is in bay 9.", "I do not know.", seed=1)}]
    printed = evaluate(records).stdout
    assert printed.startswith("Conversations: 2. Turns: 4. With folded text: 4. With evidence in it: 1.")
    assert "With 1 turn to go by, what default/hybrid keeps is likely between 21% and 100%." in printed
    assert "0 of 4 turns (0%) still seemed to have evidence, against 25% with their own" in printed


def test_a_value_that_other_conversations_hold_too_counts_as_chance(evaluate):
    records = [{"messages": chat()}, {"messages": chat("Room 4471 is free.", "I do not know.", seed=1)}]
    assert json.loads(evaluate(records, "--json").stdout)["coverage"]["by_chance"] == 1


def test_with_nothing_folded_there_is_no_score_and_no_minimum_is_met(evaluate):
    result = evaluate({"messages": chat(turns=1)}, "--min", 90)
    assert "Nothing was folded" in result.stdout and "100.0%" not in result.stdout
    assert result.exit_code == 1 and "had no turn to score" in result.stderr


@pytest.mark.parametrize("key", ["messages", "input"])
def test_a_model_is_asked_only_the_turns_that_have_evidence(evaluate, key):
    with ScriptedModel(1024) as model:
        model.script = lambda call: "Locker 4471." if "4471" in call.text else "I cannot tell."
        flags = "--model", "scripted", "--upstream", model.url, "--mode", "retrieval", "--json"
        found = scores(evaluate({key: chat()}, *flags))
    assert [score["answered"] for score in found.values()] == [100, 0, 100]
    assert (len(model.calls), model.faults) == (3, [])


def test_agreement_compares_the_reply_alone_with_the_labels(evaluate):
    probe = {"ask": "Where is the spare key?", "evidence": FACT}
    case = {"messages": chat()[:-2], "probes": [probe | {"answer": "Locker 4471"}, probe | {"answer": "At the gym"}]}
    agreement = json.loads(evaluate(case, "--agreement", "--json").stdout)["agreement"]
    assert agreement == {"lost": 2, "lost_and_flagged": 1, "whole": 4, "whole_but_flagged": 0}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [(("--turns", 0), "Leave --turns 0 out"), (("--agreement",), "labelled"), (("--user", "x"), "Add")],
)
def test_a_flag_that_cannot_apply_is_refused(evaluate, flags, cause):
    result = evaluate({"messages": chat()}, *flags)
    assert result.exit_code == 2 and cause in result.stderr


def test_stored_sessions_are_scored_and_replayed(app):
    app.send([*chat(), user("Thanks.")], user="eval-owner", session="eval-chat")
    flags = "--sessions", "--user", "eval-owner", "--window", 1024, "--json"
    assert [score["kept"] for score in scores(app.run("eval", *flags, "--turns", 1)).values()] == [100, 0, 100]
    report = json.loads(app.run("replay", *flags).stdout)
    assert (report["title"], len(report["turns"])) == (FACT, 17)
    assert json.loads(app.run("replay", *flags, "--case", "eval-chat").stdout) == report
    assert "no such stored session" in app.run("eval", "--sessions", "--user", "nobody", succeeds=False).stderr
