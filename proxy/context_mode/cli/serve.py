"""Defines `context-mode serve`, and the flags that `run` shares with it."""

from typing import Any

import click

from context_mode.cli.flags import PORT, SECONDS, TOKENS, flag, policies_flag, routing_flags, store_flags, together
from context_mode.engine.config import Config
from context_mode.server.config import ServerConfig

server_flags = together(
    routing_flags,
    flag("--window", "The models' window, such as 8192 or 128k. Default: found out.", type=TOKENS),
    policies_flag,
    flag("--shadow", "Send every request as it came, and record what the policy would have done.", is_flag=True),
    store_flags,
    flag("--workers", "How many processes.", type=click.IntRange(1), default=1),
    flag("--allow-origin", "A web origin whose pages may call the proxy. Repeatable.", multiple=True, metavar="URL"),
    flag("--timeout", "How long to wait for an upstream's answer.", type=SECONDS, default="600s"),
    flag("--stall-timeout", "How long a stream may go silent.", type=SECONDS, default="120s"),
    flag("--log-format", "The form of log lines.", type=click.Choice(["text", "json"], False), default="text"),
)


def server_config(**flags: Any) -> ServerConfig:
    """Divides the flags between the server and its engine."""
    own = {name: flags.pop(name) for name in ("host", "port", "workers", "keys", "one_tenant")}
    origins = tuple(one.strip().rstrip("/").lower() for one in ",".join(flags.pop("allow_origin")).split(",") if one)
    json_logs = flags.pop("log_format") == "json"
    return ServerConfig(Config(**flags), allowed_origins=origins, json_logs=json_logs, **own)


@click.command("serve")
@flag("--host", "The address to listen on.", default="127.0.0.1")
@flag("--port", "The port to listen on.", type=PORT, default=8787, metavar="PORT")
@flag("--one-tenant", "Let callers with different provider keys share what is stored.", is_flag=True)
@server_flags
def command(**flags: Any) -> None:
    """Run the proxy. Each flag is also CONTEXT_MODE_<NAME> in the environment."""
    from context_mode.server.running import announce, run

    run(server_config(**flags), announce)
