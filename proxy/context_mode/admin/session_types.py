"""What the admin API answers about sessions, their pins and an operator's edits."""

from dataclasses import dataclass
from typing import Literal

from context_mode.admin.checkpoint_types import CheckpointRow
from context_mode.context.material.listing import Listing
from context_mode.costs.totals import Totals
from context_mode.sessions.records import Conflict

PinState = Literal["pinned", "in_tail", "spare"]


Departure = Literal["taken_back", "removed", "lost_conflict"]


@dataclass(frozen=True)
class SessionRow:
    id: str
    totals: Totals
    title: str = ""
    tenant: str = ""
    credential: str = ""
    """The id of the provider key that its newest request came under, unless callers are one tenant."""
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
    """`pinned` is quoted in the head, `in_tail` is in a message that is still sent, and `spare` has no room."""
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


@dataclass(frozen=True, kw_only=True)
class SessionDetail(SessionRow):
    window: int | None
    pins: list[PinRow]
    former_pins: list[FormerPin]
    material: tuple[Listing, ...]
    """The long texts that the standing compaction reaches."""
    working_state: str
    summary: str
    summary_corrected: bool
    stranded_edits: list[EditRow]
    """The edits that do not apply, because the user has changed an earlier message since."""
    checkpoints: list[CheckpointRow]
    """The oldest is first, as with conflicts and requests."""
    conflicts: list[Conflict]


@dataclass(frozen=True)
class Summary:
    summary: str


@dataclass(frozen=True)
class ConflictList:
    conflicts: list[Conflict]


@dataclass(frozen=True)
class Deleted:
    deleted: str
    sessions: int = 0
    rules: int = 0
    remembered: int = 0
    """Conversations that left the person's memory."""


@dataclass(frozen=True)
class HandOver:
    """Two credentials, each as its id. A request may give the provider key itself instead."""

    old: str
    new: str
