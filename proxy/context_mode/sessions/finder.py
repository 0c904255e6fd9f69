"""Gives each request its session, with or without a name from the client.

A *link* leads from a prefix hash to the session that was there. Many people open with the same few words, so a short
shared history leads only the first who continues it into a session.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from cachetools import LRUCache

from context_mode.context.speakers.prose import orders_a_label
from context_mode.context.transcript import Transcript
from context_mode.fallbacks import Fallbacks
from context_mode.formats.message import Message, digest_of
from context_mode.sessions.keys import LINK, Part, line_key, person_key, prefix_key, session_key
from context_mode.sessions.scoped_store import ScopedStore
from context_mode.sessions.session import Identity, Session, session_id
from context_mode.sessions.trimming import carries_on, end_of_last_request, ending_changes, ending_key
from context_mode.storage.store import Change, Put, Store, Timed

NEAR, FAR = 8, 2000
DISTINCT_MESSAGES, DISTINCT_TOKENS = 3, 100
BEYOND_EXAMPLES = 8
MOST_CANDIDATES = 8
NOBODY = b"?"
CONTEST_SECONDS = 3600
LONGEST_WAIT_SECONDS = 0.5


class SessionFinder:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._edited: LRUCache[str, Session] = LRUCache(1024)
        self._unwritten: dict[str, asyncio.Future[None]] = {}

    async def find(self, transcript: Transcript, asker: Identity, fallbacks: Fallbacks) -> Session:
        fresh = Session(session_id(asker.tenant, asker.person, asker.name))
        if writes := [self._unwritten[hint] for hint in _hints(transcript, fresh.id) if hint in self._unwritten]:
            await asyncio.wait(writes, timeout=LONGEST_WAIT_SECONDS)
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
        return self._cached(transcript, fresh)

    @contextmanager
    def writing(self, transcript: Transcript, session: str) -> Iterator[None]:
        """Makes a request that may follow this one wait for the block, in which this one's session is written."""
        hints, written = _hints(transcript, session), asyncio.get_running_loop().create_future()
        self._unwritten |= dict.fromkeys(hints, written)
        try:
            yield
        finally:
            written.set_result(None)
            for hint in hints:
                if self._unwritten.get(hint) is written:
                    del self._unwritten[hint]

    def clear(self) -> None:
        self._edited.clear()

    def _cached(self, transcript: Transcript, fresh: Session) -> Session:
        """Keeps an operator's pins in force while the store fails, in the sessions that this process has served."""
        for session in self._edited.values():
            anchor = session.latest and session.latest.anchor
            if anchor and anchor[0] >= DISTINCT_MESSAGES and transcript.holds(*anchor):
                return session
        return self._edited.get(fresh.id, fresh)

    async def _follow_links(self, transcript: Transcript, fresh: Session, fallbacks: Fallbacks) -> Session:
        length, linked = await self._newest_link(transcript)
        if linked is None or linked == NOBODY:
            return replace(fresh, contested=True) if linked and _is_opening(transcript) else fresh
        session = await self._load(linked.decode(errors="replace"), transcript, fallbacks)
        if _is_opening(transcript):
            return replace(fresh, contested=session.continues)
        if session.latest is None:
            return fresh
        # A few exchanges that never came through as turns may be examples that an app gives everybody.
        is_own = session.latest.continued or bool(session.latest.person) or length >= BEYOND_EXAMPLES
        return session if session.continues or (is_own and _is_distinct(transcript, length)) else fresh

    async def _newest_link(self, transcript: Transcript) -> tuple[int, bytes | None]:
        lengths = range(len(transcript), 0, -1)
        for batch in filter(None, (lengths[:NEAR], lengths[NEAR:FAR])):
            links = await self._store.get([prefix_key(LINK, transcript, length) for length in batch])
            if found := next(((length, link) for length, link in zip(batch, links, strict=True) if link), None):
                return found
        return 0, None

    async def _follow_ending(
        self, transcript: Transcript, asker: Identity, fresh: Session, fallbacks: Fallbacks
    ) -> Session | None:
        """Returns the session that a trimmed request carries on, or `fresh` as contested if it could be several's."""
        if not (stop := end_of_last_request(transcript)):
            return None
        ending = ending_key(transcript, stop)
        candidates = await self._store.top(ending, MOST_CANDIDATES + 1) if ending else []
        if asker.person:
            # A short window has no room for an ending.
            candidates += await self._store.top(person_key("sessions", asker.tenant, asker.person), MOST_CANDIDATES)
        elif len(candidates) > MOST_CANDIDATES:
            return replace(fresh, contested=True)
        alike = []
        for candidate in dict.fromkeys(candidates):
            session = await self._load(candidate, transcript, fallbacks)
            if (latest := session.latest) and not latest.name and (fit := carries_on(transcript, latest)):
                alike.append((fit.differences, session))
        fewest = min((differences for differences, _ in alike), default=0)
        best = [session for differences, session in alike if differences == fewest]
        if len(best) > 1 and not asker.person:
            return replace(fresh, contested=True)
        return next((each for each in best if each.rewritten or (each.latest and each.latest.trimmed)), None)

    async def _load(self, id: str, transcript: Transcript, fallbacks: Fallbacks) -> Session:
        session = Session.read(id, await self._store.fields(session_key(id, Part.ABOUT)), fallbacks)
        if session.edits and session.latest:
            self._edited[id] = session
        else:
            self._edited.pop(id, None)
        return _placed(session, transcript)


