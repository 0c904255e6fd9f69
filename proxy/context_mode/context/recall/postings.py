"""An inverted index: for each key, the chunks that hold it, in order, and how often."""

import sys
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from rapidfuzz import process
from rapidfuzz.distance import OSA

Integers = NDArray[np.int32]
# These two have an item for each chunk.
Rows = NDArray[np.bool_]
Scores = NDArray[np.float64]


class Occurrences(NamedTuple):
    chunks: Integers
    counts: Integers


@dataclass(frozen=True, eq=False)
class Postings:
    keys: Sequence[str]
    """Sorted. The occurrences of `keys[n]` lie between `starts[n]` and `starts[n + 1]`."""
    starts: Integers
    occurrences: Occurrences
    size: int
    """Chunks from this one on are out of view."""

    @classmethod
    def of(cls, keys_by_chunk: Sequence[Sequence[str]]) -> "Postings":
        every = list(chain.from_iterable(keys_by_chunk))
        keys, size = sorted(set(every)), len(keys_by_chunk)
        numbers = dict(zip(keys, range(len(keys)), strict=True))
        key_numbers = np.fromiter(map(numbers.__getitem__, every), np.int64, len(every))
        owners = np.repeat(np.arange(size), list(map(len, keys_by_chunk))) if size else key_numbers
        pairs, counts = np.unique(key_numbers * size + owners, return_counts=True)
        starts = np.searchsorted(pairs, np.arange(len(keys) + 1) * size).astype(np.int32)
        return cls(keys, starts, Occurrences((pairs % max(size, 1)).astype(np.int32), counts.astype(np.int32)), size)

    def first(self, size: int) -> "Postings":
        return replace(self, size=size)

    def find(self, key: str) -> Occurrences | None:
        at = bisect_left(self.keys, key)
        if at == len(self.keys) or self.keys[at] != key:
            return None
        chunks, counts = self.occurrences
        start, stop = self.starts[at : at + 2].tolist()
        if chunks.item(stop - 1) >= self.size:
            stop = start + np.searchsorted(chunks[start:stop], self.size)
        return Occurrences(chunks[start:stop], counts[start:stop]) if start < stop else None

    def nearest(self, key: str, threshold: float) -> tuple[Occurrences, float] | None:
        """The likest key and its likeness. Few slips are in the first letter, so that must match."""
        rivals = self.keys[bisect_left(self.keys, key[0]) : bisect_left(self.keys, chr(ord(key[0]) + 1))]
        ranked = process.extract(key, rivals, scorer=OSA.normalized_similarity, score_cutoff=threshold, limit=None)
        return next(((found, likeness) for rival, likeness, _ in ranked if (found := self.find(rival))), None)

    def debuts(self) -> NDArray[np.int64]:
        """For each chunk, how many keys it is the first to hold."""
        return np.bincount(self.occurrences.chunks[self.starts[:-1]], minlength=self.size)

    @property
    def nbytes(self) -> int:
        arrays = sum(array.nbytes for array in (self.starts, *self.occurrences))
        return arrays + sys.getsizeof(self.keys) + sum(map(sys.getsizeof, self.keys))
