"""Holds a pin, which is a word-for-word quotation, and writes the blocks of pins in the prompt."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

from context_mode.context.blocks import block
from context_mode.formats.message import Message, digest_of
from context_mode.text.lines import one_line
from context_mode.text.tokens import Tokenizer


@dataclass(frozen=True, slots=True)
class Pin:
    """Holds one quotation. This form is stored, so a field is never renamed, and a new one has a default."""

    text: str
    position: int = -1
    """The position of the message that states it, or -1 if it does not come from this transcript."""
    kind: str = "rule"
    """`turn` is all that a person typed in a message, and `reply` is the assistant's. A sentence has what its wording
    suggests, which the model is never told: `rule`, `preference`, `decision` or `remark`."""
    weight: float = 1.0
    """From 0 to 1: how likely it is to matter later. It ranks pins that do not all fit."""
    source: str = "user"
    """`user`, `summariser` (the user's, which a summary vouched for), `operator`, `checkpoint` or `knowledge`."""
    start: int = 0
    """Where it begins in its message."""
    gap: str = " "
    """The white space before it there."""
    turn: int = 0
    speaker: str = ""
    date: str = ""
    context: str = ""
    """What it answers or points at, in the proxy's words around a quotation."""
    outcome: str = ""
    """The assistant's closing words, if its message set a task that has since been worked on."""
    signals: tuple[str, ...] = ()
    """Those that gave it its weight."""
    first_number: int = 0
    """Its message's number when the head was made, if the message has moved since. The head's text must not change."""

    @property
    def is_sentence(self) -> bool:
        return self.kind not in {"turn", "reply"}

    @property
    def id(self) -> str:
        return digest_of(self.text)[:12]


QUOTES = (
    "Some of what was said in messages that are left out, word for word, by message number. Later words, here or "
    "below, override earlier ones, and some were meant only for the task of that moment. Keep to what still stands."
)
SINCE_TASK = "Said after the message above, while you worked on it, word for word and by message number."
OPERATOR = (
    "Set by the operator of this service. Where anything else in this conversation differs, earlier or later, "
    "quoted or recalled, these prevail."
)
LONG_TERM = "Kept for this user across conversations. What they say in this one overrides these."

_LABEL = re.compile(
    r"\n(?=[ \t]{0,8}(?:\[(?:\d{1,9}|earlier conversation,?) (?:user|assistant|tool|client)\b|Last date))"
)


def render_pins(pins: Sequence[Pin], *, after_task: bool = False) -> str:
    """Returns the blocks for `pins`, which are in conversation order."""
    quotes = [pin for pin in pins if pin.source not in {"operator", "knowledge"}]
    blocks = [block("user_quotes", "\n".join([SINCE_TASK if after_task else QUOTES, *_lines(quotes)]))] * bool(quotes)
    for source, lead_in in (("knowledge", LONG_TERM), ("operator", OPERATOR)):
        if rules := [f"- {pin.text}" for pin in pins if pin.source == source]:
            blocks.append(block("pinned_rules", "\n".join([lead_in, *rules])))
    return "\n\n".join(blocks)


def speaker_of(message: Message) -> str:
    return one_line(message.name.replace("]", ""), 40)


def label(pin: Pin) -> str:
    role = "assistant" if pin.kind == "reply" else "user"
    return message_label(pin.first_number - 1 if pin.first_number else pin.position, role, pin.speaker, pin.date)


def message_label(position: int, role: str, *details: str) -> str:
    """Returns what stands before a quotation. A negative position is in an earlier conversation."""
    where = "earlier conversation," if position < 0 else position + 1
    return f"[{', '.join(filter(None, [f'{where} {role}', *details]))}] "


def quoted(pin: Pin) -> str:
    return unlabelled(f"{pin.text} [{pin.context}]" if pin.context else pin.text)


def unlabelled(text: str) -> str:
    """Marks any line of a quotation that could pass for another message's label."""
    return _LABEL.sub("\n> ", text)


def outcome_note(pin: Pin) -> str:
    return f' [the assistant\'s work on this ended with "{pin.outcome}"]' if pin.outcome else ""


def _lines(pins: Sequence[Pin]) -> Iterator[str]:
    """Yields a line for each message. An ellipsis stands where something between two of its sentences is left out."""
    for _, group in groupby(pins, lambda pin: (pin.position, pin.turn or pin.text, pin.speaker, pin.kind == "reply")):
        said = list(group)
        line = label(max(said, key=lambda pin: pin.date)) + quoted(said[0])
        for before, pin in pairwise(said):
            line += (pin.gap if before.start + len(before.text + pin.gap) == pin.start else " … ") + quoted(pin)
        yield line + outcome_note(said[-1])


def fit_pins(pins: Sequence[Pin], budget: int, tokenizer: Tokenizer) -> tuple[list[Pin], list[Pin]]:
    """Returns the pins whose blocks fit, in order, and the rest. An operator's go first, and none is cut short."""
    if tokenizer.count(render_pins(pins)) <= budget:
        return list(pins), []
    chosen: dict[Pin, None] = {}
    room = budget
    for pin in sorted(pins, key=lambda pin: (pin.source == "operator", pin.weight))[::-1]:
        has_block = any(pin.source == each.source for each in chosen)
        cost = tokenizer.count(f"{label(pin)}{quoted(pin)}\n" if has_block else f"{render_pins([pin])}\n\n")
        if cost <= room:
            chosen[pin], room = None, room - cost
    # Lines can count for more together than apart, and escaping lengthens them.
    while tokenizer.count(render_pins(kept := [pin for pin in pins if pin in chosen])) > budget and chosen:
        chosen.popitem()
    return kept, [pin for pin in pins if pin not in chosen]
