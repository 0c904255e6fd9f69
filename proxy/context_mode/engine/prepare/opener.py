"""Opens a turn: reads the history, finds its session, and what an operator or a checkpoint adds to it."""

import json
import time
from dataclasses import replace

from context_mode.context.steering import Steering
from context_mode.engine.options import Choice, Options
from context_mode.engine.prepare.reader import Reader
from context_mode.engine.turn import Turn
from context_mode.fallbacks import Fallbacks
from context_mode.formats.request import Request
from context_mode.jobs.computing import work_for
from context_mode.sessions.checkpoints import Checkpoints
from context_mode.sessions.deletions import Deletions
from context_mode.sessions.fence import SessionWriter
from context_mode.sessions.finder import SessionFinder
from context_mode.sessions.histories import Histories
from context_mode.sessions.session import new_id
from context_mode.upstream.routes import Route
from context_mode.upstream.tokenizers import tokenizer_for


class Opener:
    def __init__(
        self,
        reader: Reader,
        finder: SessionFinder,
        checkpoints: Checkpoints,
        histories: Histories,
        deletions: Deletions,
    ) -> None:
        self._deletions = deletions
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
        under_way = transcript.answered > 1
        carried = await self._checkpoints.resumed(options, choice.policy.retention, fallbacks, under_way=under_way)
        session = await self._finder.find(transcript, options, fallbacks)
        steering = Steering.of(transcript, session.edits, carried)
        turn_id = new_id(session.id)
        store = SessionWriter(self._deletions, options.tenant, options.person, session.id, now, choice.policy.retention)
        turn = Turn(turn_id, now, request, options, *choice, transcript, session, steering, fallbacks, store, continued)
        return turn if request is given else replace(turn, given=given)
