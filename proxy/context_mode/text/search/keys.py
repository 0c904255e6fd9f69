"""What a text is filed under: the stems of its words, parts of those words, and its codes.

Parts find a word that no stemmer would: a Turkish or Finnish word with other endings, half of a German compound, a
Chinese name that the dictionary split in another way. Indexes are stored, so a key's spelling must never change.
"""

import re
import unicodedata
from collections.abc import Iterator

import regex

from context_mode.text.words import LONGEST_WORD, UNSPACED, folded, script_of_letter, stem

# Lengths of the parts of a word in Latin letters, and of the part of a hash that people quote.
STARTS = (4, 6)
ENDING = 8
SHORT_HASH = 7

_LETTER_IS_A_WORD = ("han", "hangul")
_WITHOUT_VOWELS = ("arabic", "hebrew")
_UNSPACED_RUN = regex.compile(rf"[{UNSPACED}\p{{Hangul}}]+")
# A word with a digit, a joint or an inner capital.
_NAME = re.compile(
    r"(?<![A-Za-z0-9])(?=[A-Z]*+[a-z]*+(?:[A-Z0-9]|[-_.\u2010-\u2013][A-Za-z0-9]))"
    r"[A-Za-z0-9]++(?:[-_.\u2010-\u2013][A-Za-z0-9]++)*+"
)
_JOINT = re.compile(r"[^a-z0-9]")
# Words, amounts ("30-day", "10am"), years and round numbers.
_NO_CODE = re.compile(r"[a-z]+|\d+[a-z]+|\d{1,3}|(?:19|20)\d\d|\d+00")
_EMOJI = regex.compile(r"\p{Emoji_Presentation}")


def unspaced_parts(text: str) -> list[str]:
    """Letters and their pairs, in scripts where no space says where a word ends."""
    return [] if text.isascii() else [part for run in _UNSPACED_RUN.findall(folded(text)) for part in parts_of(run)]


def literals(text: str) -> list[str]:
    """Emoji, and names with digits or joints. `E-4012` and `e4012` give one key, and so do `userId` and `user_id`."""
    names = _NAME.findall(text if text.isascii() else unicodedata.normalize("NFKC", text))
    joined = (literal_key(name) for name in names if not name.isdigit() or len(name) > 3)
    return [*joined, *([] if text.isascii() else _EMOJI.findall(text))]


def literal_key(name: str) -> str:
    return "#" + _JOINT.sub("", name.lower())[:LONGEST_WORD]


def is_code(key: str) -> bool:
    """An identifier with a digit in it, which names one thing."""
    return key.startswith("#") and len(key) > 3 and not _NO_CODE.fullmatch(key, 1)


def is_unspaced(word: str) -> bool:
    """Korean counts too, since it has no space before its particles."""
    return bool(_UNSPACED_RUN.match(word))


def parts_of(word: str) -> list[str]:
    """The runs of letters by which a word is found in its other forms."""
    if is_unspaced(word):
        return [*_runs(word, 2), *(letter for letter in word if script_of_letter(letter) in _LETTER_IS_A_WORD)]
    if word.isascii() and not word.isalpha():
        return [f"{word[:SHORT_HASH]}~"] if len(word) >= SHORT_HASH else []
    if (script := script_of_letter(word[0])) != "latin":
        return [f"~{run}" for run in _runs(word, 3 if script in _WITHOUT_VOWELS else 4)]
    # Most text is in Latin letters. A word's two ends serve as well there as all its runs, in a far smaller index.
    starts = [f"{word[:length]}~" for length in STARTS if len(word) >= length]
    return starts + ([f"~{word[-ENDING:]}"] if len(word) >= ENDING else [])


def keys_of(word: str) -> tuple[str, ...]:
    word = word[:LONGEST_WORD]
    if is_unspaced(word):
        # Shorter words are among the parts of their run.
        return (stem(word),) if len(stem(word)) > 2 else ()
    return (stem(word), *parts_of(word))


def _runs(word: str, length: int) -> Iterator[str]:
    return (word[at : at + length] for at in range(len(word) - length + 1))
