"""Tests what a reply is taken to have borrowed from its conversation."""

import json

import pytest

from context_mode.context.reply_evidence import borrowed, lost
from context_mode.context.transcript import Transcript
from context_mode.formats.entries import read_message
from context_mode.upstream.tokenizers import tokenizer_for
from tests.support.conversations import assistant, user

BETWEEN = [message for n in range(10) for message in (user(f"Next, item {n}."), assistant("Noted."))]


def history(earlier, question):
    return Transcript.read([earlier, *BETWEEN, user(question)], tokenizer_for("gpt-4o"))


def lost_by(transcript, reply, *quoted):
    """When only the last four messages are sent, beside any `quoted` text."""
    sent = [*(read_message(user(text)) for text in quoted), *transcript.messages[-4:]]
    return [one.text for one in lost(transcript, sent, read_message(reply))]


@pytest.mark.parametrize(
    ("said", "question", "reply", "word"),
    [
        ("I am allergic to walnuts.", "A dessert?", "As you are allergic to walnuts, bake a lemon tart.", "walnuts"),
        ("The rent is 1,475 a month.", "Can I afford it?", "You pay 1475, so yes.", "1475"),
        ("Book it under KX93-TT.", "Cancel it.", "KX93-TT is cancelled.", "KX93-TT"),
        ("Meine Tochter lernt Cello in Weimar.", "Was lernt meine Tochter?", "Sie lernt Cello.", "cello"),
        ("Мой брат живёт в Казани.", "Где живёт мой брат?", "Он живёт в Казани.", "казани"),
        ("我的女儿在杭州学习钢琴。", "我女儿在哪里学习？", "她在杭州。", "杭州"),
        ("娘は京都で陶芸を習っています。", "娘は何を習っていますか。", "京都で陶芸です。", "陶芸"),
    ],
)
def test_what_only_a_folded_message_held_is_lost_unless_it_is_quoted(said, question, reply, word):
    transcript = history(user(said), question)
    (found,) = borrowed(transcript, read_message(assistant(reply)))
    assert (found.position, found.source) == (0, said)
    assert word in found.text
    assert lost_by(transcript, assistant(reply)) == [found.text]
    assert lost_by(transcript, assistant(reply), f"[turn 1] user: {said}") == []
    assert lost(transcript, transcript.messages, read_message(assistant(reply))) == []


def test_a_call_borrows_exact_names_and_a_longer_name_is_another():
    transcript = history(user('{"files": "a.txt\\nsrc/tax_rates.py", "ticket": "AB-2041"}'), "Go on.")
    arguments = json.dumps({"path": "src/tax_rates.py", "ticket": "AB-2041", "new": "src/other.py"})
    call = {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "edit", "arguments": arguments}}]}
    assert lost_by(transcript, call, "src/tax_rates.py AB-20410") == ["AB-2041"]


def test_words_count_in_any_form_but_not_scattered():
    transcript = history(user("I keep bees on the roof."), "Any advice for winter?")
    reply = assistant("Wrap the bees that you keep on the roof.")
    assert lost_by(transcript, reply, "Roof: keeps a bee colony.") == []
    assert lost_by(transcript, reply, "Bees sting. The roof leaks. Keep left.") == ["bees keep roof"]


@pytest.mark.parametrize(
    ("earlier", "question", "reply"),
    [
        (
            user("I moved in 2019. I own 5000 books."),
            "A fact?",
            "In 2019 there were 5000 storms.",
        ),
        (user("My sister plays the oboe."), "Does my sister play the oboe?", "Your sister plays the oboe."),
        (user("The garden needs a new fence and a pond."), "A film?", "Try a quiet story set in a garden in Kyoto."),
        (assistant("Consistency matters more than intensity."), "Run?", "Consistency matters more than intensity."),
        (user("Thanks, that is great!"), "And now?", ""),
    ],
    ids=["common numbers", "the question's words", "one word", "the model's own phrase", "no reply"],
)
def test_chance_is_not_taken_for_borrowing(earlier, question, reply):
    assert lost_by(history(earlier, question), assistant(reply)) == []


def test_a_tools_name_and_keys_are_not_borrowed_from_an_earlier_call():
    def view(path):
        function = {"name": "file_viewer", "arguments": json.dumps({"file_path": path, "view_range": [1, 20]})}
        return {"role": "assistant", "tool_calls": [{"id": "1", "function": function}]}

    assert lost_by(history(view("src/a.py"), "Go on."), view("src/b.py")) == []
    assert lost_by(history(view("src/a.py"), "Go on."), view("src/a.py")) == ["src/a.py"]
