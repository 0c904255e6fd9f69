"""Describes what the admin API answers about documents and tenants."""

from dataclasses import dataclass

from context_mode.context.passages import Passage
from context_mode.knowledge.records import CollectionInfo, DocumentInfo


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
class DocumentList:
    documents: list[DocumentInfo]


@dataclass(frozen=True)
class Retrieved:
    policy: str
    passages: list[Passage]
    message: str
