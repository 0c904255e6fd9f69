"""Prints the report at the end of a run. It goes to standard error, since standard output is the client's."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import click
from click.core import ParameterSource

from context_mode.cli.printing import counted, inert
from context_mode.cli.reports import totals
from context_mode.cli.run.ledger import Entry
from context_mode.cli.run.sidecar import Sidecar
from context_mode.costs.totals import summed, totals_of

NO_REQUEST = "no request was managed. If the client did call a model, see docs/agents.md for what goes past the proxy."


def print_report(entries: Sequence[Entry], sidecar: Sidecar) -> None:
    lines = [*figures(entries), *_way_in(entries)] if entries else [NO_REQUEST]
    if sidecar.ended_early:
        lines.append("the proxy ended before the client did")
    lines.append(f"log: {sidecar.log}")
    # The terminal may have closed, and the client's status must still be passed on.
    with suppress(OSError):
        click.echo(inert("\ncontext-mode: " + "\n  ".join(lines)), err=True)


def figures(entries: Sequence[Entry]) -> Iterator[str]:
    return totals(totals_of(summed(counters for _, counters in entries)))


def _way_in(entries: Sequence[Entry]) -> Iterator[str]:
    """Yields the command that opens the busiest session. A client's titles and subagents may make others."""
    (busiest, _), *others = Counter(session for session, _ in entries).most_common()
    yield f"open the session: {shlex.join(['context-mode', 'inspect', busiest, *_store_flags()])}"
    if others:
        yield f"the inspector also lists this run's {counted(len(others), 'other session')}"


def _store_flags() -> Iterator[str]:
    context = click.get_current_context()
    for name in ("data_dir", "redis_url", "chroma_url", "policies"):
        if (value := context.params[name]) and context.get_parameter_source(name) is not ParameterSource.DEFAULT:
            yield f"--{name.replace('_', '-')}"
            if isinstance(value, Path):
                yield str(value.absolute())
            else:
                # An address may hold a password.
                yield "URL" if "@" in value or "?" in value else value
