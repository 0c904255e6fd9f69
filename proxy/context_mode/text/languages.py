"""Finds which language a text is in, and which cues it holds.

A table in `tables/` lists entries with spaces between them. In an entry, `_` joins the words of a phrase, a closing `*`
stands for any ending, `#` for a number, and `$` for the end of a clause. Case and accents do not matter. A table may
leave any list out.
"""

import re
import tomllib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum, auto
from functools import cache, lru_cache
from importlib.resources import files
from itertools import chain, groupby
from operator import itemgetter

import regex

from context_mode.text.words import UNSPACED, normalised, script_of, stem, terms, words

SAMPLE = 600
# In its own language, a table knows at least this share of the words of any few sentences.
LEAST_GRAMMAR = 0.15
FEWEST_WORDS = 20

_SPACED_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{UNSPACED}]]"
_UNSPACED_LETTER = regex.compile(f"[{UNSPACED}]")
_MARKS = {"_": r"\s{1,3}", "*": rf"{_SPACED_LETTER}{{0,12}}", "#": r"\d{1,9} ?", "$": r"(?= ?(?:\p{Term}|$))"}


class Cue(StrEnum):
    """A kind of wording, which `tables/en.toml` shows by example. A cue may rank, and may not delete or label."""

    GRAMMAR = auto()  # Articles, pronouns, prepositions and auxiliaries.
    SMALL_TALK = auto()  # Greetings, thanks, assent and "go on".
    QUESTION = auto()
    FIRST_PERSON = auto()
    NEGATION = auto()
    STANDING = auto()  # Always, never, from now on.
    CHANGE = auto()  # Actually, instead, no longer.
    PREFERENCE = auto()  # Prefer, decided.
    AVERSION = auto()  # Avoid, allergic.
    ANSWERS = auto()  # Reply, tone, call me.
    POINTER = auto()  # It, them.
    EXCEPTION = auto()  # But, unless.
    FORGET = auto()
    INSTRUCTION = auto()  # The rule, what I said.
    PROPOSAL = auto()
    HEDGE = auto()  # If, maybe.
    OWN_NAME = auto()  # What the language calls itself.
    EMOJI = auto()
    LENGTH_LIMIT = auto()
    RELATIVE_TIME = auto()  # Tomorrow, last week.
    REFERS_BACK = auto()  # Earlier, you said, remind me.
    FOLLOWS_ON = auto()  # How a question opens that goes on from the last: and, what about.
    ADVICE = auto()  # Should I, can you, any tips.
    MONEY = auto()  # Payments and contracts.
    MATERIAL = auto()  # What people work on: a document, the code, a draft.
    OLDER = auto()  # The previous one, the original.
    WHOLE = auto()  # List, every, average.
    OVERVIEW = auto()  # Sum up, in order, how many.
    CONVERSATION = auto()  # Our conversation, so far.
    CHAT_LABEL = auto()  # What a client asks a model to make for a chat: a title, tags.
    CHAT = auto()
    CARRY_ON = auto()  # Continue, keep going.
    TEXT_NOUN = auto()  # What people paste: an article, an email.
    TREATS_TEXT = auto()  # Translate, proofread, she wrote.
    RULE_NOUN = auto()
    TO_ASSISTANT = auto()  # Please, can you, answer in.
    FAILURE = auto()  # How a program reports an error, where it does not do so in English.


# The words of these cues say nothing of a text's topic.
_EMPTY = (Cue.GRAMMAR, Cue.SMALL_TALK, Cue.QUESTION, Cue.FIRST_PERSON, Cue.NEGATION)


@dataclass(frozen=True, eq=False)
class Language:
    name: str
    """In English."""
    script: str
    cues: Mapping[str, str]
    letters: str = ""
    """A pattern for the letters that set it apart from others in its script."""
    abbreviations: str = ""
    irregular: str = ""
    """The forms of a word that a stemmer cannot join, with a `/` between them."""
    ordinal_dot: bool = False
    """It writes "12." for "12th"."""
    numbers: str = ""
    """From one upwards, and then any as `word=value`. A `/` parts the forms of one number, also in the next two."""
    ordinals: str = ""
    months: str = ""
    samples: Sequence[str] = ()
    """Sentences on unrelated subjects, which show how alike an embedder finds any two texts in it."""
    scales: Mapping[str, int] = field(default_factory=dict)
    """The power of ten that a word after a number stands for."""

    def entries(self, *cues: Cue) -> list[str]:
        return [entry for cue in cues for entry in normalised(self.cues.get(cue, "")).split()]


LANGUAGES = tuple(
    Language(**tomllib.loads(table.read_text("utf-8")))
    for table in sorted((files(__package__) / "tables").iterdir(), key=lambda table: table.name)
)


def languages_in(text: str) -> Sequence[Language]:
    """Returns, for each script, the languages whose tables know most of the text's start. There may be several."""
    return _languages_in(text[:SAMPLE])


def language_of(text: str) -> Language | None:
    """Returns the text's main language, if it has a table and the text leaves no doubt."""
    return found[0] if len(found := _in_main_script(text[:SAMPLE])) == 1 else None


def has_table(text: str) -> bool:
    """Says whether a table seems to be for the text's language. A few words are too few to say that none is."""
    if script_of(text) != "latin" or len(said := words(text)) < FEWEST_WORDS:
        return bool(_in_main_script(text))
    return len(topic_words(text)) <= (1 - LEAST_GRAMMAR) * len(said)


