"""Runs the application under uvicorn, in one process or several."""

import faulthandler
import gc
import logging
import os
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.supervisors import Multiprocess

from context_mode.engine.metrics import SHARED_FOLDER_VARIABLE
from context_mode.errors import ConfigError
from context_mode.server.app import create_app
from context_mode.server.config import URL_FILE, ServerConfig, ensure_admin_key, inspector_link
from context_mode.server.connections import WatchedConnection
from context_mode.server.logs import configure_logs

# Longer than the idle time of the usual load balancers, which otherwise reuse a connection as it closes.
KEEP_ALIVE_SECONDS = 75
# A worker thread gives way to the event loop this often, so that a huge request does not stall streams.
THREAD_SWITCH_SECONDS = 0.0002
# A long request makes thousands of objects and few cycles. At Python's defaults it would set off full collections.
COLLECTION_THRESHOLDS = (20_000, 10, 50)


class Server:
    """A uvicorn server. It builds the application at once, so that a mistake stops the start and not each worker."""

    def __init__(self, config: ServerConfig, make_app: Callable[[], ASGIApp]) -> None:
        self._workers = config.workers
        self._connection: Any = partial(WatchedConnection, stall_timeout=config.engine.stall_timeout)
        self._make_app = partial(_in_worker, make_app, config.json_logs)
        self._app = self._make_app()

    def serve(self, listeners: list[socket.socket], closing_seconds: int) -> None:
        """Serves until a signal comes. Open requests then have `closing_seconds` to end."""
        settings = uvicorn.Config(
            self._app if self._workers == 1 else self._make_app,
            factory=self._workers > 1,
            workers=self._workers,
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            http=self._connection,
            ws="none",
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=closing_seconds,
            timeout_worker_healthcheck=60,
        )
        if self._workers == 1:
            uvicorn.Server(settings).run(listeners)
            return
        with TemporaryDirectory(prefix="context-mode-") as shared_metrics:
            os.environ[SHARED_FOLDER_VARIABLE] = shared_metrics
            Multiprocess(settings, sockets=listeners).run()


def run(config: ServerConfig, announce: Callable[[ServerConfig], None]) -> None:
    """Serves, and calls `announce` once clients can connect. A port of 0 is replaced by the one that was free."""
    server = Server(config, partial(create_app, config))
    with listen(config) as listener:
        announce(replace(config, port=listener.getsockname()[1]))
        server.serve([listener], int(config.engine.timeout))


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


def _in_worker(make_app: Callable[[], ASGIApp], json_logs: bool) -> ASGIApp:
    faulthandler.enable()
    configure_logs(json_logs)
    gc.set_threshold(*COLLECTION_THRESHOLDS)
    sys.setswitchinterval(THREAD_SWITCH_SECONDS)
    return make_app()
