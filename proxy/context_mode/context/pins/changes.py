"""Finds what the user said later that may change a sentence. It compares words, so it only ever adds a quotation."""

import math
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import regex

from context_mode.context.pins.pin import Pin
from context_mode.context.pins.statements import Sentence, Statement, Wording, sentences_of, statements, wording_of
from context_mode.context.speakers import Kind, kind_at
from context_mode.context.transcript import Transcript
from context_mode.formats.message import Message
from context_mode.text.languages import Cue, cues_in, has_cue
from context_mode.text.sentences import Span
from context_mode.text.words import folded, terms, words

MOST_SEQUELS = 2
# Only the newest sentences that hold a word are compared, which keeps the work linear.
MOST_COMPARED = 24
# The share of a sentence's subject, rare words counting for more, that a later one must repeat.
SAME_SUBJECT = 0.55
SAME_SUBJECT_IF_CUED = 0.25
# "Make it 12" has no more words of its own than this.
BARE_WORDS = 2
SHORT_WORDS = 8
# A word is rare if no more statements than this hold it.
RARE = 3

_FIGURE = regex.compile(r"(\p{Sc})? ?\d[\d,.:]* ?([\p{Sc}%]|\p{Han}|\p{L}+)?")
_DIGIT = re.compile(r"\d")


class Changes:
    """The user's statements, filed by subject."""

    def __init__(self, said: Sequence[Statement]) -> None:
        self.said = said
        self._positions = [statement.position for statement in said]
        self._holders: dict[str, list[int]] = defaultdict(list)
        # Corrections that name no subject, by the position of what they follow.
        self._bare: dict[int, list[int]] = defaultdict(list)
        last_with: dict[str, int] = {}
        for index, statement in enumerate(said):
            if not statement.wording.asks:
                self._file(index, last_with)
            last_with |= dict.fromkeys(_units(statement.wording.text), statement.position)

    @classmethod
    def of(cls, transcript: Transcript, stop: int) -> "Changes":
        return cls(statements(transcript, range(stop)))

    def later(self, text: str, position: int) -> list[Sentence]:
        """The statements after `position` that are likeliest to change `text`, oldest first."""
        return [self.said[index].sentence for index in self.sequels(wording_of(text), position)]

    def sequels(self, wording: Wording, position: int) -> list[int]:
        """The same, as indexes in `said`."""
        first = bisect_right(self._positions, position)
        alike = self.alike(wording, position)
        # An assistant's echo of a figure comes right after the user's own statement of it.
        spoken_at = self._positions[first - 1] if first else position
        bare = self._bare.get(spoken_at, []) if position - spoken_at <= 1 else []
        corrections = [index for index in bare if _may_correct(self.said[index].wording, wording)]
        return sorted({*[*alike, *corrections][-MOST_SEQUELS:]})

    def alike(self, wording: Wording, position: int) -> list[int]:
        """All the later statements that share its subject, the closest last."""
        first = bisect_right(self._positions, position)
        rarities = {term: self._rarity(term) for term in sorted(_named(wording))}
        shared: dict[int, float] = defaultdict(float)
        for term, rarity in rarities.items():
            for index in self._holders.get(term, [])[-MOST_COMPARED:]:
                shared[index] += rarity if index >= first else 0
        whole = sum(rarities.values())
        by_rare_word = {
            index
            for term in rarities
            if len(self._holders.get(term, ())) <= RARE
            for index in self._holders.get(term, ())
        }
        alike = [index for index, part in shared.items() if part >= whole * self._share_needed(index, by_rare_word)]
        return sorted(alike, key=lambda index: (shared[index], index))

    def _file(self, index: int, last_with: dict[str, int]) -> None:
        position, _, wording = self.said[index]
        for term in _named(wording):
            self._holders[term].append(index)
        if Cue.CHANGE in wording.cues and len(_named(wording)) <= BARE_WORDS:
            before = bisect_right(self._positions, position - 1)
            targets = {last_with[unit] for unit in _units(wording.text) if unit in last_with}
            for target in targets or self._positions[before - 1 : before]:
                if target < position:
                    self._bare[target].append(index)

    def _rarity(self, term: str) -> float:
        """A word that nothing else holds says little about sameness, so it counts as if a few did."""
        return math.log(2 + len(self.said) / (3 + len(self._holders.get(term, ()))))

    def _share_needed(self, index: int, by_rare_word: set[int]) -> float:
        """A short statement has few words to share, so one such as a name will do."""
        wording = self.said[index].wording
        is_cued = Cue.CHANGE in wording.cues or (wording.length <= SHORT_WORDS and index in by_rare_word)
        return SAME_SUBJECT_IF_CUED if is_cued else SAME_SUBJECT


