"""The blocks that stand in for the folded messages. They change only at a compaction or an operator's edit."""

from collections.abc import Sequence
from dataclasses import dataclass

from propcache.api import cached_property

from context_mode.context.blocks import Label, block
from context_mode.context.pins.pin import Pin
from context_mode.context.pins.quoting import render_pins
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
    material: str = ""
    task: int | None = None
    """The position of the task in hand. What was said after it follows its text, so that all stays in order."""
    later_rules: str = ""

    @cached_property
    def blocks(self) -> tuple[str, str, str]:
        """The text of each layer: rules and quotations, summary and working state, and the index. Any may be empty."""
        earlier = [pin for pin in self.pins if not self._is_later(pin)]
        summary, state = _labelled("conversation_summary", self.summary), _labelled("working_state", self.working_state)
        return (
            _joined(_labelled("project_rules", self.project_rules), render_pins(earlier)),
            _joined(summary, state, _labelled("material", self.material)),
            _labelled("context_note", self.note),
        )

    @cached_property
    def text(self) -> str:
        """What goes in front of the first recent user message."""
        return _joined(*self.blocks)

    @cached_property
    def after(self) -> str:
        """What goes after it."""
        later = list(filter(self._is_later, self.pins))
        return _joined(_labelled("project_rules", self.later_rules), render_pins(later, after_task=True))

    @property
    def has_operator_pins(self) -> bool:
        return any(pin.source == "operator" for pin in self.pins)

    def tokens(self, tokenizer: Tokenizer) -> int:
        return sum(block_tokens(text, tokenizer) for text in (*self.blocks, self.after))

    def _is_later(self, pin: Pin) -> bool:
        return self.task is not None and pin.position > self.task


def block_tokens(text: str, tokenizer: Tokenizer) -> int:
    return tokenizer.count(text) + SEPARATOR_TOKENS if text else 0


def _labelled(label: Label, text: str) -> str:
    return text and block(label, text)


def _joined(*blocks: str) -> str:
    return SEPARATOR.join(filter(None, blocks))
