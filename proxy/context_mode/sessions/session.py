"""A session as one request finds it, and the ids that lead back to it."""

import re
import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from context_mode.context.compaction.steering import Edit
from context_mode.fallbacks import Fallbacks
from context_mode.formats.message import digest_of
from context_mode.sessions.keys import DEFAULT_TENANT
from context_mode.sessions.records import LatestRequest
from context_mode.storage.codec import decode

LATEST = "tip"
_PLAIN_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,79}")


class Identity(NamedTuple):
    """Who a request is from, and the name that it gives its session."""

    tenant: str
    person: str
    credential: str
    name: str


@dataclass(frozen=True)
class Session:
    id: str
    latest: LatestRequest | None = None
    edits: tuple[Edit, ...] = ()
    continues: bool = False
    """The request extends the session's newest one."""
    rephrases: bool = False
    """Its client does not repeat a question as it was first sent: it adds retrieved text for one turn, say."""
    rewritten: bool = False
    """The request carries on from the newest one, but its client has changed or dropped earlier messages."""
    trims: bool = False
    """What its client has changed or dropped includes the start of the history."""
    side: bool = False
    """The request is one that the client makes beside the conversation, such as for a title."""
    contested: bool = False
    """Somebody else has just opened with the same words."""

    @classmethod
    def read(cls, session: str, about: Mapping[str, bytes], fallbacks: Fallbacks) -> "Session":
        latest, edits = None, []
        for name, data in about.items():
            with fallbacks.on_failure():
                if name == LATEST:
                    latest = decode(LatestRequest, data)
                else:
                    edits.append(decode(Edit, data))
        return cls(session, latest, tuple(edits))


def session_id(tenant: str, person: str, name: str = "") -> str:
    """Returns the id for a name, or a new one. A client may send an id back as the name."""
    slug, _, check = name.partition("~")
    if not (_PLAIN_NAME.fullmatch(slug) and check in {"", _check(tenant, person, slug)}):
        slug = digest_of(name)[:16] if name else secrets.token_hex(8)
    return slug if (tenant, person) == (DEFAULT_TENANT, "") else f"{slug}~{_check(tenant, person, slug)}"


def _check(tenant: str, person: str, slug: str) -> str:
    return digest_of(tenant, person, slug)[:16]


def new_id(session: str) -> str:
    """Returns an id for a request, a checkpoint, an edit or a conflict. Within a session, ids sort by time."""
    return f"{session}:{time.time_ns() // 1000:013x}{secrets.token_hex(2)}"


def session_of(record_id: str) -> str:
    return record_id.rpartition(":")[0]
