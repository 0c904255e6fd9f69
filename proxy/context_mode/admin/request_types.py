"""Describes what the admin API answers about requests and their messages."""

from collections.abc import Sequence
from typing import Literal

from context_mode.admin import Schema
from context_mode.admin.memory_types import MemoryRow
from context_mode.context.material.listing import Listing
from context_mode.context.prompt.injected import Cited, Recalled
from context_mode.fallbacks import Fallback
from context_mode.formats.message import Json
from context_mode.sessions.records import Layers, Lost, Spending

FALLBACK_WORDS = {fallback.value: fallback.meaning for fallback in Fallback}

Fate = Literal["kept", "shortened", "quoted", "recalled", "pinned", "summarised", "left_out"]
Origin = Literal["system", "message", "head", "lasting"]
Delivery = Literal["answered", "refused", "failed", "abandoned", "cut", "trial"]
"""Whether a model read a prompt. `cut` means that its server silently dropped a part, and a `trial` is never sent."""


class MessageRow(Schema):
    position: int | None
    """It counts from 0, and is None for the leading system text. Pages and prompts number a message from 1."""
    role: str
    text: str
    """Its text, then a line for each call."""
    message: Json


class QuotedPart(Schema):
    """Words of a message that are in the prompt. The offsets are into its `text`, in code points."""

    start: int
    stop: int
    by: Fate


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


class Block(Schema):
    kind: str
    """`pins`, `summary`, `material`, `note`, `rules`, `knowledge` or `recall`; any other is the name of its tag."""
    text: str
    earlier: bool = False
    """It was brought for an earlier question, and stays so that the prompt's past does not change."""
    follows: bool = False
    """It comes after the message's own text."""


class PromptMessage(MessageRow):
    """A message of the prompt. `message` is what went upstream, which is the proxy's `blocks` around its `text`."""

    blocks: list[Block]
    shortened: bool
    origin: Origin
    """A `head` holds only blocks, where no user message could. `lasting` is what is still sent of folded ones."""


class Decision(Schema):
    """What the proxy chose to do with a request, and why."""

    mode: str
    route: str
    reason: str
    recall_reason: str
    fallbacks: tuple[str, ...]


class TrialRow(Decision):
    changed: bool
    compacted: bool
    rescued: bool
    refusal: str
    """The error that the client would have got. If there is one, no prompt was built."""
    layers: Layers
    tokens: int
    cost: float | None
    lost: tuple[Lost, ...] | None
    """None where there was no reply to check, or nothing would have been cut."""


class Place(Schema):
    """A text in a request. `kind` is a role, the kind of a block, `reasoning`, `tools` or `lookup`."""

    kind: str
    position: int | None
    text: str
    marks: Sequence[tuple[int, int]] = ()


class WordSearch(Schema):
    verdict: str
    in_prompt: bool
    client: list[Place]
    prompt: list[Place]


class RequestRow(Decision):
    id: str
    time: float
    turn: int
    messages: int
    model: str
    policy: str
    status: int
    window: int | None
    tokens_before: int
    tokens_after: int
    layers: Layers
    compacted: bool
    side: bool
    added_ms: float
    spending: Spending
    side_cost: float
    rating: int | None
    format: str
    cache_miss: str | None
    """Why the provider's cache was missed, if it was."""
    shadow: TrialRow | None
    """In mode `shadow`, what the policy would have done. The other fields tell what happened."""
    error: str
    """The upstream's message; or the proxy's own, where `route` is `unsent`."""
    opening: str
    """How its newest message begins; in a search, the text around the words."""


class RequestList(Schema):
    requests: list[RequestRow]


class RequestDetail(RequestRow):
    session: str
    delivery: Delivery
    sent: list[ClientMessage]
    seen: list[PromptMessage]
    material: list[Listing]
    """The long texts that were at stake, with their versions and why each was sent or not."""
    cited: tuple[Cited, ...]
    memories: list[MemoryRow]
    memories_removed: int
    """How many more passages it was shown, which have left memory since."""
    shadow_sent: Sequence[ClientMessage] = ()
    shadow_material: Sequence[Listing] = ()
    shadow_seen: Sequence[PromptMessage] = ()
    """The same three for the prompt that the policy would have sent. No model saw it."""
    shadow_reply: str = ""
    """The real reply, where it may have used something that the policy would have left out."""
    found: WordSearch | None = None
    """Where the words of `q` are. `shadow_found` is the same for the policy's prompt."""
    shadow_found: WordSearch | None = None


class Preview(Decision):
    """What a request would send. In modes `off` and `shadow` nothing is counted, and the lists are empty."""

    body: Json
    sent: Sequence[ClientMessage] = ()
    seen: Sequence[PromptMessage] = ()
    policy: str = ""
    window: int | None = None
    tokens_before: int | None = None
    tokens_after: int | None = None
    layers: Layers | None = None
    cited: tuple[Cited, ...] = ()
    material: Sequence[Listing] = ()


class Rating(Schema):
    """A rating of an answer. This form is stored, so a field is never renamed."""

    request: str
    rating: int
    time: float


class FallbackList(Schema):
    fallbacks: dict[str, str]
