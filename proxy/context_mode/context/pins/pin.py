"""A pin: something that was said and must outlive every cut. Its text is always word for word."""

from dataclasses import dataclass

from context_mode.formats.message import digest_of


@dataclass(frozen=True, slots=True)
class Pin:
    """This form is stored, so a field is never renamed, and a new one has a default."""

    text: str
    position: int = -1
    """Of the message that states it; -1 when it does not come from this transcript."""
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
