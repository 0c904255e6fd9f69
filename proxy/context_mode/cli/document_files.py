"""Finds and reads the files that are to become documents."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from context_mode.admin.file_text import HTML_SUFFIXES, MOST_BYTES, file_text
from context_mode.errors import RequestError

SUFFIXES = (".txt", ".text", ".md", ".markdown", ".mdx", ".rst", *HTML_SUFFIXES, ".pdf")


def text_of_file(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise RequestError(f"Cannot read {path}: {error.strerror}.") from None
    return file_text(str(path), content)


def files_under(paths: Iterable[Path]) -> list[tuple[str, Path]]:
    """Each file with its document's name: its own name, or its path within the folder that was given."""
    found: dict[str, Path] = {}
    for given in paths:
        if not given.exists():
            raise RequestError(f"There is no file or folder {given}.")
        files = list(_walk(given)) if given.is_dir() else [given]
        if not files:
            raise RequestError(f"{given} holds no documents. These are read: {' '.join(SUFFIXES)}.")
        for file in files:
            name = file.relative_to(given).as_posix() if given.is_dir() else file.name
            if not found.setdefault(name, file).samefile(file):
                raise RequestError(f"{found[name]} and {file} would both be {name!r}. Give a folder that holds both.")
    return sorted(found.items())


def _walk(folder: Path) -> Iterator[Path]:
    try:
        entries = [entry for entry in folder.iterdir() if not entry.name.startswith(".")]
    except OSError as error:
        raise RequestError(f"Cannot read {folder}: {error.strerror}.") from None
    for entry in entries:
        if entry.is_dir() and not entry.is_symlink() and entry.name != "node_modules":
            yield from _walk(entry)
        elif entry.is_file() and entry.suffix.lower() in SUFFIXES:
            yield entry
