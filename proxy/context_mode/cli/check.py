"""Defines `context-mode check`."""

import os
from pathlib import Path

import click

from context_mode.cli.flags import FILE_OR_FOLDER, policies_flag, routing_flags
from context_mode.cli.printing import counted
from context_mode.engine.policies import SUFFIXES, Policies
from context_mode.errors import ConfigError
from context_mode.server.access import Callers
from context_mode.upstream.route_file import load_routes


@click.command("check")
@click.argument("path", required=False, type=FILE_OR_FOLDER)
@policies_flag
@routing_flags
def command(
    path: Path | None, policies: Path | None, upstream: str | None, routes: Path | None, keys: Path | None
) -> None:
    """Check the files that `serve` would read. PATH is a folder of policies, or one policy in such a folder."""
    folder = path or policies
    if folder and folder.is_file():
        if folder.suffix.lower() not in SUFFIXES:
            raise ConfigError(f"{folder} would not be read: a policy's name must end in .yaml")
        folder = folder.parent
    loaded = Policies.load(folder)
    for name, policy in loaded.by_name.items():
        models = f", for {', '.join(policy.models)}" if policy.models else ""
        click.echo(f"policy {name}: {policy.mode}, compacts at {policy.compaction.threshold:.0%}{models}")
    table = load_routes(routes, upstream, os.environ)
    for route in table.configured if routes or upstream else ():
        click.echo(f"route {route.name}: {'relayed' if route.relay else 'translated'} to {route.host}")
    callers = Callers.of(keys, table.pasted, loaded, os.environ)
    if keys:
        tenants = sorted({entry.tenant for entry in callers.keys.values()})
        click.echo(f"client keys: {len(callers.keys)}, for {', '.join(tenants)}")
    elif callers.keys:
        click.echo(f"client key: callers must send {table.pasted.master_key_name}")
    for name in callers.ignored:
        click.echo(f"ignored: {name}")
    ignored = f", but {counted(len(callers.ignored), 'setting')} will have no effect" if callers.ignored else ""
    click.echo(f"No mistakes found{ignored}.")
