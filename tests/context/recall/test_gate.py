"""Recall spends its budget only on questions that need the past."""

from itertools import permutations

import pytest

from context_mode.context.pins.pin import Pin
from context_mode.text.search.dialogue import A_FEW_WORDS, ASKS_FACT, LOOKS_BACK
from tests.support.conversations import SUBJECTS, exchange, tokenizer
from tests.support.recall import first_found, history, recall

FOLDED = history("I am allergic to peanuts.", "项目预算是 10 万。", "Our mascot is called Pim.", turns=20)


def spent(question, **options):
    """Over a history with far more on kayaks than any budget holds."""
    notes = (f"I took my kayak to see {one}, and my kayak suits {other}." for one, other in permutations(SUBJECTS, 2))
    result = recall(history(*notes, turns=1), question, budget=2000, settings={"max_tokens": 2000}, **options)
    return tokenizer().count(result.block)


@pytest.mark.parametrize("gated", [True, False])
@pytest.mark.parametrize(
    "question",
    [
        "What is the capital of Mongolia?",
        "Write a regex that matches postcodes.",
        "What is 17 times 10?",
        "Thanks, go on.",
        "",
        "光合作用的原理是什么？",
    ],
)
def test_an_unrelated_question_recalls_nothing(question, gated):
    assert recall(FOLDED, question, gated=gated) == ((), "", "nothing earlier is related")


@pytest.mark.parametrize(
    ("question", "reason", "evidence"),
    [
        ("Remind me about the mascot.", LOOKS_BACK.reason, "Pim"),
        ("之前说的预算是多少？", LOOKS_BACK.reason, "10 万"),
        ("What am I allergic to?", LOOKS_BACK.reason, "peanuts"),
        ("Who is Pim?", ASKS_FACT.reason, "mascot"),
        ("Draw a poster with Pim on it.", A_FEW_WORDS, "mascot"),
    ],
)
def test_a_question_that_needs_the_past_gets_it_and_says_why(question, reason, evidence):
    result = recall(FOLDED, question)
    assert result.reason == reason
    assert evidence in result.block


def test_the_more_a_question_leans_on_the_past_the_more_it_gets():
    request = "Draw my kayak by the volcanoes with the owls."
    assert spent(request, tail=exchange("Draw a kayak by volcanoes.", "With owls or without?")) == 0
    assert 0 < spent(request) < 1000 < spent("What did I say earlier about my kayak?") <= 2000


def test_retrieval_mode_spends_the_whole_budget_on_a_related_request():
    request = "Draw my kayak by the volcanoes with the owls."
    assert 2 * spent(request) < spent(request, gated=False) <= 2000


def test_the_nearest_spare_pin_reaches_a_request():
    pins = ["I can't stand heights.", "I never eat meat.", "I only read poetry."]
    folded = history(*(f"Hello there. {pin}" for pin in pins))
    spare = [Pin(pin, 10 * n) for n, pin in enumerate(pins)]
    assert "I never eat meat." in first_found(folded, "Can you recommend a restaurant for dinner?", spare=spare)
    assert not recall(folded, "What is the capital of Mongolia?", spare=spare).hits


def repetitive(fact, ask, reply):
    return [*exchange(fact), *(message for n in range(30) for message in exchange(ask.format(n), reply.format(n)))]


@pytest.mark.parametrize(
    "folded",
    [
        repetitive("My locker code is 4471.", "Which type is item {}?", "Item {} is of the usual type and size."),
        repetitive("我的储物柜密码是 4471。", "介绍一下第{}个话题。", "第{}个话题进展顺利，型号没有变化。"),
    ],
    ids=["english", "chinese"],
)
@pytest.mark.parametrize(
    "question",
    [
        "What is my blood type?",
        "What is my passport number?",
        "What did I say earlier about zebras?",
        "Tell me a joke about penguins.",
        "我的护照号码是多少？",
        "黑洞是怎么形成的？",
    ],
)
def test_the_one_odd_message_among_filler_does_not_answer_every_question(folded, question):
    assert not recall(folded, question).hits


def test_a_follow_up_on_a_new_subject_recalls_nothing():
    folded = repetitive("My locker code is 4471.", "Which type is item {}?", "Item {} is of the usual type and size.")
    assert not recall(folded[:-2], "what about quantum tunnelling?", tail=folded[-2:]).hits


def test_a_thing_that_the_user_owns_is_enough_though_the_rest_is_new():
    assert "Seabird" in recall(history("My kayak is a Seabird."), "Which factory manufactured my kayak?").block
