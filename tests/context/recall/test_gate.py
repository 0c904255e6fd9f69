import pytest

from tests.support.conversations import exchange, tokenizer
from tests.support.recall import history, recall

FOLDED = history("I am allergic to peanuts.", "项目预算是 10 万。", "Our mascot is called Pim.", turns=20)


def spent(question, **options):
    return tokenizer().count(recall(FOLDED, question, budget=4000, **options).block)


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
        ("Remind me about the mascot.", "the question refers back", "Pim"),
        ("之前说的预算是多少？", "the question refers back", "10 万"),
        ("What am I allergic to?", "the question is about the user's own facts", "peanuts"),
        ("Who is Pim?", "the question is about something in earlier messages", "mascot"),
        ("Draw a poster with Pim on it.", "earlier messages bear on the request", "mascot"),
        ("Suggest a snack with nuts.", "earlier messages bear on the request", "peanuts"),
    ],
)
def test_a_question_that_needs_the_past_gets_it_and_says_why(question, reason, evidence):
    result = recall(FOLDED, question)
    assert result.reason == reason
    assert evidence in result.block


def test_the_more_a_question_leans_on_the_past_the_more_it_gets():
    tail = exchange("Sketch comets and tides in charcoal.", "Here are comets and tides, in charcoal.")
    follow_up = spent("Sketch comets and tides in charcoal again.", tail=tail)
    request = spent("Write an essay on comets and tides.")
    assert follow_up < request < spent("What did you say earlier about comets and tides?")


def test_retrieval_mode_spends_the_whole_budget_on_a_related_request():
    request = "Write an essay on comets and tides."
    assert spent(request, gated=False) > 1.5 * spent(request)


def test_spare_pins_reach_a_request_nearest_first():
    pins = ["I can't stand heights.", "I never eat meat.", "I only read poetry."]
    folded = history(*(f"Hello there. {pin}" for pin in pins))
    spare = [(10 * n, pin) for n, pin in enumerate(pins)]
    result = recall(folded, "Can you recommend a restaurant?", spare_pins=spare)
    assert "I never eat meat." in result.block.partition("Supporting:")[0]
    assert [result.block.count(pin) for pin in pins] == [1, 1, 1]
    assert not recall(folded, "What is the capital of Mongolia?", spare_pins=spare).hits
