"""Watches a reply on its way to the client, and hands what was said to the aftermath once it is closed."""

import asyncio
import time
from collections.abc import AsyncIterator
from dataclasses import replace

from context_mode.context.errors import UpstreamError
from context_mode.engine.aftermath import Aftermath
from context_mode.engine.background import Background
from context_mode.engine.dispatch import Attempt
from context_mode.engine.turn import Turn
from context_mode.upstream.answer import answer_of, answer_of_stream
from context_mode.upstream.reply import Reply

CLIENT_LEFT = 499
INLINE_BYTES = 200_000


class Recording:
    def __init__(self, turn: Turn, attempt: Attempt, reply: Reply, aftermath: Aftermath, jobs: Background) -> None:
        self._turn = turn
        self._attempt = attempt
        self._reply = reply
        self._aftermath = aftermath
        self._jobs = jobs
        self._received = [reply.body]
        self._status = reply.status

    def watched(self) -> Reply:
        return replace(self._reply, stream=self._reply.stream and self._copied(self._reply.stream), close=self._close)

    async def _copied(self, stream: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        self._status = CLIENT_LEFT
        try:
            async for events in stream:
                self._received.append(events)
                # Many clients hang up as soon as they have read the end marker.
                if b"[DONE]" in events[-16:]:
                    self._status = self._reply.status
                yield events
        except UpstreamError as error:
            self._status = error.status
            raise
        self._status = self._reply.status

    async def _close(self) -> None:
        turn, attempt = self._turn, self._attempt
        self._aftermath.report(turn, attempt.prepared, self._status, attempt.added_seconds, time.time() - turn.time)
        self._jobs.start(self._record())
        await self._reply.aclose()

    async def _record(self) -> None:
        read, data = answer_of_stream if self._reply.stream else answer_of, b"".join(self._received)
        answer = await asyncio.to_thread(read, data) if len(data) > INLINE_BYTES else read(data)
        await self._aftermath.record(
            self._turn, self._attempt.prepared, self._status, self._attempt.added_seconds, answer
        )
