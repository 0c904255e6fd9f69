"""Defines `context-mode knowledge`."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import click

from context_mode.admin.memory_types import CollectionList, DocumentList, Retrieved, RuleList, RuleRow
from context_mode.admin.session_types import Deleted
from context_mode.cli.api import Api, api_command, failure_of_one, tenant_flag
from context_mode.cli.printing import counted, echo, section, table, when
from context_mode.embeddings.sentence_models import DEFAULT_FOR_DOCUMENTS, is_on_hub
from context_mode.errors import RequestError
from context_mode.knowledge.files import MOST_BYTES, SUFFIXES, file_text
from context_mode.knowledge.records import AddedDocument, DocumentText, ReembedProgress

_COLLECTION = click.option("--collection", "-c", default="default", show_default=True, help="The collection's name.")
_EMBEDDERS = f"onnx:REPOSITORY, onnx:/FOLDER, local, or a LiteLLM embedding model.  [default: {DEFAULT_FOR_DOCUMENTS}]"

command = click.Group("knowledge", help="Manage documents, and each person's long-term rules.")


@api_command(command, "add", click.argument("paths", nargs=-1, required=True, type=Path), _COLLECTION, tenant_flag)
@click.option("--embedder", help=f"For a new collection. {_EMBEDDERS}", metavar="MODEL")
def add(api: Api, paths: tuple[Path, ...], collection: str, embedder: str | None) -> Iterator[str]:
    """Add text, Markdown, HTML, PDF, Word, Excel, PowerPoint or CSV files, or folders of them.

    A document of the same name is replaced.
    """
    (files, left_out), added, failed = files_under(paths), [], []
    if all(known.name != collection.lower() for known in api.ask(CollectionList, "GET", "knowledge").collections):
        _announce(embedder)
    for number, (name, path) in enumerate(files, 1):
        try:
            body = {"name": name, "text": text_of_file(path), "embedder": embedder}
            added.append(new := api.ask(AddedDocument, "POST", "knowledge", collection, "documents", body=body))
            outcome = counted(new.passages, "passage") + (", in place of the earlier one" if new.replaced else "")
        except RequestError as error:
            failed.append({"name": name, "error": failure_of_one(error, "collection", "embedder")})
            outcome = "failed"
        echo(f"[{number}/{len(files)}] {name}: {outcome}", err=True)
    api.result = {"collection": collection, "left_out": left_out, "added": added, "failed": failed}
    passages = counted(sum(document.passages for document in added), "passage")
    yield f"Added {counted(len(added), 'document')} ({passages}) to {collection}."
    yield from dict.fromkeys(f"Warning: {line}" for document in added for line in document.warnings)
    yield from section("Left out:", left_out)
    yield from section("Could not be added:", [file["error"] for file in failed])


@api_command(command, "reembed", _COLLECTION, click.option("--embedder", help=_EMBEDDERS, metavar="MODEL"), tenant_flag)
def reembed(api: Api, collection: str, embedder: str | None) -> Iterator[str]:
    """Move a collection to another embedder. It answers meanwhile, and a move that is cut short can be run again."""
    _announce(embedder)
    route = "POST", "knowledge", collection, "reembed"
    while (move := api.ask(ReembedProgress, *route, embedder=embedder)).done != move.passages:
        echo(f"[{move.done}/{move.passages}] passages embedded", err=True)
    yield f"{move.collection} now uses {move.embedder} ({counted(move.passages, 'passage')})."


def _announce(embedder: str | None) -> None:
    if is_on_hub(name := embedder or DEFAULT_FOR_DOCUMENTS):
        echo(f"The server will fetch {name} from the Hugging Face hub, unless it has it.", err=True)


@api_command(command, "list [COLLECTION]", tenant_flag)
def list_documents(api: Api, collection: str | None) -> list[str]:
    """List the collections, or the documents in one."""
    if collection:
        documents = api.ask(DocumentList, "GET", "knowledge", collection, "documents").documents
        rows = [(row.name, row.characters, row.passages, when(row.added)) for row in documents]
        return table(("document", "characters", "passages", "added"), rows, "No documents.")
    collections = api.ask(CollectionList, "GET", "knowledge").collections
    rows = [(row.name, row.documents, row.passages, row.embedder) for row in collections]
    return table(("collection", "documents", "passages", "embedder"), rows, "No collections.")


@api_command(command, "show NAME", _COLLECTION, tenant_flag)
def show(api: Api, name: str, collection: str) -> Iterator[str]:
    """Print a document's passages."""
    yield "\n\n".join(api.ask(DocumentText, "GET", "knowledge", collection, "documents", name).texts)


