"""Tests how a request is read into a transcript."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from context_mode.context.transcript import Transcript
from context_mode.formats.content import IMAGE_TOKENS
from context_mode.formats.entries import read_message
from tests.support.conversations import SYSTEM, assistant, small_talk, tokenizer, tool_round, transcript_of, user
from tests.support.strategies import histories, seeded


@pytest.mark.parametrize(
    "same",
    [
        {"content": "Hello", "role": "user"},
        {"role": "user", "content": "Hello", "name": None, "tool_calls": None},
        user([{"type": "text", "text": "Hello"}]),
        user([{"type": "text", "text": "Hello", "cache_control": {"type": "ephemeral"}}]),
    ],
)
def test_form_stays_out_of_a_prefix_hash(same):
    assert transcript_of([same]).prefixes == transcript_of([SYSTEM, user("Hello")]).prefixes


def test_role_text_calls_images_order_and_seed_all_change_it():
    def picture(url):
        return user([{"type": "text", "text": "a"}, {"type": "image_url", "image_url": {"url": url}}])

    histories = [[user("a")], [assistant("a")], [user("b")], [picture("x")], [picture("y")], [user("a"), user("b")]]
    histories += [[user("b"), user("a")], tool_round("a")[:1], tool_round("a", arguments={"other": 1})[:1]]
    hashes = [transcript_of(history, seed).prefixes[-1] for history in histories for seed in ("one", "two")]
    assert len(set(hashes)) == len(hashes)


def test_an_edit_changes_only_the_prefixes_from_there_on():
    history = small_talk(3)
    before, after = transcript_of(history), transcript_of([*history[:2], user("Edited."), *history[3:]])
    assert [a == b for a, b in zip(before.prefixes, after.prefixes, strict=True)] == [True] * 3 + [False] * 4


def test_images_calls_and_reasoning_count():
    def size(message):
        return read_message(message).size(tokenizer())

    plain = size(user("a"))
    assert (
        size(user([{"type": "text", "text": "a"}, {"type": "image_url", "image_url": {"url": "x"}}]))
        == plain + IMAGE_TOKENS
    )
    assert size(assistant("a") | {"reasoning_content": "one two three"}) == plain + 3
    assert size(assistant("a") | {"thinking_blocks": [{"type": "thinking", "thinking": "one two"}]}) == plain + 2
    assert size(tool_round("x", arguments={"text": "word " * 50})[0]) > 50


def test_a_known_message_is_not_tokenised_again():
    class Counting:
        def __init__(self):
            self.texts = []

        def count(self, text):
            self.texts.append(text)
            return len(text)

    counting, known, history = Counting(), {}, small_talk(5)
    Transcript.read(history, counting, known=known).tokens()
    counting.texts.clear()
    Transcript.read([*history, user("New.")], counting, known=known).tokens()
    assert list(filter(None, counting.texts)) == ["New."]


@seeded
@given(histories(), histories(), st.integers(0, 10), st.booleans())
def test_revising_a_transcript_gives_what_reading_afresh_gives(first, second, shared, has_system):
    later = [*([SYSTEM] if has_system else []), *first[:shared], *second]
    revised, fresh = transcript_of([SYSTEM, *first], "seed").revised(later), transcript_of(later, "seed")
    for part in ("raw_system", "raw", "prefixes", "offsets", "system_tokens"):
        assert getattr(revised, part) == getattr(fresh, part)


def test_turns_that_are_carried_over_are_those_of_a_fresh_reading():
    files = user("Here are the files:\n\nmain.py\n```python\nprint('hello')\n```")
    opening = [files, assistant("Ok.")]
    talk = small_talk(3)
    earlier = transcript_of([])
    for history in (opening, [*opening, *talk], [*opening, *talk[:2], user("Edited.")], opening, talk):
        earlier = earlier.revised(history)
        assert earlier.turns == transcript_of(history).turns
    # What follows the opening shows that no person spoke it.
    assert [transcript_of(history).turns[0] for history in (opening, [*opening, *talk])] == [1, 0]
