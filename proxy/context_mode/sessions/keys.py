"""Makes the ids of sessions and records, and names the keys that they are stored under. All are in the stored format.

The part of a key in braces is its Redis Cluster slot, so that one conversation's keys are read in one round trip.
"""

import re
import secrets
import time
from collections.abc import Awaitable, Callable, Sequence
from enum import StrEnum, auto
from itertools import pairwise
from typing import NamedTuple, TypeVar

from context_mode.context.transcript import Transcript
from context_mode.fallbacks import Fallbacks
from context_mode.formats.message import digest_of

Found = TypeVar("Found")
Get = Callable[[Sequence[str]], Awaitable[list[bytes | None]]]

DEFAULT_TENANT = "default"
LATEST = "tip"
ALL_SESSIONS = "sessions"
DUE_SESSIONS = "register:due"
"""A ranking, with the session that expires soonest at the top."""
LINK, ENDING = "link", "ending"
# Prefixes are looked up in ever longer strides, since what is sought is usually near the end.
STRIDES = (0, 16, 76, 136, 500, 5000)
_PLAIN_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,79}")


class Part(StrEnum):
    """Names the maps that a session is stored in."""

    ABOUT = auto()
    """The field `LATEST` holds a `LatestRequest`; any other field holds an `Edit` under its id."""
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


class PrefixKeys(NamedTuple):
    """Names the key under which one kind of record is stored for each prefix of a history."""

    kind: str
    transcript: Transcript
    variant: str = ""
    hashes: Sequence[str] = ()
    """The hash for each length, if they are not the transcript's own."""

    def at(self, length: int) -> str:
        prefixes = self.transcript.prefixes
        return f"{self.kind}:{{{prefixes[:2][-1][:8]}}}:{(self.hashes or prefixes)[length]}:{self.variant}"

    async def newest(
        self, get: Get, read: Callable[[bytes, int], Found | None], fallbacks: Fallbacks, beyond: int = 0
    ) -> Found | None:
        """Returns what `read` makes of the record of the longest prefix past `beyond`. It passes over damage."""
        lengths = range(len(self.hashes or self.transcript.prefixes) - 1, beyond, -1)
        for batch in filter(None, (lengths[start:stop] for start, stop in pairwise(STRIDES))):
            stored = zip(batch, await get(list(map(self.at, batch))), strict=True)
            for length, data in [(length, data) for length, data in stored if data]:
                with fallbacks.on_failure():
                    if found := read(data, length):
                        return found
        return None


def session_key(session: str, part: Part) -> str:
    return f"session:{{{session}}}:{part}"


def owner_of(tenant: str, person: str) -> str:
    """Returns the digest under which a person's data is stored, or "" if there is no person."""
    return digest_of(tenant, person) if person else ""


def owner_key(kind: str, owner: str) -> str:
    """Returns a key of one person's. `kind` is `sessions` (a ranking), or `rules`, `sightings` or `owned` (maps)."""
    return f"person:{{{owner}}}:{kind}"


def day_key(moment: float) -> str:
    """Returns the key of the counters for one UTC day, under `<mode>@<model>|<policy>|<counter>`."""
    return f"totals:{time.strftime('%Y-%m-%d', time.gmtime(moment))}"


class Identity(NamedTuple):
    """Who a request is from, and the name that it gives its session."""

    tenant: str
    person: str
    credential: str
    name: str


def session_id(tenant: str, person: str, name: str = "") -> str:
    """Returns the id for a name, or a new one. A client may send an id back as the name."""
    slug, _, check = name.partition("~")
    if not (_PLAIN_NAME.fullmatch(slug) and check in {"", digest_of(tenant, person, slug)[:16]}):
        slug = digest_of(name)[:16] if name else secrets.token_hex(8)
    return slug if (tenant, person) == (DEFAULT_TENANT, "") else f"{slug}~{digest_of(tenant, person, slug)[:16]}"


def new_id(session: str) -> str:
    """Returns an id for a request, a checkpoint, an edit or a conflict. Within a session, ids sort by time."""
    return f"{session}:{time.time_ns() // 1000:013x}{secrets.token_hex(2)}"


def session_of(record_id: str) -> str:
    return record_id.rpartition(":")[0]
