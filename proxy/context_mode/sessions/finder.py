"""Gives each request its session, with or without a name from the client.

A *link* leads from a prefix hash to the session that was there. Many people open with the same few words, so a short
shared history leads only the first who continues it into a session.

A client that trims or rewrites its history shares no prefix with its last request, but its last messages overlap that
one's. Without a name, such sessions are found by their *ending*: the last messages before that request's question.
"""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace

from cachetools import LRUCache

from context_mode.context.compaction.edits import Edit
from context_mode.context.overlap import longest_overlap
from context_mode.context.speakers.prose import orders_a_label
from context_mode.context.transcript import Transcript
from context_mode.fallbacks import Fallbacks
from context_mode.formats.message import RESULT_ROLES, SYSTEM_ROLES, Message, digest_of
from context_mode.jobs import InFlight
from context_mode.sessions import keys
from context_mode.sessions.keys import LATEST, Identity, Part, PrefixKeys
from context_mode.sessions.records import LatestRequest
from context_mode.sessions.scoped_store import ScopedStore
from context_mode.storage.store import Change, Put, Rank, Store, Timed, decode

ENDING_MESSAGES, ENDING_CHARACTERS = 2, 200
MARK_LENGTH, MARKED = 8, 16
# A client may put its own summary in front.
MOST_UNKNOWN = 2
DISTINCT_MESSAGES, DISTINCT_TOKENS = 3, 100
BEYOND_EXAMPLES, MOST_CANDIDATES = 8, 8
NOBODY, CONTEST_SECONDS = b"?", 3600
LONGEST_WAIT_SECONDS = 0.5


@dataclass(frozen=True)
class Session:
    """A session as one request finds it."""

    id: str
    latest: LatestRequest | None = None
    edits: tuple[Edit, ...] = ()
    continues: bool = False
    """The request extends the session's latest one."""
    rephrases: bool = False
    """Its client does not repeat a question as it was first sent: it adds retrieved text for one turn, say."""
    rewritten: bool = False
    """The request carries on from the latest one, but its client has changed or dropped earlier messages."""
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


