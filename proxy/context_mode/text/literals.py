"""Finds ids and paths, which are of use only if copied exactly. They are known by shape, in linear time."""

import re

from context_mode.text.pauses import pausing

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


def identifiers(text: str, *, symbols: bool = False) -> list[str]:
    """Returns ids, codes, paths and addresses, once each. `symbols` adds `snake_case`, `a.name` and CAPITALS."""
    candidates = (match[0] for match in pausing(_CANDIDATE.finditer(text)))
    found = dict.fromkeys(word.rstrip(".,;:!?-+\\") for word in candidates if len(word) <= MAX_LENGTH)
    return [word for word in pausing(found) if _is_code(word) or is_path(word) or (symbols and _SYMBOL.fullmatch(word))]


def is_path(word: str) -> bool:
    """Says whether a word is a path, a URL or a file's name. `and/or` and a date are not."""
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
