"""The admin API's types for a message, as the client sent it or as the prompt has it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from context_mode.context.past import Recalled
from context_mode.formats.message import Json

Fate = Literal["kept", "shortened", "quoted", "recalled", "pinned", "summarised", "left_out"]
Origin = Literal["system", "message", "head", "lasting"]


@dataclass(frozen=True)
class MessageRow:
    position: int | None
    """It counts from 0, and is None for the leading system text. Pages and prompts number a message from 1."""
    role: str
    text: str
    """Its text, then a line for each call."""
    message: Json


@dataclass(frozen=True)
class QuotedPart:
    """Words of a message that are in the prompt. The offsets are into its `text`, in code points."""

    start: int
    stop: int
    by: Fate


@dataclass(frozen=True)
class ClientMessage(MessageRow):
    fate: Fate
    """The first that applies, in the order of `Fate`."""
    whole: bool
    """Every word of its `text` is in the prompt."""
    pinned: bool = False
    recalled: Sequence[Recalled] = ()
    """The parts that were recalled for the newest question, each with its score."""
    parts: Sequence[QuotedPart] = ()
    """The parts that are in the prompt, of a message that was not kept."""
    lasting: bool = False
    """It is folded, but its tools, its setting or its provider's compaction are still sent."""
    reasoning_left_out: bool = False
    call: str = ""
    """For a tool's result, the call that it answers."""


@dataclass(frozen=True)
class Block:
    kind: str
    """`pins`, `summary`, `material`, `note`, `rules`, `knowledge` or `recall`; any other is the name of its tag."""
    text: str
    earlier: bool = False
    """It was brought for an earlier question, and stays so that the prompt's past does not change."""
    follows: bool = False
    """It comes after the message's own text."""


@dataclass(frozen=True)
class PromptMessage(MessageRow):
    """A message of the prompt. `message` is what went upstream, which is the proxy's `blocks` around its `text`."""

    blocks: list[Block]
    shortened: bool
    origin: Origin
    """A `head` holds only blocks, where no user message could. `lasting` is what is still sent of folded ones."""
