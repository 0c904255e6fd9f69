"""Ranks pins and fits them into their budget. No pin is ever cut short: it is kept whole or it is spare."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from context_mode.context.blocks import block
from context_mode.context.pins.asides import ASIDE, OPENING_MESSAGES
from context_mode.context.pins.pin import Pin
from context_mode.context.pins.reading import FAINT, FIRM, POSSIBLE
from context_mode.context.tokens import Tokenizer

LEAD_IN = "The user said these earlier. Follow each wherever it applies; where two differ, the later one stands."
# A pin of this many tokens ranks by its weight alone. A longer one must be worth the pins that it displaces.
ORDINARY_TOKENS = 40
LENGTH_PENALTY = 0.1
# Hints are seldom needed and recall can find them, so they are kept only while the block is this far from full.
HINT_SHARE = 0.3
# The terms that a conversation opens with have first call on this much, however faint their wording.
OPENING_SHARE = 0.25
# So have the faint ones on this much: they are cheap, and no question would lead recall to a rule about form.
FAINT_SHARE = 0.12
# Many orders in one message are the brief for one task, so each further one counts for this much of the last.
CROWDING = 0.92


def render_pins(pins: Sequence[Pin]) -> str:
    return block("pinned_rules", "\n".join([LEAD_IN, *map(_line, pins)])) if pins else ""


def fit_pins(pins: Sequence[Pin], budget: int, tokenizer: Tokenizer) -> tuple[list[Pin], list[Pin]]:
    """The pins whose block counts at most `budget`, in conversation order, and the spare ones, best first."""
    costs = [tokenizer.count(_line(pin) + "\n") for pin in pins]
    ranked = _ranked(pins, costs)
    room = budget - tokenizer.count(block("pinned_rules", LEAD_IN))
    opening = sorted(
        (at for at in ranked if 0 <= pins[at].position < OPENING_MESSAGES), key=lambda at: pins[at].position
    )
    favoured = set(_within(opening, costs, budget * OPENING_SHARE))
    faint = [at for at in ranked if ASIDE <= pins[at].weight <= POSSIBLE and at not in favoured]
    faint.sort(key=lambda at: pins[at].weight > FAINT)
    favoured.update(_within(faint, costs, budget * FAINT_SHARE))
    chosen = []
    for at in sorted(ranked, key=lambda at: (pins[at].source != "operator", at not in favoured)):
        is_hint = pins[at].weight <= FAINT and pins[at].source != "operator" and at not in favoured
        if costs[at] <= room - (budget * (1 - HINT_SHARE) if is_hint else 0):
            chosen.append(at)
            room -= costs[at]
    # Lines can count for more together than apart, and escaping lengthens them.
    while chosen and tokenizer.count(render_pins(_in_order(pins, chosen))) > budget:
        chosen.pop()
    kept = set(chosen)
    return _in_order(pins, chosen), [pins[at] for at in ranked if at not in kept]


def _within(candidates: Iterable[int], costs: Sequence[int], room: float) -> Iterator[int]:
    for at in candidates:
        if costs[at] <= room:
            room -= costs[at]
            yield at


def _line(pin: Pin) -> str:
    return f"- {pin.text}"


def _ranked(pins: Sequence[Pin], costs: Sequence[int]) -> list[int]:
    worths = [
        pin.weight * min(1.0, ORDINARY_TOKENS / max(cost, 1)) ** LENGTH_PENALTY
        for pin, cost in zip(pins, costs, strict=True)
    ]

    def rank(at: int) -> tuple[bool, float, int, int]:
        return pins[at].source == "operator", worths[at], pins[at].position, at

    better = Counter[int]()
    for at in sorted(range(len(pins)), key=rank, reverse=True):
        if pins[at].position >= 0 and pins[at].weight <= FIRM:
            worths[at] *= CROWDING ** better[pins[at].position]
        better[pins[at].position] += 1
    return sorted(range(len(pins)), key=rank, reverse=True)


def _in_order(pins: Sequence[Pin], chosen: Sequence[int]) -> list[Pin]:
    """The operator's pins come last, so that they are the later ones that stand."""
    return [pins[at] for at in sorted(chosen, key=lambda at: (pins[at].source == "operator", pins[at].position, at))]
