"""Weighs how likely each of the user's sentences is to matter later, from a few general signals.

Most signals need no knowledge of the language. A wrong guess costs a few tokens, or the place of a sentence that did
not fit anyway.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from context_mode.context.pins.pin import Pin, speaker_of
from context_mode.context.pins.sentence_context import LIST_ITEM, points_back
from context_mode.context.pins.statements import Wording, sentences_of
from context_mode.context.policy import PinSettings
from context_mode.context.speakers import stamp_of
from context_mode.context.transcript import Transcript
from context_mode.formats.message import Message
from context_mode.text.languages import Cue, opens_with
from context_mode.text.literals import identifiers
from context_mode.text.words import width, words

# What each signal is worth. They combine like independent chances, so that a weight stays under 1.
_OF_FORM = {"question": 0.02, "statement": 0.1, "figure": 0.15, "short": 0.25, "exact": 0.6}
_OF_SETTING = {"brief": 0.25, "aside": 0.3, "alone": 0.55}
_OF_CUES = {"personal": 0.15, "negation": 0.2, "change": 0.3, "answers": 0.35, "preference": 0.4, "standing": 0.45}
WORTH = _OF_FORM | _OF_SETTING | _OF_CUES | {"policy": 1.0}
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
SHORT_WORDS = 12
# A message that is no longer than the first, and asks nothing, was sent to say just that. Up to the second it is brief.
ALONE_WORDS, BRIEF_WORDS = 16, 40
# The share of its weight that a question keeps, an exclamation, and a sentence that only sets the scene for a question.
QUESTION, EXCLAMATION, BACKGROUND = 0.4, 0.85, 0.6
# In a message of more sentences than this, each says less.
CROWD = 8

_QUOTED_NAME = re.compile(r"""(?<!\w)(?:(['"])[^'"\s]{1,40}\1|`[^`\n]{1,60}`|[‘“„«「]\S{1,40}[’”“»」])(?![a-z])""")
_LABEL = re.compile(r"[-*#\s]{0,6}\w[\w ]{0,24}\**(?:: |：)")


class Ranked(NamedTuple):
    pin: Pin
    wording: Wording
    leans_on: int
    """How many sentences back the one is that it cannot be quoted without, or 0."""
    is_part: bool
    """It carries that sentence on, as an item, a detail or an exception, and so ranks with it."""


def ranked_at(transcript: Transcript, position: int, settings: PinSettings) -> Sequence[Ranked]:
    """Returns each sentence that a person typed in the message at `position`."""
    if not transcript.is_speech(position):
        return ()
    return transcript.messages[position].derive(_ranked, position, transcript.turns[position], settings.cues)


def _ranked(message: Message, position: int, turn: int, policy_cues: tuple[str, ...]) -> list[Ranked]:
    said, cues = sentences_of(message), [_spaced(cue) for cue in policy_cues if words(cue)]
    mentions = Counter(term for _, wording in said for term in _telling(wording))
    questions = [wording for _, wording in said if wording.asks]
    asked_about = set[str]().union(*map(_telling, questions))
    length = sum(wording.length for _, wording in said if wording.subject)
    setting = [] if questions or length > BRIEF_WORDS else ["brief" if length > ALONE_WORDS else "alone"]
    crowding = min(1.0, CROWD / max(len(said), 1)) ** 0.15
    speaker, date = speaker_of(message), stamp_of(message.text)[0]
    ranked: list[Ranked] = []
    for ((start, _), wording), (leans_on, is_part) in zip(said, _links(message), strict=False):
        signals = tuple(_own_signals(wording, cues))
        if signals and not wording.asks:
            is_aside = bool(questions) and all(mentions[term] == 1 for term in _telling(wording))
            signals = (*signals, *(["aside"] if is_aside else setting))
        share = 1.0 if "policy" in signals else crowding * _share_kept(wording, signals, asked_about)
        weight = round(share * (1 - math.prod(1 - WORTH[signal] for signal in signals)), 3)
        if is_part:
            weight, signals = max((weight, signals), (ranked[-leans_on].pin.weight, ranked[-leans_on].pin.signals))
        before = message.text[max(0, start - 8) : start]
        place = (start, before[len(before.rstrip()) :], turn)
        pin = Pin(wording.text, position, _kind(signals), weight, "user", *place, speaker, date, signals=signals)
        ranked.append(Ranked(pin, wording, leans_on, is_part))
    return ranked


def _links(message: Message) -> Iterator[tuple[int, bool]]:
    """Yields `leans_on` and `is_part` for each sentence."""
    yield 0, False
    heading = None
    for at, ((span_before, before), (span, wording)) in enumerate(pairwise(sentences_of(message)), 1):
        gap, text = message.text[span_before.stop : span.start], wording.text
        ends_list = "\n" in gap and not LIST_ITEM.match(text) and (gap.count("\n") > 1 or wording.asks)
        heading = at - 1 if before.text.rstrip("*_").endswith((":", "：")) else None if ends_list else heading
        is_detail = gap.count("\n") <= 1 and _LABEL.match(text) and _LABEL.match(before.text)
        if gap.strip():
            heading = None
            yield 0, False
        elif heading is not None and ("\n" in gap or heading == at - 1):
            yield at - heading, True
        elif not wording.asks and (is_detail or ("\n" not in gap and opens_with(text, Cue.EXCEPTION))):
            yield 1, True
        else:
            yield bool(before.subject) and "\n" not in gap and points_back(wording), False


def _own_signals(wording: Wording, cues: Sequence[str]) -> Iterator[str]:
    """Yields the signals of a sentence by itself. Small talk has none."""
    if any(cue in _spaced(wording.text) for cue in cues):
        yield "policy"
    cued = dict.fromkeys(signal for cue, signal in _SIGNALS_OF_CUES.items() if cue in wording.cues)
    if wording.subject or cued.keys() - {"personal", "negation"}:
        yield from ("question" if wording.asks else "statement", *cued, *["short"] * (wording.length <= SHORT_WORDS))
        if _QUOTED_NAME.search(wording.text) or identifiers(wording.text):
            yield "exact"
        elif re.search(r"\d", wording.text):
            yield "figure"


def _share_kept(wording: Wording, signals: Sequence[str], asked_about: set[str]) -> float:
    if wording.asks:
        return QUESTION
    if not asked_about.isdisjoint(wording.subject) and _OF_CUES.keys() & signals <= {"negation"}:
        return BACKGROUND
    return EXCLAMATION if wording.text.endswith(("!", "！")) else 1


def _kind(signals: Sequence[str]) -> str:
    if "question" in signals and "policy" not in signals:
        return "remark"
    if {"standing", "policy", "answers"}.intersection(signals):
        return "rule"
    return "preference" if "preference" in signals else "rule" if {"negation", "short"} <= set(signals) else "remark"


def _telling(wording: Wording) -> set[str]:
    """Returns the longer words of a subject, since grammar passes for subject in a language with no table."""
    return {term for term in wording.subject if len(term) >= 4 or width(term) >= 3 * len(term) > 3}


def _spaced(text: str) -> str:
    """Spaces a text so that a cue matches whole words, except in a script without spaces."""
    return "".join(f" {word} " if word.isascii() else word for word in words(text))
