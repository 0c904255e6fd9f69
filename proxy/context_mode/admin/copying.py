"""Copies a stored record's fields into an answer."""

from dataclasses import fields
from typing import Any


def shared_fields(answer: type[Any], record: object) -> dict[str, Any]:
    """Returns the record's values for the fields that the answer's type has under the same name."""
    return {field.name: getattr(record, field.name) for field in fields(answer) if hasattr(record, field.name)}
