"""Names the keys under which things are stored. These names are part of the stored format.

The part in braces is the Redis Cluster slot, so that one conversation's keys are read in one round trip.
"""

import time
from enum import StrEnum, auto

from context_mode.context.transcript import Transcript
from context_mode.formats.message import digest_of

DEFAULT_TENANT = "default"
ALL_SESSIONS = "sessions"
DUE_SESSIONS = "register:due"
"""A ranking, with the session that expires soonest at the top."""
LINK = "link"
ENDING = "ending"


class Part(StrEnum):
    """A session is one map for each of these."""

    ABOUT = auto()
    """`tip` holds a `LatestRequest`; any other field holds an `Edit` under its id."""
    CHAIN = auto()
    """A prefix hash -> the one before it, then the message's digest."""
    TEXTS = auto()
    """A digest -> a message as JSON, or a block's text as JSON. Each is stored once."""
    HISTORY = auto()
    """A number -> a `LoggedTurn`. A field named by a turn's id says that its client never got the reply."""
    REQUESTS = auto()
    TOTALS = auto()
    """Counters; `side_cost:<request>` is what that request's summaries and checks cost."""
    CHECKPOINTS = auto()
    RESUMED = auto()
    """A checkpoint's id -> the checkpoint, kept for as long as a conversation stands on it."""
    CONFLICTS = auto()
    RATINGS = auto()
    OWNED = auto()
    """Its entry in the register, and the keys outside the session that hold its text or its name."""


EXPIRING_PARTS = tuple(part for part in Part if part is not Part.OWNED)


def session_key(session: str, part: Part) -> str:
    return f"session:{{{session}}}:{part}"


def prefix_key(kind: str, transcript: Transcript, length: int, variant: str = "") -> str:
    return line_key(kind, transcript, transcript.prefixes[length], variant)


def line_key(kind: str, transcript: Transcript, prefix: str, variant: str = "") -> str:
    opening = transcript.prefixes[min(1, len(transcript))]
    return f"{kind}:{{{opening[:8]}}}:{prefix}:{variant}"


def owner_of(tenant: str, person: str) -> str:
    """Returns the digest under which a person's data is stored, or "" if there is no person."""
    return digest_of(tenant, person) if person else ""


def owner_key(kind: str, owner: str) -> str:
    """Returns a key of one person's. `kind` is `sessions` (a ranking), or `rules`, `sightings` or `owned` (maps)."""
    return f"person:{{{owner}}}:{kind}"


def person_key(kind: str, tenant: str, person: str) -> str:
    return owner_key(kind, owner_of(tenant, person))


def day_key(moment: float) -> str:
    """Returns the key of the counters for one UTC day, under `<mode>@<model>|<policy>|<counter>`."""
    return f"totals:{time.strftime('%Y-%m-%d', time.gmtime(moment))}"
