"""Describes the admin API's types for what outlives a conversation: memory, long-term rules and documents."""

from typing import Annotated, Literal

from pydantic import Field

from context_mode.admin import Schema
from context_mode.knowledge.records import CollectionInfo, DocumentInfo, Passage


class MemoryRow(Schema):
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


class MemoryPage(Schema):
    conversations: int
    tokens: int
    memories: list[MemoryRow]
    hidden: list[MemoryRow]


class PersonRow(Schema):
    user: str
    conversations: int
    time: float
    """When their newest message came."""


class PersonList(Schema):
    users: list[PersonRow]
    is_cut: bool


class ImportedMessage(Schema):
    role: Literal["user", "assistant"]
    text: str
    time: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None


class ConversationImport(Schema):
    id: Annotated[str, Field(min_length=1, max_length=256)]
    product: Annotated[str, Field(min_length=1, max_length=256)]
    messages: Annotated[list[ImportedMessage], Field(max_length=50_000)]


class Imported(Schema):
    session: str
    messages: int
    added: int


class RuleRow(Schema):
    id: str
    text: str
    time: float
    projects: tuple[str, ...]
    """Empty for a rule that was added by hand."""


class RuleList(Schema):
    rules: list[RuleRow]


class CollectionList(Schema):
    collections: list[CollectionInfo]


class DocumentList(Schema):
    documents: list[DocumentInfo]


class Retrieved(Schema):
    policy: str
    passages: list[Passage]
    message: str
