"""Describes what the admin API answers about requests and their messages."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from context_mode.admin.memory_types import MemoryRow
from context_mode.context.material.listing import Listing
from context_mode.context.prompt.injected import Recalled
from context_mode.fallbacks import Fallback
from context_mode.formats.message import Json
from context_mode.sessions.records import Cited, Layers, Lost, Spending

_INSTEAD = "so the summary only quotes the conversation"

FALLBACK_WORDS: dict[str, str] = {
    Fallback.STORE_UNAVAILABLE: "Redis or SQLite did not answer, so the prompt was built from the request alone.",
    Fallback.RECORD_DAMAGED: "A stored record could not be read, so it was ignored.",
    Fallback.VECTORS_UNAVAILABLE: "Chroma did not answer, so recall embedded again, and documents went by words.",
    Fallback.EMBEDDER_FAILED: "The embedder failed, so the search went by words alone.",
    Fallback.KNOWLEDGE_UNAVAILABLE: "The documents could not be searched, so the model got no passages.",
    Fallback.SUMMARY_FAILED: f"The summariser failed, {_INSTEAD}.",
    Fallback.SUMMARY_REJECTED: f"The summariser's reply was of no use, {_INSTEAD}.",
    Fallback.SUMMARY_LATE: f"The summariser missed its deadline, {_INSTEAD}.",
    Fallback.HISTORY_REWRITTEN: f"The client rewrites its history on every turn, {_INSTEAD}.",
    Fallback.RECALL_FAILED: "A bug in the proxy stopped recall, so nothing was recalled.",
    Fallback.REWRITE_FAILED: "A bug in the proxy stopped the rewrite, so the request was left as it came.",
    Fallback.WINDOW_UNKNOWN: "The model's window is not known, so nothing was cut to fit it. Set --window.",
    Fallback.OVERFLOW_REFITTED: "The model refused the prompt as too long, so a shorter one was sent.",
    Fallback.MAX_TOKENS_LOWERED: "The limit on the answer's length left no room for the prompt, so it was lowered.",
    Fallback.MESSAGE_EXCERPTED: "A message was too large to send whole, so the model got an excerpt.",
    Fallback.ATTACHMENTS_LEFT_OUT: "The body was refused as too large, so the oldest images and files were left out.",
    Fallback.PINS_LEFT_OUT: "The operator's or a checkpoint's pins did not all fit, so some were not sent.",
    Fallback.CHECKPOINT_LOST: "The checkpoint that this conversation resumed is gone from the store.",
    Fallback.MODEL_FALLBACK: "The model was busy or failed, so the route's next model was asked.",
    Fallback.FIXED_REPLY: "The model gave no answer, so the client got the policy's fixed reply.",
    Fallback.REASONING_LEFT_OUT: "The model refused its earlier reasoning, so the prompt was sent again without it.",
    Fallback.TOOLS_LEFT_OUT: "The model cannot have a provider's built-in tool, and was told that it lacks it.",
    Fallback.ADDITION_REFUSED: "The server refused a field that the proxy added, so it was sent again without it.",
    Fallback.HISTORY_NOT_MANAGED: "The provider holds the history, so the request was passed on as it came.",
    Fallback.SHADOW_SKIPPED: "Too many requests were waiting for their trial in shadow mode, so this one got none.",
    Fallback.HISTORY_UNMATCHED: "The messages did not match the stored history, so they were sent without it.",
}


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


@dataclass(frozen=True)
class TrialRow:
    mode: str
    route: str
    reason: str
    recall_reason: str
    fallbacks: tuple[str, ...]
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


Delivery = Literal["answered", "refused", "failed", "abandoned", "cut", "trial"]
"""Whether a model read a prompt. `cut` means that its server silently dropped a part, and a `trial` is never sent."""


@dataclass(frozen=True)
class Place:
    """A text in a request. `kind` is a role, the kind of a block, `reasoning`, `tools` or `lookup`."""

    kind: str
    position: int | None
    text: str
    marks: Sequence[tuple[int, int]] = ()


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


@dataclass(frozen=True)
class FallbackList:
    fallbacks: dict[str, str]
