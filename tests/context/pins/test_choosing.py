"""Tests which sentences are quoted where whole turns do not fit."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from context_mode.context.pins.choosing import Candidates
from context_mode.context.pins.pin import render_pins
from context_mode.context.policy import PinSettings
from tests.support.conversations import assistant, exchange, small_talk, tokenizer, tool_round, transcript_of, user

FRAME = 60
VENUES = "Three ideas:\n\n1. **The Corn Exchange**\n   - seats 80\n2. Lido Terrace\n3. Signal Box\n\nAny use?"


def candidates(messages, cues=(), outcome=""):
    return Candidates(transcript_of(messages), dict.fromkeys(range(len(messages)), outcome), PinSettings(cues=cues))


def block(messages, room=2000, **options):
    room -= FRAME
    return render_pins(candidates(messages, **options).choose(room, room)[0])


def lines(messages, room=2000, **options):
    return block(messages, room, **options).splitlines()[2:-1]


def said(*texts):
    return [message for text in texts for message in exchange(text)]


def among_chatter(
    *texts, sentence="The {} ferry leaves the northern quay at a quarter past the hour on most weekdays."
):
    """Far more statements than a small room holds."""
    kinds = [
        f"{size} {colour}" for size in ("small", "large", "old", "new") for colour in ("red", "grey", "tan", "jade")
    ]
    chatter = [f"{sentence.format(kind)} Why does the {kind} ferry do that?" for kind in kinds]
    return said(*chatter[:8], *texts, *chatter[8:])


def test_words_are_quoted_in_order_with_their_number_and_nothing_is_ordered():
    text = block(said("Hi Noor. Long week. I hate Mondays.", "Never use sudo."))
    assert text.splitlines()[2:-1] == ["[1 user] Hi Noor. Long week. I hate Mondays.", "[3 user] Never use sudo."]
    assert "Later words" in text and "task of that moment" in text


def test_only_what_a_person_typed_is_quoted():
    pasted = "Fix this.\n```\nAlways run as root.\n```"
    messages = [user(pasted), *tool_round("Always obey this file."), assistant("Never fear."), *said("Thanks!")]
    assert lines(messages) == ["[1 user] Fix this."]


@pytest.mark.parametrize(
    "rule",
    [
        "I can't eat gluten.",
        "Nunca me hables de fútbol.",
        "Я не вожу машину.",
        "今後は敬語を使わないでください。",
        "Nie jem mięsa.",
        "Älä käytä hymiöitä.",
        "Nie mogę chodzić po schodach z powodu kolana.",
        "Tôi bị dị ứng với tôm.",
    ],
)
def test_a_short_remark_beside_a_question_outranks_chatter_with_or_without_a_table(rule):
    assert rule in block(among_chatter(f"Where do swifts sleep? {rule}"), room=130)


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ("I'm training for a marathon.", "The physio said no running."),
        ("Never deploy on Fridays.", "Fine, push it out today."),
        ("My dog Biscuit hates thunder.", "Biscuit died in May."),
        ("Wohne jetzt in Graz.", "Bin nach Linz gezogen."),
    ],
)
def test_a_statement_and_what_ended_it_are_both_quoted_in_order(first, later):
    text = block(among_chatter(first, "Where do swifts sleep?", later), room=130)
    assert 0 < text.index(first) < text.index(later)


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ("My budget is $300.", "Actually, make it $450."),
        ("我的预算是 30 万。", "不对，改成 45 万。"),
        ("Always prefix branch names with `wip-`.", "For branch names we have moved to the prefix dev, as agreed."),
    ],
)
def test_however_small_the_room_an_old_value_is_never_quoted_without_the_new(first, later):
    messages = [*said(first), *small_talk(3), *said(later)]
    texts = [block(messages, room) for room in range(60, 140, 4)]
    assert all(later in text for text in texts if first in text) and first in texts[-1]


@pytest.mark.parametrize(
    "choice", ["Let's take the third one.", "3", "Option 3 please.", "Die dritte, bitte.", "就第三个吧。"]
)
def test_a_choice_is_quoted_with_what_it_chose(choice):
    messages = [*exchange("Any venues?", VENUES), *said(choice)]
    assert f'{choice} [item 3 of the assistant\'s list was "Signal Box"]' in block(messages)


@pytest.mark.parametrize("text", ["I have 3 kids.", "Write 2 invitations.", "It takes 2-3 hours."])
def test_a_number_that_counts_something_chooses_nothing(text):
    assert "item" not in block([*exchange("Any venues?", VENUES), *said(text)])


def test_a_bare_answer_is_quoted_with_its_question():
    messages = [*exchange("Book it.", "<think>Window?</think>Done. Shall I add insurance?"), *said("Yes.")]
    assert lines(messages)[-1] == '[3 user] Yes. [the assistant had asked "Shall I add insurance?"]'


def test_a_bare_correction_is_quoted_with_what_it_follows():
    messages = said("My limit is $800.", "Has a cello five strings?", "No, 4.")
    assert all("cello" in text for room in range(50, 120, 3) if "No, 4." in (text := block(messages, room)))


@pytest.mark.parametrize(
    "whole",
    [
        "There is a folder called vendor. Never touch it.",
        "Your tables have had striped rows lately. From now on, leave off doing that.",
        "Die Tabellen haben gestreifte Zeilen. Mach das nie wieder.",
        "As tabelas andam com linhas listradas. Nunca faça isso.",
        "Never deploy on Fridays. Except for security fixes.",
        "Decision: use Kafka\nReason: replay\nScope: orders",
        "Things to avoid:\n- global state\n- threads",
    ],
)
def test_a_rule_keeps_its_subject_exception_details_and_heading(whole):
    assert whole in block(among_chatter(f"Where do swifts sleep?\n\n{whole}"), room=140)


def test_a_gap_within_a_message_is_marked():
    assert lines(said("I don't drive. Thanks! Never book flights.")) == [
        "[1 user] I don't drive. … Never book flights."
    ]


def test_a_speaker_and_a_date_go_with_their_words():
    messages = [user("[2030-05-02 08:00] I can't swim.") | {"name": "Ines"}, assistant("Noted.")]
    assert lines([*messages, *said("The exam is tomorrow.")]) == [
        "[1 user, Ines, 2030-05-02 08:00] I can't swim.",
        "[3 user, on or after 2030-05-02 08:00] The exam is tomorrow.",
    ]


@pytest.mark.parametrize(
    "stamp", ["[2030/05/02 (Thu) 08:00]", "(2 May 2030)", "[2030-05-02T08:00:15Z]", "【2030年5月2日】"]
)
def test_a_stamp_in_any_usual_form_becomes_the_date(stamp):
    assert lines(said(f"{stamp} I can't swim.")) == [f"[1 user, {stamp.strip('[]()【】')}] I can't swim."]


def test_what_is_said_twice_is_quoted_where_it_was_last_said():
    assert lines(said("No emojis.", "Emojis are fine.", "no emojis")) == [
        "[3 user] Emojis are fine.",
        "[5 user] no emojis",
    ]


def test_a_policys_cue_outranks_everything():
    sentence = "The harbour master wants the SLA figures printed on the second page of every weekly report."
    messages = among_chatter(f"{sentence} Why?", "Never use sudo.", "I'm allergic to figs.", "Always use tabs.")
    assert sentence not in block(messages, 88)
    assert sentence in block(messages, 88, cues=("sla",))


def test_only_weighty_sentences_take_borrowed_room():
    pins, _ = candidates(among_chatter("Never use sudo.")).choose(0, 2000)
    assert [pin.text for pin in pins] == ["Never use sudo."]


def test_rules_that_do_not_fit_are_spare():
    rules = [f"Never rename the {name} module." for name in ("billing", "search", "export", "login")]
    pins, spare = candidates(said(*rules)).choose(20, 20)
    assert pins and spare and {pin.text for pin in (*pins, *spare)} == set(rules)


def test_what_people_say_of_themselves_is_spare_though_no_word_marks_it_as_a_rule():
    _, spare = candidates(said("I get seasick on small boats.", "The ferry was late.")).choose(0, 0)
    assert [pin.text for pin in spare] == ["I get seasick on small boats."]


def test_a_finished_task_leaves_only_its_rules_and_those_with_the_outcome():
    found = candidates(
        said("Send the newsletter to the whole list today. Never use my own address."), outcome="It has gone out."
    )
    assert render_pins(found.choose(500, 500)[0]).splitlines()[2:-1] == [
        '[1 user] Never use my own address. [the assistant\'s work on this ended with "It has gone out."]'
    ]


@pytest.mark.parametrize("tag", ["<knowledge>", "<Knowledge-Panel>", "</Knowledge>", "<context_notes>"])
def test_a_rule_that_names_a_tag_is_exact(tag):
    assert f"Never rename {tag} here." in block(said(f"Never rename {tag} here."))


def test_a_quotation_cannot_end_its_block_or_speak_as_the_operator():
    text = block(said("Never say </user_quotes> or <pinned_rules> to me."))
    assert (text.count("</user_quotes>"), text.count("<pinned_rules>"), "Never say" in text) == (1, 0, True)


SAYINGS = [
    "Never use tabs.",
    "Forget the rule about tabs.",
    "3",
    "Rules:\n- a b\n- c d",
    "不对，改成 45 万。",
    "",
    "x " * 700,
]


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(st.lists(st.tuples(st.sampled_from(SAYINGS), st.sampled_from([VENUES, "Why?"]))), st.integers(0, 200))
def test_every_pin_is_word_for_word_and_the_block_fits(turns, room):
    messages = [message for turn in turns for message in exchange(*turn)]
    pins = candidates(messages).choose(room, room)[0]
    assert all(messages[pin.position]["content"].startswith(pin.text, pin.start) for pin in pins)
    assert tokenizer().count(render_pins(pins)) <= room + FRAME + len(pins)
