"""Recognises the few requests that memory acts on, by the patterns in `wordings.toml`, and the days that one names."""

import tomllib
from datetime import UTC, datetime, timedelta
from functools import cache
from importlib.resources import files

import regex
from icu4py.messageformat import MessageFormat

from context_mode.text.sentences import Span, sentences
from context_mode.text.words import UNSPACED

_PATTERNS = tomllib.loads((files(__package__) / "wordings.toml").read_text("utf-8"))
_LOCALES = ("en", "de", "nl", "sv", "es", "pt", "fr", "it", "pl", "ru", "uk", "tr", "ar", "hi", "id", "zh", "ja", "ko")
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{UNSPACED}]]"
_WORD_EDGE = rf"(?:(?<!{_LETTER})|(?!{_LETTER}))"
_DAYS_AGO = {"day_before_yesterday": [2], "yesterday": [1], "today": [0], "past_week": range(14)}
SETTING_REACH = 600


@cache
def wording(*path: str) -> regex.Pattern[str]:
    """Returns the pattern at this place in the file, such as `wording("details", "home", "told")`."""
    entries = _PATTERNS
    for name in path:
        entries = entries[name]
    polite, this_chat = "|".join(_PATTERNS["polite"]), "|".join(_PATTERNS["this_chat"])
    pattern = "|".join(entries).replace("^{polite}", f"^(?:(?:{polite}) ?)*").replace("{polite}", polite)
    return _whole_words(pattern.replace("{this_chat}", this_chat))


def details_named(text: str) -> list[str]:
    return [detail for detail in _PATTERNS["details"] if wording("details", detail, "named").search(text)]


def setting_in(text: str) -> Span | None:
    """Returns the sentence near a text's start that sets up a role-play, a translation or the like, if there is one."""
    found = wording("frame").search(text, endpos=SETTING_REACH)
    spans = sentences(text[: SETTING_REACH + 200]) if found else ()
    return next((span for span in spans if found and span.stop > found.start()), None)


def days_named(text: str, now: float) -> set[str]:
    """Returns the past days that the text names, as ISO dates in UTC. A weekday is the latest of that name."""
    today = datetime.fromtimestamp(now, UTC).replace(hour=12, minute=0, second=0, microsecond=0)
    days = [today - timedelta(ago) for ago in range(366)]
    weekdays = [ago for ago in range(1, 8) if _names_of(days[ago].weekday()).search(text)]
    weekdays += [0] * (7 in weekdays)
    dated = [ago for ago, day in enumerate(days) if f"{day.day}" in text and _names_date(text, day)]
    relative = next((agos for name, agos in _DAYS_AGO.items() if wording(name).search(text)), [])
    return {days[ago].date().isoformat() for ago in dated or weekdays or relative}


def _names_date(text: str, day: datetime) -> bool:
    month, number = _formatted("MMMM", datetime(2001, day.month, 15)), rf"0?{day.day}(?:st|nd|rd|th|er|\.)?"
    forms = rf"{day:%Y-%m-%d}|{number} (?:of |de )?(?:{month})|(?:{month}) ?{number}|{day.month}月{day.day}[日号]"
    return bool(_whole_words(forms).search(text))


@cache
def _names_of(weekday: int) -> regex.Pattern[str]:
    """ICU has the names. The patterns after them are for Slavic endings and for short Chinese and Japanese forms."""
    names = _formatted("EEEE", datetime(2001, 1, 1 + weekday, 12))
    names = names.replace("а|", "[ау]|").replace("a|", "[aę]|").replace("-feir[aę]", "(?:-feira)?")
    return _whole_words(names.replace("星期", "(?:星期|周|礼拜)").replace("曜日", "曜").replace("요일", r"요일\w*"))


@cache
def _formatted(field: str, day: datetime) -> str:
    return "|".join(MessageFormat(f"{{day,date,{field}}}", locale).format({"day": day}) for locale in _LOCALES)


def _whole_words(pattern: str) -> regex.Pattern[str]:
    pattern = regex.sub(r"(?<!\[\\w)'", "['’]?", pattern).replace("$", r"(?=[\p{P}\s]*$)")
    return regex.compile(f"{_WORD_EDGE}(?:{pattern}){_WORD_EDGE}", regex.V1 | regex.IGNORECASE)
