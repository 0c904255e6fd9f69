"""The JSON values in a file, each with its place, so that any mistake can say where it is."""

import gzip
import json
import lzma
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from context_mode.context.errors import ConfigError

LARGEST_FILE = 512 << 20

_SPACE = re.compile(r"\s*")
_NEXT_RECORD = re.compile(r"(?<=\n)\{|\Z")


class Record(NamedTuple):
    value: Any
    place: str


def records_in(path: Path) -> Iterator[Record]:
    """One value after another, as in JSON Lines. An array at the top stands for its items."""
    text, decoder = _text_of(path), json.JSONDecoder()
    line, counted, stop = 1, 0, 0
    while (start := _after_space(text, stop)) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, stop = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise ConfigError(f"{path}, {_explained(error, line)}") from None
        except (RecursionError, ValueError):
            raise ConfigError(f"{path}, line {line}: nested too deeply, or with too long a number.") from None
        if isinstance(value, list):
            where = f"{path}, line {line}" if line > 1 else str(path)
            yield from (Record(item, f"{where}, item {number}") for number, item in enumerate(value, 1))
        else:
            yield Record(value, f"{path}, line {line}")


def _after_space(text: str, start: int) -> int:
    space = _SPACE.match(text, start)
    return space.end() if space else start


def _explained(error: json.JSONDecodeError, record_line: int) -> str:
    # The decoder notices a line that is cut off only where the next record, or the end of the file, comes.
    if _NEXT_RECORD.match(error.doc, error.pos):
        return f"line {record_line}: the JSON that starts here is not closed."
    cause = error.msg.removesuffix(" at")
    if cause.startswith(("Expecting value", "Expecting property")):
        cause += "; JSON has no comments, code fences, single quotes or trailing commas"
    return f"line {error.lineno}: not valid JSON at column {error.colno} ({cause})."


def _text_of(path: Path) -> str:
    too_large = ConfigError(f"{path} holds more than {LARGEST_FILE >> 20} MB. Split it.")
    openers: dict[str, Any] = {".gz": gzip.open, ".xz": lzma.open}
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise too_large
        with openers.get(path.suffix.lower(), open)(path, "rb") as file:
            data: bytes = file.read(LARGEST_FILE + 1)
        if len(data) > LARGEST_FILE:
            raise too_large
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        raise ConfigError(f"{path} cannot be read: {error}.") from None
