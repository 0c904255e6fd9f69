"""What the admin API answers about checkpoints."""

from dataclasses import dataclass
from typing import Literal

from context_mode.admin.message_types import MessageRow
from context_mode.context.pins.pin import Pin
from context_mode.context.steering import Carried
from context_mode.sessions.records import Layers

CheckpointKind = Literal["compaction", "manual", "imported"]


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
    """It is on the branch that the user is on."""
    restored: bool
    """Its messages are back in the prompt."""


@dataclass(frozen=True)
class Stage:
    """The prompt on one side of a checkpoint. The messages from position `cut` on are sent as they came."""

    pins: tuple[Pin, ...]
    summary: str
    cut: int
    layers: Layers
    tokens: int
    working_state: str = ""


@dataclass(frozen=True)
class CheckpointDetail:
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
