"""Text that is of use only if copied exactly: ids, paths and numbers. They are known by shape, in linear time."""

import re
import unicodedata
from decimal import Decimal

MAX_LENGTH = 240

_CANDIDATE = re.compile(
    r"\b[a-z][a-z0-9+]{1,11}://[!#-&*-;=?-Z_a-z~]++"
    # A file whose folders or name are not in Latin letters.
    r"|(?<![\w/])/\w++/[\w./-]{0,80}[^\x00-\x7f，。；：、\s][\u0080-\u2fff\u3040-\ud7ff\w/-]{0,40}\.[A-Za-z]\w{0,5}\b"
    r"|(?<![\w.@/\\-])(?:[A-Z]:(?=\\)|[#~])?(?=[A-Za-z]*+[\d_./\\@-]|[A-Z]{5})[\w./\\][\w.@/\\+-]*+(?:::[\w.]++)*+",
    re.ASCII,
)
# With no folder before it, only the ending tells `report.csv` from `self.name`.
_FILE_NAME = re.compile(
    r"[\w.-]*\w\.(?:py[ix]?|ipynb|[cm]?js|[jt]sx|ts|vue|go|rs|rb|php|java|kt|swift|scala|cs|cc|[ch](?:pp)?|lua|sh|ps1|bat"
    r"|sql|tf|proto|html?|s?css|xml|jsonl?|ya?ml|toml|ini|cfg|conf|lock|md|rst|txt|tex|log|[ct]sv|parquet|pdf|docx?"
    r"|xlsx?|pptx?|png|jpe?g|gif|svg|mp[34]|wav|zip|tar|t?gz|whl|jar|exe|pem|com|org|net|io)|\.(?:env\S*|\w+(?:rc|ignore))",
    re.IGNORECASE,
)
_ROOTED = re.compile(r"(?:~|\.{1,2})/[\w.]|/[\w.@-]+[/.]|[A-Z]:\\")
_MEASURE = re.compile(r"[\d.]+(?:-?[A-Za-z]{1,2}|-[a-z-]+|[a-z]{3,})|\d{4}-\d\d-\d\dT.*")
_LONG_NUMBER = re.compile(r"#\d{2,}|\+?\d{5,}|(?!\d{4}-\d\d-\d\d$)\d{2,}(?:-\d{2,}){2,}|\d+(?:\.\d+){2,3}")
_SYMBOL = re.compile(r"[A-Z]{5,12}|_*[A-Za-z]\w+(?:[._]\w\w+)+")
_LETTER = re.compile(r"[A-Za-z]")
_DIGIT = re.compile(r"\d")

_NUMBER = re.compile(
    r"(\d{1,3}(?:,\d{3}(?!\d))++|\d++)(\.\d++)? ?(万|亿|千|百万|(?:[kwm]|thousand|million|billion)\b)?", re.A
)
_SCALES = {"千": 3, "k": 3, "thousand": 3, "万": 4, "w": 4, "百万": 6, "m": 6, "million": 6, "亿": 8, "billion": 9}
_HAN_DIGITS = {digit: value for value, digit in enumerate("零一二三四五六七八九")} | {"两": 2, "〇": 0}
_HAN_UNITS = {"十": 10, "百": 100, "千": 1000}
_HAN_NUMBER = re.compile(r"[零〇一二两三四五六七八九十][零〇一二两三四五六七八九十百千万]{0,15}")
_COUNTING = (
    "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen",
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth",
    "january february march april may june july august september october november december",
    "jan feb mar apr may jun jul aug sep oct nov dec",
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety hundred"
_NUMBER_WORDS = {word: value for words in _COUNTING for value, word in enumerate(words.split(), 1)} | {
    word: 10 * value for value, word in enumerate(_TENS.split(), 2)
}


def identifiers(text: str, *, symbols: bool = False) -> list[str]:
    """Ids, codes, paths and addresses, once each, in order. `symbols` adds `snake_case`, `a.name` and CAPITALS."""
    found = dict.fromkeys(word.rstrip(".,;:!?-+\\") for word in _CANDIDATE.findall(text) if len(word) <= MAX_LENGTH)
    return [word for word in found if _is_code(word) or is_path(word) or (symbols and _SYMBOL.fullmatch(word))]


def is_path(word: str) -> bool:
    """A path, a URL or a file's name; not `and/or`, nor a date."""
    if " " in word or not _LETTER.search(word):
        return False
    if "://" in word or _ROOTED.match(word):
        return len(word) > 3
    *folders, name = word.replace("\\", "/").partition("::")[0].split("/")
    if any(folders) and re.search(r"\w\.[a-z]+$|_|^$", name):
        return True
    return len(folders) > 1 or bool(_FILE_NAME.fullmatch(name))


def _is_code(word: str) -> bool:
    if not _LETTER.search(word):
        return bool(_LONG_NUMBER.fullmatch(word))
    return len(word) >= 4 and bool("@" in word or _DIGIT.search(word)) and not _MEASURE.fullmatch(word)


def numbers(text: str) -> list[frozenset[str]]:
    """For each number in digits, the values it may stand for: `1,500.0` is 1500, and `12 万` is 12 or 120000."""
    found = []
    for whole, fraction, scale in _NUMBER.findall(unicodedata.normalize("NFKC", text).lower()):
        value = (whole.replace(",", "").lstrip("0") or "0") + fraction.rstrip("0").rstrip(".")
        scaled = f"{Decimal(value).scaleb(_SCALES[scale]):f}" if scale and len(value) < 20 else value
        found.append(frozenset({value, scaled}))
    return found


def values(text: str) -> frozenset[str]:
    """Every value that the text gives grounds for, also in words: `March`, `twelve`, `三百`."""
    spelled = [_NUMBER_WORDS[word] for word in _NUMBER_WORDS.keys() & re.findall("[a-z]+", text.lower())]
    for numeral in set(_HAN_NUMBER.findall(text)):
        spelled += _han_value(numeral), _han_value(numeral.partition("万")[0])
    # `2024.05.03` is a date, and `1,2` a list.
    parts = [digits.lstrip("0") or "0" for digits in set(re.findall("[0-9]+", text))]
    return frozenset(map(str, spelled)).union(parts, *numbers(text))


def _han_value(numeral: str) -> int:
    total = digits = 0
    for character in numeral:
        if character == "万":
            total, digits = (total + digits) * 10_000, 0
        elif character in _HAN_UNITS:
            total, digits = total + (digits or 1) * _HAN_UNITS[character], 0
        else:
            digits = digits * 10 + _HAN_DIGITS[character]
    # 三千五 is 3500: a last bare digit takes the next unit down.
    unit = {"百": 10, "千": 100, "万": 1000}.get(numeral[-2:-1], 1)
    return total + digits * unit
