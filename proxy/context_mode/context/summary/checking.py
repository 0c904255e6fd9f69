"""Checks a model's notes against their source. What the source gives no grounds for is not kept."""

import re
from collections.abc import Iterable, Iterator, Sequence

from context_mode.context.speakers import Kind, kind_at, spoken
from context_mode.context.summary.draft import HEADINGS, Draft
from context_mode.context.transcript import Transcript
from context_mode.formats.message import Message
from context_mode.text.languages import is_question, topic_terms
from context_mode.text.literals import identifiers
from context_mode.text.numerals import numbers, values
from context_mode.text.sentences import sentences
from context_mode.text.words import folded, script_of

# A line under no heading must have this many words from the conversation. "They talked about things" has fewer.
LEAST_GROUNDS = 4
LONGEST_LINE = 300
SAMPLED_MESSAGES = 20


def checked_notes(draft: Draft, transcript: Transcript) -> Iterator[tuple[str, str]]:
    """Yields each line that may be sent, with its heading."""
    all_lines = [line for lines in draft.sections.values() for line in lines]
    if not all_lines or not (source := _Source(transcript.messages)).is_in_script_of(all_lines):
        return
    for heading, lines in draft.sections.items():
        for line in lines:
            kept = [text for span in sentences(line) if source.supports(text := span.of(line), heading)]
            yield from ((heading, text) for text in (kept if len(line) > LONGEST_LINE else [" ".join(kept)]) if text)


def _text_of(message: Message) -> str:
    """A figure that the assistant only tried out while thinking is no grounds for anything."""
    return spoken(message) + message.full_text[len(message.text) :] if message.role == "assistant" else message.text


def _values_of(message: Message) -> frozenset[str]:
    return values(_text_of(message))


class _Source:
    def __init__(self, messages: Sequence[Message]) -> None:
        self.messages = messages
        kinds = [kind_at(messages, at) for at in range(len(messages))]
        texts = list(zip(kinds, map(_text_of, messages), strict=True))
        self.speech = [text for kind, text in texts if kind is Kind.SPEECH]
        self.spoken = folded("\n".join(text for kind, text in texts if kind is not Kind.RESULT))
        self.output = folded("\n".join(text for kind, text in texts if kind is Kind.RESULT))

    def is_in_script_of(self, lines: Iterable[str]) -> bool:
        """Notes in another language draw the model into answering in it."""
        scripts = {script_of(text) for text in self.speech[-SAMPLED_MESSAGES:]}
        return not scripts or _family(script_of("\n".join(lines))) in map(_family, scripts)

    def supports(self, sentence: str, heading: str) -> bool:
        terms = set(topic_terms(sentence))
        said = {term for term in terms if term in self.spoken}
        only_output = {term for term in terms - said if term in self.output}
        if heading == HEADINGS["other"] and len(said) < LEAST_GROUNDS and not numbers(sentence):
            return False
        # A page that a tool fetched may give orders, and a model may copy them down as the user's.
        is_output = 2 * len(only_output) > len(terms)
        is_misfiled = is_question(sentence) if heading == HEADINGS["facts"] else is_output
        return bool(terms) and not is_misfiled and self._has_literals_of(sentence)

    def _has_literals_of(self, sentence: str) -> bool:
        """Whether the source has each of its numbers, codes and paths."""
        for code in identifiers(sentence):
            if folded(code) in self.spoken or folded(code) in self.output:
                sentence = sentence.replace(code, " ")
            elif not code.isdigit():
                return False
        return all(map(self._has, numbers(sentence)))

    def _has(self, meanings: frozenset[str]) -> bool:
        if any(re.search(rf"(?<![\d,.]){re.escape(value)}(?![,.]?\d)", self.spoken) for value in meanings):
            return True
        # Reading every way to write a number is slow, so it comes second.
        return any(not meanings.isdisjoint(message.derive(_values_of)) for message in reversed(self.messages))


def _family(script: str) -> str:
    """Japanese mixes the two."""
    return "han" if script == "kana" else script
