"""Defines the stored records of a session. A field is never renamed, and a new one has a default."""

from dataclasses import dataclass, field
from typing import Literal

from context_mode.context.blocks import block_tokens
from context_mode.context.compaction import Compaction, Head
from context_mode.context.compaction.edits import Carried
from context_mode.context.pins.pin import Pin
from context_mode.context.prompt.injected import Cited, Recalled
from context_mode.context.prompt.tail import Cut, Tail
from context_mode.text.tokens import Tokenizer

UNSENT = "unsent"
"""The route of a request that the proxy refused, or whose client left before there was an answer."""

Baseline = Literal["", "client_compaction", "too_long"]
"""Why a request is compared with less than its whole history: its client would have compacted, or it did not fit."""


@dataclass(frozen=True)
class LatestRequest:
    """Describes a session's latest request, not counting side requests."""

    tenant: str
    person: str
    name: str
    project: str
    created: float
    time: float
    request: str
    length: int
    prefix: str
    tokens: int
    turns: int
    title: str
    model: str
    mode: str
    policy: str
    resume: str = ""
    anchor: tuple[int, str] | None = None
    """The length and prefix hash that the next request will repeat, where an operator's edit hangs."""
    answered: tuple[int, str] | None = None
    """The same without the newest question."""
    continued: bool = False
    """The session has had more than one turn."""
    opening: tuple[str, ...] = ()
    marks: tuple[str, ...] = ()
    """With `opening`, what a trimmed request is compared with; see `finder`."""
    trimmed: bool = False
    """Its client has at some time dropped part of the history."""
    just_trimmed: bool = False
    """It did so for this request."""
    credential: str | None = None


@dataclass(frozen=True)
class Layers:
    """A prompt's tokens. Constraints are system text, tools and pins; recall includes knowledge."""

    constraints: int = 0
    memory: int = 0
    tail: int = 0
    recall: int = 0

    @classmethod
    def of(cls, fixed: int, head: Head, tail: Tail, tokenizer: Tokenizer) -> "Layers":
        pins, summary, note = (block_tokens(text, tokenizer) for text in head.blocks)
        return cls(fixed + pins + block_tokens(head.after, tokenizer), summary + note, tail.tokens)

    @property
    def total(self) -> int:
        return self.constraints + self.memory + self.tail + self.recall


@dataclass(frozen=True)
class View:
    """Holds enough to rebuild what the client sent and what the model saw. Its strings are digests of stored texts."""

    length: int
    prefix: str
    system: tuple[str, ...] = ()
    sent_system: tuple[str, ...] = ()
    cut: Cut = field(default_factory=Cut)
    pins: str = ""
    summary: str = ""
    note: str = ""
    brought: str = ""
    shortened: str = ""
    """A list of pairs: a position, and the digest of its excerpt."""
    pinned: tuple[int, ...] = ()
    recalled: tuple[Recalled, ...] = ()
    cited: tuple[Cited, ...] = ()
    added: tuple[tuple[int, str], ...] | None = None
    """The position and the digest of every brought block. None where `brought` is on the last user message."""
    reasoning_from: int = 0
    remembered: str = ""
    """A list of pairs: a position, and the memories sent there. They are stored apart, so that they can be removed."""
    tools: str = ""
    """A list of the definitions of its tools and of its output schema."""
    looked_up: str = ""
    """A list of what the recall tool returned to the model."""
    after: str = ""
    """The part of the head that follows the task's text."""
    material: str = ""
    """A list with the fields of a `Listing` for each piece of material that the cut reaches."""


@dataclass(frozen=True)
class Spending:
    """What a call used and cost. Costs are in US dollars, and None where the model has no known price."""

    prompt_tokens: int = 0
    cached_tokens: int = 0
    completion_tokens: int = 0
    reported: bool = False
    """Whether the provider gave these counts; if not, they are the proxy's estimates."""
    cost: float | None = None
    cost_without_proxy: float | None = None
    relative_cost: float = 0
    """In uncached prompt tokens, like the next. 0 where not even the proportions of the prices are known."""
    relative_cost_without_proxy: float = 0
    prompt_tokens_without_proxy: int = 0
    baseline: Baseline = ""


@dataclass(frozen=True)
class Lost:
    """Words of a reply, and the earlier sentence that holds them."""

    text: str
    position: int
    source: str


@dataclass(frozen=True)
class Trial:
    """What the policy would have done with a request in mode `shadow`. No model saw any of it."""

    mode: str
    too_long: bool = False
    """The model refused the request as too long, or silently cut it."""
    refusal: str = ""
    """The policy's own error. If there is one, it built no prompt."""
    route: str = ""
    reason: str = ""
    recall_reason: str = ""
    fallbacks: tuple[str, ...] = ()
    changed: bool = False
    compacted: bool = False
    layers: Layers = field(default_factory=Layers)
    view: View | None = None
    spending: Spending = field(default_factory=Spending)
    summaries: tuple[Spending, ...] = ()
    """The calls that it would have paid for, and that were not made."""
    lost: tuple[Lost, ...] | None = None
    """What the real reply used and this prompt lacked. None if nothing was cut, or there was no reply."""
    reply: str = ""
    """The real reply, if it has something in `lost`."""

    @property
    def rescued(self) -> bool:
        return self.too_long and not self.refusal


@dataclass(frozen=True, kw_only=True)
class RequestRecord:
    id: str
    time: float
    model: str
    mode: str
    policy: str
    route: str
    reason: str
    recall_reason: str = ""
    fallbacks: tuple[str, ...]
    status: int
    window: int | None = None
    tokens_before: int
    layers: Layers = Layers()
    turn: int
    added_ms: float = 0
    view: View
    spending: Spending = Spending()
    compacted: bool = False
    """A compaction took effect at this request."""
    side: bool = False
    """A request beside the conversation, such as one for a title."""
    format: str = "chat"
    follows: str = ""
    """The request that was its session's newest before it."""
    continues: bool = False
    """Its history extends that request's."""
    schemas: str = ""
    """A digest of its tools and output schema."""
    cache_seconds: float | None = None
    """How long the provider is taken to keep its cache."""
    most_tokens: int = 0
    """The most that its prompt could have counted."""
    error: str = ""
    """Why there was no answer, or not all of one."""
    trial: Trial | None = None


@dataclass(frozen=True)
class Checkpoint:
    """Records a compaction. It folded from `before.cut.at` to `after.cut.at` in the history that ends at `prefix`."""

    id: str
    time: float
    reason: str
    tenant: str
    person: str
    request: str
    length: int
    prefix: str
    window: int | None
    before: Compaction
    after: Compaction
    layers_before: Layers
    layers_after: Layers
    carried: Carried
    kind: Literal["compaction", "manual", "imported"] = "compaction"
    as_imported: Carried | None = None
    """What an imported checkpoint carried before an operator edited it."""
    credential: str | None = None
    """The stamp that says who may resume it; see `credentials`."""


@dataclass(frozen=True)
class Conflict:
    id: str
    time: float
    request: str
    pin: Pin
    against: str
    source: Literal["reply", "rule"]
    position: int
    """The position of the message that holds `against`."""
    stands: Literal["open", "pin", "new", "lapsed"] = "open"
    """`lapsed` is never stored: the admin API gives it once the pin that was at stake is gone."""
    times: int = 1
    """How many replies have gone against the pin. `against` is from the first."""
