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
_WORD_EDGE = rf"(?-i:(?<!{_LETTER})|(?!{_LETTER}))"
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


def details_in(text: str, how: str = "named") -> list[str]:
    """Returns the personal details, such as `home`, that the text has `named`, or has `told`."""
    return [detail for detail in _PATTERNS["details"] if wording("details", detail, how).search(text)]


def setting_in(text: str) -> Span | None:
    """Returns the sentence near a text's start that sets up a role-play, a translation or the like, if there is one."""
    found = wording("frame").search(text, endpos=SETTING_REACH)
    spans = sentences(text[: SETTING_REACH + 200]) if found else ()
    return next((span for span in spans if found and span.stop > found.start()), None)


def days_named(text: str, now: float) -> set[str]:
    """Returns the past days that the text names, as ISO dates in UTC. A weekday is the latest of that name."""
    days = [datetime.fromtimestamp(now, UTC).date() - timedelta(ago) for ago in range(366)]
    numbers = {int(number) for number in regex.findall(r"(?<!\d)\d\d?(?![\d月월])", text)}
    months = {month for month in range(1, 13) if numbers and _names("MMMM", month, 15).search(text)}
    dated = [day for day in days if day.isoformat() in text or (day.month in months and day.day in numbers)]
    weekdays = [day for day in days[:8] if _names("EEEE", 1, 1 + day.weekday()).search(text)]
    relative = next((agos for name, agos in _DAYS_AGO.items() if wording(name).search(text)), [])
    return {day.isoformat() for day in dated or weekdays or (days[ago] for ago in relative)}


@cache
def _names(field: str, month: int, day: int) -> regex.Pattern[str]:
    """Returns a pattern for ICU's names of a month or a weekday. The year 2001 began on a Monday."""
    noon = datetime(2001, month, day, 12)
    names = "|".join(MessageFormat(f"{{day,date,{field}}}", locale).format({"day": noon}) for locale in _LOCALES)
    for name, other_forms in _PATTERNS["day_forms"].items():
        names = names.replace(name, other_forms)
    return _whole_words(names)


def _whole_words(pattern: str) -> regex.Pattern[str]:
    # An unspaced script has a word's edge at every letter, so an unbounded run would take quadratic time.
    pattern = pattern.replace(r"\w*", r"\w{0,24}").replace(r"\w+", r"\w{1,24}")
    pattern = regex.sub(r"(?<!\[\\w)'", "['’]?", pattern).replace("$", r"(?=[\p{P}\s]*$)")
    return regex.compile(f"(?-f){_WORD_EDGE}(?:{pattern}){_WORD_EDGE}", regex.V1 | regex.IGNORECASE)
