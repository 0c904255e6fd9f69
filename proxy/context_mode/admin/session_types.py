"""Describes what the admin API answers about sessions, their checkpoints and an operator's edits."""

from dataclasses import KW_ONLY
from typing import Annotated, Literal

from pydantic import StringConstraints

from context_mode.admin import Schema
from context_mode.admin.request_types import MessageRow
from context_mode.context.compaction.edits import Carried
from context_mode.context.material.listing import Listing
from context_mode.context.pins.pin import Pin
from context_mode.costs.totals import Totals
from context_mode.sessions.records import Conflict, Layers

CheckpointKind = Literal["compaction", "manual", "imported"]
# A blank key, as from a variable that is not set, would stand for every caller who sends no key.
KeyOrId = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class CheckpointRow(Schema):
    id: str
    time: float
    kind: CheckpointKind
    reason: str
    request: str
    folded_messages: int
    tokens_before: int
    tokens_after: int
    restorable: bool
    """It is on the branch that the user is on."""
    restored: bool
    """Its messages are back in the prompt."""


class Stage(Schema):
    """The prompt on one side of a checkpoint. The messages from position `cut` on are sent as they came."""

    pins: tuple[Pin, ...]
    summary: str
    cut: int
    layers: Layers
    tokens: int
    working_state: str = ""


class CheckpointDetail(Schema):
    """A checkpoint in full. This is also the file that is exported and imported."""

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
    folded: list[MessageRow]


class Restored(Schema):
    checkpoint: str
    session: str
    fits: bool
    tokens: int
    """The size of the newest request with the messages back in it."""
    window: int | None
    message: str
    changes: bool
    """False where the session already stands as it did then."""


class SessionRow(Schema):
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


class SessionPage(Schema):
    sessions: list[SessionRow]
    next_offset: int | None
    """The `offset` of the next page, if there may be one."""


class PinRow(Schema):
    id: str
    text: str
    kind: str
    source: str
    position: int | None
    state: Literal["pinned", "in_tail", "spare"]
    """`pinned` is quoted in the head, `in_tail` is in a message that is still sent, and `spare` has no room."""
    speaker: str = ""
    date: str = ""
    context: str = ""
    signals: tuple[str, ...] = ()


class FormerPin(Schema):
    """A sentence that is no longer quoted, and why."""

    text: str
    position: int | None
    reason: Literal["taken_back", "removed", "lost_conflict"]
    by: str = ""
    """The words that took its place."""
    by_position: int | None = None


class EditRow(Schema):
    action: str
    """`pin`, `unpin` or `summary`."""
    text: str


class EditList(Schema):
    edits: list[EditRow]


class SessionDetail(SessionRow):
    _: KW_ONLY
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


class Summary(Schema):
    summary: str


class ConflictList(Schema):
    conflicts: list[Conflict]


class Deleted(Schema):
    deleted: str
    sessions: int = 0
    rules: int = 0
    remembered: int = 0
    """Conversations that left the person's memory."""


class HandOver(Schema):
    """Two credentials, each as its id. A request may give the provider key itself instead."""

    old: KeyOrId
    new: KeyOrId
