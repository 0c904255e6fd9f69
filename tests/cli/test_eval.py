"""`context-mode eval` on labelled cases."""

import json

import pytest

from tests.support.commands import EXAMPLES, invoke
from tests.support.conversations import SYSTEM, exchange, small_talk
from tests.support.model import ScriptedModel, refusal

FACT = "The spare key is in locker 4471."
PROBE = {"ask": "Which locker holds the spare key?", "evidence": [FACT], "answer": "4471"}
NEVER_SAID = {"ask": "What is the [b]motto[/b]?", "evidence": ["Onward and sideways."]}


@pytest.fixture
def evaluate(tmp_path):
    def evaluate(*flags, probes=(PROBE,), **variables):
        case = {"id": "keys", "window": 1024, "messages": [SYSTEM, *exchange(FACT), *small_talk(14)], "probes": probes}
        (tmp_path / "cases.jsonl").write_text(json.dumps(case))
        return invoke("eval", tmp_path / "cases.jsonl", "--turns", 0, *flags, **variables)

    return evaluate


def scores(result):
    return {score["name"]: score for score in json.loads(result.stdout)["scores"]}


def test_the_starter_cases_score_above_a_sliding_window():
    found = scores(invoke("eval", EXAMPLES / "cases" / "starter.jsonl", "--json", "--min", "90%", "--turns", 8))
    assert found["default/hybrid"]["kept"] >= 90 > found["sliding window"]["kept"]
    assert found["default/hybrid"]["cache_hit"] > found["sliding window"]["cache_hit"] > 0


def test_each_policy_runs_in_each_mode_beside_the_baselines(evaluate):
    found = scores(
        evaluate("--policy", "default", "--policy", "Long-Writing", "--mode", "hybrid", "--mode", "OFF", "--json")
    )
    assert list(found) == [
        "default/hybrid",
        "default/off",
        "long-writing/hybrid",
        "long-writing/off",
        "sliding window",
        "bm25",
    ]
    assert [score["kept"] for score in found.values()] == [100, 0, 100, 0, 0, 100]
    assert "do not fit" in found["default/off"]["probes"][0]["error"]
    assert found["bm25"]["tokens"] <= 1024 - 256


def test_in_a_wide_window_all_but_the_new_messages_are_cached(evaluate):
    found = scores(evaluate("--window", "32k", "--turns", 1, "--json")).values()
    (cache_hit,) = {score["cache_hit"] for score in found}
    assert 90 < cache_hit < 95
    assert {score["kept"] for score in found} == {100}


def test_old_text_without_its_replacement_counts_as_stale_only(evaluate):
    found = scores(evaluate("--json", probes=[PROBE | {"evidence": ["It moved to locker 12."], "stale": [FACT]}]))
    assert (found["bm25"]["stale_only"], found["sliding window"]["stale_only"]) == (1, 0)


@pytest.mark.parametrize(("least", "code"), [("50", 0), ("50.5%", 1)])
def test_missed_probes_are_listed_and_fail_the_minimum(evaluate, least, code):
    result = evaluate("--min", least, probes=[PROBE, NEVER_SAID])
    assert result.exit_code == code
    assert "keys, probe 1, kept 0%: What is the [b]motto[/b]?\n    lost: Onward and sideways." in result.stdout
    assert ("default/hybrid kept 50.00%" in result.stderr) == bool(code)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--min", "0.9"), "could mean 90% or 0.9%"),
        (("--min", "nan"), "between 0 and 100"),
        (("--min", "most"), "such as 90"),
        (("--upstream", "http://127.0.0.1/v1"), "--model"),
    ],
)
def test_a_doubtful_flag_is_refused(evaluate, flags, cause):
    result = evaluate(*flags)
    assert result.exit_code == 2 and cause in result.stderr


def test_a_model_is_asked_with_the_usual_key_and_its_answers_are_scored(evaluate):
    with ScriptedModel(1024) as model:
        model.script = lambda call: "Locker 4471." if "4471" in call.text else "I cannot tell."
        flags = "--model", "scripted", "--upstream", model.url, "--turns", 5, "--json"
        found = scores(evaluate(*flags, OPENAI_API_KEY="sk-mine"))
    assert [score["answered"] for score in found.values()] == [100, 0, 100]
    assert not model.faults
    assert {call.headers["authorization"] for call in model.calls} == {"Bearer sk-mine"}
    assert sum(call.body["max_tokens"] == 256 and PROBE["ask"] in call.text for call in model.calls) == 3
    assert not any(call.messages[-1]["content"].endswith(small_talk(14)[-2]["content"]) for call in model.calls)


def test_a_refused_key_stops_the_run_at_once(evaluate):
    with ScriptedModel(1024) as model:
        model.script = lambda call: refusal(401, "Wrong key.")
        result = evaluate("--model", "scripted", "--upstream", model.url, "--mode", "retrieval", probes=[PROBE] * 3)
    assert (result.exit_code, len(model.calls)) == (1, 1)
    assert "401: Wrong key." in result.stderr


def test_a_later_failure_is_counted_and_the_run_goes_on(evaluate):
    with ScriptedModel(1024) as model:
        model.script = lambda call: refusal(500, "Oops.") if len(model.calls) == 4 else "4471"
        flags = "--model", "scripted", "--upstream", model.url, "--mode", "retrieval", "--json"
        score = scores(evaluate(*flags, probes=[PROBE] * 4))["default/retrieval"]
    assert (score["failed"], score["answered"]) == (1, 75)


def test_a_policy_that_fixes_its_mode_is_not_scored_in_another(evaluate):
    result = evaluate("--policy", "support", "--mode", "off")
    assert result.exit_code == 1 and "Leave --mode out" in result.stderr