@api_command(command, "ask QUESTION", click.option("--policy", help="Whose collections and limits apply."), tenant_flag)
def ask(api: Api, question: str, policy: str | None) -> Iterator[str]:
    """Show the passages that a question would be given."""
    answer = api.ask(Retrieved, "POST", "knowledge", "question", body={"text": question}, policy=policy)
    yield answer.message
    for rank, passage in enumerate(answer.passages, 1):
        yield from section(f"{rank}. From {passage.document}, in the collection {passage.collection}", [passage.text])


@api_command(command, "remove NAME", _COLLECTION, tenant_flag)
def remove(api: Api, name: str, collection: str) -> Iterator[str]:
    """Remove a document."""
    yield f"Removed {api.ask(Deleted, 'DELETE', 'knowledge', collection, 'documents', name).deleted}."


@api_command(command, "rules USER", tenant_flag)
def rules(api: Api, user: str) -> list[str]:
    """List a person's long-term rules."""
    found = api.ask(RuleList, "GET", "users", user, "rules").rules
    rows = ((rule.id, when(rule.time), ", ".join(rule.projects) or "added by hand", rule.text) for rule in found)
    return table(("rule", "since", "projects", "text"), rows, "No rules.")


@api_command(command, "add-rule USER TEXT", tenant_flag)
def add_rule(api: Api, user: str, text: str) -> Iterator[str]:
    """Give a person a long-term rule."""
    yield f"Added the rule {api.ask(RuleRow, 'POST', 'users', user, 'rules', body={'text': text}).id}."


@api_command(command, "remove-rule USER RULE", tenant_flag)
def remove_rule(api: Api, user: str, rule: str) -> Iterator[str]:
    """Remove a long-term rule by its id."""
    yield f"Removed the rule {api.ask(Deleted, 'DELETE', 'users', user, 'rules', rule).deleted}."


def text_of_file(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return file_text(str(path), file.read(MOST_BYTES + 1))
    except OSError as error:
        raise RequestError(f"Cannot read {path}: {error.strerror}.") from None


def files_under(paths: Iterable[Path]) -> tuple[list[tuple[str, Path]], list[str]]:
    """Returns the files to add, each with its document's name, and what is left out of the folders, with the reason.

    A document is named by its path within the folder that was given.
    """
    found: dict[str, Path] = {}
    left_out: list[str] = []
    for given in paths:
        if not given.exists():
            raise RequestError(f"There is no file or folder {given}.")
        entries = list(_walk(given)) if given.is_dir() else [(given, "")]
        if all(reason for _, reason in entries):
            raise RequestError(f"{given} holds no documents. These are read: {' '.join(SUFFIXES)}.")
        for file, reason in entries:
            name = file.relative_to(given).as_posix() if given.is_dir() else file.name
            if reason:
                left_out.append(f"{name} ({reason})")
            elif not found.setdefault(name, file).samefile(file):
                raise RequestError(f"{found[name]} and {file} would both be {name!r}. Give a folder that holds both.")
    return sorted(found.items()), sorted(left_out)


def _walk(folder: Path) -> Iterator[tuple[Path, str]]:
    """Yields each entry with the reason to leave it out, which is empty for a document."""
    try:
        entries = list(folder.iterdir())
    except OSError as error:
        raise RequestError(f"Cannot read {folder}: {error.strerror}.") from None
    for entry in entries:
        # Office keeps a hidden file named ~$… beside each file that is open.
        if entry.name.startswith((".", "~$")):
            yield entry, "hidden"
        elif not entry.is_dir():
            yield entry, "" if entry.is_file() and entry.suffix.lower() in SUFFIXES else "not a kind that is read"
        elif entry.is_symlink() or entry.name == "node_modules":
            yield entry, "a linked folder" if entry.is_symlink() else "installed packages"
        else:
            yield from _walk(entry)
