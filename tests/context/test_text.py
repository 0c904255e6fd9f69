from hypothesis import given
from hypothesis import strategies as st

from context_mode.context.blocks import block
from context_mode.context.text import sentences, terms
from tests.support.conversations import tokenizer
from tests.support.strategies import seeded


def test_sentences_end_in_either_language_but_not_at_abbreviations_or_decimals():
    text = "Ask Dr. Wu for 1.5 kg. Now!\n第一句。第二句？"
    assert [span.of(text) for span in sentences(text)] == ["Ask Dr. Wu for 1.5 kg.", "Now!", "第一句。", "第二句？"]


@seeded
@given(st.text(st.sampled_from('ab .!?\n。好"')))
def test_sentences_lose_nothing_but_space(text):
    assert "".join("".join(span.of(text) for span in sentences(text)).split()) == "".join(text.split())


def test_forms_of_one_identifier_meet():
    assert terms("userId") == terms("user_id") == terms("USER-ID") == terms("ｕｓｅｒ＿ｉｄ")


@seeded
@given(st.lists(st.sampled_from(["<", "/", " ", ">", "knowledge", "KNOWLEDGE", "pinned_rules", "x"])).map("".join))
def test_quoted_text_can_neither_open_nor_close_a_block(text):
    quoted = block("knowledge", text).lower()
    assert (quoted.count("<knowledge>"), quoted.count("</knowledge>")) == (1, 1)
    assert "<pinned_rules>" not in quoted


@seeded
@given(st.text(), st.integers(0, 12))
def test_clipping_gives_a_start_of_the_text(text, tokens):
    assert text.startswith(tokenizer().clip(text, tokens))
    assert tokenizer().clip(text, tokenizer().count(text)) == text
