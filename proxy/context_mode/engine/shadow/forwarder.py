"""Sends a request as it came. Nothing is read, counted or stored before its reply has ended."""

import asyncio
import time
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple
from weakref import WeakValueDictionary

from context_mode.context.policy import Mode
from context_mode.context.transcript import leading_system_count
from context_mode.engine.options import Choice, Options
from context_mode.engine.record.recorder import Recorder
from context_mode.engine.record.reporter import Reporter
from context_mode.engine.record.tap import Tap
from context_mode.engine.send.sender import Sender
from context_mode.engine.shadow.trials import Forwarded, Trials
from context_mode.errors import UpstreamError
from context_mode.fallbacks import Fallback
from context_mode.formats.entries import read_message
from context_mode.formats.events import encode_json
from context_mode.formats.request import Request
from context_mode.jobs.background import Background
from context_mode.sessions.session import new_id, session_id
from context_mode.upstream.reply import Reply
from context_mode.upstream.routes import Route

SUFFIX = ".shadow"
# Each holds its whole request in memory.
MOST_WAITING = 200
MOST_AT_ONCE = 4


class ShadowIds(NamedTuple):
    """Empty if the client named no session, since only the store could say which it is."""

    session: str = ""
    request: str = ""


class Forwarder:
    def __init__(
        self, sender: Sender, trials: Trials, recorder: Recorder, reporter: Reporter, jobs: Background
    ) -> None:
        self._sender = sender
        self._trials = trials
        self._recorder = recorder
        self._reporter = reporter
        self._jobs = jobs
        self._waiting = 0
        self._places = asyncio.Semaphore(MOST_AT_ONCE)
        self._lines: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()

    async def forward(
        self, request: Request, options: Options, choice: Choice, routes: Sequence[Route]
    ) -> tuple[Reply, ShadowIds]:
        options, ids = _in_shadow_session(request, options)
        forwarded = partial(Forwarded, request, options, choice, ids.request, time.time())
        try:
            route, reply = await self._sender.forward_by_route(request, options.caller, routes, choice.policy)
        except UpstreamError as error:
            failed = Reply(error.status, body=encode_json(error.as_openai()))
            self._queue(forwarded(routes[-1], Tap(request.format, failed)))
            raise
        tap = Tap(request.format, reply)

        async def close() -> None:
            self._queue(forwarded(route, tap, reply.overflow))
            await reply.aclose()

        return tap.reply(close), ids

    def _queue(self, forwarded: Forwarded) -> None:
        self._reporter.report_forwarded(forwarded.request, forwarded.tap.status, mode=Mode.SHADOW)
        if self._waiting >= MOST_WAITING:
            choice = forwarded.choice._replace(mode=Mode.SHADOW)
            self._jobs.start(self._recorder.record_unmanaged(choice, Fallback.SHADOW_SKIPPED))
        else:
            self._jobs.start(self._in_its_turn(forwarded))

    async def _in_its_turn(self, forwarded: Forwarded) -> None:
        """A trial builds on the compactions of those before it, and a client does not wait for it."""
        self._waiting += 1
        try:
            async with self._lines.setdefault(_conversation(forwarded), asyncio.Lock()), self._places:
                await self._trials.run(forwarded)
        finally:
            self._waiting -= 1


def _in_shadow_session(request: Request, options: Options) -> tuple[Options, ShadowIds]:
    options = replace(options, shadow=True, person=options.person or request.person)
    if not options.session:
        return options, ShadowIds()
    slug, _, _ = session_id(options.tenant, options.person, options.session).partition("~")
    name = slug.removesuffix(SUFFIX) + SUFFIX
    session = session_id(options.tenant, options.person, name)
    return replace(options, session=name), ShadowIds(session, new_id(session))


def _conversation(forwarded: Forwarded) -> Hashable:
    """Conversations that have no name and open alike share one queue, which costs only time."""
    options, entries = forwarded.options, forwarded.request.messages
    opening = entries[leading_system_count(entries) :][:1]
    return options.tenant, options.person, options.session or tuple(read_message(entry).digest for entry in opening)
