"""Finds passwords and keys in a text, so that memory never carries one into another conversation.

detect-secrets knows the shapes of providers' keys and the names that code gives to secrets. People also tell a secret
in a sentence, so a value that looks like one counts if such a name stands shortly before it.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cache

from context_mode.memory.wordings import wording
from context_mode.text.pauses import pausing

LEFT_OUT = "[secret left out]"
SHORTEST = 4
# How many characters after its name a secret may begin.
REACH = 48
# In bits for each character. A hexadecimal hash has at most 4.
RANDOM = 4.1

_DONE_HERE = ("PrivateKeyDetector", "BasicAuthDetector")
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----[^-]*(?:-(?!----)[^-]*)*")
# A password in an address, in `curl -u` or in `mysql -p`. detect-secrets misses one that holds punctuation.
_IN_COMMAND = re.compile(
    r"://[^\s:/]{0,99}:([^\s/]{1,200})@|\s(?:-u|--user) ['\"]?\w+:([^\s'\"]+)|sql\b.{0,80} -p(\S+)"
)
_LONG_RUN = re.compile(r"(?<![\w+/.-])(?=[\w+/-]*\d)(?=[\w+/-]*[A-Z])[\w+/-]{24,}={0,2}", re.ASCII)
_SENTENCE_END = re.compile(r"[.?!]\s|。|(?<![:：])\n")
_VALUE = re.compile(r"(?P<sign>['\"]? ?[:=：]+)?\s*(?P<quote>['\"`“「])?(?P<value>[^\s'\"`“”，;\u3000-\ud7ff]+)")
_NOT_A_WORD = re.compile(r"\d|\w[!@#$%^&*+?]\w")
_PLACEHOLDER = re.compile(r"[$<{%\[(*].*|.*[(\[].*|none|null|true|false|string|\d+(?:st|nd|rd|th|px|ms)", re.IGNORECASE)


def secrets_in(text: str) -> set[str]:
    found = {*_PRIVATE_KEY.findall(text), *(match[match.lastindex or 0] for match in _IN_COMMAND.finditer(text))}
    found.update(_known_keys(text), _named_values(text))
    return {secret for secret in found if len(secret) >= SHORTEST and not _PLACEHOLDER.fullmatch(secret)}


def redacted(text: str, secrets: Iterable[str]) -> str:
    """Returns the text without these secrets. One that is an ordinary word goes only where it is given as a value."""
    for secret in sorted(secrets, key=lambda secret: (-len(secret), secret)):
        if secret in text:
            before = r"(?<=[:='\"`“「])|(?<=[:=] )|(?<= is )" if secret.isalpha() else ""
            text = re.sub(f"(?:{before}){re.escape(secret)}", LEFT_OUT, text)
    return text


def _known_keys(text: str) -> Iterator[str]:
    from detect_secrets.plugins.high_entropy_strings import calculate_shannon_entropy

    for pattern in pausing(_key_patterns()) if re.search(r"[\w+/-]{20}", text, re.ASCII) else ():
        yield from (found[0].strip() for found in pattern.finditer(text))
    for run in _LONG_RUN.findall(text):
        has_random_part = any(len(part) >= 16 and re.search(r"\d", part) for part in re.split("[/_-]", run))
        if has_random_part and calculate_shannon_entropy(run, "".join(sorted(set(run)))) >= RANDOM:
            yield run


def _named_values(text: str) -> Iterator[str]:
    """Yields the value that follows a secret's name at once, or after an "is" or a colon in the same sentence."""
    for name in pausing([*_names_in_code().finditer(text), *wording("secret").finditer(text)]):
        after = _SENTENCE_END.split(text[name.end() : name.end() + 300], 1)[0]
        for start in (0, *(link.end() for link in wording("is").finditer(after, endpos=REACH))):
            if found := _VALUE.match(after, start):
                value, is_last = found["value"].rstrip(".,?)"), not after[found.end() :].strip(" .")
                is_password = name[0].lower().startswith(("pass", "pw")) and (start or found["sign"])
                if _NOT_A_WORD.search(value) or (is_password and (found["quote"] or is_last)):
                    yield value


@cache
def _key_patterns() -> list[re.Pattern[str]]:
    """Returns the library's patterns. It takes a third of a second to import, so that waits until it is needed."""
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class

    detectors = get_mapping_from_secret_type_to_class().values()
    return [
        pattern for each in detectors if each.__name__ not in _DONE_HERE for pattern in getattr(each, "denylist", ())
    ]


@cache
def _names_in_code() -> re.Pattern[str]:
    from detect_secrets.plugins.keyword import DENYLIST

    return re.compile(rf"(?:{'|'.join(DENYLIST)})(?:_\w{{1,30}})?\b", re.IGNORECASE)
