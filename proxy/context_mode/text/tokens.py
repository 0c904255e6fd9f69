"""Describes what the decisions need from a tokenizer."""

from typing import Protocol


class Tokenizer(Protocol):
    def __hash__(self) -> int:
        """Lets it be an argument of `Message.derive`."""
        ...

    def count(self, text: str) -> int: ...

    def clip(self, text: str, tokens: int) -> str:
        """Returns the longest start of `text` that counts at most `tokens`."""
        ...
