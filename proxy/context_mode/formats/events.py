"""Reads and writes JSON and server-sent events. Reading never raises: what is not a JSON object is passed over."""

import json
from collections.abc import Iterator
from typing import Any

from context_mode.formats.message import Json


def encode_json(value: object) -> bytes:
    # Escaping to ASCII lets half a surrogate pair through.
    return json.dumps(value, separators=(",", ":")).encode()


def decode_json(data: bytes | str) -> Any:
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        return None


def as_object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def as_objects(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_count(value: object) -> int | None:
    return value if type(value) is int and value >= 0 else None


def as_text(value: object) -> str:
    return value if isinstance(value, str) else ""


def nested(value: object, outer: str, inner: str) -> Any:
    """Returns `value[outer][inner]`, or None if there is no such field."""
    return as_object(as_object(value).get(outer)).get(inner)


def without(fields: Json, *keys: str) -> Json:
    return {key: value for key, value in fields.items() if key not in keys}


def first_count(*values: object) -> int:
    """Returns the first value that is a count above zero, or 0."""
    return next(filter(None, map(as_count, values)), 0)


def events_of(data: bytes) -> Iterator[Json]:
    for event in data.decode("utf-8-sig", "replace").replace("\r\n", "\n").split("\n\n"):
        if event.startswith("data:") and "\n" not in event:
            value = decode_json(event[5:])
        elif event.startswith("error:"):  # Older llama.cpp.
            value = {"error": decode_json(event[6:]) or event[6:]}
        else:
            value = decode_json("\n".join(line[5:] for line in event.split("\n") if line.startswith("data:")))
        if isinstance(value, dict):
            yield value
