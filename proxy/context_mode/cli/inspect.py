"""Defines `context-mode inspect`."""

import asyncio
from dataclasses import replace
from typing import Any

import click

from context_mode.cli.api import Api
from context_mode.cli.flags import policies_flag, store_flags
from context_mode.engine.config import Config
from context_mode.errors import ConfigError, RequestError
from context_mode.server.config import ServerConfig, ensure_admin_key, inspector_link
from context_mode.storage import SQLITE_FILE


@click.command("inspect")
@click.argument("session", required=False)
@store_flags
@policies_flag
def command(session: str | None, **flags: Any) -> None:
    """Print a link that opens the inspector, at SESSION if one is given.

    If no server is running on the data folder, this one serves the link until Ctrl-C.
    """
    engine = Config(only_inspects=True, **flags)
    try:
        api = Api(None, engine.data_dir)
        api.ask(dict, "GET", "sessions", *filter(None, [session]), limit=1)
    except ConfigError:
        _serve(engine, session, is_only_server=True)
    except RequestError:
        # The running server has another store or key.
        _serve(engine, session, is_only_server=False)
    else:
        click.echo(inspector_link(api.url, ensure_admin_key(engine.data_dir), session))


def _serve(engine: Config, session: str | None, *, is_only_server: bool) -> None:
    from context_mode.server.running import note_address, run

    asyncio.run(_require_stored(engine, session))

    def announce(config: ServerConfig) -> None:
        if is_only_server:
            note_address(config)
        click.echo(inspector_link(config.url, ensure_admin_key(engine.data_dir), session))
        click.echo("The link works until you press Ctrl-C.", err=True)

    run(ServerConfig(engine, port=0), announce)


async def _require_stored(config: Config, session: str | None) -> None:
    """Refuses a folder that holds no store, before one is made there, and a session that the store lacks."""
    from context_mode.admin.admin import Admin
    from context_mode.admin.sessions import session_named
    from context_mode.engine.engine import Engine

    if not (config.redis_url or (config.data_dir / SQLITE_FILE).is_file()):
        advice = "Give the --data-dir or the --redis-url that the proxy ran with."
        raise ConfigError(f"No sessions are stored in {config.data_dir}. {advice}")
    if session:
        async with Engine(replace(config, calls_models=False)) as engine:
            await Admin(engine).latest(await session_named(Admin(engine), session))
