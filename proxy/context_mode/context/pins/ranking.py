"""How likely each of the user's sentences is to matter later, from a few general signals.

Most signals need no knowledge of the language. A wrong guess costs a few tokens, or the place of a sentence that did
not fit anyway.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from context_mode.context.pins.sentence_context import links_in
from context_mode.context.pins.statements import Wording, sentences_of
from context_mode.context.policy import PinSettings
from context_mode.formats.message import Message
from context_mode.text.languages import Cue
from context_mode.text.literals import identifiers
from context_mode.text.words import width, words

# What each signal is worth. They combine like independent chances, so that a weight stays under 1.
WORTH = {
    "statement": 0.1,
    "short": 0.25,
    "alone": 0.55,
    "brief": 0.25,
    "aside": 0.3,
    "exact": 0.6,
    "figure": 0.15,
    "standing": 0.45,
    "preference": 0.4,
    "answers": 0.35,
    "change": 0.3,
    "negation": 0.2,
    "personal": 0.15,
    "question": 0.02,
    "policy": 1.0,
}
_SIGNALS_OF_CUES = {
    Cue.STANDING: "standing",
    Cue.PREFERENCE: "preference",
    Cue.AVERSION: "preference",
    Cue.ANSWERS: "answers",
    Cue.CHANGE: "change",
    Cue.FORGET: "change",
    Cue.NEGATION: "negation",
    Cue.FIRST_PERSON: "personal",
}
_ABOUT_THE_USER = {Cue.FIRST_PERSON, Cue.STANDING, Cue.PREFERENCE, Cue.AVERSION, Cue.ANSWERS, Cue.CHANGE}
SHORT_WORDS = 12
TELLING_LETTERS = 4
# A message that is no longer than this, and asks nothing, was sent to say just that. Up to the second it is brief.
ALONE_WORDS = 16
BRIEF_WORDS = 40
# The share of its weight that a question keeps, and an exclamation, which is more often a reaction than a rule.
QUESTION = 0.4
EXCLAMATION = 0.85
# So does a sentence that only sets the scene for a question in its message.
BACKGROUND = 0.6
# In a message of more sentences than this, each says less.
CROWD = 8

_QUOTED_NAME = re.compile(
    r"""(?<!\w)(?:'[^'\s]{1,40}'|"[^"\s]{1,40}"|`[^`\n]{1,60}`|[‘“„«「]\S{1,40}[’”“»」])(?![a-z])"""
)
_DIGIT = re.compile(r"\d")


class Rank(NamedTuple):
    weight: float
    signals: tuple[str, ...]

    @property
    def kind(self) -> str:
        if "question" in self.signals and "policy" not in self.signals:
            return "remark"
        if {"standing", "policy", "answers"}.intersection(self.signals):
            return "rule"
        if "preference" in self.signals:
            return "preference"
        return "rule" if {"negation", "short"} <= set(self.signals) else "remark"


def ranks_in(message: Message, settings: PinSettings) -> Sequence[Rank]:
    """One for each of `sentences_of(message)`."""
    return message.derive(_ranks_in, settings)


def _ranks_in(message: Message, settings: PinSettings) -> Sequence[Rank]:
    wordings = [wording for _, wording in sentences_of(message)]
    cues = [_spaced(cue) for cue in settings.cues if words(cue)]
    mentions = Counter(term for wording in wordings for term in _telling(wording))
    has_question = any(wording.asks for wording in wordings)
    asked_about = frozenset[str]().union(*(_telling(wording) for wording in wordings if wording.asks))
    length = sum(wording.length for wording in wordings if wording.subject)
    setting = [] if has_question or length > BRIEF_WORDS else ["brief" if length > ALONE_WORDS else "alone"]
    crowding = min(1.0, CROWD / max(len(wordings), 1)) ** 0.15
    ranks: list[Rank] = []
    for wording, link in zip(wordings, links_in(message), strict=True):
        signals = list(_own_signals(wording, cues))
        if signals and not wording.asks:
            signals += setting
            signals += ["aside"] * (has_question and all(mentions[term] == 1 for term in _telling(wording)))
        share = 1.0 if "policy" in signals else crowding * _share_kept(wording, asked_about)
        rank = Rank(round(share * _combined(signals), 3), tuple(signals))
        ranks.append(max(rank, ranks[link.to]) if link and link.is_part else rank)
    return ranks


def _own_signals(wording: Wording, cues: Sequence[str]) -> Iterator[str]:
    """Small talk has none."""
    text = wording.text
    if cues and any(cue in _spaced(text) for cue in cues):
        yield "policy"
    cued = dict.fromkeys(signal for cue, signal in _SIGNALS_OF_CUES.items() if cue in wording.cues)
    if not (wording.subject or cued.keys() - {"personal", "negation"}):
        return
    yield "question" if wording.asks else "statement"
    yield from cued
    if wording.length <= SHORT_WORDS:
        yield "short"
    if _QUOTED_NAME.search(text) or identifiers(text):
        yield "exact"
    elif _DIGIT.search(text):
        yield "figure"


def _share_kept(wording: Wording, asked_about: frozenset[str]) -> float:
    if wording.asks:
        return QUESTION
    if not asked_about.isdisjoint(wording.subject) and wording.cues.isdisjoint(_ABOUT_THE_USER):
        return BACKGROUND
    return EXCLAMATION if wording.text.endswith(("!", "！")) else 1


def _telling(wording: Wording) -> set[str]:
    """Without a table, grammar passes for subject. In any language its words are the short ones."""
    return {term for term in wording.subject if len(term) >= TELLING_LETTERS or width(term) >= 3 * len(term) > 3}


def _combined(signals: Sequence[str]) -> float:
    doubt = 1.0
    for signal in signals:
        doubt *= 1 - WORTH[signal]
    return 1 - doubt


def _spaced(text: str) -> str:
    """So that a cue matches whole words. A script without spaces may be split differently in a longer text."""
    return "".join(f" {word} " if word.isascii() else word for word in words(text))
