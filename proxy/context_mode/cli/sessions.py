"""The `context-mode sessions` commands."""

import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import BinaryIO

import click

from context_mode.admin.request_types import Preview, Rating, RequestDetail, RequestList
from context_mode.admin.session_types import (
    CheckpointDetail,
    ConflictList,
    Deleted,
    EditList,
    HandOver,
    PinRow,
    Restored,
    SessionDetail,
    SessionPage,
    Summary,
)
from context_mode.cli import request_reports
from context_mode.cli import session_reports as reports
from context_mode.cli.api import Api, tenant_option, through_api
from context_mode.cli.document_files import text_of_file
from context_mode.cli.flags import FILE
from context_mode.cli.printing import as_json, counted
from context_mode.errors import RequestError
from context_mode.sessions.records import Conflict

_YES = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")


@dataclass(frozen=True)
class Written:
    checkpoint: str
    file: str


@click.group("sessions")
def command() -> None:
    """See, steer and undo what was done in a session. SESSION is an id, or the name that its client gave."""


@command.command("list")
@click.argument("q", metavar="[WORDS]", required=False)
@click.option("--limit", type=click.IntRange(1, 1000), default=20, show_default=True, help="How many.")
@click.option("--offset", type=click.IntRange(0), default=0, help="Where to start, as the last page said.")
@click.option("--user", help="Only this person's.")
@tenant_option
@through_api(reports.session_list)
def list_sessions(api: Api, **query: object) -> SessionPage:
    """List sessions, the last used first. WORDS may be in a message, a name, an id, a user or a project."""
    return api.ask(SessionPage, "GET", "sessions", query=query)


@command.command()
@click.argument("session")
@through_api(reports.session)
def show(api: Api, session: str) -> SessionDetail:
    """Show a session's pins, summary, checkpoints and totals."""
    return api.ask(SessionDetail, "GET", "sessions", session)


@command.command()
@click.argument("session")
@click.argument("words", required=False)
@through_api(request_reports.request_list)
def requests(api: Api, session: str, words: str | None) -> RequestList:
    """List a session's requests, or those that brought a message with WORDS."""
    return api.ask(RequestList, "GET", "sessions", session, "requests", query={"q": words})


@command.command()
@click.argument("request")
@click.argument("words", required=False)
@through_api(request_reports.comparison)
def request(api: Api, request: str, words: str | None) -> RequestDetail:
    """Show what the client sent and what the model saw, or only whether it saw WORDS."""
    return api.ask(RequestDetail, "GET", "requests", request, query={"q": words})


@command.command()
@click.argument("body", type=click.File("rb"))
@click.option("--mode", help="As X-Context-Mode.")
@click.option("--policy", help="As X-Context-Policy.")
@click.option("--session", help="As X-Context-Session.")
@click.option("--user", help="As X-Context-User.")
@click.option("--resume", help="As X-Context-Resume.")
@tenant_option
@through_api(request_reports.comparison)
def preview(api: Api, body: BinaryIO, **options: str | None) -> Preview:
    """Show what a request would send, without calling the model. BODY is a JSON file, or - for standard input."""
    headers = {f"X-Context-{name}": value.strip().encode(errors="replace") for name, value in options.items() if value}
    return api.ask(Preview, "POST", "preview", content=body.read(), headers=headers)


@command.command()
@click.argument("session")
@click.argument("text")
@through_api(reports.pinned)
def pin(api: Api, session: str, text: str) -> PinRow:
    """Add a pin, which the session's next request will have."""
    return api.ask(PinRow, "POST", "sessions", session, "pins", body={"text": text})


@command.command()
@click.argument("session")
@click.argument("pin")
@through_api(lambda answer: [f"Removed the pin {answer.deleted}."])
def unpin(api: Api, session: str, pin: str) -> Deleted:
    """Remove a pin by its id."""
    return api.ask(Deleted, "DELETE", "sessions", session, "pins", pin)


@command.command()
@click.argument("session")
@click.argument("text", required=False)
@click.option("--file", type=FILE, help="Read the text from a file.")
@click.option("--withdraw", is_flag=True, help="Go back to the summary that the proxy wrote.")
@through_api(lambda answer: [answer.summary] if answer.summary else [])
def summary(api: Api, session: str, text: str | None, file: Path | None, withdraw: bool) -> Summary:
    """Print the summary, or replace it with TEXT."""
    if (text is not None) + bool(file) + withdraw > 1:
        raise click.UsageError("Give only one of TEXT, --file and --withdraw.")
    if withdraw:
        return api.ask(Summary, "DELETE", "sessions", session, "summary")
    if (text := text_of_file(file) if file else text) is not None:
        return api.ask(Summary, "PUT", "sessions", session, "summary", body={"text": text})
    return api.ask(Summary, "GET", "sessions", session)


@command.command()
@click.argument("session")
@through_api(lambda answer: [f"Moved {counted(len(answer.edits), 'edit')} to the present branch."])
def adopt(api: Api, session: str) -> EditList:
    """Apply the edits that were made on a branch that the user has left."""
    return api.ask(EditList, "POST", "sessions", session, "edits", "adopt")


