"""A text is cut into chunks, and only space is lost."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from context_mode.text.search.chunks import CHUNK_WIDTH, WIDEST_SENTENCE, chunks
from context_mode.text.words import width
from tests.support.strategies import seeded

PIECES = ["word ", "Stop. ", "\n", "\n\n", "字" * 90, "。", "x" * 700, '{"a": 1}, ', "🙂", "\ud83d"]


def texts(text):
    return [span.of(text) for span in chunks(text)]


@seeded
@given(st.lists(st.sampled_from(PIECES), max_size=60).map("".join))
def test_chunks_lose_nothing_but_space_and_stay_small(text):
    assert "".join("".join(texts(text)).split()) == "".join(text.split())
    assert all(chunk == chunk.strip() and 0 < width(chunk) <= WIDEST_SENTENCE * CHUNK_WIDTH for chunk in texts(text))


@pytest.mark.parametrize("word", ["слово", "كلمة", "शब्द"])
def test_a_long_sentence_in_a_wide_script_is_not_cut(word):
    sentence = f"{word} " * 80 + f"{word}?"
    assert texts(f"{sentence} {sentence}") == [sentence, sentence]


def test_a_chunk_ends_with_its_paragraph():
    first, second = "This is one. " * 30, "Here is another. " * 20
    assert texts(f"{first}\n\n{second}") == [first.strip(), second.strip()]