def cues_in(text: str, cue: Cue) -> list[str]:
    """Returns the words and phrases of this kind that the text holds, folded and in order."""
    return cues_of(text, [cue]).get(cue, [])


def cues_of(text: str, cues: Iterable[Cue]) -> dict[Cue, list[str]]:
    """Returns the words and phrases of each of these kinds that the text holds."""
    languages, plain = languages_in(text), normalised(text)
    return {cue: found for cue in cues if (found := _pattern(languages, cue, plain.isascii()).findall(plain))}


def has_cue(text: str, cue: Cue) -> bool:
    return bool(_pattern(languages_in(text), cue, (plain := normalised(text)).isascii()).search(plain))


def may_have_cue(text: str, cue: Cue) -> bool:
    """Looks for a cue in every language. For one that is seldom there, that is quicker than finding out which."""
    return bool(_pattern(LANGUAGES, cue, (plain := normalised(text)).isascii()).search(plain))


def opens_with(text: str, cue: Cue) -> bool:
    """Says whether the cue comes first, or after small talk alone."""
    start = normalised(text[:SAMPLE])
    wanted, small_talk = (_pattern(languages_in(text), each, start.isascii()) for each in (cue, Cue.SMALL_TALK))
    return bool((found := wanted.search(start)) and not words(small_talk.sub("", start[: found.start()])))


def is_question(sentence: str) -> bool:
    """Says whether it ends in a question mark, or has no closing mark and a question word at either end."""
    sentence = normalised(sentence).rstrip(" \t\n\"')]*_”»」")
    if sentence.endswith(("?", "؟", "?!")) or not sentence[-1:].isalnum():
        return sentence.endswith(("?", "؟", "?!"))
    asking = _pattern(languages_in(sentence), Cue.QUESTION, sentence.isascii()).finditer(sentence)
    return any(found.start() == 0 or found.end() == len(sentence) for found in asking)


def topic_words(text: str) -> list[str]:
    """Returns the words that are neither grammar nor small talk. "Thanks, go on!" has none."""
    empty = _empty_words(languages_in(text))
    return [word for word in words(text) if word not in empty]


def topic_terms(text: str) -> list[str]:
    return list(map(stem, topic_words(text)))


def stems_of_forms(word: str) -> Sequence[str]:
    """Returns the stems of a word and its irregular forms: a question says "did I buy" of what one "bought"."""
    return _irregular_stems().get(stem(word), [stem(word)])


def _in_main_script(text: str) -> list[Language]:
    script = script_of(text).replace("kana", "han")
    return [language for language in languages_in(text) if language.script == script]


@cache
def _irregular_stems() -> Mapping[str, Sequence[str]]:
    families = [terms(forms) for language in LANGUAGES for forms in language.irregular.split()]
    return {member: family for family in families for member in family}


@lru_cache(maxsize=1024)
def _languages_in(sample: str) -> tuple[Language, ...]:
    votes = Counter(chain.from_iterable(filter(None, map(_speakers_of().get, words(sample)))))
    if not sample.isascii():
        votes.update({each: 2 for each in LANGUAGES if each.letters and regex.search(each.letters, sample.lower())})
    most: dict[str, int] = defaultdict(int)
    for language, count in votes.items():
        most[language.script] = max(most[language.script], count)
    return tuple(language for language in LANGUAGES if votes[language] == most[language.script])


@cache
def _speakers_of() -> Mapping[str, Sequence[Language]]:
    speakers = defaultdict(list)
    for language in LANGUAGES:
        for word in {*language.entries(*Cue), *words(language.months)}:
            speakers[word].append(language)
    return dict(speakers)


@lru_cache(maxsize=256)
def _empty_words(languages: Sequence[Language]) -> frozenset[str]:
    return frozenset(entry.rstrip("*") for language in languages for entry in language.entries(*_EMPTY))


@lru_cache(maxsize=2048)
def _pattern(languages: Sequence[Language], cue: Cue, for_ascii: bool) -> re.Pattern[str] | regex.Pattern[str]:
    entries = {entry for each in languages for entry in each.entries(cue) if entry.isascii() or not for_ascii}
    unspaced = set(filter(_UNSPACED_LETTER.search, entries))
    whole_words = f"(?<!{_SPACED_LETTER})(?:{_any_of(entries - unspaced) or '(?!)'})(?!{_SPACED_LETTER})"
    if for_ascii:
        # The standard library knows no Unicode properties, but is three times as fast.
        return re.compile(whole_words.replace(_SPACED_LETTER, "[a-z0-9]").replace(r"\p{Term}", "[!,.:;?]"))
    return regex.compile("|".join(filter(None, [whole_words, _any_of(unspaced)])), regex.V1)


def _any_of(entries: Iterable[str]) -> str:
    """Joins entries, the longest first. They are grouped by their first letter, so that only one group is tried."""
    in_order = sorted(entries, key=lambda entry: (entry[0], -len(entry), entry))
    return "|".join(
        f"{_expression(first)}(?:{'|'.join(_expression(entry[1:]) for entry in group)})"
        for first, group in groupby(in_order, itemgetter(0))
    )


def _expression(entry: str) -> str:
    return "".join(_MARKS.get(character) or regex.escape(character) for character in entry)
