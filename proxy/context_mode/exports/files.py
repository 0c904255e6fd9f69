"""Reads the JSON values in files, folders and zips, each with its place, so that a mistake can say where it is."""

import codecs
import gzip
import json
import lzma
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePath
from typing import IO, Any, NamedTuple
from zipfile import BadZipFile, ZipFile

from context_mode.errors import ConfigError

LARGEST_FILE = 512 << 20
# A zip packs an export about ten times.
MOST_PACKING = 100

_OPENERS: dict[str, Any] = {".gz": gzip.open, ".xz": lzma.open}
# A name that opens with a dot is a system's own file, such as the `._` twins in a zip from a Mac.
_JSON_NAME = re.compile(r"[^.].*\.(?:jsonl?|ndjson)(?:\.gz|\.xz)?", re.IGNORECASE)
_NOT_SPACE = re.compile(r"\S")
_NEXT_RECORD = re.compile(r"(?<=\n)\{|\Z")


class CutOffError(ConfigError):
    """The last line of a file of JSON Lines is unfinished, as it may be while its program is running."""


class Source(NamedTuple):
    name: str
    open: Callable[[], IO[Any]]
    is_named: bool = True
    """The operator named this very file. One that only lay in a folder or a zip may be about something else."""


class Record(NamedTuple):
    value: Any
    place: str
    array: int | None = None
    """Equal for the items of one array. None for a value that stands alone."""


def sources_in(paths: Iterable[Path]) -> Iterator[Source]:
    """Yields each file, and the JSON files within each folder or zip, in the order of their names."""
    for path in paths:
        for file in sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]:
            if file.suffix.lower() == ".zip":
                yield from _members_of(file)
            elif file == path or _JSON_NAME.fullmatch(file.name):
                yield Source(str(file), partial(file.open, "rb"), is_named=file == path)


def _members_of(path: Path) -> Iterator[Source]:
    with _reading(str(path)):
        archive = ZipFile(path)
    with archive:
        for name in (name for name in sorted(archive.namelist()) if _JSON_NAME.fullmatch(PurePath(name).name)):
            size, packed = (member := archive.getinfo(name)).file_size, member.compress_size
            if size > min(LARGEST_FILE, max(LARGEST_FILE // 32, MOST_PACKING * packed)):
                raise ConfigError(f"{path}/{name} would unpack from {packed:,} to {size:,} bytes, which is too much.")
            yield Source(f"{path}/{name}", partial(archive.open, name), is_named=False)


def records_in(source: Source) -> Iterator[Record]:
    """Yields one value after another, as in JSON Lines. An array at the top stands for its items."""
    text, decoder = _text_of(source), json.JSONDecoder()
    line, start, stop = 1, 0, 0
    while found := _NOT_SPACE.search(text, stop):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            value, stop = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            kind = CutOffError if line > 1 and text.find("\n", start) < 0 else ConfigError
            raise kind(f"{source.name}, {_explained(error, line)}") from None
        except (RecursionError, ValueError, MemoryError):
            raise ConfigError(f"{source.name}, line {line}: nested too deeply, or too large to read.") from None
        if isinstance(value, list):
            where = f"{source.name}, line {line}" if line > 1 else source.name
            yield from (Record(item, f"{where}, item {number}", start) for number, item in enumerate(value, 1))
        else:
            yield Record(value, f"{source.name}, line {line}")


def _explained(error: json.JSONDecodeError, record_line: int) -> str:
    # The decoder notices a line that is cut off only where the next record, or the end of the file, comes.
    if _NEXT_RECORD.match(error.doc, error.pos):
        return f"line {record_line}: the JSON that starts here is not closed."
    cause = error.msg.removesuffix(" at")
    if cause.startswith(("Expecting value", "Expecting property")):
        cause += "; JSON has no comments, code fences, single quotes or trailing commas"
    return f"line {error.lineno}: not valid JSON at column {error.colno} ({cause})."


def _text_of(source: Source) -> str:
    unpack = _OPENERS.get(PurePath(source.name).suffix.lower())
    with _reading(source.name), source.open() as file:
        data: bytes = (unpack(file) if unpack else file).read(LARGEST_FILE + 1)
        if len(data) > LARGEST_FILE:
            raise ConfigError(f"{source.name} holds more than {LARGEST_FILE >> 20} MB. Split it.")
        # A file that is still being written may end inside a character.
        return codecs.getincrementaldecoder("utf-8-sig")().decode(data)


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise ConfigError(f"{name} does not fit in this machine's memory. Split it.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{name} is not UTF-8 text. Save it as UTF-8.") from None
    # `zipfile` raises `RuntimeError` for a member that has a password or an unknown compression.
    except (OSError, EOFError, RuntimeError, BadZipFile, lzma.LZMAError, zlib.error) as error:
        raise ConfigError(f"{name} cannot be read: {error}.") from None
