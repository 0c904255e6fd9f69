"""Opens a turn: reads the history, finds its session, and what an operator or a checkpoint adds to it."""

import json
import threading
import time
from collections.abc import Hashable, Sequence
from dataclasses import replace
from operator import itemgetter

from cachetools import LRUCache

from context_mode.context.compaction.edits import OperatorEdits
from context_mode.context.transcript import Transcript, leading_system_count
from context_mode.engine.options import Choice, Options
from context_mode.engine.resources import Resources
from context_mode.engine.turn import Turn
from context_mode.errors import StoreError
from context_mode.fallbacks import Fallback, Fallbacks
from context_mode.formats.entries import read_message
from context_mode.formats.message import Json, Message
from context_mode.formats.request import Request
from context_mode.jobs import InFlight, compute, compute_if_slow
from context_mode.sessions.credentials import Credential
from context_mode.sessions.finder import SessionFinder
from context_mode.sessions.histories import Continuation, Histories, HistoryPart
from context_mode.sessions.keys import new_id, owner_of, session_id
from context_mode.sessions.scoped_store import ScopedStore
from context_mode.storage.breaker import patiently
from context_mode.text.tokens import Tokenizer
from context_mode.upstream.routes import Route
from context_mode.upstream.tokenizers import tokenizer_for

# Room for two histories of two million tokens, or a thousand of five thousand.
REMEMBERED_CHARACTERS = 32_000_000
RECENT_BYTES, REFERENCE_BYTES, INLINE_BYTES = 16_000_000, 100, 2_000_000
SHORT_HISTORY, SHORT_TOKENS = 32, 2000


class TurnLoader:
    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self.reader = Reader(resources.in_flight)
        self._finder = SessionFinder(resources.store, resources.in_flight)
        self._histories = Histories(resources.store)

    async def load(self, given: Request, options: Options, choice: Choice, route: Route, began: float = 0) -> Turn:
        """Returns the turn for a request. `began` is for one that is read only once it has ended."""
        now, fallbacks, policy, store = began or time.time(), Fallbacks(), choice.policy, self._resources.store
        if person := not options.person and given.person:
            options = replace(options, person=person)
        owner, request, carried = owner_of(options.tenant, options.person), given, None

        keeps_history = policy.memory.whole_history and options.session and not given.held_by_provider
        history = await self._history(given, options, owner, fallbacks) if keeps_history else None
        if history and (whole := history.whole) != given.messages:
            request = Request(given.format.with_entries(given.body, whole), None, given.format)
        seed = json.dumps([options.tenant, options.person, options.resume, *["shadow"] * options.shadow])
        transcript = await self.reader.read(request, tokenizer_for(route.model), seed, is_stored=request is not given)
        if options.resume:
            resume = self._resources.checkpoints.resume
            carried = await resume(options.resume, options.identity, policy.retention, fallbacks, transcript)
        session = await self._finder.find(transcript, options.identity, fallbacks)
        return Turn(
            new_id(session.id),
            now,
            request,
            options,
            *choice,
            transcript=transcript,
            session=session,
            operator_edits=OperatorEdits.of(transcript, session.edits, carried),
            fallbacks=fallbacks,
            store=ScopedStore(store, owner, session.id, policy.retention, now),
            credential=Credential(options.credential, store, owner or session.id),
            history=history,
            given=None if request is given else given,
        )

    def clear(self) -> None:
        for cache in (self.reader, self._resources.checkpoints, self._finder, self._histories):
            cache.clear()

    async def _history(self, given: Request, options: Options, owner: str, faults: Fallbacks) -> Continuation | None:
        """Returns the request's place in its stored history. One that holds only what is new cannot go without it."""
        session = session_id(options.tenant, options.person, options.session)
        credential = Credential(options.credential, self._resources.store, owner or session)

        async def place() -> Continuation:
            # If the store was down at the start, a history of an earlier release may not have been migrated yet.
            await self._resources.migrate_store()
            return await self._histories.place(given, session, credential, options.history_part)

        if options.history_part is not HistoryPart.ANY_PART:
            try:
                return await patiently(place)
            except StoreError as error:
                problem = f"The stored history cannot be read, so the model was not asked. {error}"
                raise StoreError(problem, code=error.code) from error
        with faults.on_failure():
            if (history := await place()).is_unmatched:
                faults.add(Fallback.HISTORY_UNMATCHED)
            return history
        return None


class Reader:
    """Reads requests into transcripts, reusing the messages that it has seen. Large ones are read in a thread."""

    def __init__(self, in_flight: InFlight) -> None:
        self._in_flight = in_flight
        self._lock = threading.Lock()
        self._messages: LRUCache[Hashable, Message] = LRUCache(REMEMBERED_CHARACTERS, _weight)
        self._recent: LRUCache[Hashable, tuple[Transcript, int]] = LRUCache(RECENT_BYTES, itemgetter(1))

    async def read(self, request: Request, tokenizer: Tokenizer, seed: str, *, is_stored: bool = False) -> Transcript:
        """Returns a request's transcript. `is_stored` says that its messages are from a stored history."""
        raw, start, conversation = request.messages, leading_system_count(request.messages), None
        # Those of a stored history are held elsewhere, so only the references to them count here.
        size = REFERENCE_BYTES * len(raw) if is_stored else len(request.raw or b"")
        # Only messages that we parsed ourselves are sure not to change. A short history is as quick to hash.
        if 0 < size < RECENT_BYTES and (len(raw) > SHORT_HISTORY or is_stored):
            # The opening is only a hint at which conversation this is. A wrong one costs only time.
            digests = (read_message(entry).digest for entry in raw[start : start + 4])
            conversation = seed, tokenizer, *(map(id, raw[start : start + 1]) if is_stored else digests)

        async def revise() -> Transcript:
            earlier, _ = self._recent.get(conversation) or (Transcript.read([], tokenizer, seed), 0)
            transcript = await (compute if size > INLINE_BYTES else compute_if_slow)(self._counted, earlier, raw)
            if conversation:
                self._recent[conversation] = transcript, size
            return transcript

        return await self._in_flight.after_first((seed, tokenizer, size, len(raw)), revise)

    def get(self, key: Hashable) -> Message | None:
        with self._lock:
            return self._messages.get(key)

    def __setitem__(self, key: Hashable, message: Message) -> None:
        if _weight(message) < REMEMBERED_CHARACTERS:
            with self._lock:
                self._messages[key] = message

    def clear(self) -> None:
        self._recent.clear()
        with self._lock:
            self._messages.clear()

    def _counted(self, earlier: Transcript, raw: Sequence[Json]) -> Transcript:
        transcript = earlier.revised(raw, self)
        # Later steps ask for these, and would work them out on the event loop. A short request needs no turns yet.
        _ = transcript.system_tokens, transcript.question, transcript.tokens() > SHORT_TOKENS and transcript.turns
        return transcript


def _weight(message: Message) -> int:
    return 300 + len(message.full_text) + len(message.reasoning) + len(message.markup)
