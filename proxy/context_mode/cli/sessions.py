"""Defines `context-mode sessions`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import click

from context_mode.admin import session_types as types
from context_mode.admin.request_types import Preview, Rating, RequestDetail, RequestList
from context_mode.cli import reports
from context_mode.cli.api import Api, api_command, limit_flag, tenant_flag
from context_mode.cli.flags import FILE, together
from context_mode.cli.knowledge import text_of_file
from context_mode.cli.printing import as_json, counted, opening, table, when
from context_mode.errors import RequestError
from context_mode.sessions.records import Conflict

_YES = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
_HEADERS = ("mode", "policy", "session", "user", "resume")

command = click.Group(
    "sessions", help="See, steer and undo what was done in a session. SESSION is an id, or its client's name for it."
)


@api_command(command, "list [WORDS]", limit_flag(20), click.option("--user", help="Only this person's."), tenant_flag)
@click.option("--offset", type=click.IntRange(0), default=0, help="Where to start, as the last page said.")
def list_sessions(api: Api, words: str | None, **query: Any) -> Iterator[str]:
    """List sessions, the last used first. WORDS may be in a message, a name, an id, a user or a project."""
    page, rows = api.ask(types.SessionPage, "GET", "sessions", q=words, **query), []
    for row in page.sessions:
        title = "(damaged)" if row.damaged else row.found or row.title
        rows.append((row.id, when(row.time), row.user, row.mode, row.turns, row.tokens, row.totals.compactions, title))
    headings = ("session", "last used", "user", "mode", "turns", "tokens", "compactions", "opening")
    yield from table(headings, rows, "No sessions.")
    if page.next_offset is not None:
        yield f"For more, add --offset {page.next_offset}."


@api_command(command, "show SESSION")
def show(api: Api, session: str) -> Iterator[str]:
    """Show a session's pins, summary, checkpoints and totals."""
    return reports.session(api.ask(types.SessionDetail, "GET", "sessions", session))


@api_command(command, "requests SESSION [WORDS]")
def requests(api: Api, session: str, words: str | None) -> list[str]:
    """List a session's requests, or those that brought a message with WORDS."""
    rows = []
    for row in api.ask(RequestList, "GET", "sessions", session, "requests", q=words).requests:
        reason = ", ".join([opening(row.error) or row.reason + " (compacted)" * row.compacted, *row.fallbacks])
        figures = row.tokens_before, row.tokens_after, row.rating
        rows.append((row.id, row.messages, row.status, row.route, *figures, opening(row.opening, 50), reason))
    headings = ("request", "message", "status", "route", "before", "after", "rating", "text", "reason")
    return table(headings, rows, "No requests.")


@api_command(command, "request REQUEST [WORDS]")
def request(api: Api, request: str, words: str | None) -> Iterator[str]:
    """Show what the client sent and what the model saw, or only whether it saw WORDS."""
    detail = api.ask(RequestDetail, "GET", "requests", request, q=words)
    searches = (search.verdict for search in (detail.found, detail.shadow_found) if search)
    return searches if detail.found else reports.request(detail)


@api_command(command, "preview", click.argument("body", type=click.File("rb")), tenant_flag)
@together(*(click.option(f"--{name}", help=f"As X-Context-{name.title()}.") for name in _HEADERS))
def preview(api: Api, body: BinaryIO, **options: str | None) -> Iterator[str]:
    """Show what a request would send, without calling the model. BODY is a JSON file, or - for standard input."""
    headers = {f"X-Context-{name}": value.strip().encode(errors="replace") for name, value in options.items() if value}
    return reports.request(api.ask(Preview, "POST", "preview", body=body.read(), headers=headers))


@api_command(command, "pin SESSION TEXT")
def pin(api: Api, session: str, text: str) -> Iterator[str]:
    """Add a pin, which the session's next request will have."""
    added = api.ask(types.PinRow, "POST", "sessions", session, "pins", body={"text": text})
    yield f"Pinned as {added.id}."
    if added.state == "spare":
        yield "It is past the room that added pins have in this window, and will not be sent. Shorten or remove one."


@api_command(command, "unpin SESSION PIN")
def unpin(api: Api, session: str, pin: str) -> Iterator[str]:
    """Remove a pin by its id."""
    yield f"Removed the pin {api.ask(types.Deleted, 'DELETE', 'sessions', session, 'pins', pin).deleted}."


@api_command(command, "summary SESSION [TEXT]", click.option("--file", type=FILE, help="Read the text from a file."))
@click.option("--withdraw", is_flag=True, help="Go back to the summary that the proxy wrote.")
def summary(api: Api, session: str, text: str | None, file: Path | None, withdraw: bool) -> list[str]:
    """Print the summary, or replace it with TEXT."""
    if (text is not None) + bool(file) + withdraw > 1:
        raise click.UsageError("Give only one of TEXT, --file and --withdraw.")
    if withdraw:
        answer = api.ask(types.Summary, "DELETE", "sessions", session, "summary")
    elif (text := text_of_file(file) if file else text) is not None:
        answer = api.ask(types.Summary, "PUT", "sessions", session, "summary", body={"text": text})
    else:
        answer = api.ask(types.Summary, "GET", "sessions", session)
    return [answer.summary] if answer.summary else []


