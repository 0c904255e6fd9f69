"""Runs the application under uvicorn, in one process or several, and sets up its log."""

import asyncio
import faulthandler
import gc
import json
import logging
import os
import re
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.supervisors import Multiprocess

from context_mode.engine.resources import SHARED_FOLDER_VARIABLE
from context_mode.errors import ConfigError
from context_mode.server.app import create_app
from context_mode.server.config import URL_FILE, ServerConfig, ensure_admin_key, inspector_link

# Longer than the idle time of the usual load balancers, which otherwise reuse a connection as it closes.
KEEP_ALIVE_SECONDS = 75
# A worker thread gives way to the event loop this often, so that a huge request does not stall streams.
THREAD_SWITCH_SECONDS = 0.0002
# A long request makes thousands of objects and few cycles. At Python's defaults it would set off full collections.
COLLECTION_THRESHOLDS = (20_000, 10, 50)
CHECKS_PER_TIMEOUT = 4
_BARE = re.compile(r"[\w.,:~>/-]+")
# WebSockets are refused on purpose, and uvicorn's advice to install a library for them would mislead.
_UPGRADE_WARNINGS = ("Unsupported upgrade request", "No supported WebSocket library")
# uvicorn is handed a failed start as the text of its traceback.
_FAILED_START = re.compile(r"Traceback .*\ncontext_mode\.[\w.]+Error: ([^\n]+)", re.DOTALL)


class WatchedConnection(HttpToolsProtocol):
    """Drops a client that reads nothing or never ends its headers. It checks on a timer, so a chunk costs no more."""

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


def run(config: ServerConfig, announce: Callable[[ServerConfig], None]) -> None:
    """Serves, and calls `announce` once clients can connect. A port of 0 is replaced by the one that was free."""
    # Workers build their own, but a mistake must stop the start and not each worker.
    app = app_for_process(config)
    with listen(config) as listener:
        announce(replace(config, port=listener.getsockname()[1]))
        serve(config, app, [listener], int(config.engine.timeout))


def app_for_process(config: ServerConfig) -> Starlette:
    """Sets this process up for serving, and builds its application."""
    faulthandler.enable()
    handler = logging.StreamHandler()
    handler.setFormatter(_LogFormatter(config.json_logs))
    handler.addFilter(lambda record: not str(record.msg).startswith(_UPGRADE_WARNINGS))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("context_mode").setLevel(logging.INFO)
    gc.set_threshold(*COLLECTION_THRESHOLDS)
    sys.setswitchinterval(THREAD_SWITCH_SECONDS)
    return create_app(config)


def serve(config: ServerConfig, app: ASGIApp, listeners: list[socket.socket], closing_seconds: int) -> None:
    """Serves until a signal comes. Open requests then have `closing_seconds` to end."""
    connection: Any = partial(WatchedConnection, stall_timeout=config.engine.stall_timeout)
    settings = uvicorn.Config(
        app if config.workers == 1 else partial(app_for_process, config),
        factory=config.workers > 1,
        workers=config.workers,
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        http=connection,
        ws="none",
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=closing_seconds,
        timeout_worker_healthcheck=60,
    )
    if config.workers == 1:
        uvicorn.Server(settings).run(listeners)
        return
    with TemporaryDirectory(prefix="context-mode-") as shared_metrics:
        os.environ[SHARED_FOLDER_VARIABLE] = shared_metrics
        Multiprocess(settings, sockets=listeners).run()


def listen(config: ServerConfig) -> socket.socket:
    family = socket.AF_INET6 if ":" in config.host else socket.AF_INET
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((config.host, config.port))
        # From here on, a client that comes before start-up ends waits and is not refused.
        listener.listen()
    except OSError as error:
        listener.close()
        problem = f"Cannot listen on {config.host}:{config.port}: {error.strerror}. Choose another --port or --host."
        raise ConfigError(problem) from error
    return listener


def note_address(config: ServerConfig) -> None:
    """Writes the server's address in the data folder, where the other commands look for it."""
    with suppress(OSError):
        (config.engine.data_dir / URL_FILE).write_text(config.url)


def announce(config: ServerConfig) -> None:
    note_address(config)
    addresses = {"base_url": f"{config.url}/v1", "inspector": f"{config.url}/ui"}
    logging.getLogger(__name__).info("listening", extra={"fields": addresses})
    # The link signs its holder in, so it goes to a person's terminal and never to a log.
    if sys.stdout.isatty():
        link = inspector_link(config.url, ensure_admin_key(config.engine.data_dir))
        print(f"\n  base_url   {config.url}/v1\n  inspector  {link}\n", flush=True)


@dataclass
class _LogFormatter(logging.Formatter):
    """Writes an event on one line, as `key=value` text or JSON. No event holds a key or a message's text."""

    as_json: bool

    def format(self, record: logging.LogRecord) -> str:
        moment = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level, event, fields = record.levelname.lower(), record.getMessage().strip(), getattr(record, "fields", {})
        if failed := _FAILED_START.fullmatch(event):
            event = failed[1]
        if record.exc_info and record.exc_info[0]:
            fields = fields | {"error": record.exc_info[0].__name__}
        if self.as_json:
            return json.dumps({"time": moment, "level": level, "event": event, **fields})
        pairs = (f"{name}={_quoted(str(value))}" for name, value in fields.items() if value != "")
        return " ".join([moment, level, event, *pairs])


def _quoted(text: str) -> str:
    return text if _BARE.fullmatch(text) else json.dumps(text, ensure_ascii=False)
