"""Ranks pins and fits them into their budget. No pin is ever cut short: it is kept whole or it is spare."""

from collections.abc import Sequence

from context_mode.context.blocks import block
from context_mode.context.pins.pin import Pin
from context_mode.context.pins.reading import HINT, POSSIBLE
from context_mode.context.tokens import Tokenizer

LEAD_IN = "The user said these earlier. Follow each wherever it applies; where two differ, the later one stands."
# A pin of this many tokens ranks by its weight alone. A longer one must be worth the pins that it displaces.
ORDINARY_TOKENS = 40
LENGTH_PENALTY = 0.1
# Hints are seldom needed and recall can find them, so they are kept only while the block is this far from full.
HINT_WEIGHT = (HINT + POSSIBLE) / 2
HINT_SHARE = 0.3


def render_pins(pins: Sequence[Pin]) -> str:
    return block("pinned_rules", "\n".join([LEAD_IN, *map(_line, pins)])) if pins else ""


def fit_pins(pins: Sequence[Pin], budget: int, tokenizer: Tokenizer) -> tuple[list[Pin], list[Pin]]:
    """The pins whose block counts at most `budget`, in conversation order, and the spare ones, best first."""
    costs = [tokenizer.count(_line(pin) + "\n") for pin in pins]
    ranked = sorted(range(len(pins)), key=lambda at: (*_rank(pins[at], costs[at]), at), reverse=True)
    room = budget - tokenizer.count(block("pinned_rules", LEAD_IN))
    chosen = []
    for at in ranked:
        is_hint = pins[at].weight < HINT_WEIGHT and pins[at].source != "operator"
        if costs[at] <= room - (budget * (1 - HINT_SHARE) if is_hint else 0):
            chosen.append(at)
            room -= costs[at]
    # Lines can count for more together than apart, and escaping lengthens them.
    while chosen and tokenizer.count(render_pins(_in_order(pins, chosen))) > budget:
        chosen.pop()
    kept = set(chosen)
    return _in_order(pins, chosen), [pins[at] for at in ranked if at not in kept]


def _line(pin: Pin) -> str:
    return f"- {pin.text}"


def _rank(pin: Pin, cost: int) -> tuple[bool, float, int]:
    worth = pin.weight * min(1.0, ORDINARY_TOKENS / max(cost, 1)) ** LENGTH_PENALTY
    return pin.source == "operator", worth, pin.position


def _in_order(pins: Sequence[Pin], chosen: Sequence[int]) -> list[Pin]:
    """The operator's pins come last, so that they are the later ones that stand."""
    return [pins[at] for at in sorted(chosen, key=lambda at: (pins[at].source == "operator", pins[at].position, at))]
