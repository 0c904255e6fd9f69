"""Defines `context-mode knowledge`."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import click

from context_mode.admin.memory_types import CollectionList, DocumentList, Retrieved, RuleList, RuleRow
from context_mode.admin.session_types import Deleted
from context_mode.cli.api import Api, tenant_option, through_api
from context_mode.cli.document_files import files_under, text_of_file
from context_mode.cli.printing import counted, inert, section, table, when
from context_mode.embeddings.sentence_models import DEFAULT_FOR_DOCUMENTS, is_on_hub
from context_mode.errors import RequestError
from context_mode.knowledge.records import AddedDocument, DocumentText, ReembedProgress

_COLLECTION = click.option("--collection", "-c", default="default", show_default=True, help="The collection's name.")
_EMBEDDERS = f"onnx:REPOSITORY, onnx:/FOLDER, local, or a LiteLLM embedding model.  [default: {DEFAULT_FOR_DOCUMENTS}]"
# These would refuse every other file too.
_NOT_THE_FILES_FAULT = ("invalid_admin_key", "unknown_route", "collection", "embedder")


@click.group("knowledge")
def command() -> None:
    """Manage documents, and each person's long-term rules."""


@dataclass(frozen=True)
class AddedFiles:
    collection: str
    left_out: list[str]
    added: list[AddedDocument] = field(default_factory=list)
    failed: list[dict[str, str]] = field(default_factory=list)


def _added(files: AddedFiles) -> Iterator[str]:
    passages = counted(sum(document.passages for document in files.added), "passage")
    yield f"Added {counted(len(files.added), 'document')} ({passages}) to {files.collection}."
    yield from dict.fromkeys(f"Warning: {line}" for document in files.added for line in document.warnings)
    yield from section("Left out:", files.left_out) if files.left_out else ()
    yield from section("Could not be added:", [file["error"] for file in files.failed]) if files.failed else ()


@command.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path))
@_COLLECTION
@click.option("--embedder", help=f"For a new collection. {_EMBEDDERS}", metavar="MODEL")
@tenant_option
@through_api(_added)
def add(api: Api, paths: tuple[Path, ...], collection: str, embedder: str | None) -> AddedFiles:
    """Add text, Markdown, HTML, PDF, Word, Excel, PowerPoint or CSV files, or folders of them.

    A document of the same name is replaced.
    """
    files, left_out = files_under(paths)
    result = AddedFiles(collection, left_out)
    if all(known.name != collection.lower() for known in api.ask(CollectionList, "GET", "knowledge").collections):
        _announce(embedder)
    for number, (name, path) in enumerate(files, 1):
        try:
            body = {"name": name, "text": text_of_file(path), "embedder": embedder}
            result.added.append(
                added := api.ask(AddedDocument, "POST", "knowledge", collection, "documents", body=body)
            )
            outcome = counted(added.passages, "passage") + (", in place of the earlier one" if added.replaced else "")
        except RequestError as error:
            if error.code in _NOT_THE_FILES_FAULT or error.param in _NOT_THE_FILES_FAULT:
                raise
            result.failed.append({"name": name, "error": str(error)})
            outcome = "failed"
        click.echo(inert(f"[{number}/{len(files)}] {name}: {outcome}"), err=True)
    return result


@command.command()
@_COLLECTION
@click.option("--embedder", help=_EMBEDDERS, metavar="MODEL")
@tenant_option
@through_api(lambda move: [f"{move.collection} now uses {move.embedder} ({counted(move.passages, 'passage')})."])
def reembed(api: Api, collection: str, embedder: str | None) -> ReembedProgress:
    """Move a collection to another embedder. It answers meanwhile, and a move that is cut short can be run again."""
    _announce(embedder)
    while True:
        move = api.ask(ReembedProgress, "POST", "knowledge", collection, "reembed", query={"embedder": embedder})
        if move.done == move.passages:
            return move
        click.echo(f"[{move.done}/{move.passages}] passages embedded", err=True)


def _announce(embedder: str | None) -> None:
    if is_on_hub(name := embedder or DEFAULT_FOR_DOCUMENTS):
        click.echo(inert(f"The server will fetch {name} from the Hugging Face hub, unless it has it."), err=True)


def _listed(answer: CollectionList | DocumentList) -> Iterator[str]:
    if isinstance(answer, CollectionList):
        rows = [(row.name, row.documents, row.passages, row.embedder) for row in answer.collections]
        return table(("collection", "documents", "passages", "embedder"), rows, "No collections.")
    rows = [(row.name, row.characters, row.passages, when(row.added)) for row in answer.documents]
    return table(("document", "characters", "passages", "added"), rows, "No documents.")


@command.command("list")
@click.argument("collection", required=False)
@tenant_option
@through_api(_listed)
def list_documents(api: Api, collection: str | None) -> CollectionList | DocumentList:
    """List the collections, or the documents in one."""
    if collection:
        return api.ask(DocumentList, "GET", "knowledge", collection, "documents")
    return api.ask(CollectionList, "GET", "knowledge")


@command.command()
@click.argument("name")
@_COLLECTION
@tenant_option
@through_api(lambda answer: "\n\n".join(answer.texts).split("\n"))
def show(api: Api, name: str, collection: str) -> DocumentText:
    """Print a document's passages."""
    return api.ask(DocumentText, "GET", "knowledge", collection, "documents", name)


def _retrieved(answer: Retrieved) -> Iterator[str]:
    yield answer.message
    for rank, passage in enumerate(answer.passages, 1):
        yield from section(f"{rank}. From {passage.document}, in the collection {passage.collection}", [passage.text])


@command.command()
@click.argument("question")
@click.option("--policy", help="The policy whose collections and limits apply.")
@tenant_option
@through_api(_retrieved)
def ask(api: Api, question: str, policy: str | None) -> Retrieved:
    """Show the passages that a question would be given."""
    return api.ask(Retrieved, "POST", "knowledge", "question", query={"policy": policy}, body={"text": question})


@command.command()
@click.argument("name")
@_COLLECTION
@tenant_option
@through_api(lambda answer: [f"Removed {answer.deleted}."])
def remove(api: Api, name: str, collection: str) -> Deleted:
    """Remove a document."""
    return api.ask(Deleted, "DELETE", "knowledge", collection, "documents", name)


def _rules(answer: RuleList) -> Iterator[str]:
    rows = ((rule.id, when(rule.time), ", ".join(rule.projects) or "added by hand", rule.text) for rule in answer.rules)
    return table(("rule", "since", "projects", "text"), rows, "No rules.")


@command.command()
@click.argument("user")
@tenant_option
@through_api(_rules)
def rules(api: Api, user: str) -> RuleList:
    """List a person's long-term rules."""
    return api.ask(RuleList, "GET", "users", user, "rules")


@command.command("add-rule")
@click.argument("user")
@click.argument("text")
@tenant_option
@through_api(lambda rule: [f"Added the rule {rule.id}."])
def add_rule(api: Api, user: str, text: str) -> RuleRow:
    """Give a person a long-term rule."""
    return api.ask(RuleRow, "POST", "users", user, "rules", body={"text": text})


@command.command("remove-rule")
@click.argument("user")
@click.argument("rule")
@tenant_option
@through_api(lambda answer: [f"Removed the rule {answer.deleted}."])
def remove_rule(api: Api, user: str, rule: str) -> Deleted:
    """Remove a long-term rule by its id."""
    return api.ask(Deleted, "DELETE", "users", user, "rules", rule)
