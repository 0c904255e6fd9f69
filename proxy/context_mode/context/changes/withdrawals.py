"""Sentences that plainly name an earlier one and take it back: "Forget what I said about emojis".

One clause must hold a word for forgetting and a word for an instruction, and every other word of it must be in the
sentence that it names. Anything less plain takes nothing back: both sentences are quoted, in order.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from context_mode.context.changes.statements import Sentence, sentences_of, wording_of
from context_mode.context.speakers import Kind, kind_at
from context_mode.context.transcript import Transcript
from context_mode.formats.message import Message
from context_mode.text.languages import Cue, cues_in, has_cue
from context_mode.text.sentences import Span
from context_mode.text.words import folded, terms, words

# Only the newest sentences that hold a word are compared, which keeps the work linear.
MOST_COMPARED = 32

_CLAUSE = re.compile(r"[^,;，；]+")


class Said(NamedTuple):
    """Something that could be taken back. Its position is -1 if it comes from another conversation."""

    position: int
    text: str
    speaker: str = ""


class _Naming(NamedTuple):
    span: Span
    subject: frozenset[str]


def withdrawals(said: Sequence[Said], transcript: Transcript, since: int = 0) -> dict[int, Sentence]:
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
            for index in min((holders[term] for term in sorted(subject)), key=len)[-MOST_COMPARED:]:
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