class SessionFinder:
    def __init__(self, store: Store, in_flight: InFlight) -> None:
        self._store = store
        self._in_flight = in_flight
        self._edited: LRUCache[str, Session] = LRUCache(1024)

    async def find(self, transcript: Transcript, asker: Identity, fallbacks: Fallbacks) -> Session:
        fresh = Session(keys.session_id(asker.tenant, asker.person, asker.name))
        await self._in_flight.wait_for(hints_of(transcript, fresh.id), LONGEST_WAIT_SECONDS)
        with fallbacks.on_failure():
            if asker.name:
                return await self._load(fresh.id, transcript, fallbacks)
            linked = await self._follow_links(transcript, fresh, fallbacks)
            latest = linked.latest
            # If turns are missing in between, it may be a trimmed history that only happens to begin alike.
            if linked.continues and latest and not latest.trimmed and transcript.turns[-1] <= latest.turns + 1:
                return linked
            found = await self._follow_ending(transcript, asker, fresh, fallbacks)
            # The prefix of a trimmed history says nothing of whose it is.
            if latest and latest.trimmed and not asker.person:
                return found or fresh
            return found if found and (found.latest or not latest) else linked
        # While the store fails, an operator's pins stay in force in the sessions that this process has served.
        for session in self._edited.values():
            anchor = session.latest and session.latest.anchor
            if anchor and anchor[0] >= DISTINCT_MESSAGES and transcript.holds(*anchor):
                return session
        return self._edited.get(fresh.id, fresh)

    def clear(self) -> None:
        self._edited.clear()

    async def _follow_links(self, transcript: Transcript, fresh: Session, fallbacks: Fallbacks) -> Session:
        link = await PrefixKeys(keys.LINK, transcript).newest(self._store.get, lambda *found: found, fallbacks)
        linked, length = link or (b"", 0)
        if linked in (b"", NOBODY):
            return replace(fresh, contested=True) if linked and _is_opening(transcript) else fresh
        session = await self._load(linked.decode(errors="replace"), transcript, fallbacks)
        if _is_opening(transcript):
            return replace(fresh, contested=session.continues)
        if session.latest is None:
            return fresh
        # A few exchanges that never came through as turns may be examples that an app gives everybody.
        is_own = session.latest.continued or bool(session.latest.person) or length >= BEYOND_EXAMPLES
        return session if session.continues or (is_own and _is_distinct(transcript, length)) else fresh

    async def _follow_ending(
        self, transcript: Transcript, asker: Identity, fresh: Session, fallbacks: Fallbacks
    ) -> Session | None:
        """Returns the session that a trimmed request carries on, or `fresh` as contested if it could be several's."""
        if not (stop := _end_of_last_request(transcript)):
            return None
        ending = _ending_key(transcript, stop)
        candidates = await self._store.top(ending, MOST_CANDIDATES + 1) if ending else []
        if asker.person:
            # A short window has no room for an ending.
            own = keys.owner_key("sessions", keys.owner_of(asker.tenant, asker.person))
            candidates += await self._store.top(own, MOST_CANDIDATES)
        elif len(candidates) > MOST_CANDIDATES:
            return replace(fresh, contested=True)
        alike = []
        for candidate in dict.fromkeys(candidates):
            session = await self._load(candidate, transcript, fallbacks)
            if (latest := session.latest) and not latest.name and (fit := _carries_on(transcript, latest)):
                alike.append((fit[0], session))
        fewest = min((differences for differences, _ in alike), default=0)
        best = [session for differences, session in alike if differences == fewest]
        if len(best) > 1 and not asker.person:
            return replace(fresh, contested=True)
        return next((each for each in best if each.rewritten or (each.latest and each.latest.trimmed)), None)

    async def _load(self, id: str, transcript: Transcript, fallbacks: Fallbacks) -> Session:
        session = Session.read(id, await self._store.fields(keys.session_key(id, Part.ABOUT)), fallbacks)
        if session.edits and session.latest:
            self._edited[id] = session
        else:
            self._edited.pop(id, None)
        return _placed(session, transcript)


def link_changes(session: Session, transcript: Transcript, retention: float) -> list[Change]:
    """Returns the changes by which the next request of a session without a name finds it."""
    # An edit of the newest question leaves only the history before it in common, and so does a moving note.
    lengths = {transcript.said_length, transcript.answered_length or transcript.said_length}
    if transcript.settled_length >= BEYOND_EXAMPLES:
        lengths.add(min(transcript.settled_length, transcript.said_length))
    names = map(PrefixKeys(keys.LINK, transcript).at, lengths)
    links = [_contested(key, retention) if session.contested else Put(key, session.id.encode()) for key in names]
    # A session's score under its ending is when that entry expires.
    ending, now = _ending_key(transcript, transcript.said_length), time.time()
    return [*links, *([Rank(ending, session.id, now + retention, floor=now)] if ending else [])]


async def reply_link(session: Session, transcript: Transcript, reply: Message, store: ScopedStore) -> list[Change]:
    """Returns the change by which the model's first reply tells apart people who opened alike."""
    if not _is_opening(transcript):
        return []
    with_reply = digest_of(transcript.prefixes[transcript.said_length], reply.digest)
    key = PrefixKeys(keys.LINK, transcript, hashes=[with_reply]).at(0)
    if session.contested and (await store.get([key]))[0]:
        return [_contested(key, store.retention)]
    return [Put(key, session.id.encode())]


def hints_of(transcript: Transcript, session: str) -> set[str]:
    """Returns strings of which two requests in a row of one conversation nearly always share one."""
    return {session, *transcript.prefixes[1:2], *(message.digest for message in transcript.messages[-3:])}


def last_marks(transcript: Transcript, stop: int) -> tuple[str, ...]:
    """Returns short digests of the last messages before `stop`, but for system messages, which come and go."""
    recent = transcript.messages[max(0, stop - MARKED) : stop]
    return tuple(message.digest[:MARK_LENGTH] for message in recent if message.role not in SYSTEM_ROLES)


