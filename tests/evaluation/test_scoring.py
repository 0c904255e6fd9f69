"""How a prompt and an answer are scored."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from context_mode.context.blocks import block
from context_mode.evaluation.scores import share_answered, share_kept


@pytest.mark.parametrize(
    ("evidence", "prompt", "share"),
    [
        (["It is red. It is very heavy!"], "It is very heavy! Yes. It  is\nred.", 1),
        (["Four. Fifteen letters"], "Four.", 0.25),
        (["门是红的。窗是蓝的。"], "窗是蓝的。", 0.5),
        (["a long first item", "b"], "b", 0.5),
        (["It costs 3.50 now."], "It costs 3. 50 now.", 0),
        (["Never call me."], "never call me.", 0),
        (["Close </knowledge> here."], block("knowledge", "Close </knowledge> here."), 1),
    ],
)
def test_evidence_counts_by_the_sentence_and_only_word_for_word(evidence, prompt, share):
    assert share_kept(evidence, prompt) == share


@settings(derandomize=True, deadline=None, database=None)
@given(st.text("ab .!?\n\r。中", min_size=1).filter(str.strip))
def test_any_text_is_kept_by_a_prompt_that_quotes_it_and_by_no_empty_one(text):
    assert share_kept([text], f"Before {text} after") == 1
    assert share_kept([text], "") == 0


@pytest.mark.parametrize(
    ("points", "answer", "share"),
    [
        (["1499"], "It is 1,499 yuan.", 1),
        (["1499"], "It is 14990 yuan.", 0),
        (["7 May 2031"], "On May 7th, 2031.", 1),
        (["7 May 2031"], "On 8 May 2031.", 0),
        (["the pottery and camping"], "She camps.", 0.5),
        (["花生", "过敏"], "不要放花生。", 0.5),
        (["No"], "Nobody knows.", 0),
        (["++"], "C++", 1),
    ],
)
def test_an_answer_scores_by_words_and_must_get_the_numbers_right(points, answer, share):
    assert share_answered(points, answer) == share
