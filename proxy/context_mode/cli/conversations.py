"""Reads the conversations for `replay` and `eval`, from files, folders and zips, or from a running server."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from context_mode.cli.flags import Command, data_dir_flag, flag
from context_mode.cli.printing import opening
from context_mode.errors import ConfigError

if TYPE_CHECKING:
    from context_mode.evaluation.cases import Conversation

NOTES_SHOWN = 5


def conversation_flags(command: Command) -> Command:
    """Adds the flags whose values `conversations_from` takes."""
    for add in (
        data_dir_flag,
        flag("--url", "With --sessions: the server's address. Default: noted in the data folder.", metavar="URL"),
        click.option("--tenant", metavar="NAME", help="With --sessions: only this tenant's."),
        click.option("--user", help="With --sessions: only this person's."),
        click.option("--sessions", is_flag=True, help="Read the sessions that the running server has stored."),
        click.option("--limit", type=click.IntRange(1), metavar="N", help="Only the first N conversations."),
        click.option("--case", metavar="ID", help="Only the conversation with this id."),
        click.argument("files", nargs=-1, type=click.Path(exists=True, path_type=Path)),
    ):
        command = add(command)
    return command


def conversations_from(
    files: Sequence[Path], case: str | None, limit: int | None, sessions: bool, **server: Any
) -> list["Conversation"]:
    """Returns the conversations in which a request was made, and names on standard error what was passed over."""
    from context_mode.evaluation.reading.shapes import Reading

    if not (files or sessions):
        raise click.UsageError("Name a file or a folder, or give --sessions.")
    if not sessions and (server["user"] or server["tenant"]):
        raise click.UsageError("--user and --tenant choose among stored sessions. Add --sessions.")
    reading = Reading(files)
    found = chain(reading if files else (), _stored(case, reading.passed_over, **server) if sessions else ())
    chosen = (one for one in found if case in (None, one.id))
    asked = (one for one in chosen if one.request_lengths() or getattr(one, "probes", None))
    conversations = list(islice(asked, 1 if case else limit))
    tell_passed_over(reading.passed_over)
    if conversations:
        return conversations
    where = reading.name or "The server"
    if case:
        raise ConfigError(f"{where} has no conversation with the id {case!r}, or it has no user message.")
    if files:
        raise ConfigError(f"{where} has no user message, so no request would be sent.")
    raise ConfigError("The server has no such stored session.")


def _stored(
    session: str | None, passed_over: list[str], url: str | None, data_dir: Path, **query: str | None
) -> Iterator["Conversation"]:
    from context_mode.cli.api import Api
    from context_mode.cli.stored_sessions import stored_sessions

    with closing(Api(url, data_dir)) as api:
        yield from stored_sessions(api, session, query, passed_over)


def tell_passed_over(passed_over: Sequence[str]) -> None:
    for note in passed_over[:NOTES_SHOWN]:
        click.echo(f"Passed over {opening(note, 400)}", err=True)
    if len(passed_over) > NOTES_SHOWN:
        click.echo(f"Passed over {len(passed_over) - NOTES_SHOWN:,} more.", err=True)