@api_command(command, "adopt SESSION")
def adopt(api: Api, session: str) -> Iterator[str]:
    """Apply the edits that were made on a branch that the user has left."""
    moved = api.ask(types.EditList, "POST", "sessions", session, "edits", "adopt").edits
    yield f"Moved {counted(len(moved), 'edit')} to the present branch."


@api_command(command, "save SESSION")
def save(api: Api, session: str) -> Iterator[str]:
    """Take a checkpoint now, for a new conversation to start from."""
    return reports.how_to_resume(api.ask(types.CheckpointDetail, "POST", "sessions", session, "checkpoints"))


@api_command(command, "checkpoint CHECKPOINT")
def checkpoint(api: Api, checkpoint: str) -> Iterator[str]:
    """Show a checkpoint's before and after, and what was folded."""
    return reports.checkpoint(api.ask(types.CheckpointDetail, "GET", "checkpoints", checkpoint))


@api_command(command, "restore CHECKPOINT", _YES)
def restore(api: Api, checkpoint: str, yes: bool) -> Iterator[str]:
    """Undo a checkpoint's compaction, and any after it."""
    plan = api.ask(types.Restored, "GET", "checkpoints", checkpoint, "restore")
    _confirm(f"{plan.message} Go on?", yes or plan.fits)
    done = api.ask(types.Restored, "POST", "checkpoints", checkpoint, "restore")
    yield f"{'Restored' if done.fits and done.changes else 'Not restored'}. {done.message}"


@api_command(command, "export CHECKPOINT [FILE]")
def export(api: Api, checkpoint: str, file: str | None) -> list[str]:
    """Write a checkpoint as JSON, to FILE or to standard output."""
    exported = api.ask(types.CheckpointDetail, "GET", "checkpoints", checkpoint)
    if file is None:
        return [as_json(exported)]
    try:
        Path(file).write_text(as_json(exported) + "\n", "utf-8")
    except OSError as error:
        raise RequestError(f"Cannot write {file}: {error.strerror}.") from None
    api.result = {"checkpoint": exported.id, "file": file}
    return [f"Wrote {file}."]


@api_command(command, "import", click.argument("file", type=click.File("rb")), tenant_flag)
@click.option("--user", help='Who may resume it; "" for anyone in the tenant. Default: as in the file.')
def import_checkpoint(api: Api, file: BinaryIO, user: str | None) -> Iterator[str]:
    """Read an exported checkpoint, so that it can be resumed."""
    imported = api.ask(types.CheckpointDetail, "POST", "checkpoints", "import", body=file.read(), user=user)
    return reports.how_to_resume(imported)


@api_command(command, "conflicts SESSION")
def conflicts(api: Api, session: str) -> list[str]:
    """List the replies and new rules that contradict a pin."""
    found = api.ask(types.ConflictList, "GET", "sessions", session, "conflicts").conflicts
    return list(reports.conflicts(found)) or ["No conflicts."]


@api_command(command, "settle CONFLICT", click.argument("stands", type=click.Choice(["pin", "new"], False)))
def settle(api: Api, conflict: str, stands: str) -> Iterator[str]:
    """Choose which side of a conflict stands."""
    return reports.conflicts([api.ask(Conflict, "POST", "conflicts", conflict, body={"stands": stands})])


@api_command(command, "rate REQUEST", click.argument("rating", type=click.IntRange(1, 5)))
def rate(api: Api, request: str, rating: int) -> Iterator[str]:
    """Rate a request's answer from 1 (bad) to 5 (good)."""
    yield f"Rated {api.ask(Rating, 'POST', 'requests', request, 'rating', body={'rating': rating}).rating} of 5."


@api_command(command, "delete SESSION", _YES)
def delete(api: Api, session: str, yes: bool) -> Iterator[str]:
    """Delete a session from every store."""
    _confirm(f"Delete the session {session!r}? This cannot be undone.", yes)
    yield f"Deleted the session {api.ask(types.Deleted, 'DELETE', 'sessions', session).deleted}."


@api_command(command, "delete-user USER", _YES, tenant_flag)
def delete_user(api: Api, user: str, yes: bool) -> Iterator[str]:
    """Delete all of one person's sessions, memory and long-term rules."""
    _confirm(f"Delete all the data of {user!r}? This cannot be undone.", yes)
    gone = api.ask(types.Deleted, "DELETE", "users", user)
    yield f"Deleted {counted(gone.sessions, 'session')} and {counted(gone.rules, 'rule')}."
    if gone.remembered:
        yield f"{counted(gone.remembered, 'conversation')} left their memory."


@api_command(command, "hand-over OLD NEW")
def hand_over(api: Api, old: str, new: str) -> Iterator[str]:
    """Let a rotated provider key read what was stored under the old one. Give each as the key, or as its id."""
    done = api.ask(types.HandOver, "POST", "credentials", "hand-over", body={"old": old, "new": new})
    yield f"The credential {done.new} may now read all that was stored under {done.old}."


def _confirm(question: str, yes: bool) -> None:
    """Asks before going on, unless a script is running the command."""
    if not yes and sys.stdin.isatty():
        click.confirm(question, abort=True, err=True)
