"""What the admin API answers about a person's memory and long-term rules."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

MOST_IMPORTED_MESSAGES = 50_000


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
    hidden: str
    """Why it is not recalled: `edited`, `forgotten`, `repeats`, `rule` or `chore`. Empty if it is recalled."""


@dataclass(frozen=True)
class MemoryPage:
    conversations: int
    tokens: int
    memories: list[MemoryRow]
    hidden: list[MemoryRow]


@dataclass(frozen=True)
class PersonRow:
    user: str
    conversations: int
    time: float
    """Of their newest message."""


@dataclass(frozen=True)
class PersonList:
    users: list[PersonRow]
    is_cut: bool


@dataclass(frozen=True)
class ImportedMessage:
    role: Literal["user", "assistant"]
    text: str
    time: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None


@dataclass(frozen=True)
class ConversationImport:
    id: Annotated[str, Field(min_length=1, max_length=256)]
    product: Annotated[str, Field(min_length=1, max_length=256)]
    messages: Annotated[list[ImportedMessage], Field(max_length=MOST_IMPORTED_MESSAGES)]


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
