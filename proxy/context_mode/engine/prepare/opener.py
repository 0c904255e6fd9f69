"""Opens a turn: reads the history, finds its session, and what an operator or a checkpoint adds to it."""

import json
import time
from dataclasses import replace

from context_mode.context.compaction.steering import Carried, Steering
from context_mode.engine.options import Choice, Options
from context_mode.engine.prepare.reader import Reader
from context_mode.engine.resources import Resources
from context_mode.engine.turn import Turn
from context_mode.errors import NotFoundError, StoreError
from context_mode.fallbacks import Fallback, Fallbacks
from context_mode.formats.request import Request
from context_mode.jobs.computing import work_for
from context_mode.sessions.checkpoints import Checkpoints
from context_mode.sessions.credentials import Credential
from context_mode.sessions.finder import SessionFinder
from context_mode.sessions.histories import Continuation, Histories, Sending
from context_mode.sessions.keys import owner_of
from context_mode.sessions.scoped_store import ScopedStore
from context_mode.sessions.session import new_id, session_id
from context_mode.storage.breaker import patiently
from context_mode.upstream.routes import Route
from context_mode.upstream.tokenizers import tokenizer_for


class Opener:
    def __init__(self, resources: Resources, reader: Reader, checkpoints: Checkpoints) -> None:
        self._store = store = resources.store
        self._migrate = resources.migrate_store
        self._reader = reader
        self._checkpoints = checkpoints
        self.finder = SessionFinder(store)
        self._histories = Histories(store)

    async def open(self, given: Request, options: Options, choice: Choice, route: Route, began: float = 0) -> Turn:
        """Returns the turn for a request. `began` is for one that is read only once it has ended."""
        now, fallbacks, policy, request = began or time.time(), Fallbacks(), choice.policy, given
        if person := not options.person and given.person:
            options = replace(options, person=person)
        owner = owner_of(options.tenant, options.person)
        work_for(options.tenant)

        keeps_history = policy.memory.whole_history and options.session and not given.held_by_provider
        history = await self._history(given, options, owner, fallbacks) if keeps_history else None
        if history and (whole := history.whole) != given.messages:
            request = Request(given.format.with_entries(given.body, whole), None, given.format)
        seed = json.dumps([options.tenant, options.person, options.resume, *["shadow"] * options.shadow])
        transcript = await self._reader.read(request, tokenizer_for(route.model), seed, is_ours=request is not given)
        carried = await self._resumed(options, policy.retention, fallbacks, under_way=transcript.answered > 1)
        session = await self.finder.find(transcript, options.identity, fallbacks)
        return Turn(
            new_id(session.id),
            now,
            request,
            options,
            *choice,
            transcript=transcript,
            session=session,
            steering=Steering.of(transcript, session.edits, carried),
            fallbacks=fallbacks,
            store=ScopedStore(self._store, owner, session.id, policy.retention, now),
            credential=Credential(options.credential, self._store, owner or session.id),
            history=history,
            given=None if request is given else given,
        )

    def clear(self) -> None:
        for cache in (self._reader, self._checkpoints, self.finder, self._histories):
            cache.clear()

    async def _history(
        self, request: Request, options: Options, owner: str, fallbacks: Fallbacks
    ) -> Continuation | None:
        """Returns the request's place in its stored history. One that holds only what is new cannot go without it."""
        session = session_id(options.tenant, options.person, options.session)
        credential = Credential(options.credential, self._store, owner or session)

        async def place() -> Continuation:
            # If the store was down at the start, a history of an earlier release may not have been migrated yet.
            await self._migrate()
            return await self._histories.place(request, session, credential, options.sending)

        if options.sending is not Sending.ANY_PART:
            try:
                return await patiently(place)
            except StoreError as error:
                problem = f"The stored history cannot be read, so the model was not asked. {error}"
                raise StoreError(problem, code=error.code) from error
        with fallbacks.on_failure():
            if (history := await place()).is_unmatched:
                fallbacks.add(Fallback.HISTORY_UNMATCHED)
            return history
        return None

    async def _resumed(self, options: Options, ttl: float, fallbacks: Fallbacks, *, under_way: bool) -> Carried | None:
        """Returns what the request's checkpoint brings. A conversation that is under way goes on if that is lost."""
        if options.resume:
            try:
                with fallbacks.on_failure():
                    return await self._checkpoints.resume(options.resume, options.identity, ttl)
            except NotFoundError:
                if not under_way:
                    raise
                fallbacks.add(Fallback.CHECKPOINT_LOST)
                return await self._checkpoints.cached(options.resume, options.identity)
        return None
