"""The admin API's answers. Each is sent as JSON, field for field; those of `stats` are in `figures`.

Times are seconds since 1970, costs are US dollars, and a position counts from 0 after the leading system text.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from context_mode.admin.messages import Said, Seen, Sent
from context_mode.admin.shadow_shapes import ShadowTotals, TrialRow
from context_mode.context.pins.pin import Pin
from context_mode.context.steering import Carried
from context_mode.formats.message import Json
from context_mode.knowledge.documents import CollectionInfo, DocumentInfo
from context_mode.sessions.records import Cited, Conflict, Layers, Spending

PinState = Literal["pinned", "in_tail", "spare"]
Departure = Literal["taken_back", "replaced", "removed", "lost_conflict"]
CheckpointKind = Literal["compaction", "manual", "imported"]


@dataclass(frozen=True)
class Caveat:
    """An estimate in the totals, or a gap in them."""

    code: str
    count: int
    message: str


@dataclass(frozen=True)
class Totals:
    """Costs are None where no request had a known price. A request that failed adds no tokens and no cost."""

    requests: int
    compactions: int
    recalls: int
    tokens_before: int
    tokens_after: int
    """These two are the proxy's own counts, of requests alone."""
    prompt_tokens: int
    """As the provider counts them, summaries and checks included."""
    prompt_tokens_without_proxy: int
    completion_tokens: int
    cached_tokens: int
    cache_hit: float | None
    """The share of the prompt tokens that providers reported which they read from their cache."""
    side_calls: int
    side_tokens: int
    side_cost: float
    cost: float | None
    """Summaries and checks included."""
    cost_without_proxy: float | None
    saved: float | None
    """Negative for a loss."""
    cost_share: float | None
    """The cost over that without the proxy. It is known also where only the proportions of the prices are."""
    estimated: bool
    """Some of what was spent was not reported. What would have been spent without the proxy is always an estimate."""
    caveats: list[Caveat]
    fallbacks: dict[str, int]
    trimmed: int = 0
    """Requests whose client had dropped the start of the history."""
    with_documents: int = 0
    """Requests that were given passages from documents."""
    shadow: ShadowTotals | None = None


@dataclass(frozen=True)
class SessionRow:
    id: str
    totals: Totals
    title: str = ""
    tenant: str = ""
    user: str = ""
    name: str = ""
    project: str = ""
    model: str = ""
    mode: str = ""
    policy: str = ""
    resumed_from: str = ""
    created: float = 0
    time: float = 0
    messages: int = 0
    turns: int = 0
    tokens: int = 0
    damaged: bool = False
    """Some of its records cannot be read."""
    found: str = ""
    """In a search, the text around the words, if they are in a message."""


@dataclass(frozen=True)
class SessionPage:
    sessions: list[SessionRow]
    next_offset: int | None
    """The `offset` of the next page, if there may be one."""


@dataclass(frozen=True)
class PinRow:
    id: str
    text: str
    kind: str
    source: str
    position: int | None
    state: PinState
    """In the head; or its message is still sent whole; or past the budget."""
    speaker: str = ""
    date: str = ""
    context: str = ""
    signals: tuple[str, ...] = ()


@dataclass(frozen=True)
class FormerPin:
    """A sentence that is no longer quoted, and why."""

    text: str
    position: int | None
    reason: Departure
    by: str = ""
    """The words that took its place."""
    by_position: int | None = None


@dataclass(frozen=True)
class EditRow:
    action: str
    """`pin`, `unpin` or `summary`."""
    text: str


@dataclass(frozen=True)
class EditList:
    edits: list[EditRow]


@dataclass(frozen=True)
class CheckpointRow:
    id: str
    time: float
    kind: CheckpointKind
    reason: str
    request: str
    folded_messages: int
    tokens_before: int
    tokens_after: int
    restorable: bool
    """It is on the session's present line."""
    restored: bool
    """Its messages are back in the prompt."""


