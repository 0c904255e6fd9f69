"""Gives each request its session, with or without a name from the client.

A *link* leads from a prefix hash to the session that was there. Many people open with the same few
words, so a short shared history leads only the first who continues it into a session.
"""

import time
from collections.abc import Sequence
from dataclasses import replace

from cachetools import LRUCache

from context_mode.context.speakers.chores import orders_a_label
from context_mode.context.transcript import Transcript
from context_mode.engine.options import Options
from context_mode.engine.turn import Turn
from context_mode.fallbacks import Fallbacks
from context_mode.formats.message import Message, digest_of
from context_mode.sessions.keys import LINK, Part, line_key, prefix_key, session_key
from context_mode.sessions.records import Tip
from context_mode.sessions.session import TIP, Session, session_id
from context_mode.sessions.trimming import filing, follow_ending, marks_of
from context_mode.storage.codec import encode
from context_mode.storage.store import Change, Put, PutFields, Store

NEAR, FAR = 8, 2000
DISTINCT_MESSAGES, DISTINCT_TOKENS = 3, 100
BEYOND_EXAMPLES = 8
LONGEST_TITLE = 80
NOBODY = b"?"
CONTEST_SECONDS = 3600


class SessionFinder:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._edited: LRUCache[str, Session] = LRUCache(1024)

    async def find(self, transcript: Transcript, options: Options, fallbacks: Fallbacks) -> Session:
        fresh = Session(session_id(options.tenant, options.person, options.session))
        with fallbacks.on_failure():
            if options.session:
                return _placed(await self._load(fresh.id, fallbacks), transcript)
            linked = await self._follow_links(transcript, fresh, fallbacks)
            if linked.continues and linked.tip and not linked.tip.trimmed and _is_next(transcript, linked.tip):
                return linked
            return await self._follow_ending(transcript, options, linked, fresh, fallbacks)
        return self._remembered(transcript, fresh)

    def clear(self) -> None:
        self._edited.clear()

    def _remembered(self, transcript: Transcript, fresh: Session) -> Session:
        """While the store fails, an operator's pins stay in force in the sessions that this process has served."""
        for session in self._edited.values():
            anchor = session.tip and session.tip.anchor
            if anchor and anchor[0] >= DISTINCT_MESSAGES and transcript.holds(*anchor):
                return session
        return self._edited.get(fresh.id, fresh)

    async def _follow_links(self, transcript: Transcript, fresh: Session, fallbacks: Fallbacks) -> Session:
        length, linked = await self._newest_link(transcript)
        if linked is None or linked == NOBODY:
            return replace(fresh, contested=linked == NOBODY and _is_opening(transcript))
        session = _placed(await self._load(linked.decode(errors="replace"), fallbacks), transcript)
        if _is_opening(transcript):
            return replace(fresh, contested=session.continues)
        if session.tip is None:
            return fresh
        # A few exchanges that never came through as turns may be examples that an app gives everybody.
        is_own = session.tip.continued or bool(session.tip.person) or length >= BEYOND_EXAMPLES
        return session if session.continues or (is_own and _is_distinct(transcript, length)) else fresh

    async def _follow_ending(
        self, transcript: Transcript, options: Options, linked: Session, fresh: Session, fallbacks: Fallbacks
    ) -> Session:
        async def load(session: str) -> Session:
            return _placed(await self._load(session, fallbacks), transcript)

        found = await follow_ending(self._store, load, transcript, options, fresh)
        # The prefix of a trimmed history says nothing of whose it is.
        if linked.tip and linked.tip.trimmed and not options.person:
            return found or fresh
        return found if found and (found.tip or not linked.tip) else linked

    async def _newest_link(self, transcript: Transcript) -> tuple[int, bytes | None]:
        lengths = range(len(transcript), 0, -1)
        for batch in filter(None, (lengths[:NEAR], lengths[NEAR:FAR])):
            links = await self._store.get([prefix_key(LINK, transcript, length) for length in batch])
            if found := next(((length, link) for length, link in zip(batch, links, strict=True) if link), None):
                return found
        return 0, None

    async def _load(self, session: str, fallbacks: Fallbacks) -> Session:
        found = Session.read(session, await self._store.fields(session_key(session, Part.ABOUT)), fallbacks)
        if found.edits and found.tip:
            self._edited[session] = found
        else:
            self._edited.pop(session, None)
        return found

    async def advance(self, turn: Turn) -> None:
        """Makes this request the session's newest, so that the next one finds it on any replica."""
        session, transcript = turn.session, turn.transcript
        if session.side:
            return
        changes: list[Change] = [PutFields(session_key(session.id, Part.ABOUT), {TIP: encode(_tip(turn))})]
        # An edit of the newest question leaves only the history before it in common, and so does a moving note.
        lengths = {transcript.said, transcript.answered or transcript.said}
        if transcript.settled >= BEYOND_EXAMPLES:
            lengths.add(min(transcript.settled, transcript.said))
        links = [] if turn.options.session else [prefix_key(LINK, transcript, length) for length in lengths]
        changes += filing(turn)
        if session.contested:
            await turn.store.apply([Put(link, NOBODY) for link in links], CONTEST_SECONDS)
        else:
            changes += [Put(link, session.id.encode()) for link in links]
        await turn.store.apply(changes, turn.policy.retention)

    async def link_reply(self, turn: Turn, reply: Message) -> None:
        """The model's answer tells apart people who opened alike."""
        if not _is_opening(turn.transcript) or turn.options.session:
            return
        prefix = digest_of(turn.transcript.prefixes[turn.transcript.said], reply.digest)
        link, owner = line_key(LINK, turn.transcript, prefix), turn.session.id.encode()
        if not turn.session.contested:
            await turn.store.apply([Put(link, owner)], turn.policy.retention)
        elif await turn.store.put_if_absent(link, owner, turn.policy.retention) != owner:
            await turn.store.apply([Put(link, NOBODY)], CONTEST_SECONDS)


