"""Finds words and stems in any script. A stem depends on its word alone, so a question and its answer agree."""

import re
import unicodedata
from collections import Counter
from functools import lru_cache

import regex
import Stemmer
from icu4py.breakers import WordBreaker

from context_mode.text.pauses import pause

# Snowball's stemmer for each script. In Latin letters a lone word does not tell its language, so search also matches
# words by how they begin.
STEMMERS = {
    "latin": "english",
    "cyrillic": "russian",
    "arabic": "arabic",
    "devanagari": "hindi",
    "greek": "greek",
    "armenian": "armenian",
    "tamil": "tamil",
}
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
LONGEST_WORD = 64
SAMPLE = 2000

_RUN = regex.compile(rf"([{UNSPACED}]+)|[[\p{{L}}\p{{M}}\p{{N}}]--[{UNSPACED}]]+", regex.V1)
_ASCII_RUN = re.compile(r"[a-z0-9]+")
_CAMEL_HUMP = re.compile(r"[A-Z](?:(?<=[a-z].)|(?<=[A-Z].)(?=[a-z]{2}))")
# What writers leave out as often as not: Latin and Greek accents, Hebrew and Arabic vowel marks, the Arabic filler.
_OPTIONAL_MARKS = regex.compile(
    r"(?<=[\p{Latin}\p{Greek}е])\p{Mn}+|[\u0591-\u05bd\u05bf\u05c1\u05c2\u064b-\u0655\u0640\u0670\ufe0f]+"
)
_SAME_LETTERS = str.maketrans("ı’", "i'")
_SCRIPT_NAMES = {"cjk": "han", "ideographic": "han", "hiragana": "kana", "katakana": "kana"}


def normalised(text: str) -> str:
    """Drops case and optional marks, and turns full-width forms and ligatures into ordinary letters."""
    if text.isascii():
        return text.lower()
    bare = _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", bare).translate(_SAME_LETTERS)


def words(text: str) -> list[str]:
    """Returns the folded words in order. `userId`, `user_id` and `USER-ID` give the same two."""
    pause()
    text = normalised(_CAMEL_HUMP.sub(r" \g<0>", text))
    if text.isascii():
        return _ASCII_RUN.findall(text)
    return [word for run in _RUN.finditer(text) for word in (WordBreaker(run[1], "und") if run[1] else [run[0]])]


def terms(text: str) -> list[str]:
    """Returns the stem of each word."""
    return [stem(word[:LONGEST_WORD]) for word in words(text)]


@lru_cache(maxsize=50_000)
def stem(word: str) -> str:
    script = script_of_letter(word[0])
    if script == "hangul":
        # Korean adds particles and endings to roots of mostly two syllables.
        return word[:2]
    # A stemmer may not be shared between threads, and is cheap to make.
    return str(Stemmer.Stemmer(STEMMERS[script], 0).stemWord(word) or word) if script in STEMMERS else word


@lru_cache(maxsize=20_000)
def script_of_letter(letter: str) -> str:
    """Returns `latin`, `han`, `kana`, `cyrillic` and so on. It is empty for what is no letter."""
    name = re.split("[ -]", unicodedata.name(letter, ""))[0].lower() if letter.isalpha() else ""
    return _SCRIPT_NAMES.get(name, name)


def script_of(text: str) -> str:
    """Returns the script that most of the text's start is in."""
    if text.isascii():
        return "latin"
    shares: Counter[str] = Counter()
    for letter, count in Counter(unicodedata.normalize("NFKC", text[:SAMPLE])).items():
        shares[script_of_letter(letter)] += count * width(letter)
    del shares[""]
    return max(shares, key=shares.__getitem__, default="latin")


def width(text: str) -> int:
    """Returns the length in UTF-8 bytes. A Chinese character weighs three letters, and says about as much."""
    return len(text) if text.isascii() else len(text.encode(errors="replace"))
