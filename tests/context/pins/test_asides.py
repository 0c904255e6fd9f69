import pytest

from context_mode.context.pins.fitting import fit_pins
from context_mode.context.pins.reading import LIKELY
from context_mode.context.pins.settings import PinSettings
from context_mode.context.pins.standing import standing_pins
from context_mode.context.pins.statements import read_sentence
from tests.support.conversations import exchange, tokenizer, transcript_of

TERM = "Dry and a little weary is the mood."
REQUEST = f"What should I plant in shade? {TERM}"
EARLIER = ["What is loam?", "Why do leaves fall?", "How deep do roots go?"]


def pins(*said):
    transcript = transcript_of([message for text in said for message in exchange(text)])
    return standing_pins(transcript, len(transcript), PinSettings())


def texts(*said):
    return [pin.text for pin in pins(*said)]


@pytest.mark.parametrize("before", [[], ["Hi!"], EARLIER])
def test_what_comes_with_a_request_is_kept_and_the_request_is_not(before):
    assert texts(*before, REQUEST) == [TERM]


def test_a_story_is_kept_only_beside_the_first_request():
    said = "My niece reads over my shoulder. How do owls hunt?"
    assert texts(said) == ["My niece reads over my shoulder."]
    assert texts(*EARLIER, said) == []


def test_a_term_inside_a_chinese_opening_is_kept():
    said = "帮我想个店名，土味越浓越对路，店在镇上。"
    assert texts(said) == [said]


@pytest.mark.parametrize("said", ["Write a poem about rain.", "The kiln arrived on Monday.", "Hi, what is loam?"])
def test_a_lone_request_or_statement_has_no_aside(said):
    assert texts(said) == []


def test_a_corrected_aside_is_dropped():
    said = "The launch is on March 3. What should the invitation say?"
    assert texts(said) == ["The launch is on March 3."]
    assert "The launch is on March 3." not in texts(said, "Actually, the launch is on April 9.")


def test_asides_are_not_kept_from_someone_who_always_makes_them():
    assert texts(*EARLIER, *(f"Lovely weather for row {row}. How are you?" for row in range(12))) == []


def test_an_aside_is_too_faint_to_raise_a_conflict():
    assert pins(REQUEST)[0].weight < LIKELY


@pytest.mark.parametrize("before", [[], EARLIER])
def test_an_aside_keeps_its_place_in_a_full_block(before):
    found = pins(*before, REQUEST, *(f"Never water bed {bed} at noon." for bed in range(60)))
    kept, spare = fit_pins(found, 300, tokenizer())
    assert spare
    assert kept[0].text == TERM


def test_the_brief_for_one_task_does_not_crowd_out_another_rule():
    brief = " ".join(f"Do not move figure {figure}." for figure in range(40))
    kept, spare = fit_pins(pins(*EARLIER, "Use tabs.", brief), 200, tokenizer())
    assert spare
    assert kept[0].text == "Use tabs."


@pytest.mark.parametrize(
    "sentence",
    [
        "Prices in brackets would be handy.",
        "Two ideas per reply.",
        "my fern died lol can u keep replies tiny",
        "Docstrings on any function you write.",
        "It would be grand if you added a proverb.",
        "Stop me when I ramble.",
        "It matters and it is vital that you stay in character.",
        "Long paragraphs are no good to me.",
        "客套话就免了吧。",
        "解释的时候打个比方。",
    ],
)
def test_a_remark_about_the_answers_is_a_rule(sentence):
    assert read_sentence(sentence).weight >= LIKELY


@pytest.mark.parametrize(
    "sentence", ["Can you give me some examples of ferns?", "The paragraphs were too long.", "别提了，堵了一路。"]
)
def test_a_task_or_a_story_is_no_remark(sentence):
    assert read_sentence(sentence) is None
