"""Finds the values that a text states, in digits or in words."""

import re
import unicodedata
from decimal import Decimal
from functools import cache

from context_mode.text.languages import LANGUAGES, languages_in
from context_mode.text.words import normalised, words

_SCALES = {normalised(word): power for language in LANGUAGES for word, power in language.scales.items()}
_SCALE = "|".join(rf"{word}(?![a-z])" for word in sorted(_SCALES, key=len, reverse=True))
_NUMBER = re.compile(rf"(\d{{1,3}}(?:,\d{{3}}(?!\d))++|\d++)(\.\d++)? ?({_SCALE})?")
# Unicode knows what each of these is worth.
_HAN_NUMERAL = re.compile(r"[零〇一二两三四五六七八九十][零〇一二两三四五六七八九十百千万]{0,15}")
_MYRIAD = 10_000


def numbers(text: str) -> list[frozenset[str]]:
    """Returns the values that each number in digits may have: `1,500.0` is 1500, and `12k` is 12 or 12000."""
    found = []
    for whole, fraction, scale in _NUMBER.findall(_with_ascii_digits(normalised(text))):
        value = (whole.replace(",", "").lstrip("0") or "0") + fraction.rstrip("0").rstrip(".")
        scaled = f"{Decimal(value).scaleb(_SCALES[scale]):f}" if scale and len(value) < 20 else value
        found.append(frozenset({value, scaled}))
    return found


def values(text: str) -> frozenset[str]:
    """Returns every value that the text gives grounds for, also in words, such as a month's name or "twelve"."""
    said = set(words(text))
    tables = [_values_in(table) for each in languages_in(text) for table in (each.numbers, each.ordinals, each.months)]
    spelled = [table[word] for table in tables for word in table.keys() & said]
    for numeral in set(_HAN_NUMERAL.findall(text)):
        spelled += _han_value(numeral), _han_value(numeral.partition("万")[0])
    # `2024.05.03` is a date, and `1,2` a list.
    parts = [digits.lstrip("0") or "0" for digits in set(re.findall("[0-9]+", _with_ascii_digits(text)))]
    return frozenset(map(str, spelled)).union(parts, *numbers(text))


def ordinals(text: str) -> list[int]:
    """Returns the places that the text names in words: 3 for "the third one"."""
    tables = [_values_in(language.ordinals) for language in languages_in(text)]
    said = words(text)
    # A dictionary may part an ordinal from its prefix.
    candidates = [(word, word + following) for word, following in zip(said, [*said[1:], ""], strict=False)]
    places = (next((table[form] for table in tables for form in forms if form in table), 0) for forms in candidates)
    return [place for place in places if place]


@cache
def _values_in(table: str) -> dict[str, int]:
    entries = (entry.partition("=") for entry in normalised(table).split())
    return {form: int(value or at) for at, (forms, _, value) in enumerate(entries, 1) for form in forms.split("/")}


def _with_ascii_digits(text: str) -> str:
    return text if text.isascii() else re.sub(r"\d", lambda digit: str(int(digit[0])), text)


def _han_value(numeral: str) -> int:
    # Unicode gives the everyday "two" no value.
    worths = [int(unicodedata.numeric(character, 2)) for character in numeral]
    total = digits = 0
    for worth in worths:
        if worth < 10:
            digits = digits * 10 + worth
        else:
            total = (total + digits) * worth if worth == _MYRIAD else total + (digits or 1) * worth
            digits = 0
    # A last bare digit takes the next unit down: "three thousand five" is 3500.
    unit = worths[-2] // 10 if len(worths) > 1 and worths[-2] >= 10 else 1
    return total + digits * unit
