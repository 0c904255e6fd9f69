"""The word index of one collection, as a replica holds it in memory."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np
from propcache.api import cached_property

from context_mode.knowledge.records import DocumentInfo
from context_mode.text.search.matching import Scores
from context_mode.text.search.postings import WordIndex

INDEX_BYTES = 256 << 20
DOCUMENT_BYTES = 600


@dataclass(frozen=True, eq=False)
class CollectionIndex:
    """The word index of a collection. Passages are numbered through its documents, in the order of reading."""

    revision: str | None = None
    documents: Sequence[DocumentInfo] = ()
    words: WordIndex = field(default_factory=WordIndex)

    @cached_property
    def starts(self) -> Mapping[str, int]:
        """Maps each edition to the number of its first passage."""
        firsts = accumulate((document.passages for document in self.documents), initial=0)
        return dict(zip((document.edition for document in self.documents), firsts, strict=False))

    def place(self, number: int) -> tuple[DocumentInfo, int]:
        """Returns a passage's document, and its position there."""
        document = self.documents[bisect_right(self.documents, number, key=lambda each: self.starts[each.edition]) - 1]
        return document, number - self.starts[document.edition]

    def numbers(self, ids: Sequence[str]) -> list[int]:
        parts = (id.partition(":") for id in ids)
        return [self.starts[edition] + int(at) for edition, _, at in parts if edition in self.starts]

    def best(self, scores: Scores, limit: int) -> list[int]:
        """Returns the numbers of the best passages. Ties go by the document's name, so that replicas agree."""
        ranks = np.argsort(np.argsort([document.name for document in self.documents]))
        found = np.flatnonzero(scores)
        by_name = np.repeat(ranks, [document.passages for document in self.documents])[found]
        numbers: list[int] = found[np.lexsort((by_name, -scores[found]))[:limit]].tolist()
        return numbers

    def revised(
        self, revision: str, documents: Sequence[DocumentInfo], postings: Mapping[str, bytes]
    ) -> "CollectionIndex":
        """Returns the index of `documents`, given the `postings` of the editions that are new."""
        editions = {document.edition for document in documents}
        stays = [document.edition in editions for document in self.documents]
        index = self.words
        if not all(stays):
            index = index.only(np.repeat(stays, [document.passages for document in self.documents]))
        new = [document for document in documents if document.edition not in self.starts]
        index = index.extended([(postings.get(document.edition, b""), document.passages) for document in new])
        return CollectionIndex(revision, [*(each for each in self.documents if each.edition in editions), *new], index)

    def weight(self) -> int:
        # Capped, so that a collection larger than the cache has it to itself and is not read again for each request.
        return min(self.words.postings.nbytes + DOCUMENT_BYTES * (len(self.documents) + 1), INDEX_BYTES)
