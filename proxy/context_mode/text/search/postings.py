"""Files chunks under keys, and finds how much of a query each chunk holds.

The keys of a text are the stems of its words, parts of those words, and its codes. Parts find a word that no stemmer
would: a Turkish word with other endings, half of a German compound, a Chinese name that was split in another way.

A posting is one 64-bit number: 36 bits of a key's hash, 24 of the chunk's number, and 4 that are ignored. Sorted, the
postings of a key lie side by side. They are stored, so neither their layout nor a key's spelling may change.
"""

import re
import unicodedata
from array import array
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from hashlib import blake2b
from itertools import chain
from typing import NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

from context_mode.text.languages import stems_of_forms
from context_mode.text.pauses import pausing
from context_mode.text.words import LONGEST_WORD, UNSPACED, normalised, script_of_letter, stem, words

Numbers = NDArray[np.intp]
Scores = NDArray[np.float64]

POSTING = np.dtype("<u8")
CHUNK_SHIFT, HASH_SHIFT = 4, 28
BELOW_HASH = (1 << HASH_SHIFT) - 1
# The lengths of the parts of a word in Latin letters, and of the part of a hash that people quote.
STARTS, ENDING, SHORT_HASH = (4, 6), 8, 7
# What a word is worth where only its parts are found. A part that is longer than TELLING_PART stands for them all.
PARTIAL, TELLING_PART = 0.7, 6
# In a tiny index every word is common, so rarity is judged as if it had this many more chunks.
IMAGINED_CHUNKS = 10
# The worth of a small number or a lone character, which is as often a scrap of a name as it is a word.
SLIGHT = 0.6
# How much a chunk's length counts against its match, as in BM25.
LENGTH_SHARE = 0.2

_UNSPACED_RUN = regex.compile(rf"[{UNSPACED}\p{{Hangul}}]+")
# A word with a digit, a joint or an inner capital.
_NAME = re.compile(
    r"(?<![A-Za-z0-9])(?=[A-Z]*+[a-z]*+(?:[A-Z0-9]|[-_.\u2010-\u2013][A-Za-z0-9]))"
    r"[A-Za-z0-9]++(?:[-_.\u2010-\u2013][A-Za-z0-9]++)*+"
)
_SCRAP = re.compile(r"\d\d|\w")
_JOINT = re.compile(r"[^a-z0-9]")
# Words, amounts ("30-day", "10am"), years and round numbers.
_NO_CODE = re.compile(r"[a-z]+|\d+[a-z]+|\d{1,3}|(?:19|20)\d\d|\d+00")
_EMOJI = regex.compile(r"\p{Emoji_Presentation}")


class Match(NamedTuple):
    """How much of a query each chunk holds. A word counts for more the fewer chunks hold it."""

    words: list[str]
    worth: Scores
    """For each word, its weight times its rarity."""
    word: Numbers
    chunk: Numbers
    credit: Scores
    """These three have an item for each word that a chunk holds: which, where, and how much of its worth it earns."""
    coverage: Scores
    """For each chunk, the share of the query's worth that it holds."""
    strength: Scores
    """The same, less for a long chunk."""
    surprise: Scores
    """How unlikely it is to hold those words by chance. A word that no other chunk holds gives 1."""


