"""Runs the application under uvicorn, in one process or several."""

import faulthandler
import gc
import logging
import os
import socket
import sys
from contextlib import suppress
from functools import partial
from tempfile import TemporaryDirectory
from urllib.parse import quote

import uvicorn
from starlette.applications import Starlette
from uvicorn.supervisors import Multiprocess

from context_mode.context.errors import ConfigError
from context_mode.engine.metrics import SHARED_FOLDER_VARIABLE
from context_mode.server.admin_key import URL_FILE, ensure_admin_key
from context_mode.server.app import create_app
from context_mode.server.config import ServerConfig
from context_mode.server.logs import configure_logs

# Longer than the idle time of the usual load balancers, which otherwise reuse a connection as it closes.
KEEP_ALIVE_SECONDS = 75
# A worker thread gives way to the event loop this often, so that a huge request does not stall streams.
THREAD_SWITCH_SECONDS = 0.0002
# A long request makes thousands of objects and few cycles. At Python's defaults it would set off full collections.
COLLECTION_THRESHOLDS = (20_000, 10, 50)


def run(config: ServerConfig) -> None:
    if config.workers > 1 and not config.engine.chroma_url:
        raise ConfigError(
            "Several workers cannot share an embedded Chroma folder. Start `chroma run`, and pass its --chroma-url."
        )
    settings = uvicorn.Config(
        partial(_worker_app, config),
        factory=True,
        host=config.host,
        port=config.port,
        workers=config.workers,
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        ws="none",
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=int(config.engine.timeout),
        timeout_worker_healthcheck=60,
    )
    # Made here first, so that a mistake stops the start and not each worker in turn.
    app = _worker_app(config)
    with _listen(config) as listener:
        _announce(config)
        if config.workers == 1:
            settings.app, settings.factory = app, False
            uvicorn.Server(settings).run([listener])
            return
        with TemporaryDirectory(prefix="context-mode-") as shared_metrics:
            os.environ[SHARED_FOLDER_VARIABLE] = shared_metrics
            Multiprocess(settings, sockets=[listener]).run()


def _listen(config: ServerConfig) -> socket.socket:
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


def _worker_app(config: ServerConfig) -> Starlette:
    faulthandler.enable()
    configure_logs(config.json_logs)
    gc.set_threshold(*COLLECTION_THRESHOLDS)
    sys.setswitchinterval(THREAD_SWITCH_SECONDS)
    return create_app(config)


def _announce(config: ServerConfig) -> None:
    with suppress(OSError):
        (config.engine.data_dir / URL_FILE).write_text(config.url)
    logging.getLogger(__name__).info("listening", extra={"fields": {"base_url": f"{config.url}/v1"}})
    # The link signs its holder in, so it goes to a person's terminal and never to a log.
    if sys.stdout.isatty():
        key = quote(ensure_admin_key(config.engine.data_dir), safe="")
        print(f"\n  base_url   {config.url}/v1\n  inspector  {config.url}/ui#key={key}\n", flush=True)
