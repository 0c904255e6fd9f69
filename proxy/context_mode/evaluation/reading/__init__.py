"""Turns files into conversations. `shapes` tells what a file holds, and each other module reads one kind of it."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, TypeVar

from context_mode.exports.files import CutOffError, Record, located

Line = TypeVar("Line")


def read_each(records: Iterable[Record], read: Callable[[Any], Line]) -> list[Line]:
    """Reads each finished line of a conversation, and names the place of any mistake."""
    lines = []
    with suppress(CutOffError):
        for record in records:
            with located(record.place):
                lines.append(read(record.value))
    return lines
