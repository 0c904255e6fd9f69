"""Tests what a head holds."""

import pytest

from context_mode.context.budget import Budget
from context_mode.context.compaction.writing import compact
from context_mode.context.limits import Limits
from context_mode.context.policy import Mode, Policy
from context_mode.context.prompt.tail import Cut
from context_mode.context.summary.draft import Draft
from tests.support.agents import line_with
from tests.support.compacting import seen
from tests.support.conversations import assistant, exchange, small_talk, tokenizer, transcript_of, user
from tests.support.documents_in_chat import prose

RULE = "Never use sudo."


def compacted(messages, window=4096, mode=Mode.HYBRID, draft=None, tail=3):
    budget = Budget.of(Policy(), Limits(window), 20, 256)
    return compact(transcript_of(messages), Cut(len(messages) - tail), draft, budget, mode)


def ending(text="Go on."):
    return [*small_talk(1), user(text)]


def test_a_folded_attachment_leaves_its_name():
    file = {"type": "file", "file": {"filename": "boiler-manual.pdf", "file_data": "data:application/pdf;base64,AA=="}}
    note = compacted([user([file]), assistant("Read."), *ending()]).head.note
    assert line_with("boiler-manual.pdf", note).endswith("message 1): left out")


def test_in_a_small_window_weighty_quotations_borrow_from_memory():
    rules = [message for n in range(200) for message in exchange(f"Never delete `table_{n}`.")]
    assert 0.3 * 4096 < tokenizer().count(compacted([*rules, *ending()]).head.blocks[0]) < 0.4 * 4096


def remarks(count):
    said = (f"The ferry to island {n} was late, and the harbour cafe had closed by then. Why?" for n in range(count))
    return [message for text in said for message in exchange(text, "It is a long story. " * 30)]


def test_the_head_depends_on_nothing_after_the_cut_but_a_withdrawal():
    folded = [*small_talk(1), *exchange(RULE), *remarks(100)]
    plain, other = compacted([*folded, *ending()]), compacted([*folded, *ending("Always use tabs.")])
    assert (plain.head.text, plain.basis) == (other.head.text, len(folded)) and RULE in plain.head.text
    withdrawn = compacted([*folded, *ending("Forget the rule about sudo.")])
    assert RULE not in withdrawn.head.text and withdrawn.length == len(folded) + 3


def test_a_moved_compaction_points_at_the_same_words():
    messages = [*exchange(RULE), *exchange("No emojis."), *ending()]
    noted = transcript_of([*messages[:2], {"role": "system", "content": "It is raining."}, *messages[2:]])
    made = compacted(messages)
    moved = made.moved(lambda position: position + (position >= 2))
    assert moved.cut.at == made.cut.at + 1
    assert moved.pins and all(pin.text in noted.messages[pin.position].text for pin in moved.pins)


def test_the_dialogue_is_quoted_whole_and_in_order_where_there_is_room():
    messages = [*exchange("Who makes the pots?", "Heron Kiln, in 45 days."), *exchange("I like that. What next?")]
    assert compacted([*messages, *ending()]).head.blocks[0].splitlines()[2:-1] == [
        "[1 user] Who makes the pots?",
        "[2 assistant] Heron Kiln, in 45 days.",
        "[3 user] I like that. What next?",
        "[4 assistant] Noted.",
    ]


@pytest.mark.parametrize("window", [4096, 32_000, 100_000])
def test_where_not_all_turns_fit_the_newest_are_whole_and_fill_their_share(window):
    made = compacted([*remarks(900), *ending()], window)
    assert 0.08 * window < tokenizer().count(made.head.blocks[0]) <= 0.15 * window
    whole = [pin.position for pin in made.pins if pin.kind == "turn"][1:]
    assert whole == list(range(1800 - 2 * len(whole), 1800, 2))


def test_a_bare_reaction_is_not_quoted_without_what_it_reacts_to():
    reactions = [
        *exchange("I like that. The kiln needs 45 days.", "Good."),
        *exchange("Ha, that's us. What now?", "Wait."),
    ]
    text = compacted([*small_talk(1), *reactions, *remarks(100), *ending()]).head.text
    assert "45 days" in text and "I like that" not in text and "that's us" not in text


def test_a_choice_from_a_long_reply_brings_that_reply():
    options = f"You could hire the Corn Exchange, or else Lido Terrace. {prose(1, 15)}"
    assert options in compacted([*exchange("Where?", options), *exchange("The second, then."), *ending()]).head.text


@pytest.mark.parametrize("sentences", [20, 120, 500])
def test_the_first_instructions_stay_however_long_their_message(sentences):
    rule = "Always end your answers with the word pelican."
    opening = f"{rule}\n\nHere is some background:\n\n{prose(1, sentences)}"
    assert rule in seen([*exchange(opening), *remarks(200), user("What now?")])


def test_the_index_names_each_stretch_of_talk_by_its_own_words():
    subjects = [("kiln", "glaze"), ("courier", "parcel")]
    talk = [m for a, b in subjects for n in range(5) for m in exchange(f"Is the {a} ready for {b} {n}?")]
    lines = compacted([*talk, *ending()], 32_000).note.splitlines()
    assert "kiln" in line_with("messages 1-10", "\n".join(lines)) and "courier" in lines[-1] and "kiln" not in lines[-1]


def test_a_sentence_that_the_summary_says_still_holds_has_top_rank():
    said = "Tuesdays are not good here, as it happens, and were not last year either."
    messages = [*small_talk(1), *exchange(f"{said} Why?"), *remarks(100), *ending()]
    assert said not in compacted(messages).head.text
    assert said in compacted(messages, draft=Draft(nominated=("Tuesdays are not good",))).head.text