def link_changes(session: Session, transcript: Transcript, retention: float) -> list[Change]:
    """Returns the changes by which the next request of a session without a name finds it."""
    # An edit of the newest question leaves only the history before it in common, and so does a moving note.
    lengths = {transcript.said, transcript.answered or transcript.said}
    if transcript.settled >= BEYOND_EXAMPLES:
        lengths.add(min(transcript.settled, transcript.said))
    keys = [prefix_key(LINK, transcript, length) for length in lengths]
    links = [_contested(key, retention) if session.contested else Put(key, session.id.encode()) for key in keys]
    return [*links, *ending_changes(transcript, session.id, retention)]


async def reply_link_changes(
    session: Session, transcript: Transcript, reply: Message, store: ScopedStore
) -> list[Change]:
    """Returns the change by which the model's first reply tells apart people who opened alike."""
    if not _is_opening(transcript):
        return []
    key = line_key(LINK, transcript, digest_of(transcript.prefixes[transcript.said], reply.digest))
    if session.contested and (await store.store.get([key]))[0]:
        return [_contested(key, store.retention)]
    return [Put(key, session.id.encode())]


def _hints(transcript: Transcript, session: str) -> set[str]:
    """Returns strings of which two requests in a row of one conversation nearly always share one."""
    return {session, *transcript.prefixes[1:2], *(message.digest for message in transcript.messages[-3:])}


def _contested(link: str, retention: float) -> Timed:
    return Timed(Put(link, NOBODY), min(CONTEST_SECONDS, retention))


def _is_opening(transcript: Transcript) -> bool:
    """Tells whether nothing has been said but, at most, a greeting and the first user message."""
    return transcript.said <= 2 and transcript.question in {None, transcript.said - 1}


def _is_distinct(transcript: Transcript, length: int) -> bool:
    return length >= DISTINCT_MESSAGES and transcript.tokens(0, length) >= DISTINCT_TOKENS


def _placed(session: Session, transcript: Transcript) -> Session:
    """Returns the session, with how this request stands to its newest one."""
    if (latest := session.latest) is None:
        return session
    repeats = bool(latest.anchor and transcript.holds(*latest.anchor))
    holds_answered = bool(latest.answered and latest.answered[0] and transcript.holds(*latest.answered))
    rephrases = False
    if holds_answered and latest.answered and _is_distinct(transcript, latest.answered[0]):
        # A tool loop has no newest question to leave out.
        asked = latest.answered[0] < latest.length and transcript.messages[latest.answered[0] - 1].role == "assistant"
        rephrases = asked and (
            latest.anchor == latest.answered or (not repeats and transcript.turns[-1] > latest.turns)
        )
    continues = repeats or rephrases
    fit = None if continues or holds_answered else carries_on(transcript, latest)
    asks_for_title = transcript.question is not None and orders_a_label(transcript.messages[transcript.question].text)
    return replace(
        session,
        # An edit that hangs on no message holds for every history, but a side request is no part of the conversation.
        edits=tuple(edit for edit in session.edits if edit.length or not asks_for_title),
        continues=continues,
        rephrases=rephrases,
        rewritten=fit is not None,
        trims=bool(fit and fit.trims),
        side=asks_for_title or (not continues and _is_opening(transcript) and latest.length > 2),
    )
