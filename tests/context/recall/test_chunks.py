import base64
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from context_mode.context.recall.chunks import MAX_TOKENS, chunks_of, text_to_embed
from tests.support.conversations import tokenizer, tool_round, transcript_of, user


def texts_of(*messages):
    transcript = transcript_of(messages)
    return [text_to_embed(transcript, chunk) for chunk in chunks_of(transcript, len(transcript))]


def assert_whole_and_bounded(text):
    pieces = texts_of(user(text))
    assert "".join("".join(pieces).split()) == "".join(text.split())
    assert all(piece and tokenizer().count(piece) <= MAX_TOKENS for piece in pieces)


def test_short_messages_are_a_chunk_each_and_empty_ones_are_none():
    assert texts_of(user(" One. "), user(""), user("Two.")) == ["One.", "Two."]


def test_paragraphs_stay_whole():
    paragraphs = [f"Part {name} begins. " + "It goes on and on. " * 20 + "It ends." for name in "abc"]
    assert texts_of(user("\n\n".join(paragraphs))) == paragraphs


@pytest.mark.parametrize(("sentence", "end"), [("The tide turns at dusk. ", "."), ("潮水在黄昏时转向。", "。")])
def test_a_long_paragraph_is_cut_between_sentences(sentence, end):
    pieces = texts_of(user(sentence * 90))
    assert len(pieces) > 2
    assert all(piece.endswith(end) for piece in pieces)


def test_a_call_can_be_recalled():
    assert texts_of(*tool_round("done", arguments={"path": "a.py"})) == ['run {"path": "a.py"}', "done"]


@pytest.mark.parametrize(
    "text",
    [" " * 50_000, "a" * 50_000, "𠀀" * 3000, base64.b64encode(random.Random(0).randbytes(20_000)).decode()],
    ids=["spaces", "one letter", "rare characters", "base64"],
)
def test_text_without_boundaries_is_still_bounded(text):
    assert_whole_and_bounded(text)


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(st.text(max_size=40), st.integers(1, 80))
def test_chunks_hold_all_of_any_text(text, repeats):
    assert_whole_and_bounded(text * repeats)
