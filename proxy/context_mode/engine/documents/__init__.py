"""The operator's documents: `library.Documents` adds, lists, removes and searches them.

`splitting` makes passages. Their text and vectors go to Chroma, and their `words` to the store, where the `catalogue`
says which upload of each document stands. A `search` finds candidates both ways, and `relevance` keeps the few that
bear on the question.
"""

from context_mode.engine.documents.catalogue import CollectionInfo, DocumentInfo
from context_mode.engine.documents.library import Documents

__all__ = ["CollectionInfo", "DocumentInfo", "Documents"]
