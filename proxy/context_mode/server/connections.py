"""Drops a connection whose client reads nothing, or never ends its headers. uvicorn would wait for ever."""

import asyncio
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

CHECKS_PER_TIMEOUT = 4


class WatchedConnection(HttpToolsProtocol):
    """An HTTP connection that checks on a timer whether its client has stalled, so that a chunk costs no more."""

    def __init__(self, *, stall_timeout: float, **settings: Any) -> None:
        super().__init__(**settings)
        self._interval = stall_timeout / CHECKS_PER_TIMEOUT
        self._drains = 0
        self._progress: object = None
        self._stalled_checks = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._next_check = self.loop.call_later(self._interval, self._check)

    def connection_lost(self, exc: Exception | None) -> None:
        self._next_check.cancel()
        super().connection_lost(exc)

    def resume_writing(self) -> None:
        self._drains += 1
        super().resume_writing()

    def _check(self) -> None:
        unsent = self.transport.get_write_buffer_size()
        is_answering = self.cycle is not None and not self.cycle.response_complete
        # An idle connection has uvicorn's own timer, which the first byte of a request cancels.
        awaits_headers = not is_answering and self.timeout_keep_alive_task is None
        progress = (self.cycle, self._drains, unsent) if unsent or awaits_headers else None
        self._stalled_checks = self._stalled_checks + 1 if progress and progress == self._progress else 0
        self._progress = progress
        if self._stalled_checks < CHECKS_PER_TIMEOUT:
            self._next_check = self.loop.call_later(self._interval, self._check)
        else:
            # `close` would wait for the client to read what is unsent.
            self.transport.abort()
