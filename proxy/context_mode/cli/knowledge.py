"""`context-mode knowledge`."""

from collections.abc import Iterator
from pathlib import Path

import click
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TimeRemainingColumn

from context_mode.cli.api import Answer, Api, tenant_option, through_api
from context_mode.cli.document_files import files_under, text_of_file
from context_mode.cli.printing import counted, inert, section, table, when
from context_mode.embeddings.sentence_models import DEFAULT_FOR_DOCUMENTS, is_on_hub
from context_mode.errors import RequestError

_COLLECTION = click.option("--collection", "-c", default="default", show_default=True, help="The collection's name.")
_EMBEDDERS = f"onnx:REPOSITORY, onnx:/FOLDER, local, or a LiteLLM embedding model.  [default: {DEFAULT_FOR_DOCUMENTS}]"
# These would refuse every other file too.
_NOT_THE_FILES_FAULT = ("invalid_admin_key", "unknown_route", "collection", "embedder")


@click.group("knowledge")
def command() -> None:
    """Manage documents, and each person's long-term rules."""


def _added(answer: Answer) -> Iterator[str]:
    passages = counted(sum(document["passages"] for document in answer["added"]), "passage")
    yield f"Added {counted(len(answer['added']), 'document')} ({passages}) to {answer['collection']}."
    yield from dict.fromkeys(f"Warning: {line}" for document in answer["added"] for line in document["warnings"])
    if answer["failed"]:
        yield f"{counted(len(answer['failed']), 'file')} could not be added:"
        yield from (f"  {failure['error']}" for failure in answer["failed"])


@command.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path))
@_COLLECTION
@click.option("--embedder", help=f"For a new collection. {_EMBEDDERS}", metavar="MODEL")
@tenant_option
@through_api(_added)
def add(api: Api, paths: tuple[Path, ...], collection: str, embedder: str | None) -> Answer:
    """Add files or folders: text, Markdown, HTML or PDF. A document of the same name is replaced."""
    files, added, failed = files_under(paths), [], []
    with _progress() as progress:
        console = progress.console
        if all(known["name"] != collection.lower() for known in api.call("GET", "knowledge")["collections"]):
            _announce(embedder, console)
        for number, (name, path) in enumerate(progress.track(files), 1):
            try:
                body = {"name": name, "text": text_of_file(path), "embedder": embedder}
                added.append(api.call("POST", "knowledge", collection, "documents", body=body))
                outcome = counted(added[-1]["passages"], "passage")
            except RequestError as error:
                if error.code in _NOT_THE_FILES_FAULT or error.param in _NOT_THE_FILES_FAULT:
                    raise
                failed.append({"name": name, "error": str(error)})
                outcome = "failed"
            console.print(inert(f"[{number}/{len(files)}] {name}: {outcome}"))
    return {"collection": collection, "added": added, "failed": failed}


def _moved(answer: Answer) -> Iterator[str]:
    yield f"{answer['collection']} now uses {answer['embedder']} ({counted(answer['passages'], 'passage')})."


@command.command()
@_COLLECTION
@click.option("--embedder", help=_EMBEDDERS, metavar="MODEL")
@tenant_option
@through_api(_moved)
def reembed(api: Api, collection: str, embedder: str | None) -> Answer:
    """Move a collection to another embedder. It answers meanwhile, and a move that is cut short can be run again."""
    with _progress() as progress:
        _announce(embedder, progress.console)
        bar = progress.add_task(collection, total=None)
        while True:
            move = api.call("POST", "knowledge", collection, "reembed", query={"embedder": embedder})
            if move["done"] == move["passages"]:
                return move
            progress.update(bar, completed=move["done"], total=move["passages"])
            progress.console.print(f"[{move['done']}/{move['passages']}] passages embedded")


def _progress() -> Progress:
    console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
    columns = (SpinnerColumn(), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)


def _announce(embedder: str | None, console: Console) -> None:
    if is_on_hub(name := embedder or DEFAULT_FOR_DOCUMENTS):
        console.print(inert(f"The server will fetch {name} from the Hugging Face hub, unless it has it."))


def _listed(answer: Answer) -> Iterator[str]:
    if "collections" in answer:
        rows = [(row["name"], row["documents"], row["passages"], row["embedder"]) for row in answer["collections"]]
        return table(("collection", "documents", "passages", "embedder"), rows, "No collections.")
    rows = [(row["name"], row["characters"], row["passages"], when(row["added"])) for row in answer["documents"]]
    return table(("document", "characters", "passages", "added"), rows, "No documents.")


@command.command("list")
@click.argument("collection", required=False)
@tenant_option
@through_api(_listed)
def list_documents(api: Api, collection: str | None) -> Answer:
    """List the collections, or the documents in one."""
    return api.call("GET", "knowledge", *((collection, "documents") if collection else ()))


@command.command()
@click.argument("name")
@_COLLECTION
@tenant_option
@through_api(lambda answer: "\n\n".join(answer["texts"]).split("\n"))
def show(api: Api, name: str, collection: str) -> Answer:
    """Print a document's passages."""
    return api.call("GET", "knowledge", collection, "documents", name)


def _retrieved(answer: Answer) -> Iterator[str]:
    yield answer["message"]
    for passage in answer["passages"]:
        source = f"{passage['collection']}/{passage['document']}, score {passage['score']:.2f}"
        yield from section(source, [passage["text"]])


@command.command()
@click.argument("question")
@click.option("--policy", help="The policy whose collections and limits apply.")
@tenant_option
@through_api(_retrieved)
def ask(api: Api, question: str, policy: str | None) -> Answer:
    """Show the passages that a question would be given."""
    return api.call("POST", "knowledge", "question", query={"policy": policy}, body={"text": question})


@command.command()
@click.argument("name")
@_COLLECTION
@tenant_option
@through_api(lambda answer: [f"Removed {answer['deleted']}."])
def remove(api: Api, name: str, collection: str) -> Answer:
    """Remove a document."""
    return api.call("DELETE", "knowledge", collection, "documents", name)


def _rules(answer: Answer) -> Iterator[str]:
    rows = (
        (rule["id"], when(rule["time"]), ", ".join(rule["projects"]) or "added by hand", rule["text"])
        for rule in answer["rules"]
    )
    return table(("rule", "since", "projects", "text"), rows, "No rules.")


@command.command()
@click.argument("user")
@tenant_option
@through_api(_rules)
def rules(api: Api, user: str) -> Answer:
    """List a person's long-term rules."""
    return api.call("GET", "users", user, "rules")


@command.command("add-rule")
@click.argument("user")
@click.argument("text")
@tenant_option
@through_api(lambda rule: [f"Added the rule {rule['id']}."])
def add_rule(api: Api, user: str, text: str) -> Answer:
    """Give a person a long-term rule."""
    return api.call("POST", "users", user, "rules", body={"text": text})


@command.command("remove-rule")
@click.argument("user")
@click.argument("rule")
@tenant_option
@through_api(lambda answer: [f"Removed the rule {answer['deleted']}."])
def remove_rule(api: Api, user: str, rule: str) -> Answer:
    """Remove a long-term rule by its id."""
    return api.call("DELETE", "users", user, "rules", rule)
