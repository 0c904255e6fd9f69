"""Keeps the history of a named session for a client that does not resend it.

A reply is stored before its client sees the end of it, so that the next request finds it on any replica.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from cachetools import LRUCache

from context_mode.context.lines import Line, join_new, join_trimmed, mark_of
from context_mode.context.policy import Policy
from context_mode.context.transcript import leading_system_count
from context_mode.engine.options import Options
from context_mode.engine.turn import Continued, Turn
from context_mode.errors import RequestError
from context_mode.fallbacks import Fallback, Fallbacks
from context_mode.formats.answer import Answer
from context_mode.formats.entries import KnownMessages, read_message
from context_mode.formats.format import Format
from context_mode.formats.message import Json
from context_mode.formats.request import Request
from context_mode.sessions.keys import Part, session_key
from context_mode.sessions.session import session_id
from context_mode.sessions.texts import Texts, load_texts
from context_mode.storage.codec import decode, encode
from context_mode.storage.store import Change, DropFields, PutFields, Store
from context_mode.upstream.reply import Reply

# A stray request, or a visit to another branch, must not displace the line that the client will come back to.
MOST_LINES = 6
REMEMBERED_CHARACTERS = 32_000_000


class Histories:
    def __init__(self, store: Store, known: KnownMessages) -> None:
        self._store = store
        self._known = known
        self._entries: LRUCache[tuple[str, str], Json] = LRUCache(REMEMBERED_CHARACTERS, _weight)

    async def made_whole(
        self, request: Request, options: Options, policy: Policy, fallbacks: Fallbacks
    ) -> tuple[Request, Continued | None]:
        """The request with all of its history, and what its reply should continue; None if that is not to be kept."""
        if options.sends_only_new:
            _check_may_send_only_new(options, policy)
        if not (policy.memory.whole_history and options.session):
            return request, None
        with fallbacks.on_failure():
            session = session_id(options.tenant, options.person, options.session)
            stored = await self._store.fields(session_key(session, Part.LINES))
            lines = {name: decode(Line, stored[name]) for name in sorted(stored, reverse=True)}
            return await self._joined(request, options, session, lines, fallbacks)
        return request, None

    async def _joined(
        self, request: Request, options: Options, session: str, lines: Mapping[str, Line], fallbacks: Fallbacks
    ) -> tuple[Request, Continued | None]:
        start = leading_system_count(request.messages)
        system, sent = request.messages[:start], request.messages[start:]
        messages = [read_message(entry, self._known) for entry in sent]
        candidates = [(name, line) for name, line in lines.items() if line.format == request.format.name and sent]
        join_to = join_new if options.sends_only_new else join_trimmed
        for name, line in candidates[: 1 if options.sends_only_new else None]:
            if join := join_to(line, messages):
                outdated = tuple(lines)[MOST_LINES - 1 :] + ((name,) if join.shared >= line.asked_from else ())
                if options.sends_only_new and not system:
                    system = await self._load(session, line.system)
                whole = [*system, *await self._load(session, line.texts[: join.stored]), *sent[join.skipped :]]
                if len(whole) != len(request.messages):
                    request = Request(request.format.with_entries(request.body, whole), None, request.format)
                return request, Continued(line.texts[: min(join.shared, max(join.stored, line.reply_from))], outdated)
        if lines or (messages and messages[0].role == "tool"):
            fallbacks.add(Fallback.HISTORY_UNMATCHED)
            if options.sends_only_new:
                return request, None
        return request, Continued((), tuple(lines)[MOST_LINES - 1 :])

    async def _load(self, session: str, digests: Sequence[str]) -> list[Json]:
        found = {digest: entry for digest in digests if (entry := self._entries.get((session, digest)))}
        loaded = await load_texts(self._store, session, [digest for digest in digests if digest not in found])
        for digest, entry in loaded.items():
            if _weight(entry) < REMEMBERED_CHARACTERS:
                self._entries[session, digest] = entry
        found |= loaded
        return [found[digest] for digest in digests]

    async def keep(self, turn: Turn, reply: Reply) -> Reply:
        """`reply`, whose end waits until it is stored."""
        if turn.continued is None or turn.session.side or reply.status != 200:
            return reply
        save = partial(self._save, turn, turn.continued)
        if reply.stream is None:
            await save(turn.request.format.replies.answer_of(reply.body))
            return reply
        stream = _Stream(turn.request.format, reply, save)
        return replace(reply, stream=stream.events(reply.stream), close=stream.close)

    async def keep_answer(self, turn: Turn, answer: Answer) -> None:
        """For a reply that has ended already."""
        if turn.continued is not None and not turn.session.side:
            await self._save(turn, turn.continued, answer)

    async def _save(self, turn: Turn, continued: Continued, answer: Answer) -> None:
        format, transcript = turn.request.format, turn.transcript
        reply = format.entries_of_reply(answer.items)
        if not (reply and answer.says_something) or answer.text == turn.policy.fallback_reply:
            return
        # A prefill is no message of its own.
        asked = len(transcript) - (len(transcript) > transcript.said and transcript.messages[-1].role == "assistant")
        messages = [*transcript.messages[:asked], *map(read_message, reply)]
        # The proxy may hold the only copy, so attachments of any size are kept.
        texts = Texts()
        known = continued.known[:asked]
        line = Line(
            format=format.name,
            marks=tuple(message.derive(mark_of) for message in messages),
            texts=(*known, *map(texts.add, [*transcript.raw[len(known) : asked], *reply])),
            system=tuple(texts.add(raw, recurs=True) for raw in transcript.raw_system),
            asked_from=next((at + 1 for at in reversed(range(asked)) if messages[at].role == "assistant"), 0),
            reply_from=asked,
            awaits_results=bool(answer.calls),
        )
        lines = session_key(turn.session.id, Part.LINES)
        changes: list[Change] = [PutFields(lines, {turn.id: encode(line)})]
        changes += [DropFields(lines, continued.outdated)] if continued.outdated else []
        with turn.fallbacks.on_failure():
            changes = [*await texts.new_changes(self._store, turn.session.id), *changes]
            await turn.store.apply(changes, turn.policy.retention)

    def clear(self) -> None:
        self._entries.clear()


@dataclass
class _Stream:
    format: Format
    reply: Reply
    save: Callable[[Answer], Awaitable[None]]
    received: list[bytes] = field(default_factory=list)
    concluded: bool = False

    async def events(self, stream: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        replies = self.format.replies
        async for events in stream:
            self.received.append(events)
            if not self.concluded and replies.concludes(events):
                self.concluded = True
                if (answer := self._answer()).finish_reason:
                    await self.save(answer)
            yield events

    async def close(self) -> None:
        """A person who stops a reply has still read its start."""
        await self.reply.aclose()
        if not self.concluded and not (answer := self._answer()).calls:
            await self.save(answer)

    def _answer(self) -> Answer:
        return self.format.replies.answer_of_stream(b"".join(self.received))


def _check_may_send_only_new(options: Options, policy: Policy) -> None:
    if not options.session:
        problem = "X-Context-History: stored needs the conversation's name. Send it as X-Context-Session."
        raise RequestError(problem, code="session_missing")
    if not policy.memory.whole_history:
        problem = (
            "X-Context-History: stored needs a policy that keeps histories. "
            "Send X-Context-Policy: memory, or set memory.whole_history in your own."
        )
        raise RequestError(problem, code="history_not_stored")


def _weight(entry: Json) -> int:
    return 200 + len(str(entry))
