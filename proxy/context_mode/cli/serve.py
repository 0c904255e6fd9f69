"""The `context-mode serve` command."""

from pathlib import Path
from typing import Any

import click

from context_mode.cli.flags import SECONDS, Command, flag, policies_flag, routing_flags, store_flags, window_flag
from context_mode.engine.config import Config
from context_mode.server.config import ServerConfig

PORT = click.IntRange(1, 65535)


def server_flags(command: Command) -> Command:
    """Adds all of a server's flags but its address. `server_config` takes their values."""
    for add in (
        flag("--log-format", "The form of log lines.", type=click.Choice(["text", "json"], False), default="text"),
        flag("--stall-timeout", "How long a stream may go silent.", type=SECONDS, default="120s"),
        flag("--timeout", "How long to wait for an upstream's answer.", type=SECONDS, default="600s"),
        flag(
            "--allow-origin",
            "A web origin whose pages may call the proxy. May be repeated.",
            multiple=True,
            metavar="URL",
        ),
        flag("--workers", "How many processes.", type=click.IntRange(1), default=1),
        store_flags,
        flag("--shadow", "Send every request as it came, and record what the policy would have done.", is_flag=True),
        policies_flag,
        window_flag,
        routing_flags,
    ):
        command = add(command)
    return command


def server_config(
    host: str,
    port: int,
    workers: int,
    keys: Path | None,
    allow_origin: tuple[str, ...],
    log_format: str,
    one_tenant: bool,
    **engine: Any,
) -> ServerConfig:
    origins = tuple(
        origin.strip().rstrip("/").lower() for given in allow_origin for origin in given.split(",") if origin
    )
    return ServerConfig(
        Config(**engine), host, port, workers, keys, origins, log_format == "json", one_tenant=one_tenant
    )


@click.command("serve")
@flag("--host", "The address to listen on.", default="127.0.0.1")
@flag("--port", "The port to listen on.", type=PORT, default=8787, metavar="PORT")
@flag("--one-tenant", "Let callers with different provider keys share what is stored.", is_flag=True)
@server_flags
def command(**flags: Any) -> None:
    """Run the proxy. Each flag is also CONTEXT_MODE_<NAME> in the environment."""
    from context_mode.server.running import announce, run

    run(server_config(**flags), announce)