@dataclass(frozen=True, eq=False)
class WordIndex:
    size: int = 0
    postings: NDArray[np.uint64] = field(default_factory=lambda: np.empty(0, POSTING))
    lengths: Numbers = field(default_factory=lambda: np.empty(0, np.intp))
    """How many keys each chunk holds."""
    debuts: Numbers = field(default_factory=lambda: np.empty(0, np.intp))
    """How many keys each chunk is the first to hold."""

    def extended(self, parts: Sequence[tuple[bytes, int]]) -> "WordIndex":
        """Returns the index with more chunks. Each part is what `postings_of` gave, and for how many chunks."""
        counts = np.array([count for _, count in parts], np.intp)
        sizes = [len(packed) // POSTING.itemsize for packed, _ in parts]
        new = np.frombuffer(b"".join(each[: 8 * size] for (each, _), size in zip(parts, sizes, strict=True)), POSTING)
        starts = np.repeat(self.size + np.cumsum(counts) - counts, sizes).astype(np.uint64)
        # A damaged record must not speak for another part's chunks.
        new = np.sort((new + (starts << CHUNK_SHIFT))[_chunks(new) < np.repeat(counts, sizes)])
        places, numbers, added = self.postings.searchsorted(new), _chunks(new) - self.size, int(counts.sum())
        postings, places = np.insert(self.postings, places, new), places + np.arange(len(new))
        # An earlier chunk's posting of the same key would lie just before it.
        is_first = (places == 0) | (postings[places - 1] ^ new > BELOW_HASH)
        lengths = np.concatenate([self.lengths, np.bincount(numbers, minlength=added)])
        debuts = np.concatenate([self.debuts, np.bincount(numbers[is_first], minlength=added)])
        return WordIndex(self.size + added, postings, lengths, debuts)

    def first(self, size: int) -> "WordIndex":
        """Returns the index of only the first chunks."""
        postings = self.postings if size == self.size else self.postings[_chunks(self.postings) < size]
        return WordIndex(size, postings, self.lengths[:size], self.debuts[:size])

    def holders(self, key: str) -> Numbers:
        """Returns the chunks that hold a key, in order."""
        start, stop = self.postings.searchsorted(np.array([_hashed(key), _hashed(key) | BELOW_HASH], POSTING))
        return _chunks(self.postings[start:stop])

    def match(self, weights: Mapping[str, float], joints: Mapping[str, float] | None = None) -> Match:
        """Looks up weighted words and literal keys. One of the `joints` counts only if some chunk holds it."""
        weights = {**{key: weight for key, weight in (joints or {}).items() if self.holders(key).size}, **weights}
        # A literal that is no code has its words among the others, so its absence says nothing more.
        asked = [each for each in weights if each[0] != "#" or is_code(each) or self.holders(each).size]
        keys = [(row, *key) for row, word in enumerate(asked) for key in _looked_up(word, word not in (joints or ()))]
        rows, hashes, shares = np.array(keys, np.uint64).reshape(-1, 3).T
        starts = self.postings.searchsorted(hashes)
        sizes = self.postings.searchsorted(hashes | BELOW_HASH) - starts
        found = self.postings[np.repeat(starts - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum())]
        cells = np.repeat(rows.astype(np.intp) * self.size, sizes) + _chunks(found)
        cells, cell = np.unique(cells, return_inverse=True)
        word, chunk = np.divmod(cells, self.size)
        is_whole = np.bincount(cell, np.repeat(shares == 0, sizes)) > 0
        rarity = self.rarity(np.bincount(word[is_whole], minlength=len(asked)))
        by_parts = np.bincount(cell, np.repeat(self.rarity(sizes) / np.maximum(shares, 1), sizes))
        worth = rarity * [weights[each] * (SLIGHT if _SCRAP.fullmatch(each) else 1) for each in asked]
        credit = worth[word] * np.where(is_whole, 1, PARTIAL * np.minimum(by_parts / rarity[word], 1))
        held = np.bincount(chunk, credit, self.size)
        coverage = held / (worth.sum() or 1)
        bulk = 1 - LENGTH_SHARE + LENGTH_SHARE * self.size / (self.postings.size or 1) * self.lengths
        return Match(asked, worth, word, chunk, credit, coverage, coverage / bulk, held / self.rarity(1))

    def rarity(self, holders: Numbers | int) -> Scores:
        rarity: Scores = np.log((self.size + IMAGINED_CHUNKS) / np.maximum(holders, 1))
        return rarity


def postings_of(chunks: Iterable[str], more_keys: Callable[[str], Iterable[str]] = lambda _: ()) -> bytes:
    """Returns the postings of chunks that are numbered from zero. `more_keys` gives other keys to file one under."""
    postings = array("Q")
    for number, chunk in enumerate(pausing(chunks)):
        others = {*unspaced_parts(chunk), *literals(chunk), *more_keys(chunk)}
        keys = {*chain(*map(_keys_of, set(words(chunk)))), *map(_hashed, others)}
        postings.extend(map((number << CHUNK_SHIFT).__or__, keys))
    return np.asarray(postings, POSTING).tobytes()


def unspaced_parts(text: str) -> list[str]:
    """Returns the letters and their pairs, in scripts where no space says where a word ends."""
    return (
        [] if text.isascii() else [part for run in _UNSPACED_RUN.findall(normalised(text)) for part in _parts_of(run)]
    )


def literals(text: str) -> list[str]:
    """Returns the keys of emoji, and of names with digits or joints. `userId` and `user_id` have the same key."""
    names = _NAME.findall(text if text.isascii() else unicodedata.normalize("NFKC", text))
    joined = [literal_key(name) for name in names if not name.isdigit() or len(name) > 3]
    return joined if text.isascii() else joined + _EMOJI.findall(text)


def literal_key(name: str) -> str:
    return "#" + _JOINT.sub("", name.lower())[:LONGEST_WORD]


def is_code(key: str) -> bool:
    """Says whether a key is an identifier with a digit in it, which names one thing."""
    return key.startswith("#") and len(key) > 3 and not _NO_CODE.fullmatch(key, 1)


def is_unspaced(word: str) -> bool:
    """Says whether a word's script has no spaces. Korean counts, since it has none before its particles."""
    return not word.isascii() and bool(_UNSPACED_RUN.match(word))


@lru_cache(maxsize=100_000)
def _keys_of(word: str) -> tuple[int, ...]:
    word = word[:LONGEST_WORD]
    if is_unspaced(word):
        # Shorter words are among the parts of their run.
        return (_hashed(stem(word)),) if len(stem(word)) > 2 else ()
    return tuple(map(_hashed, [stem(word), *_parts_of(word)]))


@lru_cache(maxsize=10_000)
def _looked_up(word: str, with_parts: bool) -> list[tuple[int, int]]:
    """Returns the keys of a word's forms, each with 0, and of its parts, each with how many share its credit."""
    parts = _parts_of(word) if with_parts else []
    forms = [(_hashed(form), 0) for form in {*stems_of_forms(word), word, f"#{word}"}]
    return forms + [(_hashed(part), 1 if len(part) > TELLING_PART else len(parts)) for part in parts]


def _parts_of(word: str) -> list[str]:
    """Returns the runs of letters by which a word is found in its other forms."""
    if is_unspaced(word):
        return [*_runs(word, 2), *(letter for letter in word if script_of_letter(letter) in ("han", "hangul"))]
    if word.isascii() and not word.isalpha():
        return [f"{word[:SHORT_HASH]}~"] if len(word) >= SHORT_HASH else []
    if (script := script_of_letter(word[0])) != "latin":
        return [f"~{run}" for run in _runs(word, 3 if script in ("arabic", "hebrew") else 4)]
    # Most text is in Latin letters. A word's two ends serve as well there as all its runs, in a far smaller index.
    starts = [f"{word[:length]}~" for length in STARTS if len(word) >= length]
    return starts + ([f"~{word[-ENDING:]}"] if len(word) >= ENDING else [])


def _runs(word: str, length: int) -> list[str]:
    return [word[at : at + length] for at in range(len(word) - length + 1)]


def _hashed(key: str) -> int:
    return int.from_bytes(blake2b(key.encode(), digest_size=8).digest()) & ~BELOW_HASH


def _chunks(postings: NDArray[np.uint64]) -> Numbers:
    return ((postings & BELOW_HASH) >> CHUNK_SHIFT).astype(np.intp)