def _is_opening(transcript: Transcript) -> bool:
    """Nothing has been said but, at most, a greeting and the first user message."""
    return transcript.said <= 2 and transcript.question in {None, transcript.said - 1}


def _is_next(transcript: Transcript, tip: Tip) -> bool:
    """If turns are missing in between, it may be a trimmed history that only happens to begin alike."""
    return transcript.turns[-1] <= tip.turns + 1


def _is_distinct(transcript: Transcript, length: int) -> bool:
    return length >= DISTINCT_MESSAGES and transcript.tokens(0, length) >= DISTINCT_TOKENS


def _placed(session: Session, transcript: Transcript) -> Session:
    if (tip := session.tip) is None:
        return session
    repeats = bool(tip.anchor and transcript.holds(*tip.anchor))
    rephrases = False
    if tip.answered and transcript.holds(*tip.answered) and _is_distinct(transcript, tip.answered[0]):
        # A tool loop has no newest question to leave out.
        asked = tip.answered[0] < tip.length and transcript.messages[tip.answered[0] - 1].role == "assistant"
        rephrases = asked and (tip.anchor == tip.answered or (not repeats and transcript.turns[-1] > tip.turns))
    continues = repeats or rephrases
    asks_for_title = orders_a_label(_user_text(transcript, [transcript.question or 0]))
    unrelated = not continues and _is_opening(transcript) and tip.length > 2
    trims = not continues and _has_lost_its_start(transcript, tip)
    side = asks_for_title or unrelated
    # An edit that hangs on no message holds for every history, but a side request is no part of the conversation.
    edits = tuple(edit for edit in session.edits if edit.length or not asks_for_title)
    return replace(session, edits=edits, continues=continues, rephrases=rephrases, trims=trims, side=side)


def _has_lost_its_start(transcript: Transcript, tip: Tip) -> bool:
    """It opens otherwise than the last request, whose newest message has moved up."""
    if not tip.ends or not transcript.messages or transcript.messages[0].digest == tip.ends[0]:
        return False
    return any(message.digest == tip.ends[1] for message in transcript.messages[: tip.length - 1])


def _user_text(transcript: Transcript, positions: Sequence[int]) -> str:
    messages = (transcript.messages[at] for at in positions if at < len(transcript))
    return next((message.text for message in messages if message.role == "user"), "")


def _title(opening: str) -> str:
    line = " ".join(opening[: 4 * LONGEST_TITLE].split())
    return line if len(line) <= LONGEST_TITLE else f"{line[: LONGEST_TITLE - 1].rstrip()}…"


def _tip(turn: Turn) -> Tip:
    options, transcript, earlier = turn.options, turn.transcript, turn.session.tip
    anchor = transcript.answered if turn.session.rephrases else transcript.said
    return Tip(
        tenant=options.tenant,
        person=options.person,
        credential=options.credential,
        name=options.session,
        project=options.project,
        created=earlier.created if earlier else turn.time,
        time=time.time(),
        request=turn.id,
        length=len(transcript),
        prefix=transcript.prefixes[-1],
        tokens=transcript.system_tokens + transcript.tokens(),
        turns=transcript.turns[-1] if transcript.turns else 0,
        title=_title(_user_text(transcript, range(4))),
        model=turn.request.model,
        mode=turn.mode.value,
        policy=turn.policy_name,
        resume=options.resume,
        anchor=(anchor, transcript.prefixes[anchor]),
        answered=(transcript.answered, transcript.prefixes[transcript.answered]),
        continued=bool(earlier and (earlier.continued or len(transcript) > earlier.length)),
        ends=tuple(transcript.messages[at].digest for at in (0, transcript.said - 1) if transcript.messages),
        marks=() if options.session else marks_of(transcript),
        trimmed=turn.session.trims or bool(earlier and earlier.trimmed),
    )
