"""Finds and reads the files that are to become documents."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from context_mode.errors import RequestError
from context_mode.knowledge.files import MOST_BYTES, SUFFIXES, file_text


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
