"""A message in the admin API's answers: as the client sent it, or as the model saw it."""

from dataclasses import dataclass
from typing import Literal

from context_mode.context.past import Recalled
from context_mode.formats.message import Json

Fate = Literal["kept", "shortened", "recalled", "pinned", "summarised", "left_out"]
Origin = Literal["system", "message", "head", "lasting"]


@dataclass(frozen=True)
class Said:
    position: int | None
    """None for leading system text."""
    role: str
    text: str
    """Its text, then a line for each call."""
    message: Json


@dataclass(frozen=True)
class SentPart:
    """Words of a message that reached the model. The offsets are into its `text`, in code points."""

    start: int
    stop: int
    by: Fate


@dataclass(frozen=True)
class Sent(Said):
    fate: Fate
    """The first that applies, in the order of `Fate`."""
    pinned: bool
    recalled: list[Recalled]
    """For the newest question, each with its score."""
    parts: list[SentPart]
    """Empty for a message that was kept."""
    whole: bool
    """Every word of its `text` reached the model."""
    lasting: bool = False
    """It is folded, but its tools, its setting or its provider's compaction are still sent."""
    reasoning_left_out: bool = False
    call: str = ""
    """For a tool's result, the call that it answers."""


@dataclass(frozen=True)
class Block:
    kind: str
    """`pins`, `summary`, `note`, `rules`, `knowledge` or `recall`; any other is the name of its tag."""
    text: str
    earlier: bool = False
    """It was brought for an earlier question, and stays so that the prompt's past does not change."""


@dataclass(frozen=True)
class Seen(Said):
    """`message` is what went upstream: `blocks`, then `text`."""

    blocks: list[Block]
    shortened: bool
    origin: Origin
    """`head` holds only blocks, for want of a user's message; `lasting` is what outlives a cut."""
