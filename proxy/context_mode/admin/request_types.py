"""What the admin API answers about requests."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from context_mode.admin.memory_types import MemoryRow
from context_mode.admin.message_types import ClientMessage, PromptMessage
from context_mode.admin.shadow import TrialRow
from context_mode.context.material.listing import Listing
from context_mode.formats.message import Json
from context_mode.sessions.records import Cited, Layers, Spending

Delivery = Literal["answered", "refused", "failed", "abandoned", "cut", "trial"]
"""Whether a model read a prompt. `cut` means that its server silently dropped a part, and a `trial` is never sent."""


@dataclass(frozen=True)
class Mark:
    start: int
    stop: int


@dataclass(frozen=True)
class Place:
    """A text in a request. `kind` is a role, the kind of a block, `reasoning`, `tools` or `lookup`."""

    kind: str
    position: int | None
    text: str
    marks: Sequence[Mark] = ()


@dataclass(frozen=True)
class WordSearch:
    verdict: str
    in_prompt: bool
    client: list[Place]
    prompt: list[Place]


@dataclass(frozen=True)
class RequestRow:
    id: str
    time: float
    turn: int
    messages: int
    model: str
    mode: str
    policy: str
    route: str
    reason: str
    recall_reason: str
    fallbacks: tuple[str, ...]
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


@dataclass(frozen=True)
class RequestList:
    requests: list[RequestRow]


@dataclass(frozen=True, kw_only=True)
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


@dataclass(frozen=True)
class Preview:
    """What a request would send. In modes `off` and `shadow` nothing is counted, and the lists are empty."""

    mode: str
    route: str
    reason: str
    body: Json
    sent: list[ClientMessage]
    seen: list[PromptMessage]
    policy: str = ""
    recall_reason: str = ""
    fallbacks: tuple[str, ...] = ()
    window: int | None = None
    tokens_before: int | None = None
    tokens_after: int | None = None
    layers: Layers | None = None
    cited: tuple[Cited, ...] = ()
    material: Sequence[Listing] = ()


@dataclass(frozen=True)
class Rating:
    """A rating of an answer. This form is stored, so a field is never renamed."""

    request: str
    rating: int
    time: float