@command.command()
@click.argument("session")
@through_api(reports.resumable)
def save(api: Api, session: str) -> CheckpointDetail:
    """Take a checkpoint now, for a new conversation to start from."""
    return api.ask(CheckpointDetail, "POST", "sessions", session, "checkpoints")


@command.command()
@click.argument("checkpoint")
@through_api(reports.checkpoint)
def checkpoint(api: Api, checkpoint: str) -> CheckpointDetail:
    """Show a checkpoint's before and after, and what was folded."""
    return api.ask(CheckpointDetail, "GET", "checkpoints", checkpoint)


@command.command()
@click.argument("checkpoint")
@_YES
@through_api(reports.restored)
def restore(api: Api, checkpoint: str, yes: bool) -> Restored:
    """Undo a checkpoint's compaction, and any after it."""
    plan = api.ask(Restored, "GET", "checkpoints", checkpoint, "restore")
    if not plan.fits:
        _confirm(f"{plan.message} Go on?", yes)
    return api.ask(Restored, "POST", "checkpoints", checkpoint, "restore")


@command.command()
@click.argument("checkpoint")
@click.argument("file", required=False, type=click.Path(dir_okay=False, path_type=Path))
@through_api(lambda answer: [f"Wrote {answer.file}." if isinstance(answer, Written) else as_json(asdict(answer))])
def export(api: Api, checkpoint: str, file: Path | None) -> CheckpointDetail | Written:
    """Write a checkpoint as JSON, to FILE or to standard output."""
    exported = api.ask(CheckpointDetail, "GET", "checkpoints", checkpoint)
    if file is None:
        return exported
    try:
        file.write_text(as_json(asdict(exported)) + "\n", "utf-8")
    except OSError as error:
        raise RequestError(f"Cannot write {file}: {error.strerror}.") from None
    return Written(exported.id, str(file))


@command.command("import")
@click.argument("file", type=click.File("rb"))
@click.option("--user", help='Who may resume it; "" for anyone in the tenant. Default: as in the file.')
@tenant_option
@through_api(reports.resumable)
def import_checkpoint(api: Api, file: BinaryIO, user: str | None) -> CheckpointDetail:
    """Read an exported checkpoint, so that it can be resumed."""
    return api.ask(CheckpointDetail, "POST", "checkpoints", "import", query={"user": user}, content=file.read())


@command.command()
@click.argument("session")
@through_api(reports.conflicts)
def conflicts(api: Api, session: str) -> ConflictList:
    """List the replies and new rules that contradict a pin."""
    return api.ask(ConflictList, "GET", "sessions", session, "conflicts")


@command.command()
@click.argument("conflict")
@click.argument("stands", type=click.Choice(["pin", "new"], case_sensitive=False))
@through_api(lambda conflict: reports.conflicts(ConflictList([conflict])))
def settle(api: Api, conflict: str, stands: str) -> Conflict:
    """Choose which side of a conflict stands."""
    return api.ask(Conflict, "POST", "conflicts", conflict, body={"stands": stands})


@command.command()
@click.argument("request")
@click.argument("rating", type=click.IntRange(1, 5))
@through_api(lambda answer: [f"Rated {answer.rating} of 5."])
def rate(api: Api, request: str, rating: int) -> Rating:
    """Rate a request's answer from 1 (bad) to 5 (good)."""
    return api.ask(Rating, "POST", "requests", request, "rating", body={"rating": rating})


@command.command()
@click.argument("session")
@_YES
@through_api(lambda answer: [f"Deleted the session {answer.deleted}."])
def delete(api: Api, session: str, yes: bool) -> Deleted:
    """Delete a session from every store."""
    _confirm(f"Delete the session {session!r}? This cannot be undone.", yes)
    return api.ask(Deleted, "DELETE", "sessions", session)


def _user_deleted(gone: Deleted) -> list[str]:
    memory = [f"{counted(gone.remembered, 'conversation')} left their memory."] if gone.remembered else []
    return [f"Deleted {counted(gone.sessions, 'session')} and {counted(gone.rules, 'rule')}.", *memory]


@command.command("delete-user")
@click.argument("user")
@_YES
@tenant_option
@through_api(_user_deleted)
def delete_user(api: Api, user: str, yes: bool) -> Deleted:
    """Delete all of one person's sessions, memory and long-term rules."""
    _confirm(f"Delete all the data of {user!r}? This cannot be undone.", yes)
    return api.ask(Deleted, "DELETE", "users", user)


@command.command("hand-over")
@click.argument("old")
@click.argument("new")
@through_api(lambda done: [f"The credential {done.new} may now read all that was stored under {done.old}."])
def hand_over(api: Api, old: str, new: str) -> HandOver:
    """Let a rotated provider key read what was stored under the old one. Give each as the key, or as its id."""
    return api.ask(HandOver, "POST", "credentials", "hand-over", body={"old": old, "new": new})


def _confirm(question: str, yes: bool) -> None:
    """Asks before going on, unless a script is running the command."""
    if not yes and sys.stdin.isatty():
        click.confirm(question, abort=True, err=True)
