"""A pin: something the user said that must outlive every cut. Its text is always word for word."""

from dataclasses import dataclass

from context_mode.context.message import digest_of


@dataclass(frozen=True, slots=True)
class Pin:
    text: str
    position: int = -1
    """Of the message that states it; -1 when it does not come from this transcript."""
    kind: str = "rule"
    """`rule`, `preference` or `decision`."""
    weight: float = 1.0
    """From 0 to 1: how plainly the words ask to be kept. It ranks pins that do not all fit."""
    source: str = "user"
    """`user`, `summariser`, `operator` or `checkpoint`."""

    @property
    def id(self) -> str:
        return digest_of(self.text)[:12]
