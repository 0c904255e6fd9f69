"""Builds an answer from a stored record."""

from dataclasses import fields
from typing import Any, TypeVar

Answer = TypeVar("Answer")


def built_from(record: object, kind: type[Answer], /, **own: Any) -> Answer:
    """Returns a dataclass with the values in `own`, and the record's for its other fields of the same name."""
    names = (field.name for field in fields(kind))  # type: ignore[arg-type]
    return kind(**{name: getattr(record, name) for name in names if hasattr(record, name)} | own)
