"""Finds what a person said later that changes what they said before, for pins and recall alike.

Only a *withdrawal* is grounds for leaving a sentence out: one clause holds a word for forgetting and a word for an
instruction, and its other words are in the sentence that it names, as in "Forget what I said about emojis". A *sequel*
only shares a subject with the earlier sentence. That is a guess, so both are quoted, and the model decides.
"""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence

import regex

from context_mode.context.pins.pin import Pin
from context_mode.context.pins.statements import CLAUSE, Sentence, Wording, sentences_of, statements, wording_of
from context_mode.context.transcript import Transcript
from context_mode.formats.message import Message
from context_mode.text.languages import Cue, cues_in, has_cue
from context_mode.text.pauses import pausing
from context_mode.text.sentences import Span
from context_mode.text.words import normalised, terms, words

MOST_SEQUELS = 2
# Only the newest sentences that hold a word are compared, and the newest withdrawals, which keeps the work linear.
MOST_COMPARED, MOST_WITHDRAWALS = 24, 100
# The share of a sentence's subject, rare words counting for more, that a later one must repeat.
SAME_SUBJECT, SAME_SUBJECT_IF_CUED = 0.55, 0.25
# "Make it 12" has no more words of its own than this.
BARE_WORDS = 2
# A short statement has few words to share, so one that no more than `RARE` statements hold will do.
SHORT_WORDS, RARE = 8, 3

_UNIT = regex.compile(r"(?|(\p{Sc}) ?\d[\d,.:]*|\d[\d,.:]* ?([\p{Sc}%]|\p{Han}|\p{L}*))")


class Changes:
    """Files the user's statements by subject. A statement is known by its index in `said`."""

    def __init__(self, said: Sequence[tuple[Sentence, Wording]]) -> None:
        self.said = said
        self._positions = [sentence.position for sentence, _ in said]
        self._holders: dict[str, list[int]] = defaultdict(list)
        # A correction that names no subject follows the last figure of its unit, or else the turn before it.
        self._bare: dict[int, list[int]] = defaultdict(list)
        last_with: dict[str, int] = {}
        for index, ((position, _, _), wording) in enumerate(pausing(said)):
            named, units = _named(wording), _UNIT.findall(wording.text)
            for term in () if wording.asks else named:
                self._holders[term].append(index)
            if Cue.CHANGE in wording.cues and len(named) <= BARE_WORDS and not wording.asks:
                before = bisect_right(self._positions, position - 1)
                targets = {last_with[unit] for unit in units if unit in last_with}
                for target in filter(position.__gt__, targets or self._positions[before - 1 : before]):
                    self._bare[target].append(index)
            last_with |= dict.fromkeys(units, position)

    @classmethod
    def of(cls, transcript: Transcript, stop: int) -> "Changes":
        return cls(statements(transcript, range(stop)))

    def later(self, text: str, position: int) -> list[Sentence]:
        """Returns the statements after `position` that are likeliest to change `text`, oldest first."""
        return [self.said[index][0] for index in self.sequels(wording_of(text), position)]

    def sequels(self, wording: Wording, position: int) -> list[int]:
        first = bisect_right(self._positions, position)
        shared: dict[int, float] = defaultdict(float)
        whole, by_rare_word = 0.0, set[int]()
        for holders in (self._holders.get(term, []) for term in sorted(_named(wording))):
            whole += (rarity := math.log(2 + len(self.said) / (RARE + len(holders))))
            by_rare_word.update(holders if len(holders) <= RARE else ())
            for index in filter(first.__le__, holders[-MOST_COMPARED:]):
                shared[index] += rarity

        def is_alike(index: int) -> bool:
            later = self.said[index][1]
            is_cued = Cue.CHANGE in later.cues or (later.length <= SHORT_WORDS and index in by_rare_word)
            return shared[index] >= whole * (SAME_SUBJECT_IF_CUED if is_cued else SAME_SUBJECT)

        alike = sorted(filter(is_alike, shared), key=lambda index: (shared[index], index))
        # An assistant's echo of a figure comes right after the user's own statement of it.
        bare = self._bare.get(position) or self._bare.get(position - 1, [])
        fitting = [index for index in bare if _UNIT.search(wording.text) or not _UNIT.search(self.said[index][1].text)]
        return sorted({*[*alike, *fitting][-MOST_SEQUELS:]})


def withdrawals(pins: Sequence[Pin], transcript: Transcript, since: int = 0) -> dict[int, Sentence]:
    """Returns, by index in `pins`, the sentence from position `since` on that takes a pin back."""
    messages, found = transcript.messages, dict[int, Sentence]()
    first = max(since, min((pin.position + 1 for pin in pins), default=len(messages)))
    later = [at for at in range(first, len(messages)) if may_withdraw(messages[at]) and transcript.is_speech(at)]
    namings = [(at, *naming) for at in later for naming in messages[at].derive(_namings)][-MOST_WITHDRAWALS:]
    for index, pin in enumerate(pausing(pins) if namings else ()):
        wording = wording_of(pin.text)
        for at, span, subject in () if wording.asks or Cue.FORGET in wording.cues else namings:
            # A sentence that is mostly about something else may hold a second rule, which must not go with the first.
            is_named = subject <= wording.subject and 2 * len(subject) >= len(wording.subject)
            if is_named and pin.position < at and pin.speaker in {"", messages[at].name}:
                found.setdefault(index, Sentence(at, *span))
    return found


def still_standing(pins: Sequence[Pin], transcript: Transcript, since: int = 0) -> list[Pin]:
    """Leaves out the pins that the user takes back from position `since` on. An operator's are not theirs to take."""
    gone = withdrawals(pins, transcript, since)
    return [pin for at, pin in enumerate(pins) if at not in gone or pin.source == "operator"]


def may_withdraw(message: Message) -> bool:
    return message.role == "user" and bool(message.derive(_namings))


def _named(wording: Wording) -> set[str]:
    """Returns the subject without its figures, which are what a change replaces."""
    return {term for term in wording.subject if not term.isdigit()}


def _namings(message: Message) -> list[tuple[Span, frozenset[str]]]:
    """Returns each sentence that takes something back, with the subject that it names."""
    # Few messages have such a word, and looking for it is far quicker than reading their sentences.
    said = sentences_of(message) if has_cue(message.text, Cue.FORGET) else []
    meant = [(span, each.text) for span, each in said if Cue.FORGET in each.cues and not each.asks]
    clauses = ((span, each) for span, text in meant if not has_cue(text, Cue.HEDGE) for each in CLAUSE.findall(text))
    return [(span, subject) for span, clause in clauses if (subject := _subject_forgotten(clause))]


def _subject_forgotten(clause: str) -> frozenset[str]:
    forgetting, instruction, plain = cues_in(clause, Cue.FORGET), cues_in(clause, Cue.INSTRUCTION), normalised(clause)
    if not (forgetting and instruction):
        return frozenset()
    # "Don't forget the rule" takes nothing back. Only a negation within the rule's own wording is harmless.
    frame_end = max(plain.find(word) + len(word) for word in (forgetting[0], instruction[0]))
    frame = " ".join([plain[:frame_end].replace(forgetting[0], " "), *words(plain[frame_end:])[-1:]])
    subject = wording_of(clause).subject.difference(terms(" ".join(instruction)))
    return frozenset() if has_cue(frame, Cue.NEGATION) else subject
