"""The blocks in front of the first kept user message. They change only at a compaction or an operator's edit."""

from collections.abc import Sequence
from dataclasses import dataclass

from propcache.api import cached_property

from context_mode.context.blocks import Label, block
from context_mode.context.pins.pin import Pin
from context_mode.context.pins.quoting import render_pins
from context_mode.context.tail import Cut
from context_mode.text.tokens import Tokenizer

SEPARATOR = "\n\n"
SEPARATOR_TOKENS = 2


@dataclass(frozen=True)
class Head:
    pins: Sequence[Pin] = ()
    summary: str = ""
    note: str = ""
    project_rules: str = ""
    working_state: str = ""

    @cached_property
    def blocks(self) -> tuple[str, str, str]:
        """The text of each layer: rules and pins, summary and working state, and the note. Any may be empty."""
        return (
            _joined(_labelled("project_rules", self.project_rules), render_pins(self.pins)),
            _joined(_labelled("conversation_summary", self.summary), _labelled("working_state", self.working_state)),
            _labelled("context_note", self.note),
        )

    @property
    def text(self) -> str:
        return _joined(*self.blocks)

    @property
    def has_operator_pins(self) -> bool:
        return any(pin.source == "operator" for pin in self.pins)

    def tokens(self, tokenizer: Tokenizer) -> int:
        return sum(block_tokens(text, tokenizer) for text in self.blocks)


def block_tokens(text: str, tokenizer: Tokenizer) -> int:
    return tokenizer.count(text) + SEPARATOR_TOKENS if text else 0


def note_on(cut: Cut, attachments: Sequence[str] = ()) -> str:
    if not cut.at:
        return ""
    exception = "" if cut.task is None else f", but for message {cut.task + 1}, which follows"
    attached = f" So are these attachments: {', '.join(attachments)}." if attachments else ""
    return f"Messages 1-{cut.at} of this conversation are left out to save space{exception}.{attached}"


def _labelled(label: Label, text: str) -> str:
    return text and block(label, text)


def _joined(*blocks: str) -> str:
    return SEPARATOR.join(filter(None, blocks))
