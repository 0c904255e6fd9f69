"""Tests how added and resumed pins share their room."""

from context_mode.context.pins.pin import OPERATOR, Pin, fit_pins, render_pins
from tests.support.conversations import tokenizer

PINS = [
    Pin("Sign as the front desk.", source="operator"),
    Pin("I like figs.", weight=0.4, source="checkpoint"),
    Pin("Never use sudo.", weight=0.9, source="checkpoint"),
]


def test_the_operators_pins_come_last_under_words_that_make_them_prevail():
    text = render_pins(PINS)
    assert text.endswith(f"{OPERATOR}\n- Sign as the front desk.\n</pinned_rules>")
    assert "[earlier conversation, user] I like figs.\n[earlier conversation, user] Never use sudo." in text


def test_the_operators_are_kept_first_then_the_weightiest_and_all_whole():
    kept = [fit_pins(PINS, budget, tokenizer())[0] for budget in range(160)]
    assert all(tokenizer().count(render_pins(pins)) <= budget for budget, pins in enumerate(kept))
    assert list(dict.fromkeys(map(tuple, kept))) == [(), (PINS[0],), (PINS[0], PINS[2]), tuple(PINS)]
