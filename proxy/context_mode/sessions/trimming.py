"""Follows a client that trims or rewrites its history, so that its requests share no prefix.

A request carries on from a session if its last messages overlap those of the session's newest request. Without a name,
candidates are found by their *ending*: the last messages before that request's question, which the next still holds.
"""

import time
from typing import NamedTuple

from context_mode.context.overlap import longest_overlap
from context_mode.context.transcript import Transcript
from context_mode.formats.message import RESULT_ROLES, SYSTEM_ROLES, digest_of
from context_mode.sessions.keys import ENDING
from context_mode.sessions.records import LatestRequest
from context_mode.sessions.scoped_store import ScopedStore
from context_mode.storage.store import Rank, Touch

ENDING_MESSAGES, ENDING_CHARACTERS = 2, 200
MARK_LENGTH, MARKED = 8, 16
# A client may put its own summary in front.
MOST_UNKNOWN = 2
REWRITING_SECONDS = 3600


class CarriesOn(NamedTuple):
    differences: int
    """How many messages near the end of the request are not the session's."""
    trims: bool
    """The start of the history has been dropped or changed."""


def last_marks(transcript: Transcript, stop: int) -> list[str]:
    """Returns short digests of the last messages before `stop`, but for system messages, which come and go."""
    recent = transcript.messages[max(0, stop - MARKED) : stop]
    return [message.digest[:MARK_LENGTH] for message in recent if message.role not in SYSTEM_ROLES]


def opening_marks(transcript: Transcript) -> tuple[str, ...]:
    """Returns short digests of whose history it is, and of its first message."""
    return tuple(prefix[:MARK_LENGTH] for prefix in transcript.prefixes[:2])


def carries_on(transcript: Transcript, latest: LatestRequest) -> CarriesOn | None:
    """Tells how the request follows the latest: as the next request, or as a retry. Either may reword the question."""
    opening, found = opening_marks(transcript), []
    for stop in {end_of_last_request(transcript), transcript.said} if opening[:1] == latest.opening[:1] else ():
        sent = last_marks(transcript, stop)[::-1]
        for reworded in (0, 1):
            known = latest.marks[::-1][reworded:]
            if (overlap := longest_overlap(sent, known)) and overlap.start <= reworded:
                unknown = 0 if overlap.length == len(known) else len(sent) - overlap.stop
                if unknown <= MOST_UNKNOWN and opening == latest.opening:
                    unknown = 0
                if unknown <= min(MOST_UNKNOWN, overlap.length // 3) or latest.name:
                    found.append(CarriesOn(unknown + reworded, opening != latest.opening or stop + 2 <= latest.length))
    return min(found, default=None)


def end_of_last_request(transcript: Transcript) -> int:
    """Returns where the newest reply begins, or 0 if there is none."""
    messages, at = transcript.messages, transcript.said
    while at and messages[at - 1].role != "assistant":
        at -= 1
    while at and messages[at - 1].role not in {"user", *RESULT_ROLES}:
        at -= 1
    return at


def ending_key(transcript: Transcript, stop: int) -> str:
    """Returns the key for a request of `stop` messages, or "" if they say too little to tell conversations apart."""
    digests: list[str] = []
    characters = 0
    for at in reversed(range(stop)):
        message = transcript.messages[at]
        if message.role not in SYSTEM_ROLES and (digests or message.role != "user"):
            digests.append(message.digest)
            characters += len(message.full_text)
        if len(digests) >= ENDING_MESSAGES and characters >= ENDING_CHARACTERS:
            return f"{ENDING}:{digest_of(transcript.prefixes[0], *digests)}"
    return ""


def ending_changes(transcript: Transcript, session: str, retention: float) -> list[Rank]:
    """Returns the change that files a session under its ending. Its score is when the entry expires."""
    key, now = ending_key(transcript, transcript.said), time.time()
    return [Rank(key, session, now + retention, floor=now)] if key else []


async def has_just_rewritten(store: ScopedStore, request: str) -> bool:
    """Notes that a rewritten history needs a summary. Returns whether another request's did so within the hour.

    Such a client would never use a summary twice, so only the first is paid for.
    """
    key = f"rewritten:{store.session}"
    ttl = min(REWRITING_SECONDS, store.retention)
    first = await store.put_if_absent(key, request.encode(), ttl)
    await store.apply([Touch(key)], ttl)
    return first != request.encode()
