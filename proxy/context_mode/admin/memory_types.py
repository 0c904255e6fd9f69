"""Describes what the admin API answers about what outlives a conversation: memory, rules and documents."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from context_mode.context.passages import Passage
from context_mode.knowledge.records import CollectionInfo, DocumentInfo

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
    hidden: str
    """Why it is not recalled: `edited`, `forgotten`, `repeats`, `rule` or `chore`. Empty if it is recalled."""
    match: tuple[int, int] | None = None
    """Where in `text` a search found it."""
    score: float = 0
    signal: str = ""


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


@dataclass(frozen=True)
class TenantRow:
    name: str
    policies: dict[str, list[str]]
    """Each policy that its keys may use, with the collections that it searches."""


@dataclass(frozen=True)
class TenantList:
    """Lists the tenants that a request can come from. Without client keys there is only `default`."""

    tenants: list[TenantRow]


@dataclass(frozen=True)
class CollectionList:
    collections: list[CollectionInfo]


@dataclass(frozen=True)
class NewDocument:
    name: str
    text: str
    embedder: str | None = None


@dataclass(frozen=True)
class DocumentList:
    documents: list[DocumentInfo]


@dataclass(frozen=True)
class Retrieved:
    policy: str
    passages: list[Passage]
    message: str
