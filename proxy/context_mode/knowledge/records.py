"""Describes documents and collections, for the store, the admin API and the commands."""

from collections.abc import Iterable
from dataclasses import dataclass

MOST_CHARACTERS = 5_000_000


@dataclass(frozen=True, slots=True)
class DocumentInfo:
    collection: str
    name: str
    characters: int
    passages: int
    embedder: str
    added: float
    edition: str
    """A digest of its text, so that a replacement never mixes with what it replaces."""

    def passage_ids(self, positions: Iterable[int] | None = None) -> list[str]:
        return [f"{self.edition}:{at}" for at in (range(self.passages) if positions is None else positions)]


@dataclass(frozen=True, slots=True)
class AddedDocument(DocumentInfo):
    tenant: str
    replaced: bool
    """Whether it took the place of a document of the same name."""
    warnings: list[str]
    """Why no request will be given it, or why it will be found less often."""


@dataclass(frozen=True, slots=True)
class DocumentText(DocumentInfo):
    texts: list[str]
    """Its passages, as a model gets them."""


@dataclass(frozen=True, slots=True)
class CollectionInfo:
    name: str
    embedder: str
    documents: int
    passages: int


@dataclass(frozen=True, slots=True)
class ReembedProgress:
    """How far a collection's move to another embedder has come. It is finished when `done` equals `passages`."""

    collection: str
    embedder: str
    done: int
    passages: int


@dataclass(frozen=True, slots=True)
class Passage:
    collection: str
    document: str
    text: str
    score: float
