import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from context_mode.context.message import read_message
from context_mode.context.pins.settings import PinSettings
from context_mode.context.pins.standing import pins_in
from context_mode.context.pins.statements import MOST_PINS
from tests.support.conversations import user


def pins(text, *cues):
    return pins_in(read_message(user(text)), PinSettings(cues=cues))


def texts(text, *cues):
    return [pin.text for pin in pins(text, *cues)]


def test_a_rule_inside_a_long_request_is_pinned_alone():
    request = "I am planning a walk along the coast in May. Which towns are worth a night? "
    assert texts(f"{request}Your answers should fit on a postcard. What about ferries?") == [
        "Your answers should fit on a postcard."
    ]


@pytest.mark.parametrize(
    "record",
    [
        "决定：改用消息队列，原因：峰值太高，影响范围：订单服务",
        "决定：改用消息队列。原因：峰值太高。影响范围：订单服务。",
        "决定：改用消息队列\n原因：峰值太高\n影响范围：订单服务",
        "Decision: move to a queue. Reason: peaks are high. Scope: the order service.",
        "**Decision:** move to a queue\r\n**Reason:** peaks are high\r\n**Impact:** the order service",
        "DECISION: move to a queue\n\nRATIONALE: peaks are high\n\nSCOPE:\n- orders\n- billing",
        "Rejected options:\n- a cron job\n- polling",
    ],
)
def test_a_decision_in_the_fixed_form_is_kept_whole(record):
    assert [(pin.text, pin.kind) for pin in pins(f"Good morning.\n{record}\n\nWhat comes next?")] == [
        (record, "decision")
    ]


@pytest.mark.parametrize(
    "log",
    [
        "Goal: ship the importer by June\nConstraints: one server, no new vendors\nRejected: a rewrite",
        "目标：六月上线\n约束：只有一台服务器\n已否决方案：重写",
    ],
)
def test_every_line_of_a_decision_log_is_kept(log):
    assert "\n".join(texts(log)) == log


@pytest.mark.parametrize(
    "listed",
    [
        "A few ground rules:\n1. Small commits\n2. Tests beside the code",
        "## Conventions\n\n- Small commits\n- Tests beside the code",
        "Things to avoid:\n* globals\n* clever one-liners",
        "几点要求：\n1、函数要短\n2、日志脱敏",
        "End every reply with:\nOver and out",
    ],
)
def test_a_list_is_kept_with_its_heading(listed):
    assert texts(f"{listed}\n\nWhat is a monad?") == [listed]


def test_a_long_list_is_kept_in_parts():
    listed = "Rules:\n" + "\n".join(f"- Module {n} belongs to the team on floor {n}" for n in range(40))
    assert len(texts(listed)) > 3
    assert "\n".join(texts(listed)) == listed


@pytest.mark.parametrize(
    "passage",
    [
        "There is a folder called vendor. Never touch it.",
        "Never push to main. Except for hotfixes.",
        "Don't use print. Use the logger instead.",
        "The staging database is shared. Remember that.",
        "你刚才把注释删了。以后别这样。",
    ],
)
def test_a_rule_keeps_the_neighbour_that_it_needs(passage):
    assert texts(f"Hello again. {passage} What time is it in Oslo?") == [passage]


def test_a_message_in_quotation_marks_is_still_the_user_s():
    assert texts('"I avoid ferries."') == ['"I avoid ferries."']
    assert texts('He left a note. "I avoid ferries."') == []


def test_a_policy_s_cue_pins_its_sentence_in_any_case_or_width():
    assert texts("Hola. SIEMPRE en verso. 红线是周五。 ＳＬＡ is a day.", "siempre", "红线", "sla") == [
        "SIEMPRE en verso.",
        "红线是周五。",
        "ＳＬＡ is a day.",
    ]
    assert texts("The slab is cold.", "sla", " ", "(") == []


def test_a_rule_is_found_in_a_sentence_that_never_ends():
    (found,) = texts("the day went on and " * 60 + "from now on reply in Dutch")
    assert found.endswith("from now on reply in Dutch")


def test_one_message_makes_a_bounded_number_of_pins():
    assert len(pins("\n\n".join(f"From now on skip room {n}." for n in range(300)))) == MOST_PINS


@pytest.mark.parametrize("unit", [" ", "a", "\n", '"', "<a>", "不", ", ", "QUJD+/"])
def test_a_rule_is_found_after_a_wall_of_one_thing(unit):
    assert texts(f"{unit * (100_000 // len(unit))}\n\nFrom now on reply in Dutch.") == ["From now on reply in Dutch."]


PIECES = [
    "Rules:",
    "\n",
    "- ",
    " ",
    "Never go.",
    "Avoid it.",
    "决定：",
    "原因：",
    "Unless wet.",
    "```",
    "别去。",
    "x" * 350,
    ", ",
]


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=5)).map("".join))
def test_pins_are_word_for_word_and_in_order(text):
    rest = read_message(user(text)).text
    for pin in pins(text):
        _, found, rest = rest.partition(pin.text)
        assert found.strip()
        assert 0 < pin.weight <= 1
