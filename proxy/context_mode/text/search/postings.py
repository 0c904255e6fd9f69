"""Which chunks hold which keys. The same chunks give the same index, in whatever order they were added.

A posting is one 64-bit number: a key's hash, the chunk's number, and how often the key is there. Sorted, the postings
of a key lie side by side, so an index is a single array. Postings are stored, so their layout must never change.
"""

from array import array
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from hashlib import blake2b
from itertools import accumulate, pairwise, starmap

import numpy as np
from numpy.typing import NDArray

from context_mode.text.pauses import pausing
from context_mode.text.search.keys import keys_of, literals, unspaced_parts
from context_mode.text.words import words

HASH_BITS = 36
CHUNK_BITS = 24
COUNT_BITS = 4
MOST_CHUNKS = 1 << CHUNK_BITS
MOST_COUNT = (1 << COUNT_BITS) - 1
LONGEST_MEAN_RUN = 40
POSTING = np.dtype("<u8")

Numbers = NDArray[np.intp]


def postings_of(chunks: Iterable[str], more_keys: Callable[[str], Iterable[str]] = lambda _: ()) -> bytes:
    """Returns the postings of chunks that are numbered from zero. `more_keys` gives other keys to file one under."""
    keys, sizes = array("Q"), []
    for chunk in pausing(chunks):
        runs, before = chunk.split(), len(keys)
        # Nearly every run of text between spaces has been seen before, which keeps this loop out of Python.
        is_spaced = len(chunk) < LONGEST_MEAN_RUN * len(runs)
        keys.frombytes(b"".join(map(_keys_in, runs)) if is_spaced else _keys_in.__wrapped__(chunk))
        keys.extend(map(_first_posting, more_keys(chunk)))
        sizes.append(len(keys) - before)
    numbers = np.repeat(np.arange(len(sizes), dtype=np.uint64) << np.uint64(COUNT_BITS), sizes)
    postings, counts = np.unique(np.frombuffer(keys, np.uint64) | numbers, return_counts=True)
    counted: NDArray[np.uint64] = postings | np.minimum(counts, MOST_COUNT).astype(np.uint64)
    return counted.astype(POSTING).tobytes()


@lru_cache(maxsize=100_000)
def _keys_in(text: str) -> bytes:
    others = array("Q", map(_first_posting, (*unspaced_parts(text), *literals(text))))
    return b"".join(map(_keys_of_word, words(text))) + others.tobytes()


@lru_cache(maxsize=50_000)
def _keys_of_word(word: str) -> bytes:
    return array("Q", map(_first_posting, keys_of(word))).tobytes()


@dataclass(frozen=True, eq=False)
class WordIndex:
    size: int = 0
    postings: NDArray[np.uint64] = field(default_factory=lambda: np.empty(0, POSTING))
    lengths: Numbers = field(default_factory=lambda: np.empty(0, np.intp))
    """How many different keys each chunk holds."""
    debuts: Numbers = field(default_factory=lambda: np.empty(0, np.intp))
    """How many keys each chunk is the first to hold."""

    def holders(self, key: str) -> tuple[Numbers, Numbers]:
        """The chunks that hold a key, in order, and how often each does."""
        return self.holders_of([key])[key]

    def holders_of(self, keys: Iterable[str]) -> dict[str, tuple[Numbers, Numbers]]:
        """`holders` of each key. A query has a hundred keys, which together take little longer than one."""
        distinct = list(dict.fromkeys(keys))
        firsts = np.fromiter(map(_first_posting, distinct), POSTING)
        starts = self.postings.searchsorted(firsts).tolist()
        stops = self.postings.searchsorted(firsts | np.uint64((1 << CHUNK_BITS + COUNT_BITS) - 1), "right").tolist()
        runs = [self.postings[start:stop] for start, stop in zip(starts, stops, strict=True)]
        found = np.concatenate(runs or [self.postings[:0]])
        chunks, counts = _numbers(found), (found & np.uint64(MOST_COUNT)).view(np.int64)
        spans = starmap(slice, pairwise(accumulate(map(len, runs), initial=0)))
        return {key: (chunks[span], counts[span]) for key, span in zip(distinct, spans, strict=True)}

    def extended(self, parts: Sequence[tuple[bytes, int]]) -> "WordIndex":
        """With more chunks after its own. Each part is what `postings_of` gave, and for how many chunks."""
        counts = np.array([count for _, count in parts], np.intp)
        sizes = np.array([len(packed) // POSTING.itemsize for packed, _ in parts], np.intp)
        whole = (packed[: size * POSTING.itemsize] for (packed, _), size in zip(parts, sizes.tolist(), strict=True))
        fresh = np.frombuffer(b"".join(whole), POSTING)
        starts = np.repeat(self.size + np.cumsum(counts) - counts, sizes).astype(np.uint64)
        # A damaged record must not speak for another part's chunks.
        fresh = (fresh + (starts << np.uint64(COUNT_BITS)))[_numbers(fresh) < np.repeat(counts, sizes)]
        return self._with(np.sort(fresh), self.size + int(counts.sum()))

    def only(self, kept: NDArray[np.bool_]) -> "WordIndex":
        """The index of the chunks that `kept` marks, numbered anew."""
        numbers = _numbers(self.postings)
        dropped_before = np.cumsum(~kept).astype(np.uint64) << np.uint64(COUNT_BITS)
        return WordIndex()._with((self.postings - dropped_before[numbers])[kept[numbers]], int(kept.sum()))

    def _with(self, fresh: NDArray[np.uint64], size: int) -> "WordIndex":
        """`fresh` is sorted, and of the chunks after its own. Only they are counted, however large the rest is."""
        postings, hashes = fresh, _hashes(fresh)
        is_first = np.diff(hashes, prepend=~hashes[:1]) != 0
        if self.postings.size:
            places = self.postings.searchsorted(fresh)
            postings = np.insert(self.postings, places, fresh)
            # An earlier chunk's posting of the same key would lie just before it.
            is_first &= (places == 0) | (_hashes(self.postings[places - 1]) != hashes)
        numbers, added = _numbers(fresh) - self.size, size - self.size
        lengths = np.concatenate([self.lengths, np.bincount(numbers, minlength=added)])
        debuts = np.concatenate([self.debuts, np.bincount(numbers[is_first], minlength=added)])
        return WordIndex(size, postings, lengths, debuts)


@lru_cache(maxsize=100_000)
def _first_posting(key: str) -> int:
    digest = int.from_bytes(blake2b(key.encode(), digest_size=8).digest())
    return digest >> (64 - HASH_BITS) << (64 - HASH_BITS)


def _hashes(postings: NDArray[np.uint64]) -> NDArray[np.uint64]:
    return postings >> np.uint64(CHUNK_BITS + COUNT_BITS)


def _numbers(postings: NDArray[np.uint64]) -> Numbers:
    numbers = postings >> np.uint64(COUNT_BITS)
    numbers &= np.uint64(MOST_CHUNKS - 1)
    return numbers.view(np.int64)
