"""Defines `context-mode memory`."""

import sys
from collections.abc import Iterator
from pathlib import Path

import click

from context_mode.admin.memory_types import Imported, MemoryPage, MemoryRow, PersonList
from context_mode.admin.session_types import Deleted
from context_mode.cli.api import Api, api_command, failure_of_one, limit_flag, tenant_flag
from context_mode.cli.flags import FILE_OR_FOLDER
from context_mode.cli.printing import counted, echo, opening, progress, section, table, when
from context_mode.errors import RequestError
from context_mode.exports.chats import ExportedChat, read_chats
from context_mode.formats.message import Json

BEFORE_MATCH, SHOWN = 30, 100
_WHY_HIDDEN = {
    "edited": "edited away",
    "forgotten": "asked to forget",
    "repeats": "repeats a removed message",
    "rule": "states a removed rule",
    "chore": "title request",
}

command = click.Group("memory", help="See, import and remove what is remembered of people's conversations.")


@api_command(command, "people", limit_flag(100), tenant_flag)
def people(api: Api, limit: int) -> Iterator[str]:
    """List the people of whom something is remembered."""
    found = api.ask(PersonList, "GET", "users", limit=limit)
    rows = [(row.user, row.conversations, when(row.time)) for row in found.users]
    yield from table(("person", "conversations", "last message"), rows, "Nothing is remembered of anyone.")
    if found.is_cut:
        yield "There are more. Raise --limit to see them."


@api_command(command, "search USER", click.argument("words", nargs=-1), limit_flag(20), tenant_flag)
def search(api: Api, user: str, words: tuple[str, ...], limit: int) -> Iterator[str]:
    """Find messages in a person's memory, hidden ones too. With no words, list the newest."""
    page = api.ask(MemoryPage, "GET", "users", user, "memories", q=" ".join(words), limit=limit)
    yield f"Memory holds {counted(page.conversations, 'conversation')}, {counted(page.tokens, 'token')}."
    rows = [(row.id, row.date, row.role, _excerpt(row)) for row in page.memories]
    yield from table(("memory", "date", "role", "text"), rows, "Nothing matches." if page.conversations else "")
    hidden = [(row.id, row.date, _WHY_HIDDEN.get(row.hidden), _excerpt(row)) for row in page.hidden]
    yield from section("Hidden, until `memory unhide`:", table(("memory", "date", "why", "text"), hidden))


def _excerpt(row: MemoryRow) -> str:
    start = max(0, row.match[0] - BEFORE_MATCH) if row.match and row.match[1] > SHOWN // 2 else 0
    return ("…" if start else "") + opening(row.text[start:], SHOWN)


@api_command(command, "remove USER MEMORY", tenant_flag)
def remove(api: Api, user: str, memory: str) -> Iterator[str]:
    """Erase one message from a person's memory, by its id."""
    yield f"Removed {api.ask(Deleted, 'DELETE', 'users', user, 'memories', memory).deleted}."


@api_command(command, "unhide USER MEMORY", tenant_flag)
def unhide(api: Api, user: str, memory: str) -> Iterator[str]:
    """Let a hidden message be recalled again, by its id."""
    yield f"{api.ask(MemoryRow, 'POST', 'users', user, 'memories', memory, 'unhide').id} can be recalled again."


@api_command(command, "import USER", click.argument("paths", nargs=-1, required=True, type=FILE_OR_FOLDER), tenant_flag)
@click.option("--policy", help="The policy whose retention and embedder apply.  [default: memory]", metavar="NAME")
def import_export(api: Api, user: str, paths: tuple[Path, ...], policy: str | None) -> Iterator[str]:
    """Import a person's ChatGPT, Claude or Open WebUI export: the zip, its folder, or its JSON.

    All of it is read before any is stored. Importing again adds only what is new.
    """
    chats = sorted(read_chats(*paths), key=lambda chat: chat.updated.timestamp() if chat.updated else 0)
    imported, failed = [], []
    with progress("Importing", len(chats)) as advance:
        for number, chat in enumerate(chats, 1):
            try:
                imported.append(api.ask(Imported, "POST", "users", user, "memories", body=_body(chat), policy=policy))
            except RequestError as error:
                cause = failure_of_one(error, "no_policy", "policy", "user")
                failed.append({"title": chat.title or chat.id, "error": cause})
            advance()
            if not sys.stderr.isatty() and (number == len(chats) or number % 100 == 0):
                echo(f"{number:,} of {counted(len(chats), 'conversation')}", err=True)
    api.result = {"user": user, "imported": imported, "failed": failed}
    added = [chat.added for chat in imported if chat.added]
    yield f"Imported {counted(sum(added), 'message')} in {counted(len(added), 'conversation')} for {user}."
    if unchanged := len(imported) - len(added):
        yield f"{counted(unchanged, 'conversation')} held nothing new."
    yield from section("Could not be imported:", (f"{opening(one['title'])}: {one['error']}" for one in failed))


def _body(chat: ExportedChat) -> Json:
    """Returns the request that imports a chat. A last message with no time gets that of the chat's last change."""
    spoken = (message for message in chat.said if message.role != "system")
    messages = [{"role": each.role, "text": each.text, "time": each.time and each.time.timestamp()} for each in spoken]
    if chat.updated and not messages[-1]["time"]:
        messages[-1]["time"] = chat.updated.timestamp()
    return {"id": chat.id, "product": chat.product, "messages": messages}
