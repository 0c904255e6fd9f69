"""Sends a request as it came. Nothing is read, counted or stored before its reply has ended."""

import asyncio
import json
import time
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakValueDictionary

from context_mode.context.policy import Mode
from context_mode.context.transcript import leading_system_count
from context_mode.engine.options import Choice, Options
from context_mode.engine.record.recorder import Recorder
from context_mode.engine.record.tap import Tap
from context_mode.engine.send.sender import Sender
from context_mode.engine.shadow.trials import Forwarded, Trials
from context_mode.errors import UpstreamError
from context_mode.fallbacks import Fallback
from context_mode.formats.answer import Answer
from context_mode.formats.entries import read_message
from context_mode.formats.events import encode_json
from context_mode.formats.request import Request
from context_mode.jobs.computing import compute_if_slow
from context_mode.sessions.session import new_id, session_id
from context_mode.upstream.reply import Reply
from context_mode.upstream.routes import Route

SUFFIX = ".shadow"
# A trial that waits holds its request's bytes, and a little more.
MOST_WAITING_BYTES = 32 << 20
BYTES_BESIDE_BODY = 20_000
MOST_AT_ONCE = 4


class ShadowIds(NamedTuple):
    """The ids of a shadow request. They are empty if the client named no session, which only the store could find."""

    session: str = ""
    request: str = ""


class Forwarder:
    def __init__(self, sender: Sender, trials: Trials, recorder: Recorder) -> None:
        self._sender = sender
        self._trials = trials
        self._recorder = recorder
        self._reporter = recorder.reporter
        self._jobs = recorder.jobs
        self._waiting_bytes = 0
        self._places = asyncio.Semaphore(MOST_AT_ONCE)
        self._lines: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()

    async def forward(
        self, request: Request, options: Options, choice: Choice, routes: Sequence[Route]
    ) -> tuple[Reply, ShadowIds]:
        options, ids = _in_shadow_session(request, options)
        forwarded = Forwarded(request, options, choice, ids.request, time.time(), routes[-1], Answer())
        try:
            route, reply = await self._sender.forward_by_route(request, options.caller, routes, choice.policy)
        except UpstreamError as error:
            self._queue(forwarded, Tap(request.format, Reply(error.status, body=encode_json(error.as_openai()))))
            raise
        tap = Tap(request.format, reply)
        forwarded = replace(forwarded, route=route)

        async def close() -> None:
            self._queue(replace(forwarded, overflow=reply.overflow), tap)
            await reply.aclose()

        return tap.reply(close), ids

    def _queue(self, forwarded: Forwarded, tap: Tap) -> None:
        request = forwarded.request
        self._reporter.report_forwarded(request, tap.status, mode=Mode.SHADOW)
        if self._waiting_bytes >= MOST_WAITING_BYTES:
            choice = forwarded.choice._replace(mode=Mode.SHADOW)
            self._jobs.start(self._recorder.record_unmanaged(choice, Fallback.SHADOW_SKIPPED))
            return
        # A parsed body takes several times the memory of its bytes, so it is parsed again in its turn.
        raw = request.raw or encode_json(request.body)
        self._waiting_bytes += len(raw) + BYTES_BESIDE_BODY
        line = self._lines.setdefault(_conversation(forwarded), asyncio.Lock())
        self._jobs.start(
            self._in_its_turn(replace(forwarded, request=Request({}, raw, request.format)), raw, tap, line)
        )

    async def _in_its_turn(self, forwarded: Forwarded, raw: bytes, tap: Tap, line: asyncio.Lock) -> None:
        """Runs the trial after those of its conversation, on whose compactions it builds."""
        try:
            async with line, self._places:
                request = replace(forwarded.request, body=await compute_if_slow(json.loads, raw))
                ended = replace(forwarded, request=request, answer=await tap.answer())
                await self._trials.run(replace(ended, status=tap.status, failure=tap.failure))
        finally:
            self._waiting_bytes -= len(raw) + BYTES_BESIDE_BODY


def _in_shadow_session(request: Request, options: Options) -> tuple[Options, ShadowIds]:
    options = replace(options, shadow=True, person=options.person or request.person)
    if not options.session:
        return options, ShadowIds()
    slug, _, _ = session_id(options.tenant, options.person, options.session).partition("~")
    name = slug.removesuffix(SUFFIX) + SUFFIX
    session = session_id(options.tenant, options.person, name)
    return replace(options, session=name), ShadowIds(session, new_id(session))


def _conversation(forwarded: Forwarded) -> Hashable:
    """Returns the key of the request's queue. Unnamed conversations that open alike share one."""
    options, entries = forwarded.options, forwarded.request.messages
    opening = entries[leading_system_count(entries) :][:1]
    return options.tenant, options.person, options.session or tuple(read_message(entry).digest for entry in opening)
