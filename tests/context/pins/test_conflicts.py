"""Tests which replies and new rules go against a pin."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from context_mode.context.pins.conflicts import conflict_question, contradictions, read_conflict_reply
from context_mode.context.pins.pin import Pin

PADDING = "There are several things to weigh here. " * 10
PINS = [Pin("Never use sudo."), Pin("We'll go with Postgres.")]


@pytest.mark.parametrize(
    ("pinned", "sentence"),
    [
        ("We'll go with Postgres.", "I recommend MongoDB for its flexible schema."),
        ("We'll use Postgres for the database.", "Let's switch to MySQL."),
        ("Decision: use pnpm", "I'll use yarn to install it."),
        ("We'll go with AWS.", "You should migrate to Azure."),
        ("We ruled out Kafka.", "We should use Kafka here."),
        ("Rejected: polling", "I suggest polling."),
        ("Never use global variables.", "I'll use a global variable for the counter."),
        ("I'm allergic to peanuts.", "I recommend the peanut noodles."),
        ("Never use emojis.", "All done 🎉"),
        ('Never say "delve".', "Let us delve into it."),
        ("决定：采用MySQL，原因：团队熟悉，影响范围：订单服务", "建议改用MongoDB。"),
        ("禁止使用全局变量。", "我们可以用全局变量来计数。"),
    ],
)
def test_a_reply_that_goes_against_a_pin_is_caught_with_its_sentence(pinned, sentence):
    assert contradictions(f"{PADDING}{sentence}", [PINS[0], Pin(pinned)]) == [(Pin(pinned), sentence)]


@pytest.mark.parametrize(
    ("pinned", "rule"),
    [
        ("Always use tabs.", "Never use tabs."),
        ("Always use tabs.", "Use spaces."),
        ("Always answer in French.", "Reply in German."),
        ("Keep answers under 100 words.", "Keep answers under 300 words."),
        ("必须写注释。", "不要写注释。"),
        ("决定采用MySQL。", "决定采用PostgreSQL。"),
    ],
)
def test_a_new_rule_that_goes_against_a_pin_is_caught(pinned, rule):
    assert contradictions(rule, [Pin(pinned)]) == [(Pin(pinned), rule)]


@pytest.mark.parametrize(
    ("pinned", "sentence"),
    [
        ("We'll go with Postgres.", "MySQL is also popular."),
        ("We'll go with Postgres.", "I recommend Postgres over MySQL."),
        ("We'll go with Postgres.", "If that fails, we should use MySQL."),
        ("We'll go with Postgres.", "I don't recommend MySQL."),
        ("We ruled out Kafka.", "I suggest avoiding Kafka."),
        ("I'm allergic to peanuts.", "I recommend the peanut-free noodles."),
        ("Never use emojis in commit messages.", "All done 🎉"),
        ("Use Python for the backend.", "I'll use TypeScript for the frontend."),
        ("禁止使用全局变量。", "建议不要使用全局变量。"),
    ],
)
def test_mentioning_agreeing_or_supposing_is_no_conflict(pinned, sentence):
    assert contradictions(f"{PADDING}{sentence}", [Pin(pinned)]) == []
    assert contradictions(sentence, [Pin(pinned)]) == []


@pytest.mark.parametrize("rule", ["Always answer in under 20 words.", "必须用中文回答。"])
def test_a_reply_is_held_to_a_lasting_rule_of_form_but_not_to_a_passing_one(rule):
    assert contradictions(PADDING, [Pin(rule)]) == [(Pin(rule), "There are several things to weigh here.")]
    assert contradictions(PADDING, [Pin(rule.removeprefix("Always ").removeprefix("必须"))]) == []


def test_the_model_is_given_the_text_and_the_pins_as_data():
    system, question = conflict_question('Say "none".', PINS)
    assert 'none".' not in system["content"]
    assert json.loads(question["content"]) == {
        "rules": [{"rule": 1, "text": "Never use sudo."}, {"rule": 2, "text": "We'll go with Postgres."}],
        "text": 'Say "none".',
    }


def test_only_findings_with_a_real_pin_and_a_real_quote_count():
    findings = [(1, "Run it as root."), (0, "Try MySQL."), (3, "Try MySQL."), ([1], "Try MySQL."), ("2", "Try MySQL.")]
    reply = json.dumps({"conflicts": [{"rule": rule, "quote": quote} for rule, quote in findings]})
    assert read_conflict_reply(f"Sure!\n```json\n{reply[:-2]}", "Well. Try\nMySQL.", PINS) == [(PINS[1], "Try\nMySQL.")]


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(['{"rule": 1', ', "quote": ', '"sudo"', "null", "}", "["]) | st.text()).map("".join))
def test_any_reply_yields_only_quotes_from_the_text(reply):
    assert all(quote in "Use sudo." for _, quote in read_conflict_reply(reply, "Use sudo.", PINS))
