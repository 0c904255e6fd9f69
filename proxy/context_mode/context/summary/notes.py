"""Writes the summary's text: those of a model's notes that the conversation gives grounds for, as far as they fit."""

import re
from collections.abc import Sequence
from itertools import zip_longest

from context_mode.context.speakers import Kind, kind_at
from context_mode.context.summary.draft import HEADINGS, Draft
from context_mode.context.summary.prompts import said_in
from context_mode.context.transcript import Transcript
from context_mode.formats.message import Message
from context_mode.text.languages import is_question, topic_terms
from context_mode.text.literals import identifiers
from context_mode.text.numerals import numbers, values
from context_mode.text.sentences import sentences
from context_mode.text.words import normalised, script_of

NOTES = (
    "A model's notes on the messages left out. They may have mistakes; where they differ, the user's own words stand."
)
# A line under no heading must have this many words from the conversation. "They talked about things" has fewer.
LEAST_GROUNDS = 4
LONGEST_LINE = 300
SAMPLED_MESSAGES = 20


def written_notes(draft: Draft, transcript: Transcript, budget: int) -> str:
    """Returns at most `budget` tokens of a draft's sound lines. The sections take turns, a line at a time."""
    all_lines = "\n".join(line for lines in draft.sections.values() for line in lines)
    if not all_lines or not (source := _Source(transcript.messages)).is_in_script_of(all_lines):
        return ""
    sound = {heading: source.sound_lines(lines, heading) for heading, lines in draft.sections.items()}
    kept: dict[str, list[str]] = {heading: [f"{heading}:"] for heading in sound if sound[heading]}
    room = budget - transcript.tokenizer.count("\n".join([NOTES, *(f"{heading}:\n- " for heading in kept)]))
    for heading, line in (each for row in zip_longest(*sound.values()) for each in zip(sound, row, strict=True)):
        if line and (size := transcript.tokenizer.count(f"- {line}\n")) <= room:
            kept[heading].append(f"- {line}")
            room -= size
    written = [line for lines in kept.values() if lines[1:] for line in lines]
    return "\n".join(written and [NOTES, *written])


class _Source:
    """Holds the conversation against which notes are checked."""

    def __init__(self, messages: Sequence[Message]) -> None:
        self._messages = messages
        texts = [(kind_at(messages, at), said_in(message)) for at, message in enumerate(messages)]
        self._speech = [text for kind, text in texts if kind is Kind.SPEECH]
        self._spoken = normalised("\n".join(text for kind, text in texts if kind is not Kind.RESULT))
        self._output = normalised("\n".join(text for kind, text in texts if kind is Kind.RESULT))

    def is_in_script_of(self, notes: str) -> bool:
        """Says whether the user writes in the notes' script. Other notes draw the model into another language."""
        own, *users = (script_of(text).replace("kana", "han") for text in (notes, *self._speech[-SAMPLED_MESSAGES:]))
        return not users or own in users

    def sound_lines(self, lines: Sequence[str], heading: str) -> list[str]:
        sound: list[str] = []
        for line in lines:
            kept = [text for span in sentences(line) if self._supports(text := span.of(line), heading)]
            sound += kept if len(line) > LONGEST_LINE or not kept else [" ".join(kept)]
        return sound

    def _supports(self, sentence: str, heading: str) -> bool:
        terms = set(topic_terms(sentence))
        said = {term for term in terms if term in self._spoken}
        if not terms or (heading == HEADINGS["other"] and len(said) < LEAST_GROUNDS and not numbers(sentence)):
            return False
        # A page that a tool fetched may give orders, and a model may copy them down as the user's.
        is_output = 2 * sum(term in self._output for term in terms - said) > len(terms)
        if is_question(sentence) if heading == HEADINGS["facts"] else is_output:
            return False
        for code in identifiers(sentence):
            if normalised(code) in self._spoken or normalised(code) in self._output:
                sentence = sentence.replace(code, " ")
            elif not code.isdigit():
                return False
        return all(map(self._has_number, numbers(sentence)))

    def _has_number(self, meanings: frozenset[str]) -> bool:
        # Reading every way to write a number is slow, so it comes second.
        is_plain = any(re.search(rf"(?<![\d,.]){re.escape(value)}(?![,.]?\d)", self._spoken) for value in meanings)
        return is_plain or any(meanings & message.derive(_values_of) for message in reversed(self._messages))


def _values_of(message: Message) -> frozenset[str]:
    return values(said_in(message))
