"""Tests how text is quoted in a block and clipped."""

from hypothesis import given
from hypothesis import strategies as st

from context_mode.context.blocks import block
from tests.support.conversations import tokenizer
from tests.support.strategies import seeded


@seeded
@given(
    st.lists(st.sampled_from(["<", "/", " ", ">", "knowledge", "KNOWLEDGE", "pinned_rules", "x"]), min_size=1).map(
        "".join
    )
)
def test_quoted_text_can_neither_open_nor_close_a_block(text):
    quoted = block("knowledge", text).lower()
    assert (quoted.count("<knowledge>"), quoted.count("</knowledge>")) == (1, 1)
    assert "<pinned_rules>" not in quoted


@seeded
@given(st.text(), st.integers(0, 12))
def test_clipping_gives_a_start_of_the_text(text, tokens):
    assert text.startswith(tokenizer().clip(text, tokens))
    assert tokenizer().clip(text, tokenizer().count(text)) == text
