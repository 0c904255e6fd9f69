"""Checks the parts of a body that the proxy reads, and names the place of a mistake."""

from collections.abc import Iterator
from typing import Any

from context_mode.errors import RequestError
from context_mode.formats.content import is_content
from context_mode.formats.entry import CONTINUES, ITEMS

MOST_MESSAGES = 100_000
LONGEST_ROLE = 32


def to_check(history: Any, key: str) -> Iterator[tuple[int, Any]]:
    """Checks the list, and yields by number each message that is more than a usual role and a string."""
    expect(isinstance(history, list) and bool(history), key, "a list of at least one message")
    expect(len(history) <= MOST_MESSAGES, key, f"no longer than {MOST_MESSAGES:,} messages")
    for number, message in enumerate(history):
        is_plain = type(message) is dict and len(message) == 2 and type(message.get("content")) is str
        if not (is_plain and message.get("role") in ("user", "assistant")):
            yield number, message


def check_role_and_content(message: Any, where: str) -> None:
    if not isinstance(message, dict) or not isinstance(role := message.get("role"), str):
        raise mistake(where, "an object with a role")
    if not (role.isascii() and len(role) <= LONGEST_ROLE):
        raise mistake(f"{where}.role", "a role such as user or assistant")
    if ITEMS in message or CONTINUES in message:
        raise mistake(where, "free of keys that begin with context_mode")
    if not is_content(message.get("content")):
        raise mistake(f"{where}.content", "a string or a list of content parts")


def expect(holds: bool, where: str, what: str) -> None:
    if not holds:
        raise mistake(where, what)


def mistake(where: str, what: str) -> RequestError:
    return RequestError(f"{where} must be {what}.", param=where if where.islower() else None)
