"""What the admin API answers about a person's memory and long-term rules."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MemoryRow:
    """A remembered message, or the passage of one that a request was shown."""

    id: str
    session: str
    product: str
    """Where it was imported from. It then has no session to open."""
    role: str
    date: str
    text: str
    match: tuple[int, int] | None
    """Where in `text` a search found it."""
    score: float
    signal: str


@dataclass(frozen=True)
class MemoryPage:
    conversations: int
    tokens: int
    memories: list[MemoryRow]


@dataclass(frozen=True)
class Imported:
    session: str
    messages: int
    added: int


@dataclass(frozen=True)
class RuleRow:
    id: str
    text: str
    time: float
    projects: tuple[str, ...]
    """Empty for a rule that was added by hand."""


@dataclass(frozen=True)
class RuleList:
    rules: list[RuleRow]
