"""Opens a turn: reads the history, finds its session, and what an operator or a checkpoint adds to it."""

import json
import time
from dataclasses import replace

from context_mode.context.steering import Carried, Steering
from context_mode.engine.options import Choice, Options
from context_mode.engine.prepare.reader import Reader
from context_mode.engine.turn import Turn
from context_mode.errors import NotFoundError
from context_mode.fallbacks import Fallback, Fallbacks
from context_mode.formats.request import Request
from context_mode.jobs.computing import work_for
from context_mode.sessions.checkpoints import Checkpoints
from context_mode.sessions.credentials import Credential
from context_mode.sessions.finder import SessionFinder
from context_mode.sessions.histories import Histories
from context_mode.sessions.keys import owner_of
from context_mode.sessions.scoped_store import ScopedStore
from context_mode.sessions.session import new_id
from context_mode.storage.store import Store
from context_mode.upstream.routes import Route
from context_mode.upstream.tokenizers import tokenizer_for


class Opener:
    def __init__(
        self,
        store: Store,
        reader: Reader,
        finder: SessionFinder,
        checkpoints: Checkpoints,
        histories: Histories,
    ) -> None:
        self._store = store
        self._histories = histories
        self._reader = reader
        self._finder = finder
        self._checkpoints = checkpoints

    async def open(self, request: Request, options: Options, choice: Choice, route: Route, began: float = 0) -> Turn:
        """`began` is for a request that is read only once it has ended."""
        now = began or time.time()
        fallbacks = Fallbacks()
        options = replace(options, person=options.person or request.person)
        work_for(options.tenant)
        given = request
        request, continued = await self._histories.made_whole(request, options, choice.policy, fallbacks)
        seed = json.dumps([options.tenant, options.person, options.resume, *["shadow"] * options.shadow])
        transcript = await self._reader.read(request, tokenizer_for(route.model), seed)
        carried = await self._resumed(options, choice.policy.retention, fallbacks, under_way=transcript.answered > 1)
        session = await self._finder.find(transcript, options, fallbacks)
        steering = Steering.of(transcript, session.edits, carried)
        turn_id = new_id(session.id)
        owner = owner_of(options.tenant, options.person)
        store = ScopedStore(self._store, owner, session.id, choice.policy.retention, now)
        credential = Credential(options.credential, self._store, owner or session.id)
        turn = Turn(
            turn_id,
            now,
            request,
            options,
            *choice,
            transcript,
            session,
            steering,
            fallbacks,
            store,
            credential,
            continued,
        )
        return turn if request is given else replace(turn, given=given)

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
