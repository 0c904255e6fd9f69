"""Fits pins from outside the transcript into their room: an operator's, a checkpoint's, and long-term rules."""

from collections.abc import Sequence

from context_mode.context.pins.pin import Pin
from context_mode.context.pins.quoting import label, quoted, render_pins
from context_mode.text.tokens import Tokenizer

__all__ = ["fit_pins", "render_pins"]


def fit_pins(pins: Sequence[Pin], budget: int, tokenizer: Tokenizer) -> tuple[list[Pin], list[Pin]]:
    """Those whose blocks fit, in order, and the rest. None is cut short."""
    if tokenizer.count(render_pins(pins)) <= budget:
        return list(pins), []
    ranked = sorted(range(len(pins)), key=lambda at: (pins[at].source == "operator", pins[at].weight, at), reverse=True)
    chosen = []
    room = budget
    opened = set()
    for at in ranked:
        pin = pins[at]
        cost = tokenizer.count(f"{label(pin)}{quoted(pin)}\n" if pin.source in opened else render_pins([pin]) + "\n\n")
        if cost <= room:
            chosen.append(at)
            opened.add(pin.source)
            room -= cost
    # Lines can count for more together than apart, and escaping lengthens them.
    while chosen and tokenizer.count(render_pins([pins[at] for at in sorted(chosen)])) > budget:
        chosen.pop()
    return [pins[at] for at in sorted(chosen)], [pins[at] for at in sorted(set(ranked) - set(chosen))]
