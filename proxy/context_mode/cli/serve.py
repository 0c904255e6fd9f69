"""`context-mode serve`."""

from pathlib import Path
from typing import Any

import click

from context_mode.cli.flags import SECONDS, data_dir_flag, flag, policies_flag, routing_flags, window_flag
from context_mode.engine.config import Config
from context_mode.server.config import ServerConfig


@click.command("serve")
@flag("--host", "The address to listen on.", default="127.0.0.1")
@flag("--port", "The port to listen on.", type=click.IntRange(1, 65535), default=8787, metavar="PORT")
@routing_flags
@window_flag
@policies_flag
@data_dir_flag
@flag("--redis-url", "Keep state in Redis. Default: SQLite in the data folder.", metavar="URL")
@flag("--chroma-url", "Keep chunks in a Chroma server. Default: embedded, in the data folder.", metavar="URL")
@flag("--workers", "How many processes. More than one needs --chroma-url.", type=click.IntRange(1), default=1)
@flag("--allow-origin", "A web origin whose pages may call the proxy. May be repeated.", multiple=True, metavar="URL")
@flag("--timeout", "How long to wait for an upstream's answer.", type=SECONDS, default="600s")
@flag("--stall-timeout", "How long a stream may go silent.", type=SECONDS, default="120s")
@flag("--log-format", "The form of log lines.", type=click.Choice(["text", "json"], False), default="text")
def command(
    host: str, port: int, workers: int, keys: Path | None, allow_origin: tuple[str, ...], log_format: str, **engine: Any
) -> None:
    """Run the proxy. Each flag is also CONTEXT_MODE_<NAME> in the environment."""
    from context_mode.server.running import run

    origins = tuple(
        origin.strip().rstrip("/").lower() for given in allow_origin for origin in given.split(",") if origin
    )
    run(ServerConfig(Config(**engine), host, port, workers, keys, origins, log_format == "json"))