def _named(wording: Wording) -> set[str]:
    """The subject without its figures, which are what a change replaces."""
    return {term for term in wording.subject if not term.isdigit()}


def _units(text: str) -> set[str]:
    return {sign or word for sign, word in _FIGURE.findall(text)} if _DIGIT.search(text) else set()


def _may_correct(correction: Wording, earlier: Wording) -> bool:
    return not _DIGIT.search(correction.text) or bool(_DIGIT.search(earlier.text))


# Only the newest sentences that hold a word are compared, which keeps the work linear.
MOST_NAMED = 32

_CLAUSE = re.compile(r"[^,;，；]+")


class _Naming(NamedTuple):
    span: Span
    subject: frozenset[str]


def withdrawals(said: Sequence[Pin], transcript: Transcript, since: int = 0) -> dict[int, Sentence]:
    """By index in `said`, which is in order: the sentence, from position `since` on, that takes it back."""
    messages = transcript.messages
    earliest = min((each.position for each in said), default=len(messages))
    later = [at for at in range(max(since, earliest + 1), len(messages)) if may_withdraw(messages[at])]
    holders: dict[str, list[int]] = defaultdict(list)
    found: dict[int, Sentence] = {}
    filed = 0
    for at in later:
        while filed < len(said) and said[filed].position < at:
            for term in wording_of(said[filed].text).subject:
                holders[term].append(filed)
            filed += 1
        for span, subject in messages[at].derive(_namings) if kind_at(messages, at) is Kind.SPEECH else ():
            for index in min((holders[term] for term in sorted(subject)), key=len)[-MOST_NAMED:]:
                if said[index].speaker in {"", messages[at].name} and _is_named(said[index].text, subject):
                    found.setdefault(index, Sentence(at, *span))
    return found


def may_withdraw(message: Message) -> bool:
    return message.role == "user" and bool(message.derive(_namings))


def _is_named(text: str, subject: frozenset[str]) -> bool:
    """A sentence that is mostly about something else may hold a second rule, which must not go with the first."""
    wording = wording_of(text)
    is_candidate = not wording.asks and Cue.FORGET not in wording.cues
    return is_candidate and subject <= wording.subject and 2 * len(subject) >= len(wording.subject)


def _namings(message: Message) -> tuple[_Naming, ...]:
    # Few messages have such a word, and looking for it is far quicker than reading their sentences.
    if not has_cue(message.text, Cue.FORGET):
        return ()
    spoken = ((span, wording) for span, wording in sentences_of(message) if Cue.FORGET in wording.cues)
    meant = ((span, wording.text) for span, wording in spoken if not (wording.asks or has_cue(wording.text, Cue.HEDGE)))
    return tuple(_Naming(span, subject) for span, text in meant for subject in _subjects_named(text))


def _subjects_named(sentence: str) -> Iterator[frozenset[str]]:
    for clause in _CLAUSE.findall(sentence):
        forgetting = cues_in(clause, Cue.FORGET)
        instruction = cues_in(clause, Cue.INSTRUCTION)
        if not (forgetting and instruction) or _is_denied(folded(clause), forgetting[0], instruction[0]):
            continue
        if subject := wording_of(clause).subject.difference(terms(" ".join(instruction))):
            yield subject


def _is_denied(clause: str, forgetting: str, instruction: str) -> bool:
    """As in "don't forget the rule". Only a negation within the rule's own wording, after both words, is harmless."""
    frame_end = max(clause.find(word) + len(word) for word in (forgetting, instruction))
    frame = clause[:frame_end].replace(forgetting, " ")
    closing = "".join(words(clause[frame_end:])[-1:])
    return has_cue(f"{frame} {closing}", Cue.NEGATION)


def still_standing(pins: Sequence[Pin], transcript: Transcript, since: int = 0) -> list[Pin]:
    """Without those that the user takes back from position `since` on. An operator's pin is not theirs to take."""
    gone = withdrawals(pins, transcript, since)
    return [pin for at, pin in enumerate(pins) if at not in gone or pin.source == "operator"]


def withdraws(transcript: Transcript, since: int, pins: Sequence[Pin]) -> bool:
    return len(still_standing(pins, transcript, since)) < len(pins)
