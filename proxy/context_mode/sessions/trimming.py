"""Keeps a client that trims its history, and names no session, in one session.

Its requests share no prefix, so each is filed under its *ending*: the last messages before its newest question. The
next request still holds them. An ending only suggests sessions. One is taken if the request repeats its newest messages
and carries on from where it stopped. Without a person, it must also be the only one whose messages those could be.
"""

import time
from collections.abc import Awaitable, Callable
from dataclasses import replace

from context_mode.context.transcript import Transcript
from context_mode.engine.options import Options
from context_mode.engine.turn import Turn
from context_mode.formats.message import RESULT_ROLES, SYSTEM_ROLES, digest_of
from context_mode.sessions.keys import ENDING, person_key
from context_mode.sessions.records import Tip
from context_mode.sessions.session import Session
from context_mode.storage.store import Rank, Store

ENDING_MESSAGES, ENDING_CHARACTERS = 2, 200
MOST_CANDIDATES = 8
MARK_LENGTH = 8
# Some clients keep the opening, and then skip to the end.
MARKED_OPENING, MARKED_END, COMPARED = 8, 32, 24
# A client may put its own summary in front, and dress up a question for one turn.
MOST_UNKNOWN = 2


def marks_of(transcript: Transcript) -> tuple[str, ...]:
    """For the tip: whose history it is, then its first and last messages."""
    said = _marks(transcript, 0, min(MARKED_OPENING, transcript.said))
    said += _marks(transcript, max(MARKED_OPENING, transcript.said - MARKED_END), transcript.said)
    return (transcript.prefixes[0][:MARK_LENGTH], *said)


def filing(turn: Turn) -> list[Rank]:
    """A session's score is when its entry expires."""
    key, now = "" if turn.options.session else _ending(turn.transcript, turn.transcript.said), time.time()
    return [Rank(key, turn.session.id, now + turn.policy.retention, floor=now)] if key else []


async def follow_ending(
    store: Store, load: Callable[[str], Awaitable[Session]], transcript: Transcript, options: Options, fresh: Session
) -> Session | None:
    """None if no session stopped there. `fresh`, as contested, if the request could be more than one client's."""
    if not (stop := _end_of_last_request(transcript)):
        return None
    ending = _ending(transcript, stop)
    candidates = await store.top(ending, MOST_CANDIDATES + 1) if ending else []
    if options.person:
        # A short window has no room for an ending.
        candidates += await store.top(person_key("sessions", options.tenant, options.person), MOST_CANDIDATES)
    elif len(candidates) > MOST_CANDIDATES:
        return replace(fresh, contested=True)
    sessions = [await load(each) for each in dict.fromkeys(candidates)]
    compared = _marks(transcript, max(0, stop - COMPARED), stop)
    alike = [(each, each.tip) for each in sessions if each.tip and _repeats(transcript, compared, each.tip)]
    if len(alike) > 1 and not options.person:
        return replace(fresh, contested=True)
    # A person may ask the same in two conversations. Then the replies tell them apart.
    for session, tip in sorted(alike, key=lambda each: _unknown(compared, each[1])):
        is_whole = tip.answered is not None and transcript.holds(*tip.answered)
        if _carries_on(transcript, stop, tip) and (tip.trimmed or not is_whole):
            return replace(session, trims=not is_whole)
    return None


def _end_of_last_request(transcript: Transcript) -> int:
    """Where the newest reply begins."""
    roles, at = [message.role for message in transcript.messages[: transcript.said]], transcript.said
    while at and roles[at - 1] != "assistant":
        at -= 1
    while at and roles[at - 1] not in {"user", *RESULT_ROLES}:
        at -= 1
    return at


def _before_question(transcript: Transcript, stop: int) -> int:
    while stop and transcript.messages[stop - 1].role in {"user", *SYSTEM_ROLES}:
        stop -= 1
    return stop


def _ending(transcript: Transcript, stop: int) -> str:
    """The key for a request of `stop` messages. Empty if they say too little to tell conversations apart."""
    digests, characters = [], 0
    for at in reversed(range(_before_question(transcript, stop))):
        if (message := transcript.messages[at]).role not in SYSTEM_ROLES:
            digests.append(message.digest)
            characters += len(message.full_text)
        if len(digests) >= ENDING_MESSAGES and characters >= ENDING_CHARACTERS:
            return f"{ENDING}:{digest_of(transcript.prefixes[0], *digests)}"
    return ""


def _repeats(transcript: Transcript, marks: list[str], tip: Tip) -> bool:
    allowed = min(MOST_UNKNOWN, len(marks) // 3) if tip.person else 0
    return tip.marks[:1] == (transcript.prefixes[0][:MARK_LENGTH],) and _unknown(marks, tip) <= allowed


def _unknown(marks: list[str], tip: Tip) -> int:
    return sum(mark not in tip.marks for mark in marks)


def _carries_on(transcript: Transcript, stop: int, tip: Tip) -> bool:
    """The tip is the request before this one, or this one as it was before a retry or an edit of its question."""
    if tip.person:
        recent = _marks(transcript, max(0, _before_question(transcript, stop) - 1), transcript.said)
        return any(mark in recent for mark in tip.marks[-2:])
    places = [(tip.marks, stop), (tip.marks, transcript.said), (tip.marks[:-1], transcript.answered)]
    return any(list(marks[-2:]) == _marks(transcript, 0, end)[-2:] for marks, end in places)


def _marks(transcript: Transcript, start: int, stop: int) -> list[str]:
    """System messages come and go."""
    return [each.digest[:MARK_LENGTH] for each in transcript.messages[start:stop] if each.role not in SYSTEM_ROLES]
