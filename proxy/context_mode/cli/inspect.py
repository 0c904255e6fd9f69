"""`context-mode inspect`."""

from contextlib import closing
from dataclasses import replace
from typing import Any

import click

from context_mode.cli.api import Api
from context_mode.cli.flags import policies_flag, store_flags
from context_mode.engine.config import Config
from context_mode.errors import ConfigError, RequestError
from context_mode.server.admin_key import ensure_admin_key
from context_mode.server.config import ServerConfig, inspector_link


@click.command("inspect")
@click.argument("session", required=False)
@store_flags
@policies_flag
def command(session: str | None, **flags: Any) -> None:
    """Print a link that opens the inspector, at SESSION if one is given.

    If no server is running on the data folder, this one serves the link until Ctrl-C.
    """
    engine = Config(**flags)
    try:
        with closing(Api(None, engine.data_dir)) as api:
            api.call("GET", "sessions", *filter(None, [session]))
    except ConfigError:
        _serve(engine, session)
    except RequestError:
        # The running server has another store or key. The embedded Chroma folder stays its own.
        _serve(replace(engine, embeds_chroma=False), session)
    else:
        click.echo(inspector_link(api.url, ensure_admin_key(engine.data_dir), session))


def _serve(engine: Config, session: str | None) -> None:
    from context_mode.server.running import note_address, run

    def announce(config: ServerConfig) -> None:
        if engine.embeds_chroma:
            note_address(config)
        click.echo(inspector_link(config.url, ensure_admin_key(engine.data_dir), session))
        click.echo("The link works until you press Ctrl-C.", err=True)

    run(ServerConfig(engine, port=0), announce)