@dataclass(frozen=True, kw_only=True)
class SessionDetail(SessionRow):
    window: int | None
    pins: list[PinRow]
    former_pins: list[FormerPin]
    working_state: str
    summary: str
    summary_corrected: bool
    stranded_edits: list[EditRow]
    """They do not apply, because the user has changed an earlier message since."""
    checkpoints: list[CheckpointRow]
    """Oldest first, as are conflicts and requests."""
    conflicts: list[Conflict]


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


@dataclass(frozen=True)
class MemoryRow:
    """A remembered message, or the passage of one that a request was shown."""

    id: str
    session: str
    product: str
    """Where it was imported from. It then has no session to open."""
    role: str
    date: str
    text: str
    match: tuple[int, int] | None
    """Where in `text` a search found it."""
    score: float
    signal: str


@dataclass(frozen=True)
class MemoryPage:
    conversations: int
    tokens: int
    memories: list[MemoryRow]


@dataclass(frozen=True)
class Imported:
    session: str
    messages: int
    added: int


@dataclass(frozen=True, kw_only=True)
class RequestDetail(RequestRow):
    session: str
    sent: list[Sent]
    seen: list[Seen]
    cited: tuple[Cited, ...]
    memories: list[MemoryRow]
    memories_removed: int
    """How many more passages it was shown, which have left memory since."""
    shadow_sent: Sequence[Sent] = ()
    shadow_seen: Sequence[Seen] = ()
    """The same two for the prompt that the policy would have sent. No model saw it."""


@dataclass(frozen=True)
class Preview:
    """In modes `off` and `shadow` nothing is counted, and the lists are empty."""

    mode: str
    route: str
    reason: str
    body: Json
    sent: list[Sent]
    seen: list[Seen]
    policy: str = ""
    recall_reason: str = ""
    fallbacks: tuple[str, ...] = ()
    window: int | None = None
    tokens_before: int | None = None
    tokens_after: int | None = None
    layers: Layers | None = None
    cited: tuple[Cited, ...] = ()


@dataclass(frozen=True)
class Stage:
    """The three layers on one side of a checkpoint. The tail is the messages from position `cut` on."""

    pins: tuple[Pin, ...]
    summary: str
    cut: int
    layers: Layers
    tokens: int
    working_state: str = ""


@dataclass(frozen=True)
class CheckpointDetail:
    """This is also the file that is exported and imported."""

    format: Literal[1]
    id: str
    session: str
    tenant: str
    user: str
    time: float
    kind: CheckpointKind
    reason: str
    request: str
    window: int | None
    before: Stage
    after: Stage
    carried: Carried
    """What a conversation that resumes from it starts with."""
    folded: list[Said]


@dataclass(frozen=True)
class Restored:
    checkpoint: str
    session: str
    fits: bool
    tokens: int
    """The size of the newest request with the messages back in it."""
    window: int | None
    message: str
    changes: bool
    """False where the session already stands as it did then."""


@dataclass(frozen=True)
class Summary:
    summary: str


@dataclass(frozen=True)
class ConflictList:
    conflicts: list[Conflict]


@dataclass(frozen=True)
class Rating:
    """Also stored, so a field is never renamed."""

    request: str
    rating: int
    time: float


@dataclass(frozen=True)
class RuleRow:
    id: str
    text: str
    time: float
    projects: tuple[str, ...]
    """Empty for a rule that was added by hand."""


@dataclass(frozen=True)
class RuleList:
    rules: list[RuleRow]


@dataclass(frozen=True)
class CollectionList:
    collections: list[CollectionInfo]


@dataclass(frozen=True)
class DocumentList:
    documents: list[DocumentInfo]


@dataclass(frozen=True)
class Deleted:
    deleted: str
    sessions: int = 0
    rules: int = 0
    remembered: int = 0
    """Conversations that left the person's memory."""
