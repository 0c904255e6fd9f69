"""Turns records into JSON and back. A record that does not read as its type is reported, never trusted."""

from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from context_mode.errors import DamagedRecordError

Record = TypeVar("Record")


def encode(record: object) -> bytes:
    return _adapter(record.__class__).dump_json(record)  # type: ignore[arg-type]


def decode(kind: type[Record], data: bytes) -> Record:
    try:
        record: Record = _adapter(kind).validate_json(data)  # type: ignore[arg-type]
    except ValidationError:
        raise DamagedRecordError(f"A stored {kind.__name__} is damaged.") from None
    return record


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