def opening_marks(transcript: Transcript) -> tuple[str, ...]:
    """Returns short digests of whose history it is, and of its first message."""
    return tuple(prefix[:MARK_LENGTH] for prefix in transcript.prefixes[:2])


def _contested(link: str, retention: float) -> Timed:
    return Timed(Put(link, NOBODY), min(CONTEST_SECONDS, retention))


def _is_opening(transcript: Transcript) -> bool:
    """Tells whether nothing has been said but, at most, a greeting and the first user message."""
    return transcript.said_length <= 2 and transcript.question in {None, transcript.said_length - 1}


def _is_distinct(transcript: Transcript, length: int) -> bool:
    return length >= DISTINCT_MESSAGES and transcript.tokens(0, length) >= DISTINCT_TOKENS


def _placed(session: Session, transcript: Transcript) -> Session:
    """Returns the session, with how this request stands to its latest one."""
    if (latest := session.latest) is None:
        return session
    repeats, rephrases = bool(latest.anchor and transcript.holds(*latest.anchor)), False
    shared = latest.answered[0] if latest.answered and transcript.holds(*latest.answered) else 0
    # A tool loop has no newest question to leave out.
    was_asked = 0 < shared < latest.length and transcript.messages[shared - 1].role == "assistant"
    if was_asked and _is_distinct(transcript, shared):
        rephrases = latest.anchor == latest.answered or (not repeats and transcript.turns[-1] > latest.turns)
    continues = repeats or rephrases
    fit = None if continues or shared else _carries_on(transcript, latest)
    asks_for_title = transcript.question is not None and orders_a_label(transcript.messages[transcript.question].text)
    return replace(
        session,
        # An edit that hangs on no message holds for every history, but a side request is no part of the conversation.
        edits=tuple(edit for edit in session.edits if edit.length or not asks_for_title),
        continues=continues,
        rephrases=rephrases,
        rewritten=fit is not None,
        trims=bool(fit and fit[1]),
        side=asks_for_title or (not continues and _is_opening(transcript) and latest.length > 2),
    )


def _carries_on(transcript: Transcript, latest: LatestRequest) -> tuple[int, bool] | None:
    """Matches a request with its session's latest, as the next request or as a retry. Either may reword the question.

    Returns how many messages near its end differ, and whether the start of the history was dropped or changed.
    """
    opening, found = opening_marks(transcript), []
    for stop in {_end_of_last_request(transcript), transcript.said_length} if opening[:1] == latest.opening[:1] else ():
        sent = last_marks(transcript, stop)[::-1]
        for reworded in (0, 1):
            known = latest.marks[::-1][reworded:]
            if (overlap := longest_overlap(sent, known)) and overlap.start <= reworded:
                unknown = 0 if overlap.length == len(known) else len(sent) - overlap.stop
                if unknown <= MOST_UNKNOWN and opening == latest.opening:
                    unknown = 0
                if unknown <= min(MOST_UNKNOWN, overlap.length // 3) or latest.name:
                    found.append((unknown + reworded, opening != latest.opening or stop + 2 <= latest.length))
    return min(found, default=None)


def _end_of_last_request(transcript: Transcript) -> int:
    """Returns where the newest reply begins, or 0 if there is none."""
    messages, at = transcript.messages, transcript.said_length
    while at and messages[at - 1].role != "assistant":
        at -= 1
    while at and messages[at - 1].role not in {"user", *RESULT_ROLES}:
        at -= 1
    return at


def _ending_key(transcript: Transcript, stop: int) -> str:
    """Returns the key for a request of `stop` messages, or "" if they say too little to tell conversations apart."""
    digests, characters = list[str](), 0
    for message in reversed(transcript.messages[:stop]):
        if message.role not in SYSTEM_ROLES and (digests or message.role != "user"):
            digests.append(message.digest)
            characters += len(message.full_text)
        if len(digests) >= ENDING_MESSAGES and characters >= ENDING_CHARACTERS:
            return f"{keys.ENDING}:{digest_of(transcript.prefixes[0], *digests)}"
    return ""
