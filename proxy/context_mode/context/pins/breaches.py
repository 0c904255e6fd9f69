"""Rules about form that code can check in a reply: a length, a language, a banned word, emoji."""

import re
from collections.abc import Iterator

import regex

from context_mode.context.pins.statements import Wording
from context_mode.text.languages import LANGUAGES, Cue, Language, cues_in, has_cue, language_of
from context_mode.text.sentences import sentences
from context_mode.text.words import words

# Shorter text may be a name, a command or the user's next rule, which need not be in the language of the replies.
SHORTEST_JUDGED = 200
# Models count loosely, and a few words over is not worth an operator's time.
LENGTH_SLACK = 1.25
# A rule with more words of its own than this is likely about some replies only.
UNSCOPED_WORDS = 3

_EMOJI = regex.compile(r"\p{Emoji_Presentation}")
_QUOTED = re.compile(r"(?<!\w)[\"“„«'「]([^\"“”»'」]{2,40})[\"“”»'」](?![a-z])|[“「](\w{1,20})[”」]")


def breach(text: str, rule: Wording, forbids: bool) -> str | None:
    """The sentence of `text` that breaks the rule, or its first if the whole is at fault."""
    for offset in _offences(text, rule, forbids):
        return next((span.of(text) for span in sentences(text) if span.stop > offset), None)
    return None


def may_breach(text: str) -> bool:
    return len(text) >= SHORTEST_JUDGED or bool(_EMOJI.search(text))


def language_named(rule: str) -> Language | None:
    """In English, or in the language itself."""
    said = words(rule)
    named = [language for language in LANGUAGES if language.name.lower() in said]
    return named[0] if len(named) == 1 else language_of(rule) if has_cue(rule, Cue.OWN_NAME) else None


def _offences(text: str, rule: Wording, forbids: bool) -> Iterator[int]:
    is_prose = len(text) >= SHORTEST_JUDGED and "```" not in text
    is_unscoped = len(rule.subject) <= UNSCOPED_WORDS
    bans_emoji = forbids and has_cue(rule.text, Cue.EMOJI) and (len(rule.subject) < UNSCOPED_WORDS)
    if bans_emoji and (emoji := _EMOJI.search(text)):
        yield emoji.start()
    if forbids and is_unscoped and is_prose and (banned := _QUOTED.search(rule.text)):
        word = re.compile(rf"(?<![a-z\"“'「]){re.escape(banned[1] or banned[2])}(?![a-z])", re.IGNORECASE)
        yield from (found.start() for found in word.finditer(text))
    if is_prose and Cue.ANSWERS in rule.cues:
        limits = re.findall(r"\d+", " ".join(cues_in(rule.text, Cue.LENGTH_LIMIT)))
        if limits and len(words(text)) > int(limits[0]) * LENGTH_SLACK:
            yield 0
        wanted = None if forbids or not is_unscoped else language_named(rule.text)
        if wanted and language_of(text) not in {wanted, None}:
            yield 0
