"""Reads the flags of `run`, starts the proxy and the client, and exits as the client did."""

import os
import shutil
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from context_mode.cli.flags import PORT, flag
from context_mode.cli.run.clients import client_for
from context_mode.cli.run.clients.client import ClientProgram
from context_mode.cli.run.foreground import Foreground
from context_mode.cli.run.ledger import Ledger
from context_mode.cli.run.report import print_report
from context_mode.cli.run.sidecar import Sidecar
from context_mode.cli.serve import server_config, server_flags
from context_mode.errors import ConfigError
from context_mode.server.config import ServerConfig
from context_mode.upstream.deployment import checked_url
from context_mode.upstream.routes import UPSTREAM_KEY


class NotExecutableError(click.ClickException):
    exit_code = 126  # As from a shell.


class NoSuchCommandError(click.ClickException):
    exit_code = 127


@click.command("run", context_settings={"allow_interspersed_args": False})
@flag("--policy", "The policy of requests that name none.", default="coding-agent", metavar="NAME")
# The address is not read from the environment: one that is set there is meant for `serve`, which may be using it.
@click.option("--host", help="The address to listen on.", default="127.0.0.1", show_default=True)
@click.option("--port", help="The port to listen on. Default: a free one.", type=PORT, metavar="PORT")
@server_flags
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
def command(words: tuple[str, ...], policy: str, port: int | None, **flags: Any) -> None:
    """Run COMMAND through a proxy of its own, and then say what that saved.

    COMMAND is claude, codex, opencode, aider, or any program that reads ANTHROPIC_BASE_URL or OPENAI_BASE_URL. Its
    requests go on to where they would have gone, unless --upstream or --routes says otherwise. The client still needs
    some key to start, and --upstream gets that key unless CONTEXT_MODE_UPSTREAM_KEY is set.

    Ctrl-C and Ctrl-Z act on the client alone, and other signals are passed on to it. The exit status is the client's,
    or 128 + N if signal N ended it. It is 127 or 126 if COMMAND cannot be found or run, and 1 if the proxy could not
    start. The logs of the last 50 runs are in runs/ in the data folder.
    """
    if sys.platform == "win32":
        raise ConfigError("`run` needs POSIX signals. Use WSL, or start `serve` and set the client's base URL.")
    program = words[0]
    if not shutil.which(program, os.F_OK):
        raise NoSuchCommandError(f"There is no command {program!r}.")
    client = client_for(words, os.environ, Path.cwd())

    with TemporaryDirectory(prefix="context-mode-") as folder:
        ledger = Ledger(Path(folder, "ledger.jsonl"))
        # One process holds a run's vectors in memory, which is cheaper than starting Chroma for them.
        config = server_config(
            port=port or 0,
            one_tenant=True,
            caches_vectors=False,
            on_count=ledger.add,
            client_limit=client.compaction_limit,
            **flags,
        )
        with Sidecar(config.engine.data_dir / "runs") as sidecar:
            launch = client.launch(_start_proxy(sidecar, client, config, policy), Path(folder))
            environ = {**os.environ, **_past_web_proxy(config.local_host), **launch.variables}
            foreground = Foreground()
            try:
                foreground.run([program, *launch.arguments], environ)
            except OSError as error:
                raise NotExecutableError(f"Cannot run {program!r}: {error.strerror}.") from error
        print_report(ledger.entries(), sidecar)
    foreground.exit_alike()


def _start_proxy(sidecar: Sidecar, client: ClientProgram, config: ServerConfig, policy: str) -> Mapping[str, str]:
    """Starts the proxy, and returns its address for each of the client's endpoints."""
    if config.engine.upstream or config.engine.routes:
        (url,) = sidecar.start([config], policy, os.environ)
        return dict.fromkeys(client.endpoints, url)

    configs: list[ServerConfig] = []
    for name in client.endpoints:
        engine = replace(
            config.engine, upstream=checked_url(client.upstream(name), f"The client's base URL for {name}")
        )
        configs.append(replace(config, engine=engine, port=0 if configs else config.port))
    # That key is for the operator's --upstream, and must not reach a server that the client's settings name.
    environ = {name: value for name, value in os.environ.items() if name != UPSTREAM_KEY}
    return dict(zip(client.endpoints, sidecar.start(configs, policy, environ), strict=True))


def _past_web_proxy(host: str) -> dict[str, str]:
    """Returns the variables that keep the client from asking a company's web proxy for this machine's ports."""
    if not any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in os.environ):
        return {}
    exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    if exempt == "*":
        return {}
    return dict.fromkeys(("no_proxy", "NO_PROXY"), ",".join(filter(None, [exempt, host])))
