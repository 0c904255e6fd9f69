"""Reads and checks the JSON in files, folders and zips. A mistake is a `ConfigError` with its place and cause."""

import codecs
import gzip
import json
import lzma
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path, PurePath
from typing import IO, Annotated, Any, NamedTuple
from zipfile import BadZipFile, ZipFile

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from context_mode.errors import ConfigError, RequestError
from context_mode.formats.message import Json, valid_text

LARGEST_FILE = 512 << 20
# A zip packs an export about ten times.
MOST_PACKING = 100

_OPENERS: dict[str, Any] = {".gz": gzip.open, ".xz": lzma.open}
# A name that opens with a dot is a system's own file, such as the `._` twins in a zip from a Mac.
_JSON_NAME = re.compile(r"[^.].*\.(?:jsonl?|ndjson)(?:\.gz|\.xz)?", re.IGNORECASE)
_NOT_SPACE = re.compile(r"\S")
_NEXT_RECORD = re.compile(r"(?<=\n)\{|\Z")
_PLAIN_WORDS = {"missing": "is missing", "too_short": "must not be empty", "model_type": "must be a JSON object"}

Text = Annotated[str, BeforeValidator(lambda value: valid_text(value) if isinstance(value, str) else value)]
Keyword = Annotated[str, AfterValidator(lambda word: word.strip().lower())]
"""A role or a type. One that is not known is passed over, so its letter case must not hide it."""
Moment = Annotated[datetime, AfterValidator(lambda moment: moment if moment.tzinfo else moment.replace(tzinfo=UTC))]
"""Written in ISO 8601, or in seconds or milliseconds since 1970. With no zone, it is in UTC."""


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


class Lenient(BaseModel):
    """Keys are read in any letter case, a null is as good as no key, and unknown keys are left to their writer."""

    model_config = ConfigDict(frozen=True, defer_build=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _as_meant(cls, data: Any) -> Any:
        return {key: it for key, it in fields_of(data).items() if it is not None} if isinstance(data, dict) else data


@contextmanager
def located(place: str) -> Iterator[None]:
    """Turns a `ValueError` or a `RequestError` into a `ConfigError` that says where."""
    try:
        yield
    except ValidationError as error:
        detail = error.errors()[0]
        key = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in detail["loc"]).lstrip(".")
        problem = detail["msg"].removeprefix("Value error, ").replace("Input should be", "must be")
        problem = _PLAIN_WORDS.get(detail["type"], problem)
        raise ConfigError(f"{place}: {problem if problem.startswith(key) else f'{key}: {problem}'}.") from None
    except (ValueError, RequestError) as error:
        raise ConfigError(f"{place}: {str(error).removesuffix('.')}.") from None


def fields_of(value: Any) -> Json:
    """Returns an object with its keys in small letters. Anything else has no fields."""
    return {key.strip().lower(): item for key, item in value.items()} if isinstance(value, dict) else {}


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
