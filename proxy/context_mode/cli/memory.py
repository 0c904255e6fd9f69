"""`context-mode memory`."""

import time
from collections.abc import Iterator
from pathlib import Path

import click
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TimeRemainingColumn

from context_mode.cli.api import Answer, Api, tenant_option, through_api
from context_mode.cli.printing import counted, opening, table
from context_mode.errors import RequestError
from context_mode.exports.chats import Chat
from context_mode.exports.known import read_chats

BEFORE_MATCH = 30
SHOWN = 100
# Where there is no terminal for a bar.
SECONDS_BETWEEN_LINES = 5
# These would refuse every other conversation too.
_NOT_THE_CHATS_FAULT = ("invalid_admin_key", "unknown_route", "no_policy", "policy", "user")


@click.group("memory")
def command() -> None:
    """Search, import and remove what is remembered of a person's conversations."""


def _found(answer: Answer) -> Iterator[str]:
    yield f"Memory holds {counted(answer['conversations'], 'conversation')}, {counted(answer['tokens'], 'token')}."
    if answer["conversations"]:
        rows = [(row["id"], row["date"], row["role"], _excerpt(row)) for row in answer["memories"]]
        yield from table(("memory", "date", "role", "text"), rows, "Nothing matches.")


def _excerpt(row: Answer) -> str:
    start = max(0, row["match"][0] - BEFORE_MATCH) if row["match"] and row["match"][1] > SHOWN else 0
    return ("…" if start else "") + opening(row["text"][start:], SHOWN)


@command.command()
@click.argument("user")
@click.argument("words", nargs=-1)
@click.option("--limit", type=click.IntRange(1, 1000), default=20, show_default=True, help="The most messages to show.")
@tenant_option
@through_api(_found)
def search(api: Api, user: str, words: tuple[str, ...], limit: int) -> Answer:
    """Find messages in a person's memory. With no words, list the newest."""
    return api.call("GET", "users", user, "memories", query={"q": " ".join(words), "limit": limit})


@command.command()
@click.argument("user")
@click.argument("memory")
@tenant_option
@through_api(lambda answer: [f"Removed {answer['deleted']}."])
def remove(api: Api, user: str, memory: str) -> Answer:
    """Remove one message from a person's memory, by its id."""
    return api.call("DELETE", "users", user, "memories", memory)


def _imported(answer: Answer) -> Iterator[str]:
    added = [chat["added"] for chat in answer["imported"] if chat["added"]]
    yield f"Imported {counted(sum(added), 'message')} in {counted(len(added), 'conversation')} for {answer['user']}."
    if unchanged := len(answer["imported"]) - len(added):
        yield f"{counted(unchanged, 'conversation')} held nothing new."
    if answer["failed"]:
        yield f"{counted(len(answer['failed']), 'conversation')} could not be imported:"
        yield from (f"  {opening(failure['title'])}: {failure['error']}" for failure in answer["failed"])


@command.command("import")
@click.argument("user")
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--policy", help="The policy whose retention and embedder apply.  [default: memory]", metavar="NAME")
@tenant_option
@through_api(_imported)
def import_export(api: Api, user: str, paths: tuple[Path, ...], policy: str | None) -> Answer:
    """Import a person's ChatGPT, Claude or Open WebUI export: the zip, its folder, or its JSON.

    All of it is read before any is stored. Importing again adds only what is new.
    """
    chats = sorted(read_chats(*paths), key=lambda chat: chat.updated.timestamp() if chat.updated else 0)
    imported, failed = [], []
    for chat in _with_progress(chats):
        try:
            imported.append(api.call("POST", "users", user, "memories", query={"policy": policy}, body=_body(chat)))
        except RequestError as error:
            if error.code in _NOT_THE_CHATS_FAULT or error.param in _NOT_THE_CHATS_FAULT:
                raise
            failed.append({"title": chat.title or chat.id, "error": str(error)})
    return {"user": user, "imported": imported, "failed": failed}


def _body(chat: Chat) -> Answer:
    """A message with no time of its own is dated by its conversation's last change, as no later than that."""
    messages = [
        {"role": said.role, "text": said.text, "time": said.time and said.time.timestamp()}
        for said in chat.said
        if said.role != "system"
    ]
    if chat.updated and not messages[-1]["time"]:
        messages[-1]["time"] = chat.updated.timestamp()
    return {"id": chat.id, "product": chat.product, "messages": messages}


def _with_progress(chats: list[Chat]) -> Iterator[Chat]:
    console = Console(stderr=True, highlight=False)
    columns = (SpinnerColumn(), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    told = time.monotonic()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        for number, chat in enumerate(progress.track(chats), 1):
            yield chat
            if not console.is_terminal and (number == len(chats) or time.monotonic() - told > SECONDS_BETWEEN_LINES):
                console.print(f"{number:,} of {counted(len(chats), 'conversation')}")
                told = time.monotonic()
