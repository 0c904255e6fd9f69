import pytest

from tests.support.conversations import exchange
from tests.support.recall import best_match, history, recall

CODE = "My locker code is 4471."
FOLDED = history(CODE, "I am allergic to peanuts.", turns=15)


def turns_of(result):
    return {hit.turn for hit in result.hits}


@pytest.mark.parametrize("question", ["What was the locker code?", "What is my locker combination?"])
def test_one_fact_among_filler_comes_back_with_its_exchange_alone(question):
    result = recall(FOLDED, question)
    assert CODE in best_match(result)
    assert turns_of(result) == {1}


def test_when_the_head_has_the_answer_nothing_comes_in_its_place():
    assert not recall(FOLDED, "What was the locker code?", shown=f"- {CODE}").hits


def test_when_the_tail_has_the_answer_a_shared_word_brings_nothing():
    folded, question = history("The courier wants our number."), "What is our account number with the courier?"
    assert recall(folded, question).hits
    assert not recall(folded, question, tail=exchange("Our account number with the courier is KD-4.")).hits


def test_a_settled_question_still_gets_the_correction():
    result = recall(history(CODE, "Sorry, make that 5582.", turns=15), "What was the locker code?")
    assert result.block.index("4471") < result.block.index("5582")


def test_a_question_that_counts_gets_every_instance():
    said = [f"I bought a {thing} for the boat." for thing in ("compass", "pump", "flare", "radio", "chart", "horn")]
    block = recall(history(*said), "How many things have I bought for the boat?").block
    assert all(text in block for text in said)
