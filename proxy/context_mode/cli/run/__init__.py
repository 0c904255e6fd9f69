"""Defines `context-mode run`, which starts a client and a proxy that lives as long as it does.

`program` and `clients` find where the client's requests would go, and how to send them to the proxy instead.
`processes` starts the two.
"""

import json
import os
import shlex
import shutil
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
from click.core import ParameterSource

from context_mode.cli.flags import PORT, flag
from context_mode.cli.printing import counted, echo
from context_mode.cli.run.clients import client_for
from context_mode.cli.run.processes import Sidecar, exit_alike, run_in_foreground
from context_mode.cli.run.program import Program
from context_mode.cli.serve import server_config, server_flags
from context_mode.cli.totals import totals
from context_mode.costs.totals import Counters, summed, totals_of
from context_mode.errors import ConfigError
from context_mode.server.config import ServerConfig
from context_mode.upstream.deployment import checked_url
from context_mode.upstream.routes import UPSTREAM_KEY

NO_REQUEST = "no request was managed. If the client did call a model, see docs/agents.md for what goes past the proxy."
# A shell exits with these.
NOT_EXECUTABLE, NO_SUCH_COMMAND = 126, 127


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
    if not shutil.which(words[0], os.F_OK):
        echo(f"Error: There is no command {words[0]!r}.", err=True)
        sys.exit(NO_SUCH_COMMAND)
    client = client_for(words, os.environ, Path.cwd())
    with TemporaryDirectory(prefix="context-mode-") as folder:
        ledger = Path(folder, "ledger.jsonl")
        flags |= {"on_count": partial(add_to_ledger, ledger), "client_limit": client.compaction_limit}
        # One process holds a run's vectors in memory, which is cheaper than starting Chroma for them.
        config = server_config(port=port or 0, one_tenant=True, caches_vectors=False, **flags)
        with Sidecar(config.engine.data_dir / "runs") as sidecar:
            arguments, variables = client.launch(_start_proxy(sidecar, client, config, policy), Path(folder))
            environ = {**os.environ, **_past_web_proxy(config.local_host), **variables}
            try:
                status = run_in_foreground([words[0], *arguments], environ)
            except OSError as error:
                echo(f"Error: Cannot run {words[0]!r}: {error.strerror}.", err=True)
                sys.exit(NOT_EXECUTABLE)
        lines = report(ledger)
    if sidecar.ended_early:
        lines.append("the proxy ended before the client did")
    # The terminal may have closed, and the client's status must still be passed on.
    with suppress(OSError):
        echo("\ncontext-mode: " + "\n  ".join([*lines, f"log: {sidecar.log}"]), err=True)
    exit_alike(status)


def _start_proxy(sidecar: Sidecar, client: Program, config: ServerConfig, policy: str) -> Mapping[str, str]:
    """Starts the proxy, and returns its address for each of the client's endpoints."""
    if config.engine.upstream or config.engine.routes:
        return dict.fromkeys(client.endpoints, sidecar.start([config], policy, os.environ)[0])
    configs: list[ServerConfig] = []
    for name in client.endpoints:
        url = checked_url(client.upstream(name), f"The client's base URL for {name}")
        configs.append(replace(config, engine=replace(config.engine, upstream=url), port=0 if configs else config.port))
    # That key is for the operator's --upstream, and must not reach a server that the client's settings name.
    environ = {name: value for name, value in os.environ.items() if name != UPSTREAM_KEY}
    return dict(zip(client.endpoints, sidecar.start(configs, policy, environ), strict=True))


def _past_web_proxy(host: str) -> dict[str, str]:
    """Returns the variables that keep the client from asking a company's web proxy for this machine's ports."""
    exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    if exempt == "*" or not any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in os.environ):
        return {}
    return dict.fromkeys(("no_proxy", "NO_PROXY"), ",".join(filter(None, [exempt, host])))


def add_to_ledger(ledger: Path, session: str, counters: Counters) -> None:
    """Notes what this run's proxy counted. The store cannot say, since it is shared and a session may be resumed."""
    # A full disk must not cost the session its record.
    with suppress(OSError), ledger.open("a") as file:
        file.write(json.dumps([session, counters]) + "\n")


def report(ledger: Path) -> list[str]:
    """Gives the totals, and the command that opens the busiest session. Titles and subagents may make others."""
    entries: list[tuple[str, Counters]] = []
    with suppress(FileNotFoundError, json.JSONDecodeError), ledger.open() as file:
        entries += map(json.loads, file)
    if not entries:
        return [NO_REQUEST]
    (busiest, _), *others = Counter(session for session, _ in entries).most_common()
    lines = list(totals(totals_of(summed(counters for _, counters in entries))))
    lines.append(f"open the session: {shlex.join(['context-mode', 'inspect', busiest, *_store_flags()])}")
    if others:
        lines.append(f"the inspector also lists this run's {counted(len(others), 'other session')}")
    return lines


def _store_flags() -> Iterator[str]:
    context = click.get_current_context()
    for name in ("data_dir", "redis_url", "chroma_url", "policies"):
        if (value := context.params.get(name)) and context.get_parameter_source(name) is not ParameterSource.DEFAULT:
            yield f"--{name.replace('_', '-')}"
            if isinstance(value, Path):
                yield str(value.absolute())
            else:
                # An address may hold a password.
                yield "URL" if "@" in value or "?" in value else value
