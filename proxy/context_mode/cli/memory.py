"""`context-mode memory`."""

import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from context_mode.admin.memory_types import Imported, MemoryPage, MemoryRow, PersonList
from context_mode.admin.session_types import Deleted
from context_mode.cli.api import Api, tenant_option, through_api
from context_mode.cli.printing import counted, opening, progress, section, table, when
from context_mode.errors import RequestError
from context_mode.exports.chats import ExportedChat
from context_mode.exports.known import read_chats

BEFORE_MATCH = 30
SHOWN = 100
# Where there is no terminal for a bar.
SECONDS_BETWEEN_LINES = 5
# These would refuse every other conversation too.
_NOT_THE_CHATS_FAULT = ("invalid_admin_key", "unknown_route", "no_policy", "policy", "user")
_WHY_HIDDEN = {
    "edited": "edited away",
    "forgotten": "asked to forget",
    "repeats": "repeats a removed message",
    "rule": "states a removed rule",
    "chore": "title request",
}


@dataclass(frozen=True)
class ImportReport:
    user: str
    imported: list[Imported]
    failed: list[dict[str, str]]


@click.group("memory")
def command() -> None:
    """See, import and remove what is remembered of people's conversations."""


def _people(found: PersonList) -> Iterator[str]:
    rows = [(row.user, row.conversations, when(row.time)) for row in found.users]
    yield from table(("person", "conversations", "last message"), rows, "Nothing is remembered of anyone.")
    yield from ["There are more. Raise --limit to see them."] * found.is_cut


@command.command()
@click.option("--limit", type=click.IntRange(1, 1000), default=100, show_default=True, help="The most people to show.")
@tenant_option
@through_api(_people)
def people(api: Api, limit: int) -> PersonList:
    """List the people of whom something is remembered."""
    return api.ask(PersonList, "GET", "users", query={"limit": limit})


def _found(page: MemoryPage) -> Iterator[str]:
    yield f"Memory holds {counted(page.conversations, 'conversation')}, {counted(page.tokens, 'token')}."
    if page.conversations:
        rows = [(row.id, row.date, row.role, _excerpt(row)) for row in page.memories]
        yield from table(("memory", "date", "role", "text"), rows, "Nothing matches.")
    if hidden := [(row.id, row.date, _WHY_HIDDEN.get(row.hidden), _excerpt(row)) for row in page.hidden]:
        yield from section("Hidden, until `memory unhide`:", table(("memory", "date", "why", "text"), hidden, ""))


def _excerpt(row: MemoryRow) -> str:
    start = max(0, row.match[0] - BEFORE_MATCH) if row.match and row.match[1] > SHOWN else 0
    return ("…" if start else "") + opening(row.text[start:], SHOWN)


@command.command()
@click.argument("user")
@click.argument("words", nargs=-1)
@click.option("--limit", type=click.IntRange(1, 1000), default=20, show_default=True, help="The most messages to show.")
@tenant_option
@through_api(_found)
def search(api: Api, user: str, words: tuple[str, ...], limit: int) -> MemoryPage:
    """Find messages in a person's memory, hidden ones too. With no words, list the newest."""
    return api.ask(MemoryPage, "GET", "users", user, "memories", query={"q": " ".join(words), "limit": limit})


@command.command()
@click.argument("user")
@click.argument("memory")
@tenant_option
@through_api(lambda gone: [f"Removed {gone.deleted}."])
def remove(api: Api, user: str, memory: str) -> Deleted:
    """Erase one message from a person's memory, by its id."""
    return api.ask(Deleted, "DELETE", "users", user, "memories", memory)


@command.command()
@click.argument("user")
@click.argument("memory")
@tenant_option
@through_api(lambda row: [f"{row.id} can be recalled again."])
def unhide(api: Api, user: str, memory: str) -> MemoryRow:
    """Let a hidden message be recalled again, by its id."""
    return api.ask(MemoryRow, "POST", "users", user, "memories", memory, "unhide")


def _imported(report: ImportReport) -> Iterator[str]:
    added = [chat.added for chat in report.imported if chat.added]
    yield f"Imported {counted(sum(added), 'message')} in {counted(len(added), 'conversation')} for {report.user}."
    if unchanged := len(report.imported) - len(added):
        yield f"{counted(unchanged, 'conversation')} held nothing new."
    if report.failed:
        yield f"{counted(len(report.failed), 'conversation')} could not be imported:"
        yield from (f"  {opening(failure['title'])}: {failure['error']}" for failure in report.failed)


@command.command("import")
@click.argument("user")
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--policy", help="The policy whose retention and embedder apply.  [default: memory]", metavar="NAME")
@tenant_option
@through_api(_imported)
def import_export(api: Api, user: str, paths: tuple[Path, ...], policy: str | None) -> ImportReport:
    """Import a person's ChatGPT, Claude or Open WebUI export: the zip, its folder, or its JSON.

    All of it is read before any is stored. Importing again adds only what is new.
    """
    chats = sorted(read_chats(*paths), key=lambda chat: chat.updated.timestamp() if chat.updated else 0)
    report, told = ImportReport(user, [], []), time.monotonic()
    with progress("Importing", len(chats)) as advance:
        for number, chat in enumerate(chats, 1):
            try:
                sent = {"query": {"policy": policy}, "body": _body(chat)}
                report.imported.append(api.ask(Imported, "POST", "users", user, "memories", **sent))
            except RequestError as error:
                if error.code in _NOT_THE_CHATS_FAULT or error.param in _NOT_THE_CHATS_FAULT:
                    raise
                report.failed.append({"title": chat.title or chat.id, "error": str(error)})
            advance()
            if not sys.stderr.isatty() and (number == len(chats) or time.monotonic() - told > SECONDS_BETWEEN_LINES):
                click.echo(f"{number:,} of {counted(len(chats), 'conversation')}", err=True)
                told = time.monotonic()
    return report


def _body(chat: ExportedChat) -> dict[str, Any]:
    """A message with no time of its own is dated by its conversation's last change, as no later than that."""
    spoken = (message for message in chat.said if message.role != "system")
    messages = [{"role": each.role, "text": each.text, "time": each.time and each.time.timestamp()} for each in spoken]
    if chat.updated and not messages[-1]["time"]:
        messages[-1]["time"] = chat.updated.timestamp()
    return {"id": chat.id, "product": chat.product, "messages": messages}
