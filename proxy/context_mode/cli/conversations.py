"""Reads the conversations for `replay` and `eval`, from files, folders and zips, or from a running server."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import chain, islice
from pathlib import Path
from typing import Any

import click

from context_mode.admin.request_types import RequestDetail, RequestList
from context_mode.admin.session_types import SessionPage, SessionRow
from context_mode.cli.api import Api, tenant_flag, url_flag
from context_mode.cli.flags import FILE_OR_FOLDER, data_dir_flag, together
from context_mode.cli.printing import echo, opening
from context_mode.context.policy import Mode
from context_mode.errors import ConfigError, ContextModeError
from context_mode.evaluation.conversations import Conversation
from context_mode.evaluation.reading.shapes import Reading
from context_mode.formats import FORMATS

NOTES_SHOWN = 5
PAGE = 200
MODE = click.Choice(Mode, case_sensitive=False)

conversation_flags = together(
    click.argument("files", nargs=-1, type=FILE_OR_FOLDER),
    click.option("--case", metavar="ID", help="Only the conversation with this id."),
    click.option("--limit", type=click.IntRange(1), metavar="N", help="Only the first N conversations."),
    click.option("--sessions", is_flag=True, help="Read the sessions that the running server has stored."),
    click.option("--user", help="With --sessions: only this person's."),
    together(tenant_flag, url_flag, data_dir_flag),
)


def conversations_from(
    files: Sequence[Path], case: str | None, limit: int | None, sessions: bool, user: str | None, **server: Any
) -> list[Conversation]:
    """Returns the conversations in which a request was made, and names on standard error what was passed over."""
    if not (files or sessions):
        raise click.UsageError("Name a file or a folder, or give --sessions.")
    if not sessions and (user or server["tenant"]):
        raise click.UsageError("--user and --tenant choose among stored sessions. Add --sessions.")
    reading = Reading(files)
    stored = _stored(Api(**server), case, user, reading.passed_over) if sessions else ()
    chosen = chain((one for one in reading if case in (None, one.id)) if files else (), stored)
    conversations = list(islice((one for one in chosen if one.requests() or one.probes), 1 if case else limit))
    tell_passed_over(reading.passed_over)
    if conversations:
        return conversations
    where = reading.name or "The server"
    if case:
        raise ConfigError(f"{where} has no conversation with the id {case!r}, or it has no user message.")
    lack = "no user message, so no request would be sent" if files else "no such stored session"
    raise ConfigError(f"{where} has {lack}.")


def _stored(api: Api, session: str | None, user: str | None, passed_over: list[str]) -> Iterator[Conversation]:
    """Yields the history of each session's newest request, the last used first."""
    rows = {session: api.ask(SessionRow, "GET", "sessions", session)} if session else {}
    # The list is read at once, because live traffic reorders it and a session may come twice.
    offset = None if session else 0
    while offset is not None:
        page = api.ask(SessionPage, "GET", "sessions", limit=PAGE, offset=offset, user=user)
        rows, offset = rows | {row.id: row for row in page.sessions}, page.next_offset
    for row in rows.values():
        try:
            requests = api.ask(RequestList, "GET", "sessions", row.id, "requests").requests
            newest = max((one for one in requests if not one.side), key=lambda one: one.time, default=None)
            if newest and (sent := api.ask(RequestDetail, "GET", "requests", newest.id).sent):
                created, updated = (datetime.fromtimestamp(moment, UTC) for moment in (row.created, row.time))
                about: Any = {"id": row.id, "title": row.title, "created": created, "updated": updated}
                about |= {"model": newest.model, "window": newest.window, "format": FORMATS[newest.format]}
                yield Conversation(messages=[said.message for said in sent], **about)
        except ConfigError:
            raise
        except ContextModeError as error:
            passed_over.append(f"session {row.id}: {error}")


def tell_passed_over(notes: Sequence[str]) -> None:
    more = [f"{len(notes) - NOTES_SHOWN:,} more."] if len(notes) > NOTES_SHOWN else []
    echo(*(f"Passed over {opening(note, 400)}" for note in [*notes[:NOTES_SHOWN], *more]), err=True)
